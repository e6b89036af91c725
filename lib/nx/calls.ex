defmodule Tenrec.Calls do
  @moduledoc false

  # The one table from Nx's backend callbacks and blocks to the engine's calls. The backend runs
  # a call at once, and the compiler collects calls into a graph.

  alias Nx.Block
  alias Nx.Tensor, as: T
  alias Tenrec.{Engine, Ops}

  @type t :: Engine.call(T.t())

  @unary Ops.of([:unary, :unary_float, :unary_test, :unary_complex])
  @binary Ops.of([:binary, :binary_float])
  @predicates Ops.of([:comparison, :logical])
  @reductions Ops.of([:reduction])
  @positions Ops.of([:position])
  @windows Ops.of([:window])

  @scans %{
    Block.CumulativeSum => :cumulative_sum,
    Block.CumulativeProduct => :cumulative_product,
    Block.CumulativeMin => :cumulative_min,
    Block.CumulativeMax => :cumulative_max
  }

  @factorizations %{
    Block.LinAlg.Cholesky => :cholesky,
    Block.LinAlg.Determinant => :determinant,
    Block.LinAlg.Eigh => :eigh,
    Block.LinAlg.LU => :lu,
    Block.LinAlg.QR => :qr,
    Block.LinAlg.SVD => :svd
  }

  # In Nx, a negative index is out of range.
  @from_end false
  @longest_axis 2 ** 56

  @doc "The callbacks that `op/3` takes, each with its number of arguments after the template."
  @spec callbacks() :: [{atom(), pos_integer()}]
  def callbacks do
    by_arity = [
      {1, @unary ++ ~w(as_type bitcast real reshape)a},
      {2, @binary ++ @predicates ++ @reductions ++ @positions},
      {2, ~w(squeeze transpose reverse concatenate stack sort argsort fft ifft)a},
      {3, @windows ++ ~w(broadcast pad clip select put_slice gather conv triangular_solve)a},
      {4, ~w(slice indexed_add indexed_put)a},
      {5, ~w(window_scatter_max window_scatter_min)a},
      {6, [:dot]}
    ]

    in_nx = Keyword.keys(Nx.Backend.behaviour_info(:callbacks))
    for {arity, ops} <- by_arity, op <- ops, op in in_nx, do: {op, arity}
  end

  @doc "Whether the call for a callback is `{op, [out.type], args}`, with one or two of those."
  @spec typed_elementwise?(atom()) :: boolean()
  def typed_elementwise?(op), do: op in [:as_type | @unary ++ @binary]

  @doc "The call for a callback, given its template and its other arguments."
  @spec op(atom(), T.t(), list()) :: t()
  def op(op, out, [_, _] = operands) when op in @binary, do: {op, [out.type], operands}
  def op(op, _out, [_, _] = operands) when op in @predicates, do: {op, [], operands}
  def op(op, out, [x]) when op in @unary, do: {op, [out.type], [x]}
  def op(op, out, [x]) when op in [:as_type, :real], do: {:as_type, [out.type], [x]}
  def op(op, out, operands) when op in [:bitcast, :select, :clip], do: {op, [out.type], operands}

  def op(:constant, out, [value]), do: Engine.full(value, out.type, out.shape)
  def op(:iota, out, [axis]), do: {:iota, [out.type, out.shape, axis], []}
  def op(:eye, out, []), do: Engine.eye(out.type, out.shape)

  def op(op, out, [x | _]) when op in [:reshape, :squeeze], do: {:reshape, [out.shape], [x]}
  def op(op, _out, [x, axes]) when op in [:transpose, :reverse], do: {op, [axes], [x]}
  def op(:broadcast, out, [x, _shape, axes]), do: {:broadcast, [out.shape, axes], [x]}
  def op(:pad, out, [x, value, config]), do: {:pad, [config, out.type], [x, value]}
  def op(op, out, [xs, axis]) when op in [:concatenate, :stack], do: {op, [axis, out.type], xs}

  def op(:slice, _out, [x, starts, lengths, strides]) do
    case clamped(starts, lengths, Tuple.to_list(whole_shape(x))) do
      nil -> {:dynamic_slice, [lengths, strides], [x | starts(starts)]}
      starts -> {:slice, [starts, :lists.zipwith(&+/2, starts, lengths), strides], [x]}
    end
  end

  def op(:put_slice, %{type: type}, [x, starts, update]) do
    case clamped(starts, Tuple.to_list(whole_shape(update)), Tuple.to_list(whole_shape(x))) do
      fixed when fixed != nil and x.type == type -> {:slice_update, [fixed], [x, update]}
      _ -> {:put_slice, [type], [x, update | starts(starts)]}
    end
  end

  def op(:gather, _out, [x, indices, opts]), do: {:gather, [opts[:axes], @from_end], [x, indices]}

  # Nx flattens the updates of a vectorized call.
  def op(op, out, [x, indices, updates, opts]) when op in [:indexed_add, :indexed_put] do
    whole = for axis <- Nx.axes(out.shape) -- opts[:axes], do: elem(out.shape, axis)
    rows = List.to_tuple([elem(whole_shape(indices), 0) | whole])
    {op, [opts[:axes], out.type, @from_end], [x, indices, {:reshape, [rows], [updates]}]}
  end

  def op(op, out, [x, opts]) when op in @reductions,
    do: {op, [opts[:axes], !!opts[:keep_axes], out.type], [x]}

  # Asked to keep all the axes of a vectorized tensor, Nx names an axis that does not fit `out`.
  def op(op, out, [x, opts]) when op in @positions do
    {axis, shape, count} = {opts[:axis], whole_shape(x), Tuple.product(out.shape)}
    length = div(Tuple.product(shape), count)

    {axis, lines} =
      if axis && elem(shape, axis) == length,
        do: {axis, x},
        else: {1, {:reshape, [{count, length}], [x]}}

    {:reshape, [out.shape], [{op, [axis, opts[:tie_break] == :high, out.type], [lines]}]}
  end

  def op(op, out, [x, shape, opts]) when op in @windows,
    do: {op, [out.type | window(shape, opts)], [x]}

  def op(op, out, [x, source, initial, shape, opts])
      when op in [:window_scatter_max, :window_scatter_min],
      do: {op, [out.type | window(shape, opts)], [x, source, initial]}

  def op(:sort, _out, [x, opts]), do: {:sort, [opts[:axis], opts[:direction] == :desc], [x]}

  def op(:argsort, out, [x, opts]),
    do: {:argsort, [opts[:axis], opts[:direction] == :desc, out.type], [x]}

  def op(:dot, out, [a, a_axes, a_batch, b, b_axes, b_batch]),
    do: {:dot, [out.type, a_axes, a_batch, b_axes, b_batch], [a, b]}

  def op(:conv, out, [x, kernel, opts]) do
    padding =
      Enum.zip_with(opts[:padding], opts[:input_dilation], fn {low, high}, dilation ->
        {low, high, dilation - 1}
      end)

    rest =
      ~w(kernel_dilation feature_group_size batch_group_size)a ++
        ~w(input_permutation kernel_permutation output_permutation)a

    {:conv, [out.type, opts[:strides], padding | Enum.map(rest, &opts[&1])], [x, kernel]}
  end

  def op(op, out, [x, opts]) when op in [:fft, :ifft],
    do: {op, [opts[:axis], opts[:length], out.type], [x]}

  def op(:triangular_solve, out, [a, b, opts]) do
    transforms = [opts[:transform_a] == :transpose, opts[:transform_a] == :conjugate]
    {:triangular_solve, [out.type, !!opts[:lower], !!opts[:left_side] | transforms], [a, b]}
  end

  @doc "The call for a block with these result templates, or `nil` if its default body must do."
  @spec block(struct(), [T.t()], list()) :: t() | nil
  def block(%Block.Take{axis: axis}, _outs, args), do: {:take, [axis, @from_end], args}

  def block(%Block.TakeAlongAxis{axis: axis}, _outs, args),
    do: {:take_along_axis, [axis, @from_end], args}

  def block(%Tenrec.AlongAxis{op: op, axis: axis}, [out], args),
    do: {op, [axis, out.type, @from_end], args}

  def block(%Block.LogicalNot{}, _outs, [x]), do: {:equal, [], [x, Engine.full(0, x.type, {})]}
  def block(%Block.TopK{k: k}, [_, indices], args), do: {:top_k, [k, indices.type], args}
  def block(%Block.LinAlg.Solve{}, [out], args), do: {:solve, [out.type], args}

  def block(%Block.RFFT{axis: axis, length: length}, [out], args),
    do: {:rfft, [axis, length, out.type], args}

  def block(%Block.IRFFT{axis: axis, length: length}, [out], [%T{type: {:c, _}}] = args),
    do: {:irfft, [axis, length, out.type], args}

  def block(%kind{} = scan, _outs, args) when is_map_key(@scans, kind),
    do: {@scans[kind], [scan.axis, !!scan.reverse], args}

  def block(%kind{} = block, outs, [a]) when is_map_key(@factorizations, kind) do
    complete? = Map.get(block, :mode) == :complete or !!Map.get(block, :full_matrices?)
    types = Enum.map(outs, & &1.type)
    {@factorizations[kind], [complete?, Nx.Type.to_floating(a.type), types], [a]}
  end

  def block(_block, _outs, _args), do: nil

  @doc "The attributes that describe a window."
  @spec window(tuple(), keyword()) :: list()
  def window(shape, opts) do
    dilations = opts[:window_dilations] || List.duplicate(1, tuple_size(shape))
    [shape, opts[:strides], dilations, opts[:padding]]
  end

  @doc "Replaces each tensor in a call by the operand that `fun` returns."
  @spec resolve(t() | T.t(), (T.t() -> operand)) :: operand when operand: term()
  def resolve(%T{} = tensor, fun), do: fun.(tensor)
  def resolve({op, attributes, operands}, fun), do: {op, attributes, resolve_all(operands, fun)}

  defp resolve_all([], _fun), do: []
  defp resolve_all([operand | rest], fun), do: [resolve(operand, fun) | resolve_all(rest, fun)]

  @doc "The tensors in a call."
  @spec tensors(t() | T.t()) :: [T.t()]
  def tensors(%T{} = tensor), do: [tensor]
  def tensors({_op, _attributes, operands}), do: Enum.flat_map(operands, &tensors/1)

  defp whole_shape(%T{vectorized_axes: [], shape: shape}), do: shape
  defp whole_shape(tensor), do: Nx.devectorize(tensor).shape

  # Starts that keep a block inside its tensor, or `nil` unless all are integers.
  defp clamped([], [], []), do: []

  defp clamped([start | starts], [length | lengths], [size | sizes]) when is_integer(start) do
    with rest when rest != nil <- clamped(starts, lengths, sizes),
         do: [min(max(start, 0), size - length) | rest]
  end

  defp clamped(_starts, _lengths, _sizes), do: nil

  defp starts(starts) do
    Enum.map(starts, fn
      start when is_integer(start) -> Engine.full(min(max(start, 0), @longest_axis), {:s, 64}, {})
      start -> start
    end)
  end
end
