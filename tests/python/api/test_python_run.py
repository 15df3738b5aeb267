import gc
import pickle
import sys
import tracemalloc
from types import MappingProxyType

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from onnx import helper

import tare
from small_model import SHAPES, assert_answers, request, weights, write_graph


@pytest.mark.parametrize("batch", [1, 2, 7, 300])
def test_answers(model, batch):
    outputs = model.run(request(batch))
    assert outputs.generation == 0
    assert_answers(outputs, weights(0), request(batch))


def test_describes_its_tensors(model):
    assert list(model.inputs.items()) == [("x", (("batch", 16), np.float32)), ("ids", (("batch",), np.int64))]
    assert list(model.outputs.items()) == [("scores", (("batch", 3), np.float32)), ("mean", (("batch",), np.float32))]
    assert {name: info.shape for name, info in model.weights.items()} == SHAPES
    assert model.weights["embedding"].dtype == "float32"


def test_outputs_belong_to_the_caller(model):
    first = model.run(request(4, seed=1))
    model.run(request(4, seed=2))
    model.close()
    assert first["scores"].flags.owndata
    assert_answers(first, weights(0), request(4, seed=1))
    copy = pickle.loads(pickle.dumps(first))
    assert copy.generation == 0
    assert_answers(copy, weights(0), request(4, seed=1))


def test_inputs_come_in_any_mapping_and_order(model):
    assert_answers(model.run(MappingProxyType(dict(reversed(request(3).items())))), weights(0), request(3))


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def field_of_records(array):
    records = np.zeros(array.shape, [("flag", np.uint8), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


@pytest.mark.parametrize(
    "disguise",
    [
        np.asfortranarray,
        unaligned,
        field_of_records,
        memoryview,
        torch.from_numpy,
        pytest.param(lambda array: array.astype(array.dtype.newbyteorder(">")), id="big-endian"),
    ],
)
def test_any_form_of_array(model, disguise):
    inputs = request(5)
    assert_answers(model.run({name: disguise(value) for name, value in inputs.items()}), weights(0), inputs)


@settings(derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(batch=st.integers(1, 9), steps=st.tuples(*[st.integers(-40, 40)] * 3))
def test_any_strides(model, batch, steps):
    def view(values, shape, steps):
        return np.lib.stride_tricks.as_strided(values[1000:], shape, [step * values.itemsize for step in steps])

    values = request(2000)
    inputs = {"x": view(values["x"].ravel(), (batch, 16), steps[:2]), "ids": view(values["ids"], (batch,), steps[2:])}
    assert_answers(model.run(inputs), weights(0), inputs)


def test_every_element_type_and_rank_0(tmp_path):
    names = "float16 float32 float64 bool int8 int16 int32 int64 uint8 uint16 uint32 uint64".split()  # noqa: SIM905
    inputs = {name: np.array([1, 0, 100]).astype(name) for name in names} | {"scalar": np.float32(2.5)}
    types = {name: (helper.np_dtype_to_tensor_dtype(value.dtype), value.shape) for name, value in inputs.items()}
    nodes = [helper.make_node("Identity", [name], [f"{name}.copy"]) for name in inputs]
    source = write_graph(tmp_path / "m.onnx", nodes, types, {f"{name}.copy": info for name, info in types.items()})
    with tare.load(tare.compile(source, tmp_path / "m.so")) as model:
        outputs = model.run(inputs)
    for name, value in inputs.items():
        np.testing.assert_array_equal(outputs[f"{name}.copy"], value, strict=True)


GOOD = request(3)
BAD_REQUESTS = {
    "missing": ({"x": GOOD["x"]}, '"ids"'),
    "empty": ({}, '"x"'),
    "unknown": ({**GOOD, "idz": GOOD["ids"]}, '"idz"'),
    "dtype": ({**GOOD, "x": GOOD["x"].astype(np.float64)}, '"x".*f32.*f64'),
    "rank": ({**GOOD, "x": GOOD["x"][0]}, '"x"'),
    "high rank": ({**GOOD, "x": np.zeros((1,) * 30, np.float32)}, '"x"'),
    "width": ({**GOOD, "x": GOOD["x"][:, :15]}, '"x".*16.*15'),
    "disagreement": ({**GOOD, "ids": GOOD["ids"][:2]}, '"ids".*batch'),
    "index too high": ({**GOOD, "ids": np.array([0, 10, 0])}, '"ids".*10'),
    "index too low": ({**GOOD, "ids": np.array([0, 0, -11])}, '"ids".*-11'),
    "complex": ({**GOOD, "x": GOOD["x"].astype(np.complex64)}, '"x".*complex64'),
    "text": ({**GOOD, "x": "hello"}, '"x".*str'),
    "none": ({**GOOD, "ids": None}, '"ids".*NoneType'),
    "ragged": ({**GOOD, "x": [[1.0], [1.0, 2.0]]}, '"x".*list'),
    "dates": ({**GOOD, "ids": GOOD["ids"].astype("datetime64[s]")}, '"ids".*datetime64'),
    "number for a name": ({**GOOD, 7: GOOD["x"]}, "input 7"),
    "null in a name": ({"x\0": GOOD["x"], "ids": GOOD["ids"]}, "null character"),
    "no mapping": (GOOD["x"], "mapping"),
}


@pytest.mark.parametrize(("inputs", "message"), BAD_REQUESTS.values(), ids=BAD_REQUESTS)
def test_a_bad_request_is_named_and_the_next_works(model, inputs, message):
    with pytest.raises(tare.Error, match=message) as refusal:
        model.run(inputs)
    assert refusal.value.status == "invalid"
    assert_answers(model.run(GOOD), weights(0), GOOD)


def test_an_error_survives_pickling():
    error = pickle.loads(pickle.dumps(tare.Error("too late", "timeout")))
    assert (type(error), str(error), error.status) == (tare.Error, "too late", "timeout")


@pytest.mark.parametrize(
    "use",
    [
        lambda model: model.run(GOOD),
        lambda model: model.update(weights(1)),
        lambda model: model.update("new.onnx"),
        lambda model: model.stage(weights(1)),
        lambda model: model.rollback(),
        lambda model: model.forecast(batch=1),
        lambda model: model.trim(),
        lambda model: model.generation,
    ],
)
def test_a_closed_model_refuses(model, use):
    model.close()
    with pytest.raises(tare.Error, match="closed"):
        use(model)


def test_the_binding_keeps_no_python_object(artifact):
    new_weights = weights(1)

    def use_everything():
        with tare.Ledger() as ledger, tare.load(artifact, new_weights, threads=1) as model:
            model.run({name: torch.from_numpy(value) for name, value in GOOD.items()})
            for inputs, _ in BAD_REQUESTS.values():
                with pytest.raises(tare.Error):
                    model.run(inputs)
            with model.stage(new_weights) as staged:
                staged.run(GOOD)
                staged.commit(keep_previous=True)
            model.rollback(), model.forecast(batch=999), model.trim(), model.memory(), ledger.report()

    def measure(repeats):
        for _ in range(repeats):
            use_everything()
        gc.collect()
        sys._clear_type_cache()  # it keeps the names of attributes that were looked up from C
        traces = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, "*/tare/*.py")]).traces
        return len(traces), [sys.getrefcount(value) for value in (*GOOD.values(), *new_weights.values(), tare.Error)]

    tracemalloc.start()
    try:
        (blocks_before, references_before), (blocks_after, references_after) = measure(20), measure(200)
    finally:
        tracemalloc.stop()
    assert references_after == references_before
    assert blocks_after - blocks_before < 100  # caches vary a little; a leak adds at least one block at each repeat
