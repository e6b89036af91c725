defmodule Tenrec.Ops do
  @moduledoc false

  # The engine's ops that come in families. `Tenrec.Array` and the Nx side are generated from these.

  @families %{
    unary: ~w(abs negate sign floor ceil round bitwise_not population_count count_leading_zeros)a,
    unary_float:
      ~w(sqrt rsqrt cbrt exp expm1 sigmoid log log1p erf erfc erf_inv)a ++
        ~w(sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh)a,
    unary_test: ~w(is_nan is_infinity)a,
    unary_complex: ~w(conjugate imag)a,
    binary:
      ~w(add subtract multiply quotient remainder pow min max)a ++
        ~w(bitwise_and bitwise_or bitwise_xor left_shift right_shift)a,
    binary_float: ~w(divide atan2)a,
    comparison: ~w(equal not_equal less less_equal greater greater_equal)a,
    logical: ~w(logical_and logical_or logical_xor)a,
    reduction: ~w(sum product reduce_min reduce_max all any)a,
    position: ~w(argmax argmin)a,
    scan: ~w(cumulative_sum cumulative_product cumulative_min cumulative_max)a,
    window: ~w(window_sum window_product window_min window_max)a
  }

  @spec of([atom()]) :: [atom()]
  def of(families), do: Enum.flat_map(families, &Map.fetch!(@families, &1))
end
