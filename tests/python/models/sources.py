"""Small PyTorch models of many kinds, with seeded weights, and their export to ONNX."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
import torchvision
from torch import nn
from torchvision.models import detection


@dataclass
class Source:
    module: nn.Module
    axes: dict[str, dict[int, str]]  # for each input, in order
    draw: Callable[..., tuple]
    sizes: list[tuple]  # the arguments of `draw`; the first are exported


class Calling(nn.Module):
    """`function(model, *inputs)`"""

    def __init__(self, model, function):
        super().__init__()
        self.model, self.function = model, function

    def forward(self, *inputs):
        return self.function(self.model, *inputs)


# ---- Images ----

ANY_IMAGE = {"image": {0: "batch", 2: "height", 3: "width"}}


def images(batch, height, width):
    return (torch.rand(batch, 3, height, width),)


def settled(model, side=96):
    """With the statistics of random images, without which the activations of a deep random network die out."""
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.train()
        else:
            layer.training = False
    with torch.no_grad():
        model(*images(4, side, side))
    return model.eval()


def classifier(name, side=96, **options):
    model = settled(torchvision.models.get_model(name, weights=None, num_classes=10, **options), side)
    return Source(model, ANY_IMAGE, images, [(2, side, side + 32), (1, side + 13, side - 7), (3, side, side)])


def vision_transformer():
    model = torchvision.models.VisionTransformer(64, 16, 2, 2, 32, 64, num_classes=10)
    nn.init.normal_(model.heads.head.weight)
    return Source(model, {"image": {0: "batch"}}, images, [(2, 64, 64), (1, 64, 64), (3, 64, 64)])


def swin():
    model = torchvision.models.SwinTransformer([4, 4], 16, [2, 2], [2, 2], [4, 4], num_classes=10)
    return Source(model, {"image": {0: "batch"}}, images, [(2, 72, 72), (1, 72, 72), (3, 72, 72)])


def segmenter(name):
    model = torchvision.models.get_model(name, weights=None, weights_backbone=None, num_classes=5)
    model = Calling(settled(model), lambda model, image: model(image)["out"])
    return Source(model, ANY_IMAGE, images, [(2, 96, 128), (1, 109, 89), (3, 64, 64)])


def spread(layers, deviation):
    """Scores that lie apart, so that rounding does not reorder the boxes."""
    for layer in layers.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.normal_(layer.weight, std=deviation * layer.weight[0].numel() ** -0.5)


def pyramid():
    trunk = settled(torchvision.models.ResNet(torchvision.models.resnet.BasicBlock, [1, 1, 1, 1]))
    return detection.backbone_utils.BackboneWithFPN(trunk, {"layer2": "0", "layer3": "1"}, [128, 256], 32)


def anchors():
    return detection.anchor_utils.AnchorGenerator(((16,), (32,), (64,)), ((0.5, 1.0, 2.0),) * 3)


def detector(model):
    model = Calling(model, lambda model, image: tuple(model([image])[0].values()))
    sizes = [(100, 140), (128, 128), (150, 90)]
    return Source(model, {"image": {1: "height", 2: "width"}}, lambda *size: (torch.rand(3, *size),), sizes)


def faster_rcnn():
    pool = torchvision.ops.MultiScaleRoIAlign(["0", "1"], 7, 2)
    model = detection.FasterRCNN(pyramid(), 5, 128, 192, rpn_anchor_generator=anchors(), box_roi_pool=pool)
    model.roi_heads.detections_per_img = 20
    spread(model.rpn.head, 0.7)
    spread(model.roi_heads.box_predictor, 3)
    return detector(model)


def retinanet():
    model = detection.RetinaNet(pyramid(), 5, 128, 192, anchor_generator=anchors(), detections_per_img=20)
    spread(model.head, 1)
    return detector(model)


def ssdlite():
    model = detection.ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=4, detections_per_img=20)
    spread(model.head, 1)
    model.head.eval()
    settled(model.backbone, 320)
    return detector(model)


class GridDetector(nn.Module):
    """In the manner of YOLO: a box for each cell, a threshold, and suppression within each class."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, 16, 5, 4), nn.SiLU(), nn.Conv2d(16, 4 + 3, 3, 2))
        spread(self.layers, 2)

    def forward(self, image):
        cells = self.layers(image[None] * 2 - 1)[0].sigmoid()
        rows, columns = torch.meshgrid(torch.arange(cells.shape[1]), torch.arange(cells.shape[2]), indexing="ij")
        centres, halves = (torch.stack([columns, rows]) + cells[:2]) * 8, cells[2:4] * 24
        boxes = torch.cat([centres - halves, centres + halves]).flatten(1).T
        scores, labels = cells[4:].flatten(1).max(0)
        likely = scores > 0.6
        boxes, scores, labels = boxes[likely], scores[likely], labels[likely]
        kept = torchvision.ops.nms(boxes + labels[:, None] * 4096, scores, 0.3)[:50]
        return boxes[kept], scores[kept], labels[kept]


def grid_detector():
    sizes = [(100, 140), (64, 64), (300, 200)]
    return Source(GridDetector(), {"image": {1: "height", 2: "width"}}, lambda *size: (torch.rand(3, *size),), sizes)


# ---- Sequences ----

WORDS = 100
TEXT = {0: "batch", 1: "length"}
TEXT_SIZES = [(2, 7), (1, 1), (3, 40)]


def tokens(batch, length):
    return torch.randint(WORDS, (batch, length))


def padding_mask(batch, length):
    return (torch.arange(length) < length - torch.arange(batch)[:, None]).long()


