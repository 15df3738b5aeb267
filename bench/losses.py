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
