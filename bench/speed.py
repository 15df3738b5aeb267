"""The time of one request, in Tare and in ONNX Runtime."""

import statistics
from collections.abc import Iterator
from functools import partial

import chart
import exports
import peer
import tare
from measure import Options, WrongAnswer, alternate, show


def chosen_cases(
    wanted: list[str], names: tuple[str, ...] = exports.NAMES
) -> Iterator[tuple[exports.Export, list[str]]]:
    for name in names:
        picks = {pick.partition(".")[2] for pick in wanted if pick.partition(".")[0] == name}
        if wanted and not picks:
            continue
        export = exports.export(name)
        if unknown := picks - {"", *export.cases}:
            raise SystemExit(f"{name} has no case {', '.join(unknown)}; it has {', '.join(export.cases)}")
        yield export, [case for case in export.cases if not picks or picks & {"", case}]


def compare(export: exports.Export, cases: list[str], options: Options) -> Iterator[chart.Result]:
    """Prints a row for each case and number of threads."""
    artifact = tare.compile(export.onnx, options.folder / "model.so", target=options.target)
    for threads in options.threads:
        session = peer.session(export.onnx, threads)
        with tare.load(artifact, threads=threads) as model:
            for case in cases:
                label, inputs = f"{export.name}.{case}", export.cases[case]
                error = exports.relative_error(model.run(inputs)["output"], session.run(None, inputs)[0])
                if error > export.tolerance:
                    raise WrongAnswer(f"{label} is off by {error:.1e} of the largest value")
                ours, theirs = alternate(
                    [partial(model.run, inputs), partial(session.run, None, inputs)], options.rounds
                )
                row = f"{label:<16}{threads:>8}{1e3 * ours:>12.2f}{1e3 * theirs:>18.2f}{theirs / ours:>8.2f}x"
                print(f"  {row}{error:>10.0e}", flush=True)
                yield chart.Result(label, threads, theirs / ours)


def report(
    title: str, names: tuple[str, ...], options: Options, mean_goal: float, slowest_goal: float
) -> list[chart.Result]:
    chosen = list(chosen_cases(options.cases, names))
    if not chosen:
        raise SystemExit(f"no case is of these models: {', '.join(names)}")
    print(f"{title}, target {options.target}, beside ONNX Runtime {peer.VERSION}")
    print(f"  {'case':<16}{'threads':>8}{'Tare, ms':>12}{'ONNX Runtime, ms':>18}{'speed':>9}{'error':>10}", flush=True)
    results = [result for export, cases in chosen for result in compare(export, cases, options)]
    for count in options.threads:
        ratios = [result.speed for result in results if result.threads == count]
        label = f"{len(ratios)} cases at {count} thread{'s' * (count > 1)}"
        show(f"geometric mean of {label}", statistics.geometric_mean(ratios), "x", at_least=mean_goal)
        show(f"slowest of {label}", min(ratios), "x", at_least=slowest_goal)
    return results


def main(options: Options) -> None:
    results = report("Speed", exports.NAMES, options, mean_goal=1.2, slowest_goal=0.97)
    if options.chart:
        options.chart.write_text(chart.draw(results, f"Tare's speed over that of ONNX Runtime {peer.VERSION}"))
