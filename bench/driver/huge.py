"""The `huge` suite: arrays far larger than a GPU's cache, whose speed is not that of a launch."""

from .rows import Row, f32, in_bf16, indices, mask, matmul

X = f32(8192, 4096)
INDEXING = ("indexing",)
CUBE = matmul("matmul 4096 cube", f32(4096, 4096), f32(4096, 4096))

ROWS = [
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
