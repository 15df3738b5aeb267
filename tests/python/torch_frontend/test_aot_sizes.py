"""Dynamic sizes have readable names, and are accepted wherever the artifact is right, and nowhere else."""

import pytest
import torch
from torch import nn
from torch.export import Dim

import tare
from ahead import Lambda, assert_like_eager, load


@pytest.mark.parametrize(("example", "dim", "name"), [(1, Dim("batch", max=8), "batch"), (3, Dim.AUTO, "input_0")])
def test_small_batches(tmp_path, example, dim, name):
    module = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3)).eval()
    with load(module, tmp_path, args=(torch.randn(example, 4),), dynamic_shapes=({0: dim},)) as model:
        assert model.inputs["input"].shape == (name, 4)
        assert model.outputs["output"].shape == (name, 3)
        for batch in (0, 1, 2, 8):
            assert_like_eager(model, module, torch.randn(batch, 4))


@pytest.mark.parametrize(
    ("function", "exported"),
    [
        (lambda _, x: x.squeeze(), False),
        (lambda _, x: x.squeeze(), True),
        (lambda _, x: x * 2 if x.shape[0] == 1 else x * 3, False),
    ],
)
def test_a_size_of_one_is_refused_where_the_trace_is_wrong(tmp_path, function, exported):
    module = Lambda(function)
    options = {"args": (torch.zeros(2, 3),), "dynamic_shapes": ({0: Dim("batch")},)}
    source, options = (torch.export.export(module, **options), {}) if exported else (module, options)
    with pytest.warns(UserWarning, match='size of 1 for "batch"'):
        model = load(source, tmp_path, **options)
    assert_like_eager(model, module, torch.randn(4, 3))
    with pytest.raises(tare.Error, match="batch"):
        model(torch.randn(1, 3))


def test_a_difference_that_does_not_reach_the_result_is_harmless(tmp_path):
    module = Lambda(lambda _, x: (x - x.mean(0) if x.shape[0] > 1 else x * 0).squeeze().reshape(-1, 3))
    with load(module, tmp_path, args=(torch.zeros(2, 3),), dynamic_shapes=({0: Dim("batch")},)) as model:
        assert_like_eager(model, module, torch.randn(1, 3))


def test_ranges_and_derived_dims(tmp_path):
    module = Lambda(lambda _, x: (x[0][1:] + x[1], x[2].view(-1, 2).sum(1)))
    rows, half = Dim("rows", min=2, max=9), Dim("half", max=5)
    shapes = ([{0: rows + 1}, {0: rows}, {0: 2 * half}],)

    def inputs(*sizes):
        return [torch.randn(size) for size in sizes]

    with load(module, tmp_path, args=(inputs(4, 3, 6),), dynamic_shapes=shapes, dims={"rows": (0, 7)}) as model:
        assert [info.shape for info in model.inputs.values()] == [("x.0_0",), ("rows",), ("x.2_0",)]
        for sizes in (3, 2, 4), (8, 7, 10):
            assert_like_eager(model, module, inputs(*sizes))
        for sizes in (2, 1, 4), (9, 8, 4), (3, 3, 4), (3, 2, 5), (3, 2, 12):
            with pytest.raises(tare.Error):
                model(inputs(*sizes))


def test_what_tracing_assumed_is_checked(tmp_path):
    module = Lambda(lambda _, x: x + 1 if x.shape[0] % 2 == 0 and x.shape[0] != 6 and x.shape[1] > x.shape[0] else x)
    shapes = ({0: Dim.AUTO, 1: Dim.AUTO},)
    with pytest.warns(UserWarning, match="size of 1"):
        model = load(module, tmp_path, args=(torch.zeros(4, 7),), dynamic_shapes=shapes)
    assert_like_eager(model, module, torch.randn(8, 9))
    for shape in (3, 9), (8, 8):
        with pytest.raises(tare.Error, match='input "x"'):
            model(torch.randn(shape))
    with pytest.raises(tare.Error, match=r"tracing assumed that x.shape\[0\] != 6, which does not hold \(x_0 = 6"):
        model(torch.randn(6, 9))
