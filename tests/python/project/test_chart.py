from xml.etree import ElementTree

import pytest

import chart


def test_bars_are_to_scale_and_a_loss_shows():
    speeds = [("a<b", 1, 2.0), ("c", 1, 0.5), ("a<b", 2, 1.5), ("c", 2, 1.5)]
    svg = ElementTree.fromstring(chart.draw([chart.Result(*speed) for speed in speeds], "Speed & more"))
    bars = [bar for bar in svg.findall("{*}rect") if float(bar.get("y")) >= chart.TOP]
    (line,) = [line for line in svg.findall("{*}path") if line.get("stroke-width")]
    one = float(line.get("d")[1:].split()[0]) - chart.LEFT

    assert [float(bar.get("width")) / one for bar in bars] == pytest.approx([2, 0.5, 1.5, 1.5, 1, 1.5])
    assert [place for place, bar in enumerate(bars) if bar.get("fill") == chart.LOSS] == [1]
    assert {"Speed & more", "a<b", "0.50", "geometric mean", "slower"} <= {text.text for text in svg.findall("{*}text")}
