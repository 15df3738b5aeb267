"""Wrong sources, the command, and what a compilation leaves behind."""

import os
import re
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim
from transformers.modeling_outputs import BaseModelOutput

import tare
from ahead import Lambda

X = torch.ones(2, 4)


def run(build, *command, status=0):
    """With the Python of the tests first on the path, as in an active environment."""
    paths = {"PYTHONPATH": str(build / "python"), "PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    result = subprocess.run(command, env=os.environ | paths, capture_output=True, text=True)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stdout + result.stderr


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (nn.ReLU(), {}, "needs example inputs"),
        (nn.ReLU(), {"args": X}, "args: expected a tuple"),
        (nn.ReLU(), {"kwargs": [X]}, "kwargs: expected a mapping"),
        (nn.ReLU(), {"args": (X,), "dims": {"batch": (1, 2)}}, 'dim "batch": the model has no such'),
        (nn.ReLU(), {"args": (X,), "target": "vax"}, "vax"),
        (nn.Linear(4, 2, device="meta"), {"args": (X,)}, '"weight" is on the device meta'),
        (nn.Dropout(), {"args": (X,)}, "call eval()"),
        (Lambda(lambda _, x: nn.Dropout()(x)).eval(), {"args": (X,)}, "create an nn.Dropout in __init__"),
        (Lambda(lambda _, x: nn.Dropout()(x)), {"args": (X,)}, "ahead.py:"),
        (Lambda(lambda _, x: None), {"args": (X,)}, "forward returns no tensor"),
        (Lambda(lambda _, x: x if x.sum() > 0 else -x), {"args": (X,)}, f"at {__file__}:"),
        (Lambda(lambda _, x: torch.ones(x)), {"args": (3,), "dynamic_shapes": (Dim.DYNAMIC,)}, "dynamic number"),
        (torch.relu, {"args": (X,)}, "source: expected a path, a PyTorch module or an ExportedProgram"),
        ("model.onnx", {"args": (X,)}, "are for a module"),
        ("absent.pt2", {}, 'cannot read "absent.pt2"'),
        ("notes.pt2", {}, '"notes.pt2" is not a file that torch.export.save wrote'),
        ("state.pt2", {}, 'PyTorch cannot load "state.pt2"'),
    ],
)
def test_refusals(tmp_path, monkeypatch, source, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.pt2").write_text("some notes")
    torch.save({"x": X}, "state.pt2")
    with pytest.raises(tare.Error, match=re.escape(message)):
        tare.compile(source, "model.so", **options)
    assert sorted(os.listdir()) == ["notes.pt2", "state.pt2"]


def test_the_command_compiles_a_file_that_then_runs_without_python(build, tare_command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module, x = nn.Linear(4, 3), torch.randn(1, 4)
    torch.export.save(torch.export.export(module, (X,), dynamic_shapes=({0: Dim("batch")},)), "linear.pt2")
    assert run(build, tare_command, "compile", "linear.pt2", "-o", "linear.so", "--dim", "input_0=1:4") == ""

    np.save("x.npy", x.numpy())
    subprocess.run([tare_command, "run", "linear.so", "--input", "input=x.npy", "-o", "out"], env={}, check=True)
    np.testing.assert_allclose(np.load("out/output.npy"), module(x).detach().numpy(), atol=1e-5)
    assert "input_0" in run(build, tare_command, "inspect", "linear.so", "--dim", "input_0=5", status=1)
    assert "`tare compile` first" in run(build, tare_command, "inspect", "linear.pt2", status=1)
    assert "ONNX" in run(build, tare_command, "compile", "linear.pt2", "-o", "x.so", "--emit", "steps", status=1)


@pytest.mark.long
def test_other_processes_find_an_output_class_of_transformers(build, tare_command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.export.save(torch.export.export(Lambda(lambda _, x: BaseModelOutput(x + 1)), (X,)), "model.pt2")
    run(build, tare_command, "compile", "model.pt2", "-o", "model.so")
    script = "import tare, torch; print(tare.load('model.so')(torch.ones(2, 4)))"
    assert "BaseModelOutput(last_hidden_state=tensor([[2., " in run(build, sys.executable, "-c", script)


def test_a_compilation_keeps_nothing(build, tmp_path):
    """In a new process, since the first one imports modules, and those may keep the frames that imported them."""
    script = """
        import gc, sys, weakref
        import torch, tare
        from torch.multiprocessing.reductions import StorageWeakRef

        class Module(torch.nn.Module):
            def __init__(self, finish):
                super().__init__()
                self.layer, self.plain, self.finish = torch.nn.Linear(4, 4), torch.ones(4), finish
                self.register_buffer("count", torch.ones(4))

            def forward(self, x):
                return self.finish(self, self.layer(x) + self.count + self.plain)

        gc.disable()
        for finish, target in [
            (lambda self, x: x, "native"),
            (lambda self, x: x, "unknown"),
            (lambda self, x: x.missing, "native"),
            (lambda self, x: x if x.sum() > 0 else -x, "native"),
            (lambda self, x: self.count.add_(1), "native"),
            (lambda self, x: torch.nn.Linear(4, 4)(x), "native"),
            (lambda self, x: torch.fft.fft(x).real, "native"),
        ]:
            module, x, kept = Module(finish), torch.ones(2, 4), None
            storages = [StorageWeakRef(t.untyped_storage()) for t in (x, module.plain, *module.state_dict().values())]
            reference, shapes = weakref.ref(module), ({0: torch.export.Dim("batch")},)
            try:
                tare.compile(module, sys.argv[1], args=(x,), dynamic_shapes=shapes, target=target)
            except tare.Error as error:
                kept = error
            del module, x
            freed = reference() is None and all(storage.expired() for storage in storages)
            print("outcome", kept is not None, freed, tare.live_bytes(), gc.isenabled())
    """
    output = run(build, sys.executable, "-c", textwrap.dedent(script), tmp_path / "model.so")
    assert re.findall(r"^outcome (.*)", output, re.M) == ["False True 0 False"] + ["True True 0 False"] * 6
