"""`tare inspect` and `tare bench`."""

import json

import numpy as np
from onnx import TensorProto, helper

import small_model
from running import input_options


def report(cli, *arguments):
    return json.loads(cli(*arguments, "--json").stdout)


def test_inspect_describes_an_artifact_without_its_weights(cli, compiled):
    (cli.folder / "m.so").write_bytes(compiled.read_bytes())
    facts = report(cli, "inspect", "m.so")
    assert facts["inputs"] == [
        {"name": "x", "dtype": "f32", "shape": ["batch", 16]},
        {"name": "ids", "dtype": "i64", "shape": ["batch"]},
    ]
    assert facts["outputs"][0] == {"name": "scores", "dtype": "f32", "shape": ["batch", 3]}
    assert {weight["name"]: tuple(weight["shape"]) for weight in facts["weights"]} == small_model.SHAPES
    assert [symbol["name"] for symbol in facts["ranges"]] == ["batch"]
    assert facts["dims"] == {"batch": 1}
    assert [step["kind"] for step in facts["steps"]].count("gemm") == 2

    text = cli("inspect", "m.so").stdout
    assert "x: f32[batch, 16]" in text
    assert "2 gemm" in text
    for label, key in {"at rest": "at_rest", "per context": "per_context", "during an update": "during_update"}.items():
        assert any(line.startswith(label) and f"({facts['memory'][key]} bytes)" in line for line in text.splitlines())


def test_inspect_forecasts_what_bench_measures(cli, compiled):
    options = [compiled, "--dim", "batch=300", "--threads", "2"]
    forecast, measured = report(cli, "inspect", *options)["memory"], report(cli, "bench", *options)
    assert forecast["at_rest"] + forecast["per_context"] == measured["memory"]["total"]
    assert forecast["during_update"] >= forecast["at_rest"] + forecast["weights"]
    assert forecast["per_context"] >= forecast["plan"] >= forecast["largest_live"] >= 300 * 96 * 4

    assert list(measured) == ["target", "threads", "dims", "latency_ms", "memory"]
    assert (measured["threads"], measured["dims"]) == (2, {"batch": 300})
    count, *times = measured["latency_ms"].values()
    assert list(measured["latency_ms"]) == ["count", "min", "p50", "p90", "p99", "max"]
    assert count >= 10
    assert 0 < times[0] <= times[1] <= times[2] <= times[3] <= times[4]


def test_dims_that_cannot_be(cli, compiled):
    assert 'no dynamic dim "bach"; it has "batch"' in cli.refusal("inspect", compiled, "--dim", "bach=1")
    assert "batch" in cli.refusal("inspect", compiled, "--dim", f"batch={2**62}")
    options = input_options(cli, {"x": np.zeros((7, 16), "f4")})
    assert 'input "x" has batch=7' in cli.refusal("bench", compiled, "--dim", "batch=3", *options)


def test_bench_makes_up_the_inputs_that_are_missing(cli, compiled):
    text = cli("bench", compiled, *input_options(cli, {"x": np.zeros((7, 16), "f4")})).stdout
    assert "batch=7" in text
    assert "p99" in text


def test_made_up_dims_and_indices_suit_the_model(cli):
    """The length is at most 16, and the only valid index is 0."""
    nodes = [
        helper.make_node("Gather", ["kinds", "ids"], ["kind"]),
        helper.make_node("Shape", ["ids"], ["length"], start=1),
        helper.make_node("Slice", ["positions", "zero", "length"], ["position"]),
        helper.make_node("Add", ["kind", "position"], ["y"]),
    ]
    values = {"kinds": np.ones((1, 4), "f4"), "positions": np.ones((16, 4), "f4"), "zero": np.array([0])}
    inputs, outputs = {"ids": (TensorProto.INT64, ["batch", "length"])}, {"y": (TensorProto.FLOAT, None)}
    small_model.write_graph(cli.folder / "m.onnx", nodes, inputs, outputs, values)
    assert report(cli, "bench", "m.onnx")["dims"] == {"batch": 1, "length": 16}


