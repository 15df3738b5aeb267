import numpy as np

from sketch import f32

SIZES = [{"n": 2, "h": 7, "w": 10}, {"n": 1, "h": 6, "w": 5}]


def image(g, channels=4, dtype=np.float32):
    return g.input(f"image_{dtype.__name__}", ["n", channels, "h", "w"], dtype)


def test_convolutions(g):
    x = image(g)
    g.Conv(x, g.weight(5, 4, 3, 2), g.weight(5), pads=[1, 0, 2, 1], strides=[2, 1], dilations=[1, 2])
    g.Conv(x, g.weight(6, 2, 1, 1), group=2)
    g.Conv(x, g.weight(4, 1, 3, 3), group=4, auto_pad="SAME_UPPER", strides=[2, 2])
    g.Conv(x, g.weight(3, 4, 2, 2), auto_pad="SAME_LOWER")
    g.Conv(x, g.input("filter", [3, 4, 2, 2]), auto_pad="VALID", kernel_shape=[2, 2])
    g.Conv(x, g.input("dynamic_filter", ["n", 4, "h", 2]))
    g.Conv(g.input("line", ["n", 4, "w"]), g.weight(3, 4, 3), g.weight(3), pads=[2, 1], strides=[2])
    volume = g.input("volume", ["n", 4, 3, "h", "w"])
    g.Conv(volume, g.weight(6, 2, 2, 3, 1), g.weight(6), group=2, pads=[1, 0, 0, 0, 1, 1], strides=[1, 2, 2])
    g.check(*SIZES)


def test_a_convolution_of_doubles(g):
    g.Conv(image(g, dtype=np.float64), g.weight(2, 2, 3, 2, dtype=np.float64), group=2, pads=[1, 1, 1, 1])
    g.check(SIZES[0], reference=True, tolerance=1e-12)


def test_transposed_convolutions(g):
    x = image(g)
    g.ConvTranspose(x, g.weight(4, 3, 2, 2), g.weight(3), strides=[2, 2])
    g.ConvTranspose(x, g.weight(4, 3, 3, 4), strides=[2, 3], pads=[1, 2, 0, 1], output_padding=[1, 2], group=2)
    g.ConvTranspose(x, g.weight(4, 1, 3, 1), strides=[2, 3], dilations=[2, 1])
    g.ConvTranspose(x, g.weight(4, 2, 3, 3), strides=[2, 2], auto_pad="SAME_UPPER")
    g.ConvTranspose(x, g.weight(4, 2, 3, 3), strides=[2, 2], auto_pad="SAME_LOWER")
    g.ConvTranspose(g.input("line", ["n", 2, 5]), g.weight(2, 3, 4), strides=[2], output_shape=[9])
    g.ConvTranspose(g.input("volume", ["n", 2, 2, "h", 3]), g.weight(2, 2, 2, 3, 1), strides=[2, 1, 2])
    g.check(*SIZES)


def test_pools(g):
    x = image(g)
    for attributes in [
        {"kernel_shape": [2, 2], "strides": [2, 2]},
        {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 0, 1, 1], "ceil_mode": 1},
        {"kernel_shape": [2, 3], "dilations": [2, 1], "pads": [0, 1, 1, 2]},
        {"kernel_shape": [2, 3], "strides": [1, 2], "auto_pad": "SAME_LOWER"},
    ]:
        g.MaxPool(x, **attributes)
        g.AveragePool(x, **attributes)
    g.AveragePool(x, kernel_shape=[3, 3], pads=[1, 1, 1, 1], count_include_pad=1)
    g.LpPool(x, kernel_shape=[2, 2], p=3)
    for order in [0, 1]:
        g.MaxPool(g.Floor(x), kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 0, 1], storage_order=order, results=2)
    g.MaxPool(image(g, dtype=np.int8), kernel_shape=[2, 2], pads=[1, 1, 1, 1])
    g.MaxPool(g.input("line", ["n", 2, 7]), kernel_shape=[2], strides=[2], ceil_mode=1)
    g.AveragePool(g.input("volume", ["n", 2, 3, "h", "w"]), kernel_shape=[2, 2, 2], strides=[1, 2, 2])
    for op in ["GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"]:
        getattr(g, op)(x)
    g.check(*SIZES)


def test_pools_that_other_runtimes_have_got_wrong(g):
    padded = g.Pad(g.given("negative", np.full((1, 1, 4, 4), -1, np.float32)), [0, 0, 1, 1, 0, 0, 1, 1])
    maximum = g.MaxPool(padded, kernel_shape=[3, 3], strides=[3, 3])
    counting = g.given("counting", f32(range(1, 17)).reshape(1, 1, 4, 4))
    average = g.AveragePool(
        counting, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4, ceil_mode=1, count_include_pad=1
    )
    with g.load() as model:
        outputs = model.run(g.feed())
    assert outputs[maximum].ravel().tolist() == [0, 0, 0, 0]
    np.testing.assert_allclose(outputs[average][0, 0, -1], [4.5, 7.5, 4], rtol=1e-6)


def test_resizing_by_scales(g):
    x = image(g, 2)
    for transformation in ["half_pixel", "asymmetric", "align_corners"]:
        for mode in ["nearest", "linear"]:
            g.Resize(x, None, [1.0, 1.0, 2.0, 0.75], mode=mode, coordinate_transformation_mode=transformation)
    g.Resize(x, None, [1.0, 1.0, 0.6, 0.75], mode="linear", coordinate_transformation_mode="half_pixel_symmetric")
    for rounding in ["round_prefer_ceil", "floor", "ceil"]:
        g.Resize(x, None, [3.0, 2.0], axes=[2, 3], nearest_mode=rounding, coordinate_transformation_mode="asymmetric")
    g.Resize(x, None, [1.0, 1.0, 0.6, 1.5], mode="cubic")
    g.Resize(x, None, [1.0, 1.0, 2.0, 2.0], mode="cubic", cubic_coeff_a=-0.5, exclude_outside=1)
    g.check(*SIZES)


def test_resizing_to_sizes(g):
    x = image(g, 2)
    sizes = g.Concat(g.Shape(x, end=2), g.Shape(g.input("like", ["rows", "columns"])), axis=0)
    g.Resize(x, None, None, sizes, nearest_mode="floor", coordinate_transformation_mode="asymmetric")
    g.Resize(x, None, None, sizes, mode="linear", coordinate_transformation_mode="pytorch_half_pixel")
    g.Resize(x, None, None, sizes, mode="linear", coordinate_transformation_mode="align_corners")
    for policy in ["not_larger", "not_smaller"]:
        g.Resize(g.input("fixed", [1, 1, 4, 6]), None, None, [8, 9], axes=[2, 3], keep_aspect_ratio_policy=policy)
    g.check(SIZES[0] | {"rows": 16, "columns": 3}, SIZES[1] | {"rows": 1, "columns": 13})
