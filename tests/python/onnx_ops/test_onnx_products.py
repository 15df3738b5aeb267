import numpy as np


def test_matrix_products(g):
    x, vector = g.input("x", ["n", "m", 5]), g.input("vector", [5])
    g.MatMul(x, g.weight(5, 7))
    g.MatMul(x, g.weight(2, 1, 5, 3))
    g.MatMul(x, g.Transpose(x, perm=[0, 2, 1]))
    g.MatMul(g.weight(4, 5), g.Transpose(x, perm=[0, 2, 1]))
    g.MatMul(x, vector)
    g.MatMul(vector, g.weight(2, 5, 3))
    g.MatMul(vector, vector)
    for dtype in [np.int32, np.float64]:
        g.MatMul(g.input(dtype.__name__, ["n", "m", 5], dtype), g.weight(5, 2, dtype=dtype, between=(-9, 9)))
    matrix = g.input("matrix", ["n", "m"])
    g.Gemm(matrix, matrix, g.input("row", ["m"]), transA=1, alpha=0.5, beta=2.0)
    g.Gemm(g.Flatten(x, axis=2), g.weight(3, 5), g.weight(1, 3), transB=1)
    g.Gemm(matrix, matrix, transB=1)
    g.check({"n": 3, "m": 9}, {"n": 1, "m": 1})


def test_einsum(g):
    x, y, square = g.input("x", ["n", "m", 4]), g.input("y", ["n", 4, 3]), g.input("square", ["m", "m"])
    for equation, *operands in [
        ("bij,bjk->bki", x, y),
        ("...ij, ...jk", x, y),
        ("bij,cjk->", x, y),
        ("bij,bjk,il->lk", x, y, square),
        ("bij,bjk->bijk", x, y),
        ("...j,j->...", x, g.weight(4)),
        ("bij,jk->bik", x, g.weight(1, 2)),
        ("ii->i", square),
        ("ii", square),
        ("bAa", x),
    ]:
        g.Einsum(*operands, equation=equation)
    g.check({"n": 2, "m": 5}, {"n": 1, "m": 1}, reference=True)


def test_attention(g):
    g.opset = 25
    query, key, value = (g.input(name, ["n", heads, "m", 8]) for name, heads in [("q", 4), ("k", 2), ("v", 2)])
    past = g.input("past", ["n", 2, 3, 8])
    g.Attention(query, key, value)
    g.Attention(query, key, value, g.input("seen", ["n", 1, "m", "m"], bool, (0, 2)), is_causal=1, scale=0.1)
    g.Attention(query, key, value, g.input("bias", ["m", "m"]), softcap=2.0)
    g.Attention(query, key, value, None, past, past, is_causal=1, qk_matmul_output_mode=3, results=4)
    g.Attention(query, key, value, None, None, None, g.input("counts", ["n"], np.int64, (1, 2)), left_window_size=1)
    flat = g.input("flat", ["n", "m", 16])
    g.Attention(flat, flat, flat, q_num_heads=2, kv_num_heads=2)
    positions = g.input("positions", ["n", "m"], np.int64, (0, 9))
    g.RotaryEmbedding(query, g.weight(9, 4), g.weight(9, 4), positions)
    g.RotaryEmbedding(
        flat, g.weight(9, 2), g.weight(9, 2), positions, num_heads=2, rotary_embedding_dim=4, interleaved=1
    )
    g.check({"n": 2, "m": 5}, {"n": 1, "m": 1}, reference=True)
