"""The `ops` suite: single operations at sizes that real work uses."""

from .rows import Row, f32, indices, mask, matmul

SQUARE = f32(2048, 2048)
TALL = f32(4096, 1024)

CORE = ("large", "core")
INDEXING = ("large", "core", "indexing")
LARGE = ("large",)

ROWS = [
    Row("add, 16 elements", "add", [f32(16), f32(16)], tags=("tiny",)),
    Row("add 4096x4096", "add", [f32(4096, 4096), f32(4096, 4096)], tags=CORE),
    Row("tanh, square", "tanh", [SQUARE], tags=CORE),
    Row("cast to f16, square", "to_f16", [SQUARE], tags=LARGE),
    Row("where, square, random mask", "where", [mask(2048, 2048), SQUARE, SQUARE], tags=INDEXING),
    Row(
        "slice every other row of a square, plus 1",
        "add_one",
        [f32(2048, 2048, view="every_other_row")],
        tags=INDEXING,
        read=SQUARE.nbytes // 2,
    ),
    Row(
        "slice_update, 64 rows into a square",
        "slice_update",
        [SQUARE, f32(64, 2048)],
        {"start": 512},
        tags=INDEXING,
        read=SQUARE.nbytes,
    ),
    Row(
        "take 16384 rows of 50000x384",
        "take",
        [f32(50000, 384), indices(16384, below=50000)],
        {"axis": 0},
        tags=INDEXING,
        read=f32(16384, 384).nbytes,
    ),
    Row(
        "take_along_axis 1, square",
        "take_along_axis",
        [SQUARE, indices(2048, 2048, below=2048)],
        {"axis": 1},
        tags=INDEXING,
    ),
    Row(
        "put_along_axis 1, 2048x512 into a square",
        "put_along_axis",
        [SQUARE, indices(2048, 512, below=2048, distinct=True), f32(2048, 512)],
        {"axis": 1},
        tags=INDEXING,
    ),
    Row(
        "scatter_add_axis 0, 16384x256 into 4096x256",
        "scatter_add_axis",
        [f32(4096, 256), indices(16384, 256, below=4096), f32(16384, 256)],
        {"axis": 0},
        tags=INDEXING,
    ),
    Row("sum along rows, square", "sum", [SQUARE], {"axis": 1}, tags=CORE),
    Row("sum along columns, square", "sum", [SQUARE], {"axis": 0}, tags=CORE),
    Row("argmax along rows, square", "argmax", [SQUARE], {"axis": 1}, tags=LARGE),
    Row("a square plus its transpose", "add_transpose", [SQUARE], tags=LARGE),
    Row("sort 2^20", "sort", [f32(2**20)], tags=LARGE),
    matmul("matmul 1024 cube", f32(1024, 1024), f32(1024, 1024), tags=CORE),
    matmul("matmul 1x768 by 768x50257", f32(1, 768), f32(768, 50257), tags=CORE),
    Row(
        "conv 3x3, 8x64x56x56 to 64 channels",
        "conv",
        [f32(8, 64, 56, 56), f32(64, 64, 3, 3)],
        tags=LARGE,
        flops=2 * 8 * 64 * 56 * 56 * 64 * 9,
    ),
    Row(
        "solve 512x512, 512 right-hand sides",
        "solve",
        [f32(512, 512), f32(512, 512)],
        tags=LARGE,
        flops=8 * 512**3 // 3,
        # A random matrix this size has a condition number in the thousands.
        tolerance=1e-2,
    ),
    Row("GELU (erf) 4096x1024", "gelu", [TALL], tags=LARGE),
    Row("softmax 4096x1024", "softmax", [TALL], tags=LARGE),
    Row("layer norm 4096x1024", "layer_norm", [TALL, f32(1024), f32(1024)], tags=LARGE),
]
