"""The time to compile a model and to load it, and how compiling grows with a graph's depth."""

import statistics
from functools import partial
from pathlib import Path

import deep
import exports
import peer
import tare
from measure import Options, alternate, seconds, show

DEEPER = 10


def compile_seconds(onnx: Path, options: Options) -> float:
    """Tare keeps nothing between compilations from ONNX, so each is cold but for the page cache."""
    action = partial(tare.compile, onnx, options.folder / "model.so", target=options.target)
    return statistics.median(seconds(action) for _ in range(min(options.rounds, 3)))


def time_startup(export: exports.Export, options: Options) -> float:
    """Prints a row for each number of threads, and returns the least ratio."""
    compiling = compile_seconds(export.onnx, options)
    ratios = []
    for threads in options.threads:
        load = partial(tare.load, options.folder / "model.so", threads=threads)
        ours, theirs = alternate([load, partial(peer.session, export.onnx, threads)], options.rounds)
        row = f"{export.name:<12}{compiling:>12.2f}{threads:>9}{1e3 * ours:>10.1f}{1e3 * theirs:>17.1f}"
        print(f"  {row}{theirs / ours:>8.1f}x", flush=True)
        ratios.append(theirs / ours)
    return min(ratios)


def time_depths(kind: str, options: Options) -> float:
    """Prints a row, and returns how many times as long the deeper graph takes."""
    row, times = f"{kind:<16}", []
    for depth in (1, DEEPER):
        nodes = deep.write(kind, depth, onnx := options.folder / "deep.onnx")
        times.append(compile_seconds(onnx, options))
        row += f"{nodes:>8,}{times[-1]:>12.2f}"
    print(f"  {row}{times[1] / times[0]:>8.1f}x", flush=True)
    return times[1] / times[0]


def main(options: Options) -> None:
    print(f"Compiling from ONNX, and loading beside a new session of ONNX Runtime {peer.VERSION}")
    print(f"  {'model':<12}{'compile, s':>12}{'threads':>9}{'load, ms':>10}{'new session, ms':>17}{'speed':>9}")
    names = [case.partition(".")[0] for case in options.cases] or exports.NAMES
    ratios = [time_startup(exports.export(name), options) for name in exports.NAMES if name in names]
    show("the least speed of loading", min(ratios), "x", at_least=1.5)

    print(f"\nCompiling a graph, and one {DEEPER} times as deep")
    pair = f"{'nodes':>8}{'compile, s':>12}"
    print(f"  {'kind':<16}{pair}{pair}{'growth':>9}", flush=True)
    show("the largest growth", max(time_depths(kind, options) for kind in deep.KINDS), "x", at_most=1.2 * DEEPER)
