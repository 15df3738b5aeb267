"""Runs the test cases of the installed onnx package through tare.onnx_backend.

Each case must pass, with the package's own tolerances, or be refused. The exit status is 1 if any does neither.
"""

import argparse
import os
import re
import sys
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Literal, NamedTuple

import onnx
from onnx.backend.test.case.test_case import TestCase
from onnx.backend.test.loader import DATA_DIR, load_model_tests
from onnx.backend.test.runner import Runner

import tare
from tare import onnx_backend

ROOT = Path(__file__).parents[1]
TABLE = ROOT / "docs/onnx-conformance.md"
REFUSED = ROOT / "tests/python/onnx_ops/refused_cases.txt"
SETS = ("node", "simple", "pytorch-converted", "pytorch-operator")


class Result(NamedTuple):
    kind: str
    name: str
    op: str  # that a node case is about
    outcome: Literal["passed", "refused", "wrong"]
    message: str


def load_cases() -> list[TestCase]:
    """Newer releases of onnx compute the node cases on import, and lack the two sets from PyTorch."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        kinds = [kind for kind in SETS if kind == "node" or Path(DATA_DIR, kind).is_dir()]
        return [case for kind in kinds for case in sorted(load_model_tests(kind=kind), key=lambda case: case.name)]


def read_values(folder: Path, role: str, declared: Sequence[onnx.ValueInfoProto]) -> list[Any]:
    """What is no plain tensor is not read: such a model is refused before it would be needed."""
    files = [(folder / f"{role}_{i}.pb", value) for i, value in enumerate(declared)]
    return [
        onnx.load_tensor(file) if value.type.HasField("tensor_type") else None for file, value in files if file.exists()
    ]


def data_sets(case: TestCase, model: onnx.ModelProto) -> Iterator[list[list[Any]]]:
    stored = [
        (read_values(folder, "input", model.graph.input), read_values(folder, "output", model.graph.output))
        for folder in (sorted(Path(case.model_dir).glob("test_data_set*")) if case.model_dir else [])
    ]
    assert stored or case.data_sets, "the case has no data"
    for pair in case.data_sets or stored:
        yield [[onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in side] for side in pair]


def model_of(case: TestCase) -> onnx.ModelProto:
    return case.model or onnx.load(Path(case.model_dir or "", "model.onnx"))


def run_case(case: TestCase) -> Result:
    model = model_of(case)
    op = next((node.op_type for node in model.graph.node if node.op_type != "Constant"), "Constant")
    result = Result(case.kind, case.name, op, "passed", "")
    try:
        prepared = onnx_backend.prepare(model, threads=1)
        for inputs, expected in data_sets(case, model):
            Runner.assert_similar_outputs(expected, prepared.run(inputs), case.rtol, case.atol)
    except tare.Error as error:
        clear = error.status in ("invalid", "unsupported")
        return result._replace(outcome="refused" if clear else "wrong", message=str(error))
    except AssertionError as error:
        return result._replace(outcome="wrong", message=" ".join(str(error).split())[:400])
    return result


def run_cases(cases: Sequence[TestCase]) -> list[Result]:
    """Threads are enough, since most of the time goes to the C compiler."""
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(run_case, cases))
    # An expanded case spells its op out in other ops, and counts for the op that it spells.
    ops = {result.name: result.op for result in results}
    return [result._replace(op=ops.get(result.name.partition("_expanded")[0], result.op)) for result in results]


def refused_text(results: Sequence[Result]) -> str:
    return "".join(f"{result.kind}/{result.name}\n" for result in results if result.outcome == "refused")


def totals(results: Sequence[Result]) -> list[str]:
    lines = ["| Set | Cases | Pass | Refused | Wrong |", "|---|---|---|---|---|"]
    for kind in dict.fromkeys(result.kind for result in results):
        count = Counter(result.outcome for result in results if result.kind == kind)
        lines.append(f"| {kind} | {count.total()} | {count['passed']} | {count['refused']} | {count['wrong']} |")
    return lines


REASONS = {
    "unsupported op": "an op that Tare lacks",
    "sequence": "a sequence or an optional crosses the model's boundary",
    "not a plain tensor": "a sequence or an optional crosses the model's boundary",
    "element type": "an element type that Tare lacks",
    "random": "random numbers",
}


def reason(message: str) -> str:
    return next((text for part, text in REASONS.items() if part in message), "a form of the op that Tare lacks")


def table_text(results: Sequence[Result]) -> str:
    by_op: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        if result.kind == "node":
            by_op[result.op].append(result)
    whole, rows = [], ["| Op | Cases | Pass | Refused for |", "|---|---|---|---|"]
    for op, group in sorted(by_op.items()):
        passed = sum(result.outcome == "passed" for result in group)
        reasons = sorted({reason(result.message) for result in group if result.outcome == "refused"})
        if passed == len(group):
            whole.append(f"`{op}` ({passed})")
        else:
            rows.append(f"| `{op}` | {len(group)} | {passed} | {'; '.join(reasons)} |")
    version = ".".join(onnx.__version__.split(".")[:2])
    intro = (
        f"The test cases of onnx {version}, run on compiled code with their own tolerances. This page is written by\n"
        "`scripts/onnx_conformance.py --update`. A case that spells an op out in other ops counts for that op."
    )
    lines = [" ".join(whole[i : i + 4]) for i in range(0, len(whole), 4)]
    sections = ["# ONNX conformance", intro, "\n".join(totals(results))]
    sections += ["## Ops that pass every case", "\n".join(lines), "## The others", "\n".join(rows)]
    return "\n\n".join(sections) + "\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", metavar="REGEX", default="", help="runs the cases whose names match")
    choice.add_argument("--update", action="store_true", help="rewrites the table and the list of expected refusals")
    arguments = parser.parse_args()
    results = run_cases([case for case in load_cases() if re.search(arguments.only, case.name)])
    for result in results:
        if result.outcome != "passed":
            print(f"{result.outcome}: {result.kind}/{result.name}: {result.message}")
    print("\n".join(totals(results)))
    if arguments.update:
        TABLE.write_text(table_text(results))
        REFUSED.write_text(refused_text(results))
    return any(result.outcome == "wrong" for result in results)


if __name__ == "__main__":
    sys.exit(main())
