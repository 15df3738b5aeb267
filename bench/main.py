"""Measures Tare beside ONNX Runtime and PyTorch, and the time and memory of updates. See docs/performance.md."""

import argparse
import importlib
import multiprocessing
import os
import re
import sys
import tempfile
from pathlib import Path

import exports
from measure import Options

# Each is a module of this folder.
PARTS = ("speed", "others", "pytorch", "training", "startup", "updates", "swaps", "memory")


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog='make bench ARGS="..."', description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument(
        "--case", action="append", default=[], help="for speed, others, pytorch and startup: minilm, or ranker.b16"
    )
    parser.add_argument("--threads", action="append", type=positive, help="for the same parts; by default 1 and 2")
    parser.add_argument("--target", default="native")
    parser.add_argument("--rounds", type=positive, default=5)
    parser.add_argument("--swaps", type=positive, default=10_000)
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="for speed: also draws the results")
    parser.add_argument("--tare", default="tare", help="the tare command")
    arguments = parser.parse_args()
    names = exports.NAMES + (exports.OTHER_NAMES if "others" in arguments.parts else ())
    for given, known in ((arguments.parts, PARTS), ([case.split(".")[0] for case in arguments.case], names)):
        if unknown := set(given) - set(known):
            parser.error(f"there is no {', '.join(unknown)}; choose from {', '.join(known)}")
    if arguments.chart and "speed" not in (arguments.parts or ["speed"]):
        parser.error("--chart draws the part speed")
    if arguments.chart and not arguments.chart.parent.is_dir():
        parser.error(f"there is no folder {arguments.chart.parent} for the chart")
    return arguments


def run_part(part: str, options: Options) -> None:
    importlib.import_module(part).main(options)


def main() -> None:
    arguments = parse_arguments()
    parts = arguments.parts or (["speed"] if arguments.case else PARTS)
    if "memory" in parts:
        exports.export("bert")  # here, since the exporter's RSS would pass for the C compiler's

    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [os.uname().machine]
    print(f"{processor[0]}, {len(os.sched_getaffinity(0))} cores, load average {os.getloadavg()[0]:.1f}", flush=True)
    with tempfile.TemporaryDirectory(prefix="tare-bench-") as folder:
        threads = arguments.threads or [1, 2]
        options = Options(
            Path(folder),
            arguments.tare,
            arguments.case,
            threads,
            arguments.target,
            arguments.rounds,
            arguments.swaps,
            arguments.chart,
        )
        for part in parts:
            print(flush=True)
            # A fresh process, so that no part's heap or threads show in another's figures.
            process = multiprocessing.get_context("spawn").Process(target=run_part, args=(part, options))
            process.start()
            process.join()
            if process.exitcode != 0:
                sys.exit(1)


if __name__ == "__main__":
    main()
