"""The forms in which each benchmark model's gradients can be compared closely.

Among millions of inputs to ReLU, rounding puts a few on the other side of 0, and each moves the gradients of an
untrained convolutional network by far more than rounding does. PyTorch's own differ by 2e-2 of the largest between f32
and f64 for ResNet-50. So those networks are compared in f64, and in f32 with smooth activations.
"""

from torch import nn

import workloads

FORMS = dict.fromkeys(("resnet50", "mobilenet"), ("f64", "smooth f32"))
CASES = [(name, form) for name in workloads.WORKLOADS for form in FORMS.get(name, ("f32",))]


def round_off_kinks(module):
    for parent in list(module.modules()):
        for name, child in parent.named_children():
            if isinstance(child, (nn.ReLU, nn.ReLU6)):
                setattr(parent, name, nn.Softplus(5))


def build(name, form):
    workload = workloads.build(name)
    if form == "smooth f32":
        round_off_kinks(workload.module)
    if form == "f64":
        workload.module.double()
        for inputs in (workload.example, *workload.cases.values()):
            inputs["image"] = inputs["image"].double()
    return workload
