defmodule Tenrec.Array.Families do
  @moduledoc false

  # Defines the functions of `Tenrec.Array` that come in families, each with a checked example.

  alias Tenrec.Array.{Call, Type}
  alias Tenrec.Ops

  @floating Ops.of([:unary_float, :binary_float])
  @tests Ops.of([:unary_test])
  @predicates Ops.of([:comparison, :logical])

  @spec define() :: Macro.t()
  defmacro define do
    unary = Ops.of([:composed, :unary, :unary_float, :unary_test, :unary_complex])

    Enum.map(unary, &define_unary/1) ++
      Enum.map(Ops.of([:binary, :binary_float]) ++ @predicates, &define_binary/1) ++
      for family <- [:reduction, :position, :scan, :window, :window_scatter],
          op <- Ops.of([family]) do
        define_fold(family, op)
      end
  end

  defp define_unary(op) do
    {argument, result} = Ops.example(op)

    quote do
      @doc unquote(doc("Applies `#{op}` to each element.", [argument], "#{op}()", [result]))
      @spec unquote(op)(t()) :: t()
      def unquote(op)(%__MODULE__{} = array), do: unquote(__MODULE__).unary(unquote(op), array)
    end
  end

  defp define_binary(op) do
    summary = "Applies `#{op}` to each pair of elements of two arrays or numbers, broadcasting."

    quote do
      @doc unquote(doc(summary, [0, 2, 6], "#{op}(2)", Ops.example(op)))
      @spec unquote(op)(operand(), operand()) :: t()
      def unquote(op)(left, right), do: unquote(__MODULE__).binary(unquote(op), left, right)
    end
  end

  defp define_fold(:window, op) do
    summary =
      "Folds each window of `shape`. `:strides`, `:dilations` and `:padding` (`{low, high}`) " <>
        "are lists with an entry for each axis."

    quote do
      @doc unquote(doc(summary, [3, 0, 4], "#{op}({2})", Ops.example(op)))
      @spec unquote(op)(t(), shape(), keyword()) :: t()
      def unquote(op)(%__MODULE__{} = array, shape, options \\ []),
        do: unquote(__MODULE__).window(unquote(op), array, shape, options)
    end
  end

  defp define_fold(:window_scatter, op) do
    summary =
      "Zeros of the array's shape, with each of `values` added at the extreme of its window. " <>
        "Takes the `:strides` and `:padding` of `window_max/3`."

    quote do
      @doc unquote(doc(summary, [3, 0, 4], "#{op}(Array.arange(1, 3), {2})", Ops.example(op)))
      @spec unquote(op)(t(), t(), shape(), keyword()) :: t()
      def unquote(op)(%__MODULE__{} = array, %__MODULE__{} = values, shape, options \\ []),
        do: unquote(__MODULE__).window_scatter(unquote(op), array, values, shape, options)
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
      @doc unquote(doc(summary, [3, 0, 4], "#{op}()", Ops.example(op)))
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
  def unary(:square, array), do: Call.run(:multiply, [array.type], [array, array], :square)
  def unary(:real, array), do: Call.run(:as_type, [Type.real(array.type)], [array], :real)

  def unary(:conjugate, %{type: {kind, _}} = array) when kind != :c,
    do: Call.run(:tuple, [], [array], :conjugate)

  def unary(op, array) when op in [:abs, :imag],
    do: Call.run(op, [Type.real(array.type)], [array])

  def unary(op, array) when op in @tests, do: Call.run(op, [{:u, 8}], [array])

  def unary(op, array) when op in @floating,
    do: Call.run(op, [Type.floating(array.type)], [array])

  def unary(op, array), do: Call.run(op, [array.type], [array])

  @spec binary(atom(), Tenrec.Array.operand(), Tenrec.Array.operand()) :: Tenrec.Array.t()
  def binary(op, left, right) do
    type = Call.common_type([left, right])
    out = if op in @floating, do: Type.floating(type), else: type

    cond do
      op in @predicates ->
        Call.run(op, [], [Call.exact(left, type), Call.exact(right, type)])

      # The engine refuses a zero divisor only if it sees integers.
      op == :divide and right === 0 ->
        Call.run(op, [out], [Call.term(left, type), Call.term(0, type)])

      true ->
        Call.run(op, [out], [Call.term(left, out), Call.term(right, out)])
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
        Call.run(:reshape, [{}], [{op, [0, false, {:s, 64}], [flat]}], op)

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
  def window(op, array, shape, options),
    do: Call.run(op, [folded_type(op, array.type) | windows(array, shape, options)], [array])

  @spec window_scatter(atom(), Tenrec.Array.t(), Tenrec.Array.t(), tuple(), keyword()) ::
          Tenrec.Array.t()
  def window_scatter(op, array, %{type: type} = values, shape, options),
    do:
      Call.run(op, [type | windows(array, shape, options)], [array, values, Call.operand(0, type)])

  defp windows(array, shape, options) do
    every = &List.duplicate(&1, tuple_size(array.shape))

    options =
      Keyword.validate!(options,
        strides: every.(1),
        dilations: every.(1),
        padding: every.({0, 0})
      )

    [shape, options[:strides], options[:dilations], options[:padding]]
  end

  defp folded_type(op, _type) when op in [:all, :any], do: {:u, 8}

  defp folded_type(op, type)
       when op in ~w(sum product cumulative_sum cumulative_product window_sum window_product)a,
       do: Type.accumulator(type)

  defp folded_type(_extreme, type), do: type
end
