import json

import ml_dtypes
import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

import small_model
import tare
from small_model import assert_answers, request, weights

INPUTS = request(4)


def assert_serves(model, values, generation):
    outputs = model.run(INPUTS)
    assert outputs.generation == generation
    assert_answers(outputs, values, INPUTS)


def test_each_update_is_a_new_generation(model):
    for generation in (1, 2, 3):
        assert model.update(weights(generation)) == generation == model.generation
        assert_serves(model, weights(generation), generation)


def test_the_callers_arrays_are_not_used_afterwards(model):
    given = weights(1)
    model.update(given)
    for value in given.values():
        value.fill(np.nan)
    assert_serves(model, weights(1), 1)


def test_partial_updates_build_on_the_live_weights(model):
    values = weights(0)
    for generation, name in enumerate(small_model.SHAPES, 1):
        values[name] = weights(generation)[name]
        model.update({name: values[name]}, partial=True)
        assert_serves(model, values, generation)


def transposed_in_memory(tensor):
    return tensor.t().contiguous().t()


CONVERSIONS = {
    "float16": lambda value: value.astype(np.float16),
    "float64": lambda value: value.astype(np.float64),
    "bfloat16": lambda value: value.astype(ml_dtypes.bfloat16),
    "big-endian": lambda value: value.astype(">f4"),
    "fortran": np.asfortranarray,
    "reversed": lambda value: value[::-1].copy()[::-1],
    "torch": torch.from_numpy,
    "torch parameter": lambda value: torch.nn.Parameter(torch.from_numpy(value)),
    "torch float16": lambda value: torch.from_numpy(value).half(),
    "torch bfloat16": lambda value: torch.nn.Parameter(transposed_in_memory(torch.from_numpy(value).bfloat16())),
}


@pytest.mark.parametrize("convert", CONVERSIONS.values(), ids=CONVERSIONS)
def test_values_as_people_have_them(model, convert):
    given = {name: convert(value) for name, value in weights(1).items()}
    model.update(given)
    exact = {
        name: value.detach().double().numpy() if torch.is_tensor(value) else value for name, value in given.items()
    }
    assert_serves(model, exact, 1)


def test_views_of_one_flat_buffer(model):
    values = weights(1)
    flat = np.concatenate([value.ravel() for value in values.values()])
    pieces = np.split(flat, np.cumsum([value.size for value in values.values()])[:-1])
    model.update({name: piece.reshape(values[name].shape) for name, piece in zip(values, pieces, strict=True)})
    assert_serves(model, values, 1)


def test_from_a_file_and_from_shards(model, tmp_path):
    save_file(weights(1), tmp_path / "new.safetensors", metadata={"step": "7"})
    model.update(tmp_path / "new.safetensors")
    assert_serves(model, weights(1), 1)

    shard_of = {name: f"part{index % 2}.safetensors" for index, name in enumerate(small_model.SHAPES)}
    for shard in set(shard_of.values()):
        save_file({name: value for name, value in weights(2).items() if shard_of[name] == shard}, tmp_path / shard)
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shard_of}))
    model.update(str(tmp_path))
    assert_serves(model, weights(2), 2)


def test_from_a_re_exported_onnx_file(model, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    numbers = {name: f"onnx::Gemm_{900 - index}" for index, name in enumerate(small_model.SHAPES)}
    assert model.update(small_model.write(tmp_path / "new.onnx", weights(1), rename=numbers.get)) == 1
    assert_serves(model, weights(1), 1)

    with pytest.raises(tare.Error, match="structure"):
        model.update(small_model.write(tmp_path / "other.onnx", weights(2), activation="Tanh"))
    assert_serves(model, weights(1), 1)
    assert not list(scratch.iterdir())


NEW = weights(1)
BAD_UPDATES = {
    "missing": ({name: value for name, value in NEW.items() if name != "head.bias"}, '"head.bias"'),
    "unknown": ({**NEW, "tail.bias": NEW["head.bias"]}, '"tail.bias"'),
    "transposed": ({**NEW, "head.weight": NEW["head.weight"].T}, '"head.weight".*transposed'),
    "integers": ({**NEW, "head.bias": np.arange(3)}, '"head.bias".*i64'),
    "no array": ({**NEW, "head.bias": None}, '"head.bias"'),
    "no data": ({**NEW, "head.bias": torch.empty(3, device="meta")}, '"head.bias"'),
    "no mapping": (list(NEW.values()), "mapping"),
    "no file": ("absent.safetensors", "absent.safetensors"),
    "no onnx file": ("absent.onnx", "absent.onnx"),
}


@pytest.mark.parametrize(("given", "message"), BAD_UPDATES.values(), ids=BAD_UPDATES)
def test_a_refused_update_changes_nothing(model, given, message):
    assert_serves(model, weights(0), 0)
    held = model.memory().total
    with pytest.raises(tare.Error, match=message):
        model.update(given)
    assert model.memory().total == held
    assert_serves(model, weights(0), 0)
    assert model.update(NEW) == 1


def test_a_truncated_file_changes_nothing(model, tmp_path):
    save_file(NEW, path := tmp_path / "new.safetensors")
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(tare.Error, match=r"new\.safetensors"):
        model.update(path)
    assert_serves(model, weights(0), 0)


def test_staged_weights_can_be_tried_first(model):
    with model.stage(NEW) as staged:
        assert_serves(staged, NEW, 1)
        assert_serves(model, weights(0), 0)
        assert staged.commit() == 1
    assert_serves(model, NEW, 1)


@pytest.mark.parametrize("end", [tare.Staged.commit, tare.Staged.discard])
def test_staged_weights_end_once(model, end):
    end(staged := model.stage(NEW))
    staged.discard()
    for use in (staged.commit, lambda: staged.run(INPUTS)):
        with pytest.raises(tare.Error, match="already"):
            use()


def test_staged_weights_are_discarded_with_their_block_or_their_last_reference(model):
    held = model.memory().weights
    with pytest.raises(tare.Error, match="ids"), model.stage(NEW) as staged:
        staged.run({"x": INPUTS["x"]})
    assert model.memory().weights == held
    model.stage(NEW)
    assert model.memory().weights == held
    assert_serves(model, weights(0), 0)


def test_close_discards_staged_weights(model):
    staged = model.stage(NEW)
    model.close()
    assert model.memory().total == 0
    with pytest.raises(tare.Error, match="discarded"):
        staged.commit()


@pytest.mark.parametrize("timeout", [0, 0.01])
def test_a_second_update_times_out(model, timeout):
    with model.stage(NEW) as staged:
        with pytest.raises(tare.Error) as refusal:
            model.update(weights(2), timeout=timeout)
        assert refusal.value.status == "timeout"
        staged.commit()
    assert_serves(model, NEW, 1)


@pytest.mark.parametrize("timeout", [-1, float("nan"), "soon"])
def test_a_bad_timeout(model, timeout):
    with pytest.raises(tare.Error, match="timeout"):
        model.update(NEW, timeout=timeout)


def test_rollback(model):
    with pytest.raises(tare.Error, match="keep_previous"):
        model.rollback()
    one_generation = model.memory().weights
    model.stage(NEW).commit(keep_previous=True)
    assert model.memory().weights == 2 * one_generation
    assert model.rollback() == 0
    assert_serves(model, weights(0), 0)
    assert model.memory().weights == one_generation
    assert model.update(weights(2)) == 2
