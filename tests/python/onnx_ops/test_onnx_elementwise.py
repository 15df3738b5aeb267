import numpy as np
from onnx import TensorProto

import tare
from sketch import assert_agrees, f32

SPECIAL = f32([-np.inf, -100, -2.5, -1, -0.5, -0.0, 0, 0.5, 1, 1.5, 2.5, 100, np.inf, np.nan])


def test_functions_of_one_float(g):
    x = g.input("x", ["n", 5])
    unit = g.input("unit", ["n", 5], between=(-0.99, 0.99))
    large = g.input("large", ["n", 5], between=(1, 9))
    for op in ["Abs", "Neg", "Exp", "Tanh", "Erf", "Sin", "Cos", "Atan", "Sinh", "Cosh", "Asinh", "Floor", "Ceil"]:
        getattr(g, op)(x)
    for op in ["Asin", "Acos", "Atanh", "Tan"]:
        getattr(g, op)(unit)
    for op in ["Sqrt", "Log", "Acosh", "Reciprocal"]:
        getattr(g, op)(large)
    g.check({"n": 7}, {"n": 1}, {"n": 0})


def test_activations(g):
    x = g.input("x", ["n", 3, 5], between=(-9, 9))
    for op in ["Relu", "Sigmoid", "Softplus", "Softsign", "Mish", "HardSwish", "HardSigmoid", "Selu", "Elu", "Gelu"]:
        getattr(g, op)(x)
    for op in ["LeakyRelu", "Elu", "Celu", "ThresholdedRelu"]:
        getattr(g, op)(x, alpha=1.7)
    g.HardSigmoid(x, alpha=0.3, beta=0.4)
    g.Gelu(x, approximate="tanh")
    g.Shrink(x, bias=0.5, lambd=2.0)
    g.PRelu(x, g.weight(3, 1))
    g.check({"n": 4})


def test_activations_keep_their_digits_far_out_and_near_zero(g):
    x = g.given("x", f32([-60, -17, -16, -12, -5, -1e-6, 0, 1e-6, 12, 200]))
    exact = g.feed()["x"].astype(np.float64)
    softplus = np.logaddexp(0, exact)
    expected = {
        g.Elu(x): np.where(exact < 0, np.expm1(exact), exact),
        g.Softplus(x): softplus,
        g.Mish(x): exact * np.tanh(softplus),
        g.Sigmoid(x): np.exp(exact - softplus),
    }
    with g.load() as model:
        for name, result in model.run(g.feed()).items():
            np.testing.assert_allclose(result, expected[name], rtol=1e-5, err_msg=name)


def test_activations_call_no_scalar_maths(g):
    x = g.input("x", ["n"])
    for op in ["Softplus", "Mish", "Elu", "Selu", "Celu", "Sigmoid", "Gelu"]:
        getattr(g, op)(x)
    code = tare.compile(g.save(), g.folder / "model.so").read_bytes()
    assert [name for name in [b"log1pf", b"expm1f", b"expf", b"logf", b"tanhf"] if name + b"\0" in code] == []


def test_ops_of_the_newest_opsets(g):
    g.opset = 29
    x, y = g.input("x", [3, 5], between=(-0.9, 4)), g.input("y", [3, 5])
    g.Expm1(x)
    g.Log1p(x)
    g.Swish(x, alpha=1.5)
    g.SwiGLU(x, y)
    g.GeGLU(x, y, approximate="tanh")
    g.Mod(y, x)
    g.CumProd(y, 1, exclusive=1)
    signed, amounts = g.input("signed", [9], np.int8, (-128, 128)), g.input("amounts", [9], np.int8, (-1, 10))
    g.BitShift(signed, amounts, direction="LEFT")
    g.BitShift(signed, amounts, direction="RIGHT")
    g.check(reference=True)


def test_infinities_nan_and_ties(g):
    x = g.given("x", SPECIAL)
    for op in ["Round", "Sign", "IsNaN", "IsInf", "Relu"]:
        getattr(g, op)(x)
    g.IsInf(x, detect_negative=0)
    g.IsInf(x, detect_positive=0)
    g.Max(x, 0.5)
    g.Min(0.5, x)
    g.Clip(x, -1.0, 2.0)
    g.Clip(x, 2.0, -1.0)
    g.check(reference=True)


def test_constant_powers_mean_the_same_as_pow(g):
    exponents = [0, 1, 2, 3, 7, 9, 0.5, -0.5, -1, 1.5]
    x = g.given("x", SPECIAL)
    for exponent in exponents:
        g.Pow(x, float(exponent))
    with g.load() as model, np.errstate(all="ignore"):
        for exponent, result in zip(exponents, model.run(g.feed()).values(), strict=True):
            # A scalar exponent would let NumPy take shortcuts of its own.
            expected = np.power(SPECIAL, np.full_like(SPECIAL, exponent))
            np.testing.assert_allclose(result, expected, rtol=1e-6, err_msg=str(exponent))


