import pytest

from sketch import Sketch


@pytest.fixture
def g(tmp_path):
    return Sketch(tmp_path)
