import json
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper
from safetensors.numpy import save_file

import small_model


def soak(cli, model, *arguments, **options):
    result = cli("soak", model, *arguments, "--json", **options)
    return json.loads(result.stdout), result.stderr


def test_a_sound_model_passes(cli, compiled):
    report, progress = soak(cli, compiled, "--dim", "batch=9", "--clients", "3", "--swaps", "100")
    assert report["passed"]
    assert (report["dims"], report["clients"], report["swaps"]) == ({"batch": 9}, 3, 100)
    assert report["answers"]["checked"] > 100
    assert (report["answers"]["wrong"], report["answers"]["failed"], report["answers"]["distinct"]) == (0, 0, True)
    assert list(report["latency_ms"]) == ["without_updates", "during_updates"]
    assert report["latency_ms"]["without_updates"]["count"] >= 5
    assert report["update_ms"]["count"] == 100
    assert list(report["growth"]) == ["ledger", "rss", "mappings", "descriptors", "threads"]
    assert report["growth"]["ledger"]["per_swap"] == 0
    assert report["growth"]["threads"]["end"] >= 4
    assert "swap 50 of 100" in progress


def test_given_weights_and_one_swap(cli, compiled):
    for seed in (1, 2):
        save_file(small_model.weights(seed), cli.folder / f"{seed}.safetensors")
    text = cli("soak", compiled, "--weights", "1.safetensors", "--weights", "2.safetensors", "--swaps", "1").stdout
    assert "0 wrong, 0 failed" in text
    assert text.endswith(" passed\n")

    save_file({"embedding": np.zeros((10, 4), "f4")}, cli.folder / "few.safetensors")
    assert "hidden.weight" in cli.refusal("soak", compiled, "--weights", "few.safetensors")


@pytest.mark.parametrize(
    ("op", "weight", "distinct"),
    [
        ("Pow", np.array([2, 3], "f4"), True),  # a fractional power of a negative number is NaN
        ("Add", np.zeros(2, "f4"), True),
        ("Min", np.full(2, 9, "f4"), False),
    ],
)
def test_the_derived_weights_are_valid_and_change_the_answer(cli, op, weight, distinct):
    pair = (TensorProto.FLOAT, [2])
    nodes = [helper.make_node("Neg", ["x"], ["negative"]), helper.make_node(op, ["negative", "w"], ["y"])]
    small_model.write_graph(cli.folder / "m.onnx", nodes, {"x": pair}, {"y": pair}, {"w": weight})
    report, progress = soak(cli, "m.onnx", "--swaps", "10")
    assert report["answers"]["distinct"] == distinct
    assert ("same answer" in progress) != distinct


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    library = tmp_path_factory.mktemp("planted") / "fault.so"
    source = Path(__file__).with_name("planted_fault.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-pthread", source, "-o", library], check=True)
    return {"LD_PRELOAD": str(library)}


@pytest.mark.parametrize(
    ("gauge", "per_swap"), [("rss", 32 << 10), ("mappings", 1), ("descriptors", 1), ("threads", 1)]
)
def test_a_planted_leak_is_caught(cli, compiled, planted, gauge, per_swap):
    report, messages = soak(cli, compiled, "--swaps", "100", env=planted | {"FAULT": gauge}, status=1)
    assert not report["passed"]
    assert report["growth"][gauge]["grows"]
    assert per_swap / 2 < report["growth"][gauge]["per_swap"] < per_swap * 3
    assert not report["growth"]["ledger"]["grows"]
    assert f"{gauge} grew by" in messages.splitlines()[-1]


def test_stale_weights_are_caught(cli, compiled, planted):
    fault = {"FAULT": "stale", "STALE_WEIGHTS": str(compiled.with_suffix(".safetensors"))}
    report, messages = soak(cli, compiled, "--swaps", "100", env=planted | fault, status=1)
    assert report["answers"]["wrong"] > 0
    assert 'output "scores" of generation' in messages


def test_an_interrupt_leaves_nothing_behind(cli, compiled):
    process = cli.start("soak", compiled, "--swaps", 10**9)
    assert "warming up" in process.stderr.readline()
    process.terminate()
    assert cli.finish(process, -signal.SIGTERM).stdout == ""
