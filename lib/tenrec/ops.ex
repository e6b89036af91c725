defmodule Tenrec.Ops do
  @moduledoc false

  # The ops that come in families, each with the example that becomes its doctest. `Tenrec.Array`
  # has them all, and the backend and the compiler have those that Nx has.

  @families %{
    # An argument and its result, which for floats is right to three decimals.
    composed: [square: {3, 9}, real: {%{re: 1, im: 2}, 1.0}],
    unary: [
      abs: {-2, 2},
      negate: {2, -2},
      sign: {-2, -1},
      floor: {1.5, 1.0},
      ceil: {1.5, 2.0},
      round: {2.5, 3.0},
      bitwise_not: {0, -1},
      population_count: {7, 3},
      count_leading_zeros: {1, 31}
    ],
    unary_float: [
      sqrt: {2, 1.414},
      rsqrt: {4, 0.5},
      cbrt: {8, 2.0},
      exp: {1, 2.718},
      expm1: {1, 1.718},
      sigmoid: {1, 0.731},
      log: {2, 0.693},
      log1p: {1, 0.693},
      log2: {8, 3.0},
      log10: {100, 2.0},
      erf: {1, 0.843},
      erfc: {1, 0.157},
      erf_inv: {0.5, 0.477},
      sin: {1, 0.841},
      cos: {1, 0.54},
      tan: {1, 1.557},
      asin: {1, 1.571},
      acos: {0, 1.571},
      atan: {1, 0.785},
      sinh: {1, 1.175},
      cosh: {1, 1.543},
      tanh: {1, 0.762},
      asinh: {1, 0.881},
      acosh: {2, 1.317},
      atanh: {0.5, 0.549}
    ],
    unary_test: [is_nan: {:nan, 1}, is_infinity: {:neg_infinity, 1}],
    unary_complex: [
      conjugate: {%{re: 1, im: 2}, %{re: 1.0, im: -2.0}},
      imag: {%{re: 1, im: 2}, 2.0}
    ],
    # The result for `[0, 2, 6]` and `2`.
    binary: [
      add: [2, 4, 8],
      subtract: [-2, 0, 4],
      multiply: [0, 4, 12],
      quotient: [0, 1, 3],
      remainder: [0, 0, 0],
      pow: [0, 4, 36],
      min: [0, 2, 2],
      max: [2, 2, 6],
      bitwise_and: [0, 2, 2],
      bitwise_or: [2, 2, 6],
      bitwise_xor: [2, 0, 4],
      left_shift: [0, 8, 24],
      right_shift: [0, 0, 1]
    ],
    binary_float: [divide: [0.0, 1.0, 3.0], atan2: [0.0, 0.785, 1.249]],
    comparison: [
      equal: [0, 1, 0],
      not_equal: [1, 0, 1],
      less: [1, 0, 0],
      less_equal: [1, 1, 0],
      greater: [0, 0, 1],
      greater_equal: [0, 1, 1]
    ],
    logical: [logical_and: [0, 1, 1], logical_or: [1, 1, 1], logical_xor: [1, 0, 0]],
    # The result for `[3, 0, 4]`.
    reduction: [sum: 7, product: 0, reduce_min: 0, reduce_max: 4, all: 0, any: 1],
    position: [argmax: 2, argmin: 1],
    scan: [
      cumulative_sum: [3, 3, 7],
      cumulative_product: [3, 0, 0],
      cumulative_min: [3, 0, 0],
      cumulative_max: [3, 3, 4]
    ],
    window: [window_sum: [3, 4], window_product: [0, 0], window_min: [0, 0], window_max: [3, 4]],
    # The result of sending `[1, 2]` to the extremes of the two windows.
    window_scatter: [window_scatter_max: [1, 0, 2], window_scatter_min: [0, 3, 0]]
  }

  @examples @families |> Map.values() |> Enum.concat() |> Map.new()

  @spec of([atom()]) :: [atom()]
  def of(families), do: Enum.flat_map(families, &Keyword.keys(Map.fetch!(@families, &1)))

  @spec example(atom()) :: term()
  def example(op), do: Map.fetch!(@examples, op)
end
