defmodule Tenrec.AlongAxis do
  @moduledoc false

  # `Tenrec.put_along_axis/4` and `Tenrec.scatter_add_axis/4` as an Nx block. Its default body
  # serves other backends and `grad`.

  alias Nx.Defn.Expr

  @enforce_keys [:op, :axis]
  defstruct @enforce_keys

  @type op :: :put_along_axis | :scatter_add_axis

  @spec scatter(op(), Nx.Tensor.t(), Nx.t(), Nx.t(), keyword()) :: Nx.Tensor.t()
  def scatter(op, tensor, indices, values, options) do
    options = Keyword.validate!(options, axis: 0)
    type = Nx.Type.merge(Nx.type(tensor), values_type(tensor, values))
    number? = is_number(values) or is_struct(values, Complex)
    values = if number?, do: Nx.tensor(values, type: type), else: values
    [tensor, indices, values] = Nx.broadcast_vectors([tensor, indices, values], align_ranks: true)

    unless Nx.Type.integer?(indices.type) do
      raise ArgumentError, "#{op}: indices must be integers, got type #{inspect(indices.type)}"
    end

    vectorized_axes = tensor.vectorized_axes
    axis = naming(op, fn -> Nx.axis_index(tensor, options[:axis]) end)
    check_shapes!(op, tensor.shape, indices.shape, axis)
    values = naming(op, fn -> Nx.broadcast(values, indices.shape) end)
    args = Enum.map([tensor, indices, values], &Nx.devectorize(&1, keep_names: false))

    %__MODULE__{op: op, axis: axis + length(vectorized_axes)}
    |> Nx.block(all_traced(args), %{hd(args) | type: type}, &by_coordinates/4)
    |> Nx.vectorize(vectorized_axes)
  end

  defp naming(op, check) do
    check.()
  rescue
    error in ArgumentError -> reraise ArgumentError, "#{op}: #{error.message}", __STACKTRACE__
  end

  # A traced block takes no constants.
  defp all_traced(args) do
    traced? = Enum.any?(args, &is_struct(&1.data, Expr))
    if traced?, do: Enum.map(args, &Expr.tensor/1), else: args
  end

  defp values_type(tensor, n) when is_number(n), do: Nx.Type.merge_number(Nx.type(tensor), n)
  defp values_type(_tensor, values), do: Nx.type(values)

  defp check_shapes!(op, shape, listed, axis) do
    if tuple_size(shape) != tuple_size(listed) or
         Tuple.delete_at(shape, axis) != Tuple.delete_at(listed, axis) do
      raise ArgumentError,
            "#{op}: indices of shape #{inspect(listed)} do not match shape #{inspect(shape)} " <>
              "beside axis #{axis}"
    end
  end

  defp by_coordinates(%{op: op, axis: axis}, tensor, indices, values) do
    coordinates =
      tensor
      |> Nx.axes()
      |> Enum.map(&if(&1 == axis, do: indices, else: Nx.iota(indices.shape, axis: &1)))
      |> Enum.map(&Nx.flatten/1)
      |> Nx.stack(axis: 1)

    case op do
      :put_along_axis -> put(tensor, coordinates, Nx.flatten(values))
      :scatter_add_axis -> Nx.indexed_add(tensor, coordinates, Nx.flatten(values))
    end
  end

  # Nx's gradient would also reach the values that a later duplicate overwrites.
  defp put(tensor, coordinates, %{data: %Expr{}} = values) do
    turns = Nx.iota(values.shape, type: :s64)
    last = 0 |> Nx.broadcast(tensor.shape) |> Nx.indexed_put(coordinates, turns)
    kept = last |> Nx.gather(coordinates) |> Nx.equal(turns)
    Nx.indexed_put(tensor, coordinates, Nx.select(kept, values, Nx.Defn.Kernel.stop_grad(values)))
  end

  defp put(tensor, coordinates, values), do: Nx.indexed_put(tensor, coordinates, values)
end
