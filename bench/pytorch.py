"""The time of one request and of a cold compilation: Tare from PyTorch beside Tare from ONNX, eager and AOTInductor."""

import statistics
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch._inductor import aoti_load_package

import builds
import exports
import tare
import workloads
from measure import Options, WrongAnswer, alternate, seconds, show
from speed import chosen_cases

COLUMNS = ("Tare", "from ONNX", "eager", "AOTI plain", "AOTI frozen")
Times = dict[str, float]  # by column


def print_row(label: str, threads: object, cells: Iterable[str]) -> None:
    print(f"  {label:<22}{threads:>8}{''.join(f'{cell:>13}' for cell in cells)}", flush=True)


def check_answers(label: str, calls: dict[str, Callable[[], Any]], tolerance: float) -> None:
    reference = calls["eager"]().numpy()
    for column, call in calls.items():
        answer = call()
        error = exports.relative_error(answer["output"] if column == "from ONNX" else np.asarray(answer), reference)
        if error > tolerance:
            raise WrongAnswer(f"{label}, {column}, is off by {error:.1e} of eager's largest value")


def compare(export: exports.Export, cases: list[str], options: Options) -> Iterator[tuple[int, Times]]:
    """Prints a row for the compilations, and one for each case and number of threads, which it yields."""
    from_onnx = options.folder / "onnx.so"
    onnx_seconds = seconds(lambda: tare.compile(export.onnx, from_onnx, target=options.target))
    direct = builds.by_tare(export.name, options.target, options.folder)
    inductor = [builds.by_inductor(export.name, compiler) for compiler in ("plain", "frozen")]
    cold = [f"{direct.seconds:.1f} s", f"{onnx_seconds:.1f} s", "", *(f"{build.seconds:.1f} s" for build in inductor)]
    print_row(f"{export.name}, compiling", "", cold)
    print_row("  uses of at::vec", "", ["", "", "", *(str(builds.vector_operations(b.path)) for b in inductor)])

    rivals = [workloads.build(export.name).module, *(aoti_load_package(str(build.path)) for build in inductor)]
    for threads in options.threads:
        torch.set_num_threads(threads)
        with tare.load(direct.path, threads=threads) as model, tare.load(from_onnx, threads=threads) as onnx_model:
            for case in cases:
                label, arrays = f"{export.name}.{case}", export.cases[case]
                tensors = [torch.tensor(array) for array in arrays.values()]
                actions: list[Callable[[], Any]] = [partial(model, *tensors), partial(onnx_model.run, arrays)]
                actions += [partial(rival, *tensors) for rival in rivals]
                check_answers(label, dict(zip(COLUMNS, actions, strict=True)), export.tolerance)
                times = alternate(actions, options.rounds)
                print_row(label, threads, (f"{1e3 * time:.2f} ms" for time in times))
                yield threads, dict(zip(COLUMNS, times, strict=True))


def main(options: Options) -> None:
    print(f"From PyTorch {torch.__version__}, target {options.target}")
    print_row("case", "threads", COLUMNS)
    with torch.inference_mode():
        results = [row for export, cases in chosen_cases(options.cases) for row in compare(export, cases, options)]
    for count in options.threads:
        rows = [times for threads, times in results if threads == count]
        print(f"  {len(rows)} cases at {count} thread{'s' * (count > 1)}")
        for column in COLUMNS[2:]:
            speeds = [times[column] / times["Tare"] for times in rows]
            show(f"  speed beside {column}, geometric mean", statistics.geometric_mean(speeds), "x")
            show("    at worst", min(speeds), "x", at_least=1)
        show("  time over that from ONNX, at worst", max(t["Tare"] / t["from ONNX"] for t in rows), "x", at_most=1.05)
