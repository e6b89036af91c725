"""The strided views that a row may ask for, in NumPy's notation."""

from collections.abc import Callable, Mapping
from typing import Any

View = Callable[[Any], Any]

VIEWS: dict[str, View] = {
    "transposed": lambda x: x.T,
    "every_other_row": lambda x: x[::2],
    "every_other_column": lambda x: x[:, ::2],
    "reversed": lambda x: x[:, ::-1],
    "upside_down": lambda x: x[::-1],
}


def through(
    function: Callable[..., Any], names: list[str | None], views: Mapping[str, View] = VIEWS
) -> Callable[..., Any]:
    """Makes `function` see each argument through the view named for it."""
    if not any(names):
        return function
    return lambda *xs: function(*(views[n](x) if n else x for n, x in zip(names, xs, strict=True)))
