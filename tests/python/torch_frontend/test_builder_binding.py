"""The Python side of the graph builder, and torch tensors at the boundary of a run."""

import os

import numpy as np
import pytest
import torch

import tare
from tare import _native
from tare._graph import Graph

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16, "bool": torch.bool, "i64": torch.int64}


@pytest.fixture(scope="module")
def copier(tmp_path_factory):
    """Gives back a matrix of each dtype."""
    path = tmp_path_factory.mktemp("binding") / "copier.so"
    with Graph() as graph:
        shape = [graph.symbol("rows"), graph.symbol("columns")]
        for name in DTYPES:
            graph.output(name, graph.input(name, name, shape))
        graph.compile(path, interface="ünïcode")
    model = _native.load(os.fsencode(path), None, None, 0, 1)
    yield model
    model.close()


def tensors(view=lambda x: x):
    return {name: view((torch.arange(24).reshape(4, 6) % 5).to(dtype)) for name, dtype in DTYPES.items()}


def allocate(index, shape):
    return torch.empty(shape, dtype=list(DTYPES.values())[index])


@pytest.mark.parametrize(
    "view", [lambda x: x, torch.t, lambda x: x[1:, ::2], lambda x: x[:1].expand(3, 6), lambda x: x[:0]]
)
def test_tensors_of_any_layout_go_in_and_come_out(copier, view):
    inputs, outputs = tensors(view), {}
    inputs["f32"].requires_grad_()
    copier.run(inputs, outputs, allocate)
    assert inputs["f32"]._use_count() == 1
    for name, given in inputs.items():
        assert torch.equal(outputs[name], given)
        assert given.untyped_storage().resizable()


def test_a_lazily_negated_tensor_gives_its_values(copier):
    inputs, outputs = tensors(), {}
    inputs["f32"] = torch._neg_view(inputs["f32"])
    copier.run(inputs, outputs)
    np.testing.assert_array_equal(outputs["f32"], inputs["f32"].resolve_neg())


@pytest.mark.parametrize("spoil", [lambda x: x.to(torch.complex64), torch.Tensor.to_sparse, lambda x: x.to("meta")])
def test_a_tensor_that_cannot_be_read_is_refused_by_name(copier, spoil):
    inputs = tensors()
    inputs["f32"] = spoil(inputs["f32"])
    with pytest.raises(tare.Error, match='input "f32"'):
        copier.run(inputs, {})


def test_room_for_an_output_is_checked(copier):
    with pytest.raises(tare.Error, match="not contiguous"):
        copier.run(tensors(), {}, lambda index, shape: allocate(index, shape[::-1]).t())
    with pytest.raises(tare.Error, match='output "f32"'):
        copier.run(tensors(), {}, lambda index, _: allocate(index, (1,)))


def test_the_interface_is_kept(copier):
    assert copier.interface() == "ünïcode"


def test_a_graph_refuses_what_is_not_its_own_and_frees_all_when_it_closes():
    with tare.Ledger() as ledger, Graph() as graph, Graph() as other:
        rows = graph.symbol("rows")
        x = graph.input("x", "f32", [rows, 4])
        with pytest.raises(tare.Error, match="another graph"):
            other.relu(x)
        for wrong in (object(), 2**64, "a\0b", [[[[1]]]]):
            with pytest.raises(tare.Error, match="flip: cannot take"):
                graph.flip(x, wrong)
        assert graph.reshape(x, [-1, np.int64(2)]).shape == (2 * rows, 2)
        assert ledger.live > 0
    assert ledger.live == 0
    with pytest.raises(tare.Error, match="closed"):
        graph.relu(x)


def test_large_strided_weights_are_written_whole_and_compared_to_the_end(tmp_path):
    weight = torch.randn(7, 301, 203).permute(2, 0, 1)
    with Graph() as graph:
        graph.output("y", graph.weight("w", "f32", list(weight.shape), ["tied"]))
        graph.compile(tmp_path / "w.so", weights={"w": weight.double(), "tied": weight})
    with tare.load(tmp_path / "w.so") as model:
        np.testing.assert_array_equal(model.run({})["y"], weight)
        model.update({"w": weight, "tied": weight.contiguous()})
        changed = weight.contiguous()
        changed[-1, -1, -1] += 1
        with pytest.raises(tare.Error, match="different values"):
            model.update({"w": weight, "tied": changed})


def test_an_empty_axis_beside_a_dynamic_one_compiles(tmp_path):
    with Graph() as graph:
        x = graph.input("x", "f32", [2, 3, graph.symbol("n"), 2, 0])
        graph.output("y", graph.reduce("add", x * graph.input("scale", "f32", [3, 1, 1, 1]), [4]))
        graph.compile(tmp_path / "empty.so")
    with tare.load(tmp_path / "empty.so") as model:
        y = model.run({"x": torch.ones(2, 3, 5, 2, 0), "scale": torch.ones(3, 1, 1, 1)})["y"]
    np.testing.assert_array_equal(y, np.zeros((2, 3, 5, 2, 1)))
