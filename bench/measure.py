"""What the parts of the benchmark share: clocks, memory readings and the format of a figure."""

import re
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from safetensors.numpy import load_file

from exports import Arrays

MIB = 2**20


@dataclass(frozen=True)
class Options:
    folder: Path  # for artifacts
    command: str  # tare
    cases: list[str]
    threads: list[int]
    target: str
    rounds: int
    swaps: int
    chart: Path | None


class WrongAnswer(Exception):
    pass


def seconds(action: Callable[[], object]) -> float:
    """Does not count freeing the result, which for a session of ONNX Runtime takes a while."""
    start = time.perf_counter()
    result = action()
    elapsed = time.perf_counter() - start
    del result
    return elapsed


def wait_until_idle() -> None:
    """Returns once no thread of this process is spinning."""
    pause = 0.02
    for _ in range(500):
        used = time.process_time()
        time.sleep(pause)
        if time.process_time() - used < pause / 10:
            return
    raise RuntimeError("a thread of this process never went idle")


def time_round(action: Callable[[], object]) -> list[float]:
    wait_until_idle()
    action()  # wakes the threads and fills the caches
    times: list[float] = []
    end = time.perf_counter() + 0.2
    while len(times) < 2 or time.perf_counter() < end:
        times.append(seconds(action))
    return times


def alternate(actions: list[Callable[[], object]], rounds: int) -> list[float]:
    """The median seconds of each action. They take turns, in an order that reverses at each round."""
    samples: list[list[float]] = [[] for _ in actions]
    order = list(range(len(actions)))
    for _ in range(rounds):
        for index in order:
            samples[index] += time_round(actions[index])
        order.reverse()
    return [statistics.median(times) for times in samples]


def _status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())[0])


def rss() -> int:
    return _status_bytes("VmRSS")


def peak_rss() -> int:
    return _status_bytes("VmHWM")


def reset_peak_rss() -> None:
    Path("/proc/self/clear_refs").write_text("5")


def weight_versions(artifact: Path, count: int) -> list[Arrays]:
    """The artifact's weights, then copies in which every weight differs."""
    weights = load_file(artifact.with_suffix(".safetensors"))
    return [
        {name: (value * (1 + version / 50)).astype(value.dtype) for name, value in weights.items()}
        for version in range(count)
    ]


def show(label: str, value: float, unit: str, *, at_most: float | None = None, at_least: float | None = None) -> None:
    goal = ""
    if at_most is not None:
        goal = f"goal at most {at_most:g}: {'met' if value <= at_most else 'MISSED'}"
    if at_least is not None:
        goal = f"goal at least {at_least:g}: {'met' if value >= at_least else 'MISSED'}"
    number = f"{value:,}" if isinstance(value, int) else f"{value:,.3f}"
    print(f"  {label:<58}{number:>10} {unit:<6}{goal}".rstrip(), flush=True)
