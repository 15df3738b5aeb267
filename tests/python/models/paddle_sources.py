"""As sources.py, for PaddlePaddle and paddle2onnx. It runs in an environment of their own, without PyTorch."""

import sys
from pathlib import Path

import numpy as np
import paddle
import paddle2onnx
from paddle import nn


def settled(model):
    """With the statistics of random images, without which the activations of a deep random network die out."""
    for _ in range(30):
        model(paddle.rand([4, 3, 32, 64]))
    return model


def images(batch, height, width):
    return paddle.rand([batch, 3, height, width])


def classifier():
    model = settled(paddle.vision.models.MobileNetV3Small(num_classes=10))
    return model, [None, 3, None, None], [images(2, 64, 96), images(1, 77, 61)]


class Reader(nn.Layer):
    """In the manner of PaddleOCR's recogniser: convolutions, and then an LSTM and attention along a line of text."""

    def __init__(self):
        super().__init__()
        first = [nn.Conv2D(3, 16, 3, 2, 1), nn.BatchNorm2D(16), nn.Hardswish(), nn.MaxPool2D(2)]
        self.convolutions = nn.Sequential(
            *first, nn.Conv2D(16, 24, 3, (2, 1), "SAME"), nn.Swish(), nn.AvgPool2D((4, 1))
        )
        self.recurrent = nn.LSTM(24, 16, num_layers=2, direction="bidirectional")
        self.attention = nn.TransformerEncoderLayer(32, 4, 64, activation="gelu")
        self.head = nn.Linear(32, 20)

    def forward(self, x):
        columns = self.convolutions(x).squeeze(2).transpose([0, 2, 1])
        return nn.functional.softmax(self.head(self.attention(self.recurrent(columns)[0])))


class Finder(nn.Layer):
    """In the manner of PaddleOCR's detector: a pyramid, and transposed convolutions back to the size of the image."""

    def __init__(self):
        super().__init__()
        self.fine = nn.Sequential(nn.Conv2D(3, 8, 5, 4, 2), nn.BatchNorm2D(8), nn.ReLU())
        self.coarse = nn.Sequential(nn.Conv2D(8, 8, 3, 2, 1, groups=8), nn.Hardsigmoid())
        self.head = nn.Sequential(nn.Conv2DTranspose(16, 8, 2, 2), nn.PReLU(8), nn.Conv2DTranspose(8, 1, 2, 2))

    def forward(self, x):
        fine = self.fine(x)
        coarse = self.coarse(fine)
        nearest = nn.functional.interpolate(coarse, paddle.shape(fine)[2:], mode="nearest")
        fitted = nn.functional.interpolate(coarse, paddle.shape(fine)[2:], mode="bilinear")
        return nn.functional.sigmoid(self.head(paddle.concat([fine + nearest, fitted], 1)))


SOURCES = {
    "mobilenet": classifier,
    "reader": lambda: (settled(Reader()), [None, 3, 32, None], [images(2, 32, 100), images(1, 32, 9)]),
    "finder": lambda: (settled(Finder()), [None, 3, None, None], [images(2, 64, 96), images(1, 32, 40)]),
}


def write(folder, name):
    paddle.seed(0)
    with paddle.no_grad():
        model, shape, cases = SOURCES[name]()
        model.eval()
        for number, image in enumerate(cases):
            np.savez(folder / f"{number}.npz", image=image.numpy(), expected0=model(image).numpy())
    paddle.jit.save(model, str(folder / "saved"), [paddle.static.InputSpec(shape, "float32", "image")])
    files = (str(folder / file) for file in ("saved.json", "saved.pdiparams", "model.onnx"))
    paddle2onnx.export(*files, opset_version=14, optimize_tool="None")


if __name__ == "__main__":
    write(Path(sys.argv[1]), sys.argv[2])
