"""The benchmark models' gradients, from the module and from its ONNX export, agree with autograd's."""

import pytest
import torch

import gradient_forms
import losses
import tare
import train_while_serving
import workloads

SMALL = {"small ranker": lambda: workloads.ranker(50), "small bert": lambda: workloads.bert(1, 24, [(3, 21)])}


def export(workload, path):
    """Without folding, so that the weights keep their names and batch norm its own."""
    axes = {name: {axis: dim.__name__ for axis, dim in dims.items()} for name, dims in workload.dynamic_shapes.items()}
    options = {"input_names": list(axes), "dynamic_axes": axes, "do_constant_folding": False, "dynamo": False}
    torch.onnx.export(losses.WithLoss(workload).eval(), tuple(workload.example.values()), path, **options)
    return path


LONG = [pytest.param(*case, marks=pytest.mark.long) for case in gradient_forms.CASES]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("name", "form"), [*((name, "f32") for name in SMALL), *LONG])
def test_both_sources(name, form, tmp_path, monkeypatch):
    monkeypatch.setattr(workloads, "WORKLOADS", workloads.WORKLOADS | SMALL)
    workload = gradient_forms.build(name, form)
    module, inputs = losses.WithLoss(workload), list(workload.cases.values())[:2][-1]
    losses.backward(module, module, inputs)
    expected = losses.gradients(module)
    from_module = losses.compile_with_gradients(workload, tmp_path / "module.so")
    from_onnx = tare.compile(export(workload, tmp_path / "model.onnx"), tmp_path / "onnx.so", grad=True)
    for artifact in (from_module, from_onnx):
        with tare.load(artifact) as model:
            outputs = model.run(losses.feed(model, inputs))
        assert sorted(list(outputs)[1:]) == sorted(expected)
        print(name, form, artifact.stem, error := losses.gradient_error(outputs, expected))
        assert error <= 1e-3
    for file in tmp_path.iterdir():
        file.unlink()


def test_the_served_loss_falls_and_memory_stays_flat():
    generations = train_while_serving.run(60)
    assert generations[-1].loss < 0.9 * generations[0].loss
    assert len({generation.bytes for generation in generations if generation.number > 0}) == 1
