defmodule Tenrec.Array.Families do
  @moduledoc false

  # Defines the functions of `Tenrec.Array` that come in families, each with a checked example.

  alias Tenrec.Array.{Call, Type}
  alias Tenrec.Ops

  # An argument and the result, which for floats is right to three decimals.
  @unary [
    abs: {-2, 2},
    negate: {2, -2},
    sign: {-2, -1},
    square: {3, 9},
    floor: {1.5, 1.0},
    ceil: {1.5, 2.0},
    round: {2.5, 3.0},
    bitwise_not: {0, -1},
    population_count: {7, 3},
    count_leading_zeros: {1, 31},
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
    atanh: {0.5, 0.549},
    is_nan: {:nan, 1},
    is_infinity: {:neg_infinity, 1},
    conjugate: {%{re: 1, im: 2}, %{re: 1.0, im: -2.0}},
    real: {%{re: 1, im: 2}, 1.0},
    imag: {%{re: 1, im: 2}, 2.0}
  ]

  # The result for `[0, 2, 6]` and `2`.
  @binary [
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
    right_shift: [0, 0, 1],
    divide: [0.0, 1.0, 3.0],
    atan2: [0.0, 0.785, 1.249],
    equal: [0, 1, 0],
    not_equal: [1, 0, 1],
    less: [1, 0, 0],
    less_equal: [1, 1, 0],
    greater: [0, 0, 1],
    greater_equal: [0, 1, 1],
    logical_and: [0, 1, 1],
    logical_or: [1, 1, 1],
    logical_xor: [1, 0, 0]
  ]

  # The result for `[3, 0, 4]`.
  @folds [
    sum: 7,
    product: 0,
    reduce_min: 0,
    reduce_max: 4,
    all: 0,
    any: 1,
    argmax: 2,
    argmin: 1,
    cumulative_sum: [3, 3, 7],
    cumulative_product: [3, 0, 0],
    cumulative_min: [3, 0, 0],
    cumulative_max: [3, 3, 4],
    window_sum: [3, 4],
    window_product: [0, 0],
    window_min: [0, 0],
    window_max: [3, 4]
  ]

  @floating [:log2, :log10 | Ops.of([:unary_float, :binary_float])]
  @tests Ops.of([:unary_test])
  @predicates Ops.of([:comparison, :logical])

  @spec define() :: Macro.t()
  defmacro define do
    unary =
      Ops.of([:unary, :unary_float, :unary_test, :unary_complex]) ++ ~w(log2 log10 square real)a

    Enum.map(unary, &define_unary/1) ++
      Enum.map(Ops.of([:binary, :binary_float]) ++ @predicates, &define_binary/1) ++
      for family <- [:reduction, :position, :scan, :window], op <- Ops.of([family]) do
        define_fold(family, op)
      end
  end

  defp define_unary(op) do
    {argument, result} = Keyword.fetch!(@unary, op)

    quote do
      @doc unquote(doc("Applies `#{op}` to each element.", [argument], "#{op}()", [result]))
      @spec unquote(op)(t()) :: t()
      def unquote(op)(%__MODULE__{} = array), do: unquote(__MODULE__).unary(unquote(op), array)
    end
  end

  defp define_binary(op) do
    summary = "Applies `#{op}` to each pair of elements of two arrays or numbers, broadcasting."

    quote do
      @doc unquote(doc(summary, [0, 2, 6], "#{op}(2)", Keyword.fetch!(@binary, op)))
      @spec unquote(op)(operand(), operand()) :: t()
      def unquote(op)(left, right), do: unquote(__MODULE__).binary(unquote(op), left, right)
    end
  end

  defp define_fold(:window, op) do
    summary =
      "Folds each window of `shape`. `:strides`, `:dilations` and `:padding` (`{low, high}`) " <>
        "are lists with an entry for each axis."

    quote do
      @doc unquote(doc(summary, [3, 0, 4], "#{op}({2})", Keyword.fetch!(@folds, op)))
      @spec unquote(op)(t(), shape(), keyword()) :: t()
      def unquote(op)(%__MODULE__{} = array, shape, options \\ []),
        do: unquote(__MODULE__).window(unquote(op), array, shape, options)
    end
  end

  defp define_fold(family, op) do
    summary =
      case family do
        :reduction -> "Folds `:axes` (default: all), which stay as ones with `keep_axes: true`."
        :position -> "The first position of the extreme along `:axis` (default: of all elements)."
        :scan -> "The running fold along `:axis` (default -1), from the end with `reverse: true`."
      end

    quote do
      @doc unquote(doc(summary, [3, 0, 4], "#{op}()", Keyword.fetch!(@folds, op)))
      @spec unquote(op)(t(), keyword()) :: t()
      def unquote(op)(%__MODULE__{} = array, options \\ []),
        do: unquote(__MODULE__).unquote(family)(unquote(op), array, options)
    end
  end

  defp doc(summary, input, call, result) do
    rounding = if is_float(List.first(List.wrap(result))), do: " |> Enum.map(&Float.round(&1, 3))"

    """
    #{summary}

        iex> Array.from_list(#{inspect(input)}) |> Array.#{call} |> Array.to_list()#{rounding}
        #{inspect(result, charlists: :as_lists)}
    """
  end

  @spec unary(atom(), Tenrec.Array.t()) :: Tenrec.Array.t()
  def unary(:square, array), do: Call.run(:multiply, [array.type], [array, array])
  def unary(:real, array), do: Call.run(:as_type, [Type.real(array.type)], [array])

  def unary(:conjugate, %{type: {kind, _}} = array) when kind != :c,
    do: Call.run(:tuple, [], [array])

  def unary(op, array) when op in [:abs, :imag],
    do: Call.run(op, [Type.real(array.type)], [array])

  def unary(op, array) when op in @tests, do: Call.run(op, [{:u, 8}], [array])

  def unary(op, array) when op in @floating,
    do: Call.run(op, [Type.floating(array.type)], [array])

  def unary(op, array), do: Call.run(op, [array.type], [array])

  @spec binary(atom(), Tenrec.Array.operand(), Tenrec.Array.operand()) :: Tenrec.Array.t()
  def binary(op, left, right) do
    type = Call.common_type([left, right])

    if op in @predicates do
      Call.run(op, [], [Call.exact(left, type), Call.exact(right, type)])
    else
      type = if op in @floating, do: Type.floating(type), else: type
      Call.run(op, [type], [Call.term(left, type), Call.term(right, type)])
    end
  end

  @spec reduction(atom(), Tenrec.Array.t(), keyword()) :: Tenrec.Array.t()
  def reduction(op, array, options) do
    options = Keyword.validate!(options, [:axes, keep_axes: false])
    Call.run(op, [options[:axes], options[:keep_axes], folded_type(op, array.type)], [array])
  end

  @spec position(atom(), Tenrec.Array.t(), keyword()) :: Tenrec.Array.t()
  def position(op, array, options) do
    case Keyword.validate!(options, [:axis])[:axis] do
      nil ->
        flat = {:reshape, [{Tuple.product(array.shape)}], [array]}
        Call.run(:reshape, [{}], [{op, [0, false, {:s, 64}], [flat]}])

      axis ->
        kept = Call.run(op, [axis, false, {:s, 64}], [array])
        shape = kept.shape |> Tuple.to_list() |> List.delete_at(axis)
        Call.run(:reshape, [shape], [kept])
    end
  end

  @spec scan(atom(), Tenrec.Array.t(), keyword()) :: Tenrec.Array.t()
  def scan(op, array, options) do
    options = Keyword.validate!(options, axis: -1, reverse: false)
    widened = {:as_type, [folded_type(op, array.type)], [array]}
    Call.run(op, [options[:axis], options[:reverse]], [widened])
  end

  @spec window(atom(), Tenrec.Array.t(), tuple(), keyword()) :: Tenrec.Array.t()
  def window(op, array, shape, options) do
    every = &List.duplicate(&1, tuple_size(array.shape))

    options =
      Keyword.validate!(options,
        strides: every.(1),
        dilations: every.(1),
        padding: every.({0, 0})
      )

    settings = [shape, options[:strides], options[:dilations], options[:padding]]
    Call.run(op, [folded_type(op, array.type) | settings], [array])
  end

  defp folded_type(op, _type) when op in [:all, :any], do: {:u, 8}

  defp folded_type(op, type)
       when op in ~w(sum product cumulative_sum cumulative_product window_sum window_product)a,
       do: Type.accumulator(type)

  defp folded_type(_extreme, type), do: type
end
