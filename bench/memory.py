"""What compiling and a large request do to RSS."""

import resource

import exports
import tare
from measure import MIB, Options, peak_rss, reset_peak_rss, rss, seconds, show

COMPILATIONS = 20


def compile_bert(options: Options) -> None:
    onnx = exports.export("bert").onnx
    reset_peak_rss()
    elapsed = seconds(lambda: tare.compile(onnx, options.folder / "model.so", target=options.target))
    show(f"compiling bert, a file of {onnx.stat().st_size / 1e6:.0f} MB", elapsed, "s")
    show("  peak RSS, with Python and NumPy", peak_rss() / MIB, "MiB", at_most=150)
    # A child process starts with its parent's peak, so this is only a bound.
    largest_child = 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    show("  a bound on the peak RSS of the C compiler", largest_child / MIB, "MiB", at_most=150)


def compile_repeatedly(options: Options) -> None:
    onnx = exports.export("ranker").onnx
    readings = []
    for _ in range(COMPILATIONS):
        tare.compile(onnx, options.folder / "model.so", target=options.target)
        readings.append(rss())
    show(f"the ledger after {COMPILATIONS} compilations of the ranker", tare.live_bytes(), "bytes", at_most=0)
    show("  growth of RSS from the first to the last", (readings[-1] - readings[0]) / MIB, "MiB", at_most=2)


def trim_after_large_request(options: Options) -> None:
    export = exports.export("minilm")
    with tare.load(tare.compile(export.onnx, options.folder / "model.so", target=options.target)) as model:
        model.run(export.cases["b1s16"])
        model.trim()
        at_rest = rss()
        model.run(export.cases["b4s512"])
        show("RSS that minilm.b4s512 adds", (rss() - at_rest) / MIB, "MiB")
        model.trim()
        show("  and that is left after trim", (rss() - at_rest) / MIB, "MiB", at_most=2)


def main(options: Options) -> None:
    print("Memory")
    compile_bert(options)  # first, so that its C compiler is the only child process so far
    compile_repeatedly(options)
    trim_after_large_request(options)
