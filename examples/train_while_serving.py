"""The whole loop: one thread trains the ranker on synthetic clicks and publishes its weights, while others serve.

    python examples/train_while_serving.py [STEPS]

PyTorch only describes the model. Gradients come from an artifact, and the optimiser is a few lines of NumPy.
"""

import sys
import tempfile
import threading
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.numpy import load_file
from torch import Tensor, nn

import tare

sys.path.append(str(Path(__file__).parents[1] / "bench"))
from workloads import Ranker

Arrays = dict[str, NDArray[Any]]

ITEMS, CLIENTS, PUBLISH_EVERY = 128, 2, 10


class RankerWithLoss(Ranker):
    """A subclass, so that its weights have the names that the served model's have."""

    def forward(self, clicks: Tensor, **request: Tensor) -> Tensor:  # type: ignore[override]
        return nn.functional.binary_cross_entropy(super().forward(**request), clicks)


class Shop:
    """Its users like items whose first feature points their way, and click less further down the page."""

    def __init__(self) -> None:
        random = np.random.default_rng(0)
        self._embeddings = random.standard_normal((1000, 64), np.float32)
        self._tastes = random.standard_normal((64, 2)) / 2

    def visit(self, random: np.random.Generator) -> tuple[Arrays, NDArray[Any]]:
        request: Arrays = {
            "item_index": random.integers(0, 1000, (ITEMS, 12)),
            "item_position": np.arange(ITEMS),
            "param": random.standard_normal((7, 32), np.float32),
            "usr_emb_one": random.standard_normal((1, 192), np.float32),
            "embeddings": self._embeddings,
        }
        appeal = self._embeddings[request["item_index"][:, 0]] @ self._tastes - np.arange(ITEMS)[:, None] / ITEMS
        return request, (random.logistic(size=appeal.shape) < appeal).astype(np.float32)


class Adam:
    def __init__(self, weights: Arrays, rate: float = 1e-3) -> None:
        self.weights, self._rate, self._steps = weights, rate, 0
        self._moments = {name: (np.zeros_like(value), np.zeros_like(value)) for name, value in weights.items()}

    def step(self, outputs: Mapping[str, NDArray[Any]]) -> None:
        self._steps += 1
        rate = self._rate * (1 - 0.999**self._steps) ** 0.5 / (1 - 0.9**self._steps)
        for name, (mean, square) in self._moments.items():
            if (gradient := outputs.get(f"grad.{name}")) is not None:
                mean += 0.1 * (gradient - mean)
                square += 0.001 * (gradient * gradient - square)
                self.weights[name] -= rate * mean / (np.sqrt(square) + 1e-8)


def compile_both(folder: Path, shop: Shop) -> tuple[Path, Path]:
    request, clicks = shop.visit(np.random.default_rng(0))
    example = {name: torch.from_numpy(value) for name, value in request.items()}
    torch.manual_seed(0)
    learner, served = RankerWithLoss(hidden=128).eval(), Ranker(hidden=128).eval()
    served.load_state_dict(learner.state_dict())
    return (
        tare.compile(learner, folder / "learner.so", kwargs={"clicks": torch.from_numpy(clicks), **example}, grad=True),
        tare.compile(served, folder / "served.so", kwargs=example),
    )


def serve(model: tare.Model, shop: Shop, seed: int, stop: threading.Event) -> list[tuple[int, float]]:
    """The generation that answered each request, and the loss of its answer."""
    random = np.random.default_rng(seed)
    answers: list[tuple[int, float]] = []
    while not answers or not stop.wait(0.005):
        request, clicks = shop.visit(random)
        outputs = model.run(request)
        likelihood = np.where(clicks, outputs["output"], 1 - outputs["output"])
        answers.append((outputs.generation, float(-np.log(likelihood + 1e-7).mean())))
    return answers


def train(learner: tare.Model, served: tare.Model, weights: Arrays, shop: Shop, steps: int) -> dict[int, int]:
    """The bytes of the served weights and of the whole learner, as each generation goes live."""
    random, optimiser, held = np.random.default_rng(1), Adam(weights), {}
    for step in range(1, steps + 1):
        request, clicks = shop.visit(random)
        optimiser.step(learner.run({"clicks": clicks, **request}))
        learner.update(optimiser.weights)
        if step % PUBLISH_EVERY == 0:
            generation = served.update(optimiser.weights)
            held[generation] = served.memory().weights + learner.memory().total
    return held


@dataclass
class Generation:
    number: int
    requests: int
    loss: float
    bytes: int | None


def run(steps: int) -> list[Generation]:
    shop, stop = Shop(), threading.Event()
    with tempfile.TemporaryDirectory() as folder:
        learner_path, served_path = compile_both(Path(folder), shop)
        weights = load_file(learner_path.with_suffix(".safetensors"))
        learner, served = tare.load(learner_path, threads=1), tare.load(served_path, threads=1)
    with learner, served, ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(serve, served, shop, 2 + client, stop) for client in range(CLIENTS)]
        try:
            held = train(learner, served, weights, shop, steps)
        finally:
            stop.set()
        losses = defaultdict(list)
        for client in clients:
            for generation, loss in client.result():
                losses[generation].append(loss)
    return [Generation(n, len(found), float(np.mean(found)), held.get(n)) for n, found in sorted(losses.items())]


if __name__ == "__main__":
    print(f"{'generation':>10}{'requests':>10}{'served loss':>13}{'bytes held':>12}")
    for row in run(int(sys.argv[1]) if sys.argv[1:] else 200):
        print(f"{row.number:>10}{row.requests:>10}{row.loss:>13.3f}{row.bytes or '':>12}")
