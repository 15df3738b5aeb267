"""Models that no kernel was tuned on, with sizes that are no multiple of a tile. It is run like workloads.py."""

from __future__ import annotations

import sys
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.export import Dim
from torch.nn import functional

from workloads import Classifier, Encoder, Inputs, LanguageModel, Workload, calibrate, vision, write

FIELDS, ROWS, DENSE = 26, 5000, 13


class UNet(nn.Module):
    """Upsamples by interpolation at the deepest level, and by transposed convolutions above it."""

    def __init__(self, widths: tuple[int, ...] = (20, 40, 72, 136)) -> None:
        super().__init__()
        self.downs = nn.ModuleList(self.block(wide, wider) for wide, wider in pairwise((3, *widths)))
        self.growers = nn.ModuleList(nn.ConvTranspose2d(width, width, 2, 2) for width in widths[1:-1])
        self.growers.append(nn.Upsample(scale_factor=2, mode="bilinear"))
        self.ups = nn.ModuleList(self.block(wide + wider, wide) for wide, wider in pairwise(widths))
        self.head = nn.Conv2d(widths[0], 5, 1)

    @staticmethod
    def block(inputs: int, outputs: int) -> nn.Module:
        return nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(),
            nn.Conv2d(outputs, outputs, 3, padding=1),
            nn.GroupNorm(4, outputs),
            nn.SiLU(),
        )

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for down in self.downs:
            x = down(functional.max_pool2d(x, 2) if skips else x)
            skips.append(x)
        for grower, up, skip in reversed(list(zip(self.growers, self.ups, skips[:-1], strict=True))):
            x = up(torch.cat([skip, grower(x)], 1))
        return self.head(x)


