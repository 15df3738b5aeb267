"""A bar chart of speed against ONNX Runtime, as SVG."""

import math
import statistics
from collections.abc import Iterator
from html import escape
from typing import NamedTuple

WIDTH, LEFT, RIGHT, TOP, BOTTOM = 640, 130, 50, 60, 26
BAR, GAP = 12, 9

# The background is the page's, so each of these has a contrast of 3 or more with both white and near black.
INK, LOSS = "#77808a", "#e5484d"
COLOURS = ("#3b82d6", "#23a08b", "#9a6fdc", "#b5862b")


class Result(NamedTuple):
    case: str
    threads: int
    speed: float  # ONNX Runtime's time over Tare's


def _text(x: float, y: float, content: str, more: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{more}>{escape(content)}</text>'


def _bar(x: float, y: float, length: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{length:.1f}" height="{BAR - 1}" fill="{colour}"/>'


def _legend(colours: dict[int, str], has_loss: bool) -> Iterator[str]:
    entries = [(f"{count} thread{'s' * (count > 1)}", colour) for count, colour in colours.items()]
    for place, (label, colour) in enumerate(entries + [("slower", LOSS)] * has_loss):
        yield _bar(LEFT + 95 * place, 30, BAR, colour)
        yield _text(LEFT + 95 * place + BAR + 5, 40, label)


def _line(x: float, bottom: float, style: str) -> str:
    return f'<path d="M{x:.1f} {TOP - GAP}V{bottom}" stroke="{INK}" {style}/>'


def _axis(scale: float, most: float, bottom: float) -> Iterator[str]:
    step = 0.5 if most <= 4 else math.ceil(most / 8)
    for speed in sorted({1, *(step * tick for tick in range(int(most / step) + 1))}):
        yield _line(LEFT + scale * speed, bottom, 'stroke-width="1.5"' if speed == 1 else 'opacity="0.2"')
        yield _text(LEFT + scale * speed, bottom + 15, f"{speed:g}x", ' text-anchor="middle"')


def _speed_bar(y: float, speed: float, scale: float, colour: str) -> Iterator[str]:
    yield _bar(LEFT, y, scale * speed, LOSS if speed < 1 else colour)
    style = f' font-size="11" fill="{LOSS if speed < 1 else INK}"'
    yield _text(LEFT + scale * max(speed, 1) + 4, y + BAR - 2, f"{speed:.2f}", style)


def draw(results: list[Result], title: str) -> str:
    counts = sorted({result.threads for result in results})
    colours = {count: COLOURS[place % len(COLOURS)] for place, count in enumerate(counts)}
    means = [
        Result("geometric mean", count, statistics.geometric_mean(r.speed for r in results if r.threads == count))
        for count in counts
    ]
    cases = list(dict.fromkeys(result.case for result in results + means))
    most = max(1, *(result.speed for result in results))
    scale, pitch = (WIDTH - LEFT - RIGHT) / most, BAR * len(counts) + GAP
    bottom = TOP + pitch * len(cases)

    parts = [f"<title>{escape(title)}</title>", _text(WIDTH / 2, 16, title, ' text-anchor="middle" font-weight="bold"')]
    parts += _legend(colours, any(result.speed < 1 for result in results))
    for row, case in enumerate(cases):
        parts.append(_text(LEFT - 8, TOP + pitch * row + (pitch - GAP) / 2 + 4, case, ' text-anchor="end"'))
    for case, threads, speed in results + means:
        y = TOP + pitch * cases.index(case) + BAR * counts.index(threads)
        parts += _speed_bar(y, speed, scale, colours[threads])
    parts += _axis(scale, most, bottom)
    size = f'width="{WIDTH}" height="{bottom + BOTTOM}" viewBox="0 0 {WIDTH} {bottom + BOTTOM}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="{INK}">'
    return "\n  ".join([start, *parts]) + "\n</svg>\n"
