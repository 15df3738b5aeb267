import pytest

import small_model
import tare
from tare.pytest_plugin import tare_ledger  # noqa: F401 (a build folder has no entry points)


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    return small_model.write(tmp_path_factory.mktemp("small") / "small.onnx", small_model.weights(0))


@pytest.fixture(scope="session")
def artifact(source):
    return tare.compile(source, source.with_suffix(".so"))


@pytest.fixture
def model(artifact, tare_ledger):  # noqa: F811
    """So each test that takes a model also checks that closing it gives everything back."""
    with tare.load(artifact, threads=2) as model:
        yield model
