"""Writes the tables of docs/pytorch-ops.md from the lowerings. `tare` and `torch` must be importable."""

import functools
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch

from tare._torch.decompose import decompositions
from tare._torch.ops.table import LOWERINGS, key_of
from tare._torch.translate import missing_reason

PAGE = Path(__file__).parents[1] / "docs/pytorch-ops.md"
MARKER = "<!-- scripts/list_aten_ops.py writes the rest of this page. -->"

_decompositions = functools.cache(decompositions)


@functools.cache
def core_ops() -> list[Any]:
    names = (name.removeprefix("aten::") for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::"))
    parts = (name.partition(".") for name in sorted(names))
    ops = (getattr(getattr(torch.ops.aten, packet), overload or "default") for packet, _, overload in parts)
    return [op for op in ops if torch.Tag.core in op.tags]


def inference_ops() -> list[Any]:
    return [op for op in core_ops() if "_backward" not in str(op)]


def is_supported(op: Any) -> bool:
    return key_of(op) in LOWERINGS or op in _decompositions()


def _listed(names: Iterable[object]) -> str:
    return " ".join(f"`{name}`" for name in sorted(map(str, names)))


def _lowered_rows() -> list[str]:
    core = {key_of(op) for op in core_ops()}
    families: dict[str, set[object]] = {}
    for name, (function, _) in LOWERINGS.items():
        if isinstance(name, str):
            families.setdefault(getattr(function, "func", function).__module__.rpartition(".")[2], set()).add(name)
    return [
        f"| {family.capitalize()} | {_listed(names & core)} | {_listed(names - core)} |"
        for family, names in sorted(families.items())
    ]


def _refused_rows() -> list[str]:
    reasons: dict[str, list[object]] = {}
    for op in inference_ops():
        if not is_supported(op):
            reasons.setdefault(missing_reason(op), []).append(key_of(op))
    return [f"| {_listed(names)} | {reason[0].upper()}{reason[1:]}. |" for reason, names in reasons.items()]


def updated(page: str) -> str:
    reachable = inference_ops()
    supported = [op for op in reachable if is_supported(op)]
    backward = [key_of(op) for op in core_ops() if op not in reachable and is_supported(op)]
    summary = (
        f"PyTorch {'.'.join(torch.__version__.split('.')[:2])} tags {len(core_ops())} overloads as core ATen. "
        f"The {len(backward)} of the backward pass run in Tare under torch.compile: {_listed(backward)}. Of the other "
        f"{len(reachable)}, **{len(supported)} ({100 * len(supported) // len(reachable)}%)** are supported, and a "
        "test compares each with eager. These go through PyTorch's own decomposition: "
        f"{_listed(key_of(op) for op in supported if key_of(op) not in LOWERINGS)}. The rest are in the table."
    )
    lines = ["", "", "## Supported", "", textwrap.fill(summary, 120), ""]
    lines += ["| Family | Core ATen | Also kept whole |", "|---|---|---|", *_lowered_rows(), ""]
    lines += ["## Refused core ops", "", "| Ops | Why |", "|---|---|", *_refused_rows(), ""]
    return page.partition(MARKER)[0] + MARKER + "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text()))