def test_broadcasting_with_dynamic_dims(g):
    x, row, column = g.input("x", ["n", "m"]), g.input("row", ["m"]), g.input("column", [2, "n", 1], between=(1, 3))
    for op in ["Add", "Sub", "Mul", "Div", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"]:
        getattr(g, op)(row, column)
    for op in ["Sum", "Mean", "Min", "Max"]:
        getattr(g, op)(x, row, column)
    g.Pow(column, x)
    g.Pow(x, g.initializer(f32(3)))
    g.Mod(x, column, fmod=1)
    g.Where(g.Less(row, 0.0), x, column)
    g.Clip(x, g.input("low", []), g.initializer(f32(1)))
    g.Clip(x, None, 1.0)
    g.Add(x, g.Slice(x, [0], [1], [0]))
    g.check({"n": 3, "m": 19}, {"n": 1, "m": 1})


def test_integers_and_logic(g):
    x = g.input("x", ["n"], np.int32, (-20, 20))
    y = g.given("y", np.array([[3], [-4], [7]], np.int32))
    for op in ["Add", "Mul", "Div", "Mod", "Equal", "Max", "BitwiseAnd", "BitwiseOr", "BitwiseXor"]:
        getattr(g, op)(x, y)
    for op in ["Abs", "Neg", "Sign", "BitwiseNot"]:
        getattr(g, op)(x)
    g.Mod(x, y, fmod=1)
    g.Pow(x, g.input("exponent", ["n"], np.int64, (0, 5)))
    p, q = g.input("p", ["n"], bool, (0, 2)), g.input("q", [2, 1], bool, (0, 2))
    for op in ["And", "Or", "Xor", "Equal"]:
        getattr(g, op)(g.Not(p), q)
    bits = g.input("bits", ["n"], np.uint8, (0, 256))
    g.BitShift(bits, np.uint8(3), direction="LEFT")
    g.BitShift(bits, np.uint8(3), direction="RIGHT")
    g.check({"n": 33})


def test_casts(g):
    x = g.input("x", ["n"], between=(0, 100))
    for to in ["BOOL", "INT8", "UINT16", "INT32", "UINT64", "FLOAT16", "DOUBLE"]:
        g.Cast(x, to=getattr(TensorProto, to))
    g.Cast(g.Cast(x, to=TensorProto.BFLOAT16), to=TensorProto.FLOAT)
    g.CastLike(x, np.int64(0))
    g.check({"n": 21}, reference=True, tolerance=0)


def test_half_floats_are_computed_as_floats(g):
    x = g.input("x", ["n", 8], np.float16)
    hidden = g.Relu(g.MatMul(x, g.weight(8, 6, dtype=np.float16)))
    g.LayerNormalization(hidden, g.weight(6, dtype=np.float16), results=3)
    g.Softmax(g.Concat(x, hidden, axis=1))
    g.Where(g.Less(x, np.float16(0)), x, np.float16(2))
    g.check({"n": 5}, tolerance=2e-3)


def test_what_compares_or_counts_sees_halves_rounded(g):
    values = np.array([[1, 1.001], [300, 2.998]], np.float16)
    x = g.given("x", values)
    total, square = g.Add(x, np.float16(7)), g.Mul(x, x)  # 8, 8, 307 and 10, once they are rounded
    expected = {
        g.Equal(g.Transpose(total), g.ReduceMin(total)): [[True, False], [True, False]],
        g.Less(total, np.float16(10)): [[True, True], [False, False]],
        g.IsInf(square): [[False, False], [True, False]],
        g.Floor(total): [[8, 8], [307, 10]],
        g.ArgMax(total, axis=1): [[0], [0]],
        g.Unique(total): [8, 10, 307],
    }
    with g.load() as model:
        outputs = model.run(g.feed())
    for name, value in expected.items():
        np.testing.assert_array_equal(outputs[name], value, name)


def test_inputs_of_two_precisions(g):
    g.opset = 23
    half, single = g.input("half", [1, 2, 3, 8], np.float16), g.input("single", [1, 2, 3, 8])
    dtypes = {}
    for x, other in [(half, single), (single, half), (g.input("double", [1, 2, 3, 8], np.float64), single)]:
        own, second = g.inputs[x][1], g.inputs[other][1]
        dtypes |= zip(g.Attention(x, x, other, None, x, other, results=3), [own, own, second], strict=True)
        dtypes[g.RMSNormalization(x, g.weight(8, dtype=second))] = second
    feed = g.feed()
    with g.load() as model:
        for (name, actual), expected in zip(model.run(feed).items(), g.oracle(True).run(None, feed), strict=True):
            assert_agrees(actual, expected.astype(dtypes[name]), 4e-3, name)
