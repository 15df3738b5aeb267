"""The benchmark models with a loss, and their gradients in eager PyTorch."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

import tare
from exports import Arrays
from workloads import Workload


class WithLoss(nn.Module):
    """The squared distance from a fixed pattern. Every parameter is trained, in eval mode."""

    def __init__(self, workload: Workload) -> None:
        super().__init__()
        self.inner = workload.module.requires_grad_(True)

    def forward(self, *inputs: Tensor) -> Tensor:
        output = self.inner(*inputs)
        return (output - torch.arange(output.shape[-1]).float().cos()).square().mean()


def round_off_kinks(module: nn.Module) -> None:
    """Among millions of inputs to ReLU, rounding puts a few on the other side of 0, and each moves the gradients of an
    untrained convolutional network by far more than rounding does. PyTorch's own differ by 2e-2 of the largest between
    f32 and f64 for ResNet-50, so f32 gradients can be compared closely only with smooth activations."""
    for parent in list(module.modules()):
        for name, child in parent.named_children():
            if isinstance(child, (nn.ReLU, nn.ReLU6)):
                setattr(parent, name, nn.Softplus(5))


def compile_with_gradients(workload: Workload, path: Path, **options: Any) -> Path:
    example, shapes = tuple(workload.example.values()), (tuple(workload.dynamic_shapes.values()),)
    return tare.compile(WithLoss(workload), path, args=example, dynamic_shapes=shapes, grad=True, **options)


def feed(model: tare.Model, inputs: Mapping[str, Tensor]) -> Arrays:
    return dict(zip(model.inputs, (tensor.numpy() for tensor in inputs.values()), strict=True))


def backward(module: nn.Module, call: Callable[..., Tensor], inputs: Mapping[str, Tensor]) -> None:
    module.zero_grad()
    call(*inputs.values()).backward()


def gradients(module: nn.Module) -> Arrays:
    return {f"grad.{name}": parameter.grad.numpy() for name, parameter in module.named_parameters()}


def gradient_error(actual: Mapping[str, Any], expected: Arrays) -> float:
    """The largest absolute error of any gradient, over the largest magnitude of any."""
    largest = max(np.abs(value).max() for value in expected.values())
    return float(np.max([np.abs(actual[name] - value).max() for name, value in expected.items()]) / largest)
