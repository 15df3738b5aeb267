"""Compiles a model, serves it while swapping its weights, and prints speed and memory. `make demo` runs this."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from safetensors.numpy import load_file, save_file

import tare

Arrays = dict[str, NDArray[Any]]

CLIENTS = 2
SECONDS = 3
VERSIONS = 3


def write_ranker(path: Path, features: int = 512, hidden: int = 2048, experts: int = 3) -> None:
    """A mixture of experts with random weights, which scores any number of items."""
    random = np.random.default_rng(0)
    nodes: list[onnx.NodeProto] = []
    weights: list[onnx.TensorProto] = []

    def weight(name: str, *shape: int) -> str:
        weights.append(numpy_helper.from_array(random.standard_normal(shape, np.float32) / shape[-1] ** 0.5, name))
        return name

    def apply(op: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(op, inputs, [f"{op}_{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    def linear(name: str, x: str, width: int, outputs: int) -> str:
        return apply("Gemm", x, weight(f"{name}.weight", outputs, width), weight(f"{name}.bias", outputs), transB=1)

    x = apply("Concat", apply("Gather", weight("embedding", 10_000, 64), "item"), "features", axis=1)
    width = 64 + features
    gates = apply("Softmax", linear("gate", x, width, experts))
    opinions = []
    for index in range(experts):
        inner = apply("Relu", linear(f"expert{index}.0", x, width, hidden))
        opinions.append(
            linear(f"expert{index}.2", apply("Relu", linear(f"expert{index}.1", inner, hidden, 256)), 256, 1)
        )
    weighted = apply("Mul", gates, apply("Concat", *opinions, axis=1))
    nodes.append(helper.make_node("Sigmoid", [apply("ReduceMean", weighted, axes=[1], keepdims=0)], ["score"]))

    inputs = [
        helper.make_tensor_value_info("item", onnx.TensorProto.INT64, ["items"]),
        helper.make_tensor_value_info("features", onnx.TensorProto.FLOAT, ["items", features]),
    ]
    outputs = [helper.make_tensor_value_info("score", onnx.TensorProto.FLOAT, ["items"])]
    graph = helper.make_graph(nodes, "ranker", inputs, outputs, weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def make_request(model: tare.Model) -> Arrays:
    """The first that the model accepts. 1 suits a mask and most indices; the sizes are usual for batches and images."""
    random = np.random.default_rng(0)
    for size, integer in ((8, 1), (1, 1), (8, 0), (1, 0), (32, 1), (64, 1)):
        request = {}
        for name, info in model.inputs.items():
            shape = [size if isinstance(axis, str) else axis for axis in info.shape]
            values = random.standard_normal(shape) if info.dtype.kind == "f" else np.full(shape, integer)
            request[name] = np.asarray(values, info.dtype)
        try:
            model.run(request)
            return request
        except tare.Error as error:
            refusal = str(error)
    sys.exit(f"The model compiled, but refuses the requests that the demo makes up: {refusal}")


def scaled(weights: Arrays, factor: float) -> Arrays:
    return {
        name: np.asarray(value * factor, value.dtype) if value.dtype.kind == "f" else value
        for name, value in weights.items()
    }


def as_bytes(outputs: tare.Outputs) -> list[bytes]:
    return [value.tobytes() for value in outputs.values()]


def serve(model: tare.Model, request: Arrays, answers: list[list[bytes]], stop: threading.Event) -> list[float]:
    latencies: list[float] = []
    while not latencies or not stop.is_set():
        start = time.perf_counter()
        outputs = model.run(request)
        latencies.append(time.perf_counter() - start)
        if as_bytes(outputs) != answers[outputs.generation % VERSIONS]:
            raise RuntimeError(f"an answer of generation {outputs.generation} is not from its weights")
    return latencies


def serve_while_swapping(model: tare.Model, request: Arrays, versions: list[Arrays]) -> None:
    answers = []
    for index in range(VERSIONS):
        answers.append(as_bytes(model.run(request)))
        model.update(versions[(index + 1) % VERSIONS])

    print(f"\nServing {CLIENTS} clients for {SECONDS} s, while swapping all the weights without a pause")
    stop, updates = threading.Event(), []
    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(serve, model, request, answers, stop) for _ in range(CLIENTS)]
        try:
            for second in range(1, SECONDS + 1):
                end = time.perf_counter() + 1
                while (start := time.perf_counter()) < end:
                    model.update(versions[(model.generation + 1) % VERSIONS])
                    updates.append(time.perf_counter() - start)
                print(f"  {second} s: generation {model.generation:>5}, {model.memory().total:,} bytes held")
        finally:
            stop.set()
        latencies = [latency for client in clients for latency in client.result()]

    request_ms, swap_ms = 1e3 * statistics.median(latencies), 1e3 * statistics.median(updates)
    memory = model.memory()
    weights, workspace, peak = (size / 2**20 for size in (memory.weights, memory.workspace, memory.peak))
    print(f"  {len(latencies):,} answers, each checked against its generation")
    print(f"  a request takes {request_ms:.2f} ms and a swap {swap_ms:.2f} ms (medians)")
    print(f"  weights {weights:.1f} MiB, workspace {workspace:.1f} MiB, peak {peak:.1f} MiB")


def soak(command: str, artifact: Path, request: Arrays, versions: list[Arrays]) -> int:
    arguments = [command, "soak", str(artifact), "--swaps", "100"]
    for index, (name, value) in enumerate(request.items()):
        np.save(path := artifact.with_name(f"input{index}.npy"), value)
        arguments += ["--input", f"{name}={path}"]
    for index, weights in enumerate(versions[1:]):
        save_file(weights, path := artifact.with_name(f"weights{index}.safetensors"))
        arguments += ["--weights", str(path)]
    print("\ntare soak", flush=True)
    return subprocess.run(arguments).returncode


def demonstrate(source: Path | None, command: str, folder: Path) -> int:
    if source is None:
        write_ranker(source := folder / "ranker.onnx")
    start = time.perf_counter()
    artifact = tare.compile(source, folder / "model.so")
    elapsed = time.perf_counter() - start
    print(f"Compiled {source.name} in {elapsed:.1f} s, to {artifact.stat().st_size // 1024} KiB of code")

    weights = load_file(artifact.with_suffix(".safetensors"))
    versions = [scaled(weights, 1 + index / 50) for index in range(VERSIONS)]
    with tare.load(artifact, threads=1) as model:
        request = make_request(model)
        for name, value in request.items():
            print(f"  input {name}: {value.dtype}{list(value.shape)}")
        serve_while_swapping(model, request, versions)
    print(f"  after close, {tare.live_bytes()} bytes held")
    return soak(command, artifact, request, versions)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", type=Path, help="an ONNX file; by default, a made-up ranker")
    parser.add_argument("--tare", default="tare", help="the tare command")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="tare-demo-") as temporary:
        try:
            sys.exit(demonstrate(options.model, options.tare, Path(temporary)))
        except tare.Error as failure:
            sys.exit(f"tare: {failure}")
