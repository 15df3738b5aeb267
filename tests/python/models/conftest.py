import functools
import shutil

import pytest

import exports
import tare


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    """Gives a benchmark model's export and its one artifact, compiled with no options."""
    folder = tmp_path_factory.mktemp("workloads")

    @functools.cache
    def compile_once(name):
        export = exports.export(name)
        return export, tare.compile(export.onnx, folder / f"{name}.so")

    yield compile_once
    shutil.rmtree(folder)  # pytest would keep a gigabyte for each of its last three runs