def perceptron(*widths: int) -> nn.Sequential:
    layers = [layer for inputs, outputs in pairwise(widths) for layer in (nn.Linear(inputs, outputs), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


class DLRM(nn.Module):
    """A table for each field, and the dot products of all pairs of fields."""

    def __init__(self, width: int = 36) -> None:
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(ROWS, width) for _ in range(FIELDS))
        self.bottom = perceptron(DENSE, 500, 250, width)
        self.top = perceptron(width + FIELDS * (FIELDS + 1) // 2, 500, 250, 1)
        self.pairs = torch.tril_indices(FIELDS + 1, FIELDS + 1, -1).tolist()

    def forward(self, dense: Tensor, sparse: Tensor) -> Tensor:
        x = self.bottom(dense).relu()
        fields = torch.stack([x, *(table(sparse[:, i]) for i, table in enumerate(self.tables))], 1)
        products = fields @ fields.transpose(1, 2)
        return self.top(torch.cat([x, products[:, self.pairs[0], self.pairs[1]]], 1)).sigmoid()


class DeepCross(nn.Module):
    """DCN's cross layers beside DeepFM's factorisation machine and perceptron."""

    def __init__(self, width: int = 10) -> None:
        super().__init__()
        features = DENSE + FIELDS * width
        self.table, self.linear = nn.Embedding(FIELDS * ROWS, width), nn.Embedding(FIELDS * ROWS, 1)
        self.crosses = nn.ModuleList(nn.Linear(features, features) for _ in range(3))
        self.deep = perceptron(features, 400, 400, 100)
        self.head = nn.Linear(features + 100, 1)

    def forward(self, dense: Tensor, sparse: Tensor) -> Tensor:
        rows = sparse + ROWS * torch.arange(FIELDS)
        fields = 0.1 * self.table(rows)
        machine = self.linear(rows).mean(1) + 0.5 * (fields.sum(1) ** 2 - (fields**2).sum(1)).sum(1, keepdim=True)
        x = first = torch.cat([dense, fields.flatten(1)], 1)
        for cross in self.crosses:
            x = first * cross(x) + x
        return (machine + self.head(torch.cat([x, self.deep(first)], 1))).sigmoid()


def recommender(module: nn.Module) -> Workload:
    def inputs(items: int) -> Inputs:
        return {"dense": torch.randn(items, DENSE), "sparse": torch.randint(0, ROWS, (items, FIELDS))}

    items = {0: Dim("items", max=4096)}
    return Workload(module, inputs(8), {"dense": items, "sparse": items}, {"b100": inputs(100)})


def images(module: nn.Module, height: int, width: int) -> Workload:
    shapes = {"image": {0: Dim("batch", max=64)}}
    example, case = ({"image": torch.randn(batch, 3, height, width)} for batch in (2, 1))
    return Workload(Classifier(module), example, shapes, {"b1": case})


def texts(module: nn.Module, batch: int, length: int) -> Workload:
    def inputs(batch: int, length: int) -> Inputs:
        tokens = torch.randint(0, 5000, (batch, length))
        mask = torch.ones_like(tokens)
        mask[1:, length - 3 :] = 0
        return {"input_ids": tokens} | ({"attention_mask": mask} if isinstance(module, Encoder) else {})

    example, dims = inputs(2, 9), {0: Dim("batch", max=64), 1: Dim("length", max=512)}
    return Workload(module, example, dict.fromkeys(example, dims), {f"b{batch}s{length}": inputs(batch, length)})


def vit() -> Workload:
    from torchvision.models import VisionTransformer

    model = VisionTransformer(224, 16, num_layers=6, num_heads=5, hidden_dim=200, mlp_dim=808)
    nn.init.normal_(model.heads.head.weight, std=0.1)  # it starts as zeros, which would hide any error
    return images(model, 224, 224)


def swin() -> Workload:
    from torchvision.models import SwinTransformer

    return images(SwinTransformer([4, 4], 72, [2, 2, 2, 2], [3, 6, 12, 24], [7, 7]), 224, 224)


def convnext() -> Workload:
    from torchvision.models.convnext import CNBlockConfig, ConvNeXt

    blocks = [CNBlockConfig(40, 80, 2), CNBlockConfig(80, 160, 2), CNBlockConfig(160, 320, 6)]
    return images(ConvNeXt([*blocks, CNBlockConfig(320, None, 2)], layer_scale=0.5), 224, 224)


def googlenet() -> Workload:
    from torchvision.models import GoogLeNet

    return images(GoogLeNet(aux_logits=False, init_weights=True), 224, 224)


def llama() -> Workload:
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 360, "intermediate_size": 1000, "num_attention_heads": 9, "num_key_value_heads": 3}
    return texts(LanguageModel(LlamaForCausalLM(LlamaConfig(vocab_size=5003, num_hidden_layers=4, **sizes))), 1, 100)


def t5() -> Workload:
    from transformers import T5Config, T5EncoderModel

    sizes = {"d_model": 360, "d_kv": 44, "d_ff": 1000, "num_heads": 6, "num_layers": 4}
    return texts(Encoder(T5EncoderModel(T5Config(vocab_size=5003, feed_forward_proj="gated-gelu", **sizes))), 2, 90)


def tinybert() -> Workload:
    from transformers import BertConfig, BertModel

    config = BertConfig(vocab_size=5003, num_hidden_layers=4, hidden_size=312, intermediate_size=1200)
    return texts(Encoder(BertModel(config, add_pooling_layer=False)), 3, 77)


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "efficientnet": lambda: vision("efficientnet_b0", [1]),
    "mobilenet3": lambda: vision("mobilenet_v3_large", [1]),
    "densenet": lambda: vision("densenet121", [1]),
    "regnet": lambda: vision("regnet_y_400mf", [1]),
    "shufflenet": lambda: vision("shufflenet_v2_x1_0", [1]),
    "googlenet": googlenet,
    "convnext": convnext,
    "unet": lambda: images(UNet(), 120, 152),
    "vit": vit,
    "swin": swin,
    "llama": llama,
    "t5": t5,
    "tinybert": tinybert,
    "dlrm": lambda: recommender(DLRM()),
    "deepcross": lambda: recommender(DeepCross()),
}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[2:] or WORKLOADS:
        torch.manual_seed(0)
        workload = WORKLOADS[name]()
        calibrate(workload.module.requires_grad_(False), workload.example)
        workload.module.eval()
        write(workload, folder / name)
