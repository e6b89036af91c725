"""The `cliffs` suite: sizes, types and layouts that a fast path might miss."""

from .rows import Input, Row, f32, f64, in_bf16, indices, mask, matmul


def _mid_size(n: int) -> list[Row]:
    x = f32(n)
    return [
        Row(f"mid: add {n}", "add", [x, x]),
        Row(f"mid: tanh {n}", "tanh", [x]),
        Row(f"mid: where {n}", "where", [mask(n), x, x]),
        Row(f"mid: take {n}", "take", [x, indices(n, below=n)], {"axis": 0}),
        Row(f"mid: sum {n}", "sum", [x], {"axis": 0}),
        Row(f"mid: sort {n}", "sort", [x]),
        Row(f"mid: softmax {n // 100}x100", "softmax", [f32(n // 100, 100)]),
    ]


def _mid_square(side: int) -> list[Row]:
    x, name = f32(side, side), f"{side}x{side}"
    return [
        Row(f"mid: cast {name} to f16", "to_f16", [x]),
        Row(f"mid: slice_update {name}", "slice_update", [x, f32(side // 8, side)], {"start": 1}),
        Row(f"mid: take rows of {name}", "take", [x, indices(side, below=side)], {"axis": 0}),
        Row(f"mid: argmax along rows, {name}", "argmax", [x], {"axis": 1}),
        Row(f"mid: transposed {name} plus 1", "add_one", [f32(side, side, view="transposed")]),
        matmul(f"mid: matmul 1x{side} by {name}", f32(1, side), x),
    ]


def _odd_size() -> list[Row]:
    odd, thin = f32(1021, 1031), f32(333_331, 3)
    return [
        Row("odd: add 1021x1031", "add", [odd, odd]),
        Row("odd: add 251x307", "add", [f32(251, 307), f32(251, 307)]),
        Row("odd: add 333331x3 and a row", "add", [thin, f32(3)]),
        Row("odd: add 333331x3 and a column", "add", [thin, f32(333_331, 1)]),
        Row("odd: sum along rows, 333331x3", "sum", [thin], {"axis": 1}),
        Row("odd: sum along columns, 333331x3", "sum", [thin], {"axis": 0}, tolerance=1e-3),
        Row("odd: argmax along columns, 1021x1031", "argmax", [odd], {"axis": 0}),
        Row(
            "odd: take 100003 rows of 333331x3",
            "take",
            [thin, indices(100_003, below=333_331)],
            {"axis": 0},
            read=f32(100_003, 3).nbytes,
        ),
        Row("odd: take 517 columns", "take", [odd, indices(517, below=1031)], {"axis": 1}),
        Row(
            "odd: scatter_add_axis 0, 1531x2777 into 383 rows",
            "scatter_add_axis",
            [f32(383, 2777), indices(1531, 2777, below=383), f32(1531, 2777)],
            {"axis": 0},
        ),
        Row("odd: softmax 30011x37", "softmax", [f32(30011, 37)]),
        Row("odd: softmax 12x50257", "softmax", [f32(12, 50257)]),
        Row("odd: argmax along rows, 5003x181", "argmax", [f32(5003, 181)], {"axis": 1}),
        Row("odd: layer norm 1021x1031", "layer_norm", [odd, f32(1031), f32(1031)]),
        matmul("odd: matmul 67x61 by 61x71", f32(67, 61), f32(61, 71)),
        matmul("odd: matmul 509x521 by 521x503", f32(509, 521), f32(521, 503)),
        in_bf16(matmul("odd: matmul 250x766 by 766x1030", f32(250, 766), f32(766, 1030))),
        matmul("odd: matmul 7x1021 by 1021x1031", f32(7, 1021), odd),
        matmul("odd: matmul 1021x1031 by 1031x1", odd, f32(1031, 1)),
    ]


def _double() -> list[Row]:
    x = f64(1024, 1024)
    return [
        Row("f64: add", "add", [x, x], tolerance=1e-12),
        Row("f64: tanh", "tanh", [x], tolerance=1e-12),
        Row("f64: where", "where", [mask(1024, 1024), x, x], tolerance=0),
        Row("f64: sum along rows", "sum", [x], {"axis": 1}, tolerance=1e-12),
        Row("f64: argmax along rows", "argmax", [x], {"axis": 1}),
        Row("f64: softmax", "softmax", [x], tolerance=1e-12),
        Row("f64: layer norm", "layer_norm", [x, f64(1024), f64(1024)], tolerance=1e-9),
        Row("f64: cast to f16", "to_f16", [x], tolerance=1e-3),
        Row("f64: sort 2^18", "sort", [f64(2**18)], tolerance=0),
        matmul("f64: matmul 512 cube", f64(512, 512), f64(512, 512)),
        matmul("f64: matmul, one row", f64(1, 1024), x),
    ]


def _wide_indices() -> list[Row]:
    x = f32(1024, 1024)
    anywhere = indices(1024, 1024, below=1024, dtype="s64")
    distinct = indices(1024, 256, below=1024, dtype="s64", distinct=True)
    return [
        Row("s64: take rows", "take", [x, indices(1024, below=1024, dtype="s64")], {"axis": 0}),
        Row("s64: take_along_axis 0", "take_along_axis", [x, anywhere], {"axis": 0}),
        Row("s64: take_along_axis 1", "take_along_axis", [x, anywhere], {"axis": 1}),
        Row("s64: put_along_axis 1", "put_along_axis", [x, distinct, f32(1024, 256)], {"axis": 1}),
        Row("s64: scatter_add_axis 1", "scatter_add_axis", [x, anywhere, x], {"axis": 1}),
    ]


def _strided() -> list[Row]:
    dense = f32(1024, 1024)
    transposed = f32(1024, 1024, view="transposed")
    gapped = f32(1024, 2048, view="every_other_column")
    return [
        Row("strided: add, both transposed", "add", [transposed, transposed]),
        Row("strided: add, one reversed", "add", [dense, f32(1024, 1024, view="reversed")]),
        Row("strided: tanh, every other column", "tanh", [gapped]),
        Row("strided: atan, upside down", "atan", [f32(1024, 1024, view="upside_down")]),
        Row("strided: where, one transposed", "where", [mask(1024, 1024), dense, transposed]),
        Row("strided: sum along rows, transposed", "sum", [transposed], {"axis": 1}),
        Row("strided: sum along rows, every other column", "sum", [gapped], {"axis": 1}),
        Row(
            "strided: take rows, transposed",
            "take",
            [transposed, indices(1024, below=1024)],
            {"axis": 0},
        ),
        Row(
            "strided: take rows, reversed",
            "take",
            [f32(1024, 1024, view="reversed"), indices(1024, below=1024)],
            {"axis": 0},
        ),
        Row("strided: softmax, transposed", "softmax", [transposed]),
        matmul("strided: matmul, left transposed", transposed, dense),
        matmul("strided: matmul, one row by transposed", f32(1, 1024), transposed),
    ]


def _functions() -> list[Row]:
    x = f32(2**20)
    return [
        *(Row(f"function: {name}", name, [x]) for name in ("tan", "atan", "cosh", "erfc")),
        Row("function: atan2", "atan2", [x, x]),
        Row("function: sin in f64", "sin", [f64(2**20)], tolerance=1e-12),
    ]


def _fused() -> list[Row]:
    peers = ("torch", "jax", "torchx")
    return [
        Row(f"fused: {name} {n}", op, [f32(n)] * count, peers=peers)
        for n in (50_000, 2**22)
        for name, op, count in [("leaky ReLU", "leaky_relu", 1), ("Adam's update", "adam", 4)]
    ]


def _thin() -> list[Row]:
    return [
        Row("thin: sum along rows, 200000x20", "sum", [f32(200_000, 20)], {"axis": 1}),
        Row("thin: add 6007x61 and a row", "add", [f32(6007, 61), f32(61)]),
        Row("thin: argmax along rows, 60000x10", "argmax", [f32(60_000, 10)], {"axis": 1}),
        Row("thin: take 2 columns of 5", "take", [f32(10**5, 5), indices(2, below=5)], {"axis": 1}),
        matmul("thin: matmul 4x200000 by 200000x3", f32(4, 200_000), f32(200_000, 3)),
        matmul("thin: matmul 50x10000 by 10000x50", f32(50, 10_000), f32(10_000, 50)),
        matmul("thin: matmul 4000x1000 by 1000x4", f32(4000, 1000), f32(1000, 4)),
        matmul("thin: matmul 100000x8 by 8x8", f32(100_000, 8), f32(8, 8)),
        matmul("thin: matmul 300000x3 by 3x3", f32(300_000, 3), f32(3, 3)),
        matmul("thin: matmul 50000x20 by 20x1", f32(50_000, 20), f32(20, 1)),
        matmul("thin: matmul 1x50000 by 50000x20", f32(1, 50_000), f32(50_000, 20)),
        _beside_torch("thin: tanh of 3 columns of 4", "tanh_of_columns", [f32(200_000, 4)], count=3),
        Row(
            "thin: depthwise conv 3x3, 144x56x56",
            "conv",
            [f32(1, 144, 56, 56), f32(144, 1, 3, 3)],
            {"groups": 144},
        ),
    ]


def _attention(heads: int, positions: int, features: int) -> Row:
    name, x = f"attention: {heads}x{positions}x{features}", f32(heads, positions, features)
    return Row(name, "attention", [x, x, x], peers=("torch", "jax", "torchx"))


def _beside_torch(name: str, op: str, inputs: list[Input], **args: object) -> Row:
    return Row(name, op, inputs, args, tolerance=1e-3, peers=("torch",))


def _gradients() -> list[Row]:
    convolutions = {
        "3x3 conv by 2": ([f32(8, 64, 57, 57), f32(128, 64, 3, 3)], 2),
        "1x1 conv": ([f32(8, 256, 14, 14), f32(1024, 256, 1, 1)], 1),
        "16x16 patches": ([f32(2, 3, 224, 224), f32(768, 3, 16, 16)], 16),
    }
    depthwise = [f32(8, 96, 57, 57), f32(96, 1, 3, 3)]
    by_channel = {"of": 1, "stride": 2, "groups": 96}
    taken = [f32(8, 32, 2048), indices(8, 64, 2048, below=32)]
    return [
        *(
            _beside_torch(f"gradient: {part} of {name}", "conv_gradient", inputs, of=of, stride=by)
            for name, (inputs, by) in convolutions.items()
            for of, part in enumerate(["input", "kernel"])
        ),
        _beside_torch("gradient: depthwise kernel", "conv_gradient", depthwise, **by_channel),
        _beside_torch("gradient: 7x7 mean pool", "pool_gradient", [f32(8, 64, 56, 56)], size=7),
        _beside_torch("gradient: take_along_axis", "take_gradient", taken, axis=1),
    ]


def _others() -> list[Row]:
    cache, small, line = f32(2000, 16, 64), f32(2000, 16, 16), f32(10**6)
    integers, counts = indices(1000, 500, below=10**6), indices(256, 256, below=100)
    vectors, points = [f32(3000, 1, 32), f32(3000, 32, 5)], [f32(1000, 16), f32(500, 16)]
    narrow_conv = [f32(32, 32, 32, 32), f32(32, 32, 3, 3)]
    grouped_conv = [f32(32, 32, 28, 28), f32(32, 8, 3, 3)]
    first_conv = [f32(8, 3, 112, 112), f32(16, 3, 3, 3)]
    return [
        _beside_torch("attention: one row", "cached_attention", [f32(1, 16, 64), cache, cache]),
        _beside_torch("other: group norm", "group_norm", [f32(2, 4096, 128)], groups=32),
        _beside_torch("other: cumsum along rows, 262144x4", "cumsum", [f32(2**18, 4)], axis=1),
        _beside_torch("other: max along rows of integers", "max", [integers], axis=1),
        _beside_torch("other: remainder of integers", "remainder", [integers], divisor=7),
        _beside_torch("other: real FFT, 3000x400", "spectrum", [f32(3000, 400)]),
        _beside_torch("other: real FFT of 2^17", "spectrum", [f32(2**17)]),
        _beside_torch("other: inner product of 10^6", "matmul", [line, line]),
        _beside_torch("other: 2000 products of 16x16", "batched_matmul", [small, small]),
        _beside_torch("other: 3000 products of 1x32 by 32x5", "batched_matmul", vectors),
        _beside_torch("other: product of integers, 256 cube", "matmul", [counts, counts]),
        _beside_torch("other: distances of 1000 by 500 points", "distances", points),
        _beside_torch("other: conv 3x3, 32 channels and filters", "conv", narrow_conv),
        _beside_torch("other: conv 3x3, 4 groups of 8 filters", "conv", grouped_conv, groups=4),
        _beside_torch("other: conv 3x3 by 2, 16 filters", "conv", first_conv, stride=2),
        _beside_torch("other: 10000 determinants of 3x3", "determinant", [f32(10_000, 3, 3)]),
        _beside_torch("other: QR of 512x512", "qr", [f32(512, 512)]),
        _beside_torch("other: QR of 20000x20", "qr", [f32(20_000, 20)]),
        _beside_torch("other: SVD of 20000x20", "svd", [f32(20_000, 20)]),
        _beside_torch("other: SVD of 200x300", "svd", [f32(200, 300)]),
        _beside_torch("other: eigh of 256x256", "eigh", [f32(256, 256)]),
    ]


ROWS = [
    *(row for n in (1_000, 10_000, 100_000) for row in _mid_size(n)),
    *(row for side in (32, 100, 316) for row in _mid_square(side)),
    *_odd_size(),
    *_double(),
    *_wide_indices(),
    *_strided(),
    *_functions(),
    *_fused(),
    *_thin(),
    _attention(96, 67, 32),
    _attention(12, 509, 64),
    _attention(2, 4096, 128),
    *_others(),
    *_gradients(),
]
