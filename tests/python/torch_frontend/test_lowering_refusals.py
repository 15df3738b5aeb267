"""What cannot be computed rightly is refused: while compiling, or by the run that would get it wrong."""

import pytest

import lowering_cases
import tare
from lowering_harness import Compiled, Expressions, export
from tare._torch.decompose import decompositions
from tare._torch.translate import refusal

REFUSED = {
    "torch.rand_like(x)": "random numbers",
    "F.dropout(x, 0.5)": "training mode",
    "x.nonzero()": "depends on the data",
    "x[b]": "depends on the data",
    "torch.fft.rfft(w).abs()": "complex numbers",
    "w.to('meta') + 1": 'device "meta"',
    "w.to(torch.float8_e5m2)": "float8_e5m2",
    "w[:, ::2].as_strided((2,), (1,))": "gaps or overlaps",
    "w[1:].as_strided((2,), (1,), 0)": "only the tensor's own elements",
    "F.interpolate(picture, scale_factor=1.7)": "give the size instead",
    "F.adaptive_max_pool2d(cube, 2, return_indices=True)": "result 1 is read",
    "w.digamma()": "no lowering",
}


def test_one_error_lists_every_refused_node(tmp_path):
    with pytest.raises(tare.Error) as caught:
        Compiled("\n".join([*REFUSED, "torch.rand_like(y).lgamma()"]), tmp_path / "model.so")
    assert caught.value.status == "unsupported"
    for reason in [*REFUSED.values(), "aten.lgamma.default"]:
        assert reason in str(caught.value)


def test_a_node_is_judged_alone():
    text = "x.lgamma().view(n * 2, 3).relu()[1:], long[:, -m:].max(1).values * (n / m)"
    graph = export(Expressions(text)).run_decompositions(decompositions()).graph
    assert {str(node.target) for node in graph.nodes if refusal(node)} == {"aten.lgamma.default"}


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    text = """
        F.embedding(index, w), w[signed], x.gather(1, index), 7 // whole, z.squeeze(1), z.amax(0)
        aten._assert_async(one > 0, "one is positive"), aten._assert_scalar(m < 9, "m is small")
    """
    return Compiled(text, tmp_path_factory.mktemp("checked") / "model.so")


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("index", -1, "embedding|gather"),
        ("index", 4, "embedding"),
        ("signed", -5, "index"),
        ("whole", 0, "a divisor is 0"),
        ("one", -1, "one is positive"),
    ],
)
def test_a_run_fails_where_eager_does(checked, name, value, message):
    inputs = lowering_cases.inputs(2, 3)
    assert checked.differences(inputs) == []
    inputs[name].view(-1)[-1] = value
    with pytest.raises((RuntimeError, IndexError)):
        checked.expressions(inputs)
    with pytest.raises(tare.Error, match=message):
        checked.run(inputs)


@pytest.mark.parametrize(("sizes", "message"), [((2, 1), "squeeze"), ((2, 9), "at most 8"), ((0, 3), "at least 1")])
def test_sizes_that_change_the_meaning_are_refused(checked, sizes, message):
    with pytest.raises(tare.Error, match=message):
        checked.run(lowering_cases.inputs(*sizes))
