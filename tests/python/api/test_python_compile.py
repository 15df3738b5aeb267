import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from safetensors.numpy import load_file, save_file

import tare
from small_model import assert_answers, request, weights


def test_writes_the_artifact_and_an_ordinary_safetensors_file(source, tmp_path):
    assert tare.compile(str(source), str(tmp_path / "café model.so")) == tmp_path / "café model.so"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["café model.safetensors", "café model.so"]
    written = load_file(tmp_path / "café model.safetensors")
    assert {name: value.tobytes() for name, value in written.items()} == {
        name: value.tobytes() for name, value in weights(0).items()
    }


def test_dims_and_target(source, tmp_path):
    with tare.load(tare.compile(source, tmp_path / "m.so", dims={"batch": (2, 8)}, target="generic")) as model:
        assert_answers(model.run(request(8)), weights(0), request(8))
        for batch in (1, 9):
            with pytest.raises(tare.Error, match="batch"):
                model.run(request(batch))


def test_a_dim_of_one_size(source, tmp_path):
    with tare.load(tare.compile(source, tmp_path / "m.so", dims={"batch": 4})) as model:
        assert_answers(model.run(request(4)), weights(0), request(4))
        with pytest.raises(tare.Error, match='"x"'):
            model.run(request(5))


def test_threads_compile_at_once_to_the_same_bytes(source, tmp_path):
    paths = [tmp_path / folder / "m.so" for folder in "abc"]
    for path in paths:
        path.parent.mkdir()
    with ThreadPoolExecutor(len(paths)) as pool:
        assert len({path.read_bytes() for path in pool.map(lambda path: tare.compile(source, path), paths)}) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dims": {"bacth": (1, 2)}}, "bacth"),
        ({"dims": {"batch": (4, 2)}}, "batch"),
        ({"dims": {"batch": (1, 2, 3)}}, r"batch.*\(min, max\)"),
        ({"source": b"\x08\0" * 10_000}, "^.{,200}not its content$"),
        ({"dims": {"batch": (-1, 2**70)}}, "batch.*integer"),
        ({"dims": {3: (1, 2)}}, "dims.*name"),
        ({"dims": ["batch"]}, "dims.*mapping"),
        ({"target": "z80"}, "z80"),
        ({"target": None}, "target"),
        ({"source": "absent.onnx"}, "absent.onnx"),
        ({"source": object()}, "source.*path"),
        ({"source": __file__}, "ONNX"),
        ({"path": "a\0b.so"}, "null character"),
    ],
)
def test_a_refusal_leaves_the_earlier_artifact(source, artifact, tmp_path, tare_ledger, options, message):
    earlier = shutil.copy(artifact, tmp_path / "m.so")
    with pytest.raises(tare.Error, match=message):
        tare.compile(**{"source": source, "path": earlier, **options})
    assert list(tmp_path.iterdir()) == [earlier]
    assert earlier.read_bytes() == artifact.read_bytes()


def test_a_missing_c_compiler(source, tmp_path, monkeypatch, tare_ledger):
    monkeypatch.setenv("CC", "no-such-cc")
    with pytest.raises(tare.Error, match="no-such-cc") as failure:
        tare.compile(source, tmp_path / "m.so")
    assert failure.value.status == "system"


@pytest.mark.parametrize("kind", ["file", "mapping"])
def test_load_with_other_weights_needs_no_file_beside_the_artifact(artifact, tmp_path, kind):
    save_file(weights(1), tmp_path / "other.safetensors")
    given = tmp_path / "other.safetensors" if kind == "file" else weights(1)
    with tare.load(shutil.copy(artifact, tmp_path), given) as model:
        outputs = model.run(request(2))
    assert outputs.generation == 0
    assert_answers(outputs, weights(1), request(2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"path": "absent.so"}, "absent.so"),
        ({"path": __file__}, "test_python_compile.py"),
        ({"path": None}, "path"),
        ({"weights": "absent.safetensors"}, "absent.safetensors"),
        ({"weights": {}}, "embedding"),
        ({"weights": 3}, "mapping"),
        ({"threads": 0}, "threads"),
        ({"threads": 1.5}, "threads"),
        ({"memory_limit": 0}, "memory_limit"),
        ({"memory_limit": 100}, "limit"),
    ],
)
def test_load_refuses(artifact, tare_ledger, options, message):
    with pytest.raises(tare.Error, match=message):
        tare.load(**{"path": artifact, **options})


def test_overwriting_the_files_changes_nothing_in_a_loaded_model(artifact, tmp_path):
    files = [tmp_path / "small.so", tmp_path / "small.safetensors"]
    for path in files:
        shutil.copy(artifact.with_name(path.name), path)
    with tare.load(files[0]) as model:
        for path in files:
            path.write_bytes(b"gone")
        assert_answers(model.run(request(5)), weights(0), request(5))
