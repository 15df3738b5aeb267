"""Whole models, from PyTorch's two exporters and from PaddlePaddle's, agree with their source at several sizes."""

import hashlib
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import exports
import sources
import tare

TORCHSCRIPT_ONLY = {"faster_rcnn", "retinanet", "ssdlite", "packed_tagger"}  # torch.export cannot trace them
DETECTORS = {"faster_rcnn", "retinanet", "ssdlite", "grid_detector"}
QUICK = {
    ("faster_rcnn", "torchscript"),
    ("packed_tagger", "torchscript"),
    ("llama", "dynamo"),
    ("lstm_tagger", "dynamo"),
}

CASES = [
    pytest.param(name, exporter, marks=[] if (name, exporter) in QUICK else [pytest.mark.long])
    for name in sources.SOURCES
    for exporter in ("torchscript", "dynamo")
    if exporter == "torchscript" or name not in TORCHSCRIPT_ONLY
]


def cached(script, name, write):
    """The folder that `write` has filled, now or for an earlier run of the same script."""
    folder = exports.cache_folder() / hashlib.sha256(Path(script).read_bytes()).hexdigest()[:16] / name
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            (draft := Path(scratch) / name).mkdir()
            write(draft)
            draft.rename(folder)
    return folder


def in_order_of(outputs, boxes):
    """Rounding may swap detections whose scores are nearly equal."""
    order = np.abs(boxes[:, None] - outputs[0]).sum(-1).argmin(1)
    assert sorted(order) == list(range(len(outputs[0])))
    return [output[order] for output in outputs]


def check(folder, artifact, detects=False):
    cases = sorted(folder.glob("*.npz"))
    assert len(cases) > 1
    with tare.load(tare.compile(folder / "model.onnx", artifact)) as model:
        for case in cases:
            with np.load(case) as arrays:
                inputs = dict(arrays)
            expected = [inputs.pop(key) for key in list(inputs) if key.startswith("expected")]
            outputs = list(model.run(inputs).values())
            outputs = in_order_of(outputs, expected[0]) if detects else outputs
            for output, reference in zip(outputs, expected, strict=True):
                assert exports.relative_error(output, reference) <= (1e-3 if "image" in inputs else 1e-4), case.name
    artifact.with_suffix(".safetensors").unlink()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("name", "exporter"), CASES)
def test_a_model_from_pytorch(name, exporter, tmp_path):
    folder = cached(sources.__file__, f"{name}-{exporter}", lambda draft: sources.write(draft, name, exporter))
    check(folder, tmp_path / "model.so", name in DETECTORS)


@pytest.fixture(scope="module")
def paddle_python(checkout):
    """Paddle needs an older onnx than the other tests do."""
    environment = exports.cache_folder().parents[1] / "paddle-venv"
    python = environment / "bin" / "python"
    if not (environment / "bin" / "pip").exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    subprocess.run([python, "-m", "pip", "install", "-qr", checkout / "scripts/requirements/paddle.txt"], check=True)
    return python


@pytest.mark.long
@pytest.mark.parametrize("name", ["mobilenet", "reader", "finder"])
def test_a_model_from_paddle(name, paddle_python, tmp_path):
    script = Path(__file__).with_name("paddle_sources.py")
    folder = cached(script, name, lambda draft: subprocess.run([paddle_python, "-E", script, draft, name], check=True))
    check(folder, tmp_path / "model.so")
