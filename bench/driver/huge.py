"""The `huge` suite: arrays far larger than a GPU's cache, whose speed is not that of a launch."""

from dataclasses import replace

from .rows import Row, f32, f64, in_bf16, indices, mask, matmul

X = f32(8192, 4096)
INDEXING = ("indexing",)
CUBE = matmul("matmul 4096 cube", f32(4096, 4096), f32(4096, 4096))

PLAIN = [
    Row("add", "add", [X, X]),
    Row("tanh", "tanh", [X]),
    Row("cast to f16", "to_f16", [X]),
    Row("where, random mask", "where", [mask(*X.shape), X, X], tags=INDEXING),
    Row(
        "slice every other row, plus 1",
        "add_one",
        [f32(16384, 4096, view="every_other_row")],
        tags=INDEXING,
        read=X.nbytes,
    ),
    Row(
        "slice_update, 64 rows",
        "slice_update",
        [X, f32(64, 4096)],
        {"start": 512},
        tags=INDEXING,
        read=X.nbytes,
    ),
    Row(
        "take 32768 rows of 65536x1024",
        "take",
        [f32(65536, 1024), indices(32768, below=65536)],
        {"axis": 0},
        tags=INDEXING,
        read=X.nbytes,
    ),
    Row(
        "take_along_axis 1",
        "take_along_axis",
        [X, indices(*X.shape, below=4096)],
        {"axis": 1},
        tags=INDEXING,
    ),
    Row(
        "put_along_axis 1, 256 a row",
        "put_along_axis",
        [X, indices(8192, 256, below=4096, distinct=True), f32(8192, 256)],
        {"axis": 1},
        tags=INDEXING,
    ),
    Row(
        "scatter_add_axis 0, 8192x1024",
        "scatter_add_axis",
        [f32(32768, 1024), indices(8192, 1024, below=32768), f32(8192, 1024)],
        {"axis": 0},
        tags=INDEXING,
    ),
    Row("sum along rows", "sum", [X], {"axis": 1}),
    Row("sum along columns", "sum", [X], {"axis": 0}),
    Row("argmax along rows", "argmax", [X], {"axis": 1}),
    Row("6144x6144 plus its transpose", "add_transpose", [f32(6144, 6144)]),
    Row("sort 2^24", "sort", [f32(2**24)]),
    CUBE,
    in_bf16(CUBE),
    Row("GELU (erf)", "gelu", [X]),
    Row("softmax", "softmax", [X]),
    Row("layer norm", "layer_norm", [X, f32(4096), f32(4096)]),
]


def _odd_size() -> list[Row]:
    odd, thin = f32(4099, 4097), f32(5_000_011, 3)
    anywhere = indices(*odd.shape, below=4097)
    return [
        Row("odd: add 4099x4097 and a row", "add", [odd, f32(4097)]),
        Row("odd: add 5000011x3 and a column", "add", [thin, f32(5_000_011, 1)]),
        Row("odd: 4099x4099 plus its transpose", "add_transpose", [f32(4099, 4099)]),
        Row("odd: slice_update", "slice_update", [odd, f32(2001, 4097)], {"start": 513}),
        Row("odd: take rows", "take", [odd, indices(4099, below=4099)], {"axis": 0}),
        Row("odd: take columns", "take", [odd, indices(4097, below=4097)], {"axis": 1}),
        Row("odd: take_along_axis 0", "take_along_axis", [odd, anywhere], {"axis": 0}),
        Row(
            "odd: put_along_axis 1",
            "put_along_axis",
            [f32(1021, 20_011), indices(1021, 1001, below=20_011, distinct=True), f32(1021, 1001)],
            {"axis": 1},
        ),
        Row("odd: scatter_add_axis 0", "scatter_add_axis", [odd, anywhere, odd], {"axis": 0}),
        Row("odd: scatter_add_axis 1", "scatter_add_axis", [odd, anywhere, odd], {"axis": 1}),
        Row("odd: sum along rows", "sum", [odd], {"axis": 1}),
        Row("odd: sum along columns", "sum", [odd], {"axis": 0}),
        Row("odd: cumsum along rows", "cumsum", [odd], {"axis": 1}),
        Row("odd: cumsum along columns", "cumsum", [odd], {"axis": 0}),
    ]


def _row_lengths() -> list[Row]:
    rows = []
    for length in (37, 128, 768, 1031, 12_288, 50_257):
        x, scale = f32(2**24 // length, length), f32(length)
        rows.append(Row(f"rows of {length}: softmax", "softmax", [x]))
        rows.append(Row(f"rows of {length}: layer norm", "layer_norm", [x, scale, scale]))
    return rows


def _types() -> list[Row]:
    double, halved = f64(4096, 4096), {"add", "tanh", "GELU (erf)", "softmax", "layer norm"}
    return [
        *(replace(in_bf16(row), tolerance=3e-2) for row in PLAIN if row.name in halved),
        Row("tanh in f64", "tanh", [double], tolerance=1e-12),
        Row("cast of f64 to f16", "to_f16", [double], tolerance=1e-3),
        Row("softmax in f64", "softmax", [double], tolerance=1e-12),
    ]


ROWS = [*PLAIN, *_odd_size(), *_row_lengths(), *_types()]
