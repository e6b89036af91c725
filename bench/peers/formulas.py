"""Formulas that read the same in every peer."""

from typing import Any


def adam(weights: Any, gradient: Any, mean: Any, spread: Any) -> Any:
    mean = 0.9 * mean + 0.1 * gradient
    square = 0.999 * spread * spread + 0.001 * gradient * gradient
    return weights - 0.01 * mean / (square**0.5 + 1e-8)
