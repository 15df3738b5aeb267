"""What the tests of ahead-of-time compilation share."""

import torch
from torch.utils import _pytree as pytree

import tare


class Lambda(torch.nn.Module):
    """A module whose forward is `function(module, x)`, with `state` as its layers, parameters and buffers."""

    def __init__(self, function, **state):
        super().__init__()
        self.function = function
        for name, value in state.items():
            if type(value) is torch.Tensor:
                self.register_buffer(name, value)
            else:
                setattr(self, name, value)

    def forward(self, x):
        return self.function(self, x)


def load(source, folder, **options):
    return tare.load(tare.compile(source, folder / "model.so", **options), threads=1)


def assert_agrees(result, reference, tolerance=1e-4):
    """The same nesting, and each float within `tolerance` of its tensor's largest magnitude."""
    (results, nesting), (references, expected_nesting) = pytree.tree_flatten(result), pytree.tree_flatten(reference)
    assert nesting == expected_nesting
    for ours, theirs in zip(results, references, strict=True):
        assert type(ours) is type(theirs)
        if isinstance(theirs, torch.Tensor):
            scale = float(theirs.abs().max()) if theirs.is_floating_point() and theirs.numel() else 0
            torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance * scale)
        else:
            assert ours == theirs


def assert_like_eager(model, module, /, *args, tolerance=1e-4, **kwargs):
    with torch.no_grad():
        assert_agrees(model(*args, **kwargs), module(*args, **kwargs), tolerance)
