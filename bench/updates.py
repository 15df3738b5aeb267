"""What an update of the ranker costs: its own time, and the latency of a client meanwhile."""

import itertools
import json
import os
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import exports
import peer
import tare
from measure import Options, alternate, seconds, show, weight_versions

# Spells with and without updates alternate, five pairs in a round. Short ones put the same noise in both.
SPELL_SECONDS, SPELLS = 0.2, 5


def time_updates(export: exports.Export, artifact: Path, rounds: int) -> None:
    weights = weight_versions(artifact, 1)[0]
    bias = max((name for name in weights if name.endswith("bias")), key=lambda name: weights[name].size)
    with tare.load(artifact) as model:
        actions: list[Callable[[], object]] = [
            partial(peer.session, export.onnx, len(os.sched_getaffinity(0))),
            partial(model.update, artifact.with_suffix(".safetensors")),
            partial(model.update, weights),
            partial(model.update, {bias: weights[bias]}, partial=True),
        ]
        session, from_file, from_arrays, one_bias = alternate(actions, rounds)
    show("a new session of ONNX Runtime", 1e3 * session, "ms")
    show("a full update from a file", 1e3 * from_file, "ms")
    show("  over the new session", from_file / session, "x", at_most=0.5)
    show("a full update from arrays", 1e3 * from_arrays, "ms")
    show("  over the new session", from_arrays / session, "x", at_most=0.5)
    show(f"an update of {bias}", 1e3 * one_bias, "ms")
    show("  over a full update from arrays", one_bias / from_arrays, "x", at_most=0.05)


def serve(model: tare.Model, inputs: exports.Arrays) -> list[float]:
    times = []
    end = time.perf_counter() + SPELL_SECONDS
    while time.perf_counter() < end:
        times.append(seconds(partial(model.run, inputs)))
    return times


def p99_from_python(artifact: Path, inputs: exports.Arrays, options: Options) -> tuple[float, float]:
    """In milliseconds: with no updates, and with updates back to back."""
    versions = itertools.cycle(weight_versions(artifact, 2))
    quiet: list[float] = []
    updating: list[float] = []
    with tare.load(artifact, threads=1) as model, ThreadPoolExecutor(1) as client:
        model.run(inputs)
        for _ in range(SPELLS * options.rounds):
            quiet += client.submit(serve, model, inputs).result()
            serving = client.submit(serve, model, inputs)
            while not serving.done():
                model.update(next(versions))
            updating += serving.result()
    return 1e3 * float(np.percentile(quiet, 99)), 1e3 * float(np.percentile(updating, 99))


def p99_from_c(artifact: Path, inputs: exports.Arrays, options: Options) -> tuple[float, float]:
    command = [options.command, "soak", str(artifact), "--json", "--clients", "1", "--threads", "1"]
    command += ["--swaps", str(60 * options.rounds)]
    for name, value in inputs.items():
        np.save(path := options.folder / f"{name}.npy", value)
        command += ["--input", f"{name}={path}"]
    soak = subprocess.run(command, capture_output=True, text=True)
    if soak.returncode != 0:
        raise RuntimeError(f"tare soak failed:\n{soak.stderr}")
    latency = json.loads(soak.stdout)["latency_ms"]
    return latency["without_updates"]["p99"], latency["during_updates"]["p99"]


def main(options: Options) -> None:
    print("Updates of the ranker")
    export = exports.export("ranker")
    artifact = tare.compile(export.onnx, options.folder / "model.so", target=options.target)
    time_updates(export, artifact, options.rounds)
    for case in ("b1", "b16"):
        for language, p99 in (("C", p99_from_c), ("Python", p99_from_python)):
            without, during = p99(artifact, export.cases[case], options)
            show(f"p99 of one client at {case}, from {language}", without, "ms")
            show("  during updates", during, "ms")
            show("  the second over the first", during / without, "x", at_most=1.3)