class Tagger(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.embedding = nn.Embedding(WORDS, 24)
        self.layers = kind(24, 20, num_layers=2, bidirectional=True, batch_first=True)
        self.head = nn.Linear(40, 9)

    def forward(self, words):
        return self.head(self.layers(self.embedding(words))[0]).log_softmax(-1)


def tagger(kind):
    return Source(Tagger(kind), {"words": TEXT}, lambda *size: (tokens(*size),), TEXT_SIZES)


def packed_tagger():
    def tag(model, words, lengths):
        packed = nn.utils.rnn.pack_padded_sequence(model.embedding(words), lengths, True, enforce_sorted=False)
        return model.head(nn.utils.rnn.pad_packed_sequence(model.layers(packed)[0], True)[0])

    def draw(batch, length):
        return tokens(batch, length), padding_mask(batch, length).sum(1).roll(1)

    return Source(Calling(Tagger(nn.LSTM), tag), {"words": TEXT, "lengths": {0: "batch"}}, draw, TEXT_SIZES)


def whisper_encoder():
    import transformers

    sizes = {"d_model": 32, "encoder_layers": 2, "encoder_attention_heads": 2, "encoder_ffn_dim": 64}
    config = transformers.WhisperConfig(num_mel_bins=16, max_source_positions=50, **sizes)
    encoder = transformers.models.whisper.modeling_whisper.WhisperEncoder(config)
    model = Calling(encoder, lambda model, sound: model(sound).last_hidden_state)
    return Source(model, {"sound": {0: "batch"}}, lambda batch: (torch.randn(batch, 16, 100),), [(2,), (1,), (3,)])


def t5():
    import transformers

    def translate(model, words, mask, answer):
        return model(words, mask, decoder_input_ids=answer, use_cache=False).logits

    def draw(batch, length, answered):
        return tokens(batch, length), padding_mask(batch, length), tokens(batch, answered)

    # The dynamo exporter fails on the fused attention of T5.
    sizes = {"d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 2, "num_heads": 4}
    config = transformers.T5Config(vocab_size=WORDS, attn_implementation="eager", **sizes)
    model = Calling(transformers.T5ForConditionalGeneration(config), translate)
    axes = {"words": TEXT, "mask": TEXT, "answer": {0: "batch", 1: "answered"}}
    return Source(model, axes, draw, [(2, 7, 5), (1, 1, 1), (3, 150, 40)])


def llama():
    import transformers

    def decode(model, words, mask, *past):
        cache = transformers.DynamicCache()
        for layer in range(2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = model(words, mask, past_key_values=cache, use_cache=True).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))

    def draw(batch, length, past):
        mask = padding_mask(batch, past + length)
        return tokens(batch, length), mask, *(torch.randn(batch, 2, past, 8) for _ in range(4))

    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(vocab_size=WORDS, num_hidden_layers=2, initializer_range=0.2, **sizes)
    axes = {"words": TEXT, "mask": {0: "batch", 1: "total"}}
    axes |= {f"{part}{layer}": {0: "batch", 2: "past"} for layer in range(2) for part in ("keys", "values")}
    model = Calling(transformers.LlamaForCausalLM(config), decode)
    return Source(model, axes, draw, [(2, 3, 5), (1, 9, 0), (1, 1, 9), (3, 1, 70)])


SOURCES = {
    "convnext": lambda: classifier("convnext_tiny"),
    "densenet": lambda: classifier("densenet121"),
    "efficientnet": lambda: classifier("efficientnet_b0"),
    "googlenet": lambda: classifier("googlenet", aux_logits=False, init_weights=False),
    "mnasnet": lambda: classifier("mnasnet0_5"),
    "mobilenet": lambda: classifier("mobilenet_v3_small"),
    "regnet": lambda: classifier("regnet_y_400mf"),
    "resnet": lambda: classifier("resnet18"),
    "shufflenet": lambda: classifier("shufflenet_v2_x0_5"),
    "squeezenet": lambda: classifier("squeezenet1_1"),
    "swin": swin,
    "vit": vision_transformer,
    "deeplab": lambda: segmenter("deeplabv3_mobilenet_v3_large"),
    "lraspp": lambda: segmenter("lraspp_mobilenet_v3_large"),
    "faster_rcnn": faster_rcnn,
    "retinanet": retinanet,
    "ssdlite": ssdlite,
    "grid_detector": grid_detector,
    "lstm_tagger": lambda: tagger(nn.LSTM),
    "gru_tagger": lambda: tagger(nn.GRU),
    "packed_tagger": packed_tagger,
    "whisper_encoder": whisper_encoder,
    "t5": t5,
    "llama": llama,
}


def export(source, path, exporter):
    example, names = source.draw(*source.sizes[0]), list(source.axes)
    if exporter == "torchscript":
        torch.onnx.export(source.module, example, path, input_names=names, dynamic_axes=source.axes, dynamo=False)
        return
    shapes = tuple(source.axes.values())
    shapes = (shapes,) if isinstance(source.module, Calling) else shapes
    torch.onnx.export(source.module, example, path, input_names=names, dynamic_shapes=shapes, verbose=False)


def write(folder, name, exporter):
    """Writes model.onnx, and for each size a file N.npz, with the inputs and with PyTorch's own outputs."""
    torch.manual_seed(0)
    source = SOURCES[name]()
    source.module.eval()
    for number, size in enumerate(source.sizes):
        inputs = source.draw(*size)
        with torch.no_grad():
            outputs = source.module(*inputs)
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        arrays = dict(zip(source.axes, inputs, strict=True)) | {f"expected{i}": x for i, x in enumerate(outputs)}
        np.savez(folder / f"{number}.npz", **{key: value.numpy() for key, value in arrays.items()})
    export(source, folder / "model.onnx", exporter)