def test_a_profile_accounts_for_each_step(cli):
    nodes = [
        helper.make_node("Gather", ["table", "ids"], ["rows"], name="lookup"),
        helper.make_node("MatMul", ["rows", "matrix"], ["product"], name="project\x1b"),
        helper.make_node("Softmax", ["product"], ["y"], name="normalize"),
    ]
    values = {"table": np.ones((1000, 32), "f4"), "matrix": np.ones((32, 64), "f4")}
    inputs, outputs = {"ids": (TensorProto.INT64, ["batch"])}, {"y": (TensorProto.FLOAT, None)}
    small_model.write_graph(cli.folder / "m.onnx", nodes, inputs, outputs, values)
    cli("compile", "m.onnx", "-o", "m.so")
    options = ["bench", "m.so", "--dim", "batch=5", "--threads", "2", "--profile"]

    profile = report(cli, *options)["profile"]
    _, lookup, product, softmax = profile["steps"]
    assert [(step["kind"], step["name"], step["shapes"]) for step in profile["steps"]] == [
        ("loops", "lookup", "[5]"),  # checks the indices
        ("loops", "lookup", "[5] rows of [32]"),
        ("gemm", "project\x1b", "[5, 32] x [32, 64]"),
        ("loops", "normalize", "[5] rows of [64]"),
    ]
    assert lookup["bytes"] == 5 * 8 + 2 * 5 * 32 * 4  # the rows that it reads, and not the whole table
    assert product["operations"] == 2 * 5 * 32 * 64
    assert 0 <= product["bytes"] - (5 * 32 + 32 * 64 + 5 * 64) * 4 <= 64  # packing adds a vector
    assert softmax["bytes"] == 2 * 5 * 64 * 4
    assert all(step["ms"] >= 0 for step in profile["steps"])
    assert min(product["ms"], profile["peak_gflops"], profile["peak_gb_per_s"]) > 0
    assert f"{softmax['function']}\0".encode() in (cli.folder / "m.so").read_bytes()

    rows = [line.split() for line in cli(*options).stdout.splitlines()]
    assert ["2", "gemm", "project?"] in [[row[0], row[5], row[-1]] for row in rows if len(row) > 6]
    summary = {row[5]: (row[0], row[2]) for row in rows[-4:-1]}
    assert (summary["loops"][0], summary["gemm"][0], summary["all"]) == ("3", "1", ("4", "100.0%"))
    assert rows[-1][-1] == "peaks"


def test_a_profile_sums_the_trips_of_a_loop(cli):
    def value(name, kind=TensorProto.FLOAT, shape=("batch", 32)):
        return helper.make_tensor_value_info(name, kind, shape)

    counters = [value("trip", TensorProto.INT64, []), value("more", TensorProto.BOOL, [])]
    nodes = [helper.make_node("MatMul", ["old", "matrix"], ["new"], name="project")]
    body = helper.make_graph(nodes, "body", [*counters, value("old")], [counters[1], value("new")])
    nodes = [helper.make_node("Loop", ["trips", "", "x"], ["y"], body=body)]
    values = {"trips": np.array(70), "matrix": np.eye(32, dtype="f4")}
    inputs, outputs = {"x": (TensorProto.FLOAT, ["batch", 32])}, {"y": (TensorProto.FLOAT, None)}
    small_model.write_graph(cli.folder / "m.onnx", nodes, inputs, outputs, values)

    steps = report(cli, "bench", "m.onnx", "--dim", "batch=5", "--profile")["profile"]["steps"]
    assert {"loop", "repeat"} <= {step["kind"] for step in steps}
    assert [step["operations"] for step in steps if step["kind"] == "gemm"] == [70 * 2 * 5 * 32 * 32]
