defmodule Tenrec.Test.Assertions do
  @moduledoc "Compares tensors and arrays in Elixir, so that the engine does not judge itself."

  import ExUnit.Assertions

  alias Nx.Defn.Composite
  alias Tenrec.Array

  @compile {:no_warn_undefined, [Nx, Composite]}

  @tolerances %{8 => 0.13, 16 => 1.0e-2, 32 => 1.0e-5, 64 => 1.0e-11}

  @doc """
  Asserts that `actual` has the type, shape and values of `expected`, and returns `actual`.

  `actual` is a tensor, a `Tenrec.Array`, or a container of tensors. `expected` is the same, on
  any backend, or `{type, shape, flat_list}`. Integers and non-finite values must be equal. Floats
  may differ by `:tolerance` times one plus their size; its default suits the type, and 0 is exact.
  """
  @spec assert_same(term(), term(), keyword()) :: term()
  def assert_same(actual, expected, options \\ [])

  def assert_same(%kind{} = actual, expected, options) when kind in [Nx.Tensor, Array] do
    {{type, shape, values}, {wanted_type, wanted_shape, wanted}} = {read(actual), read(expected)}
    assert {type, shape} == {wanted_type, wanted_shape}
    assert length(values) == length(wanted)

    if is_struct(expected, Nx.Tensor),
      do:
        assert(
          {actual.names, actual.vectorized_axes} == {expected.names, expected.vectorized_axes}
        )

    tolerance = Keyword.get_lazy(options, :tolerance, fn -> tolerance(type) end)

    if index = Enum.find_index(Enum.zip(values, wanted), &(not close?(&1, tolerance))) do
      raise ExUnit.AssertionError,
        message:
          "element #{index} is #{inspect(Enum.at(values, index))}, not #{inspect(Enum.at(wanted, index))}",
        left: Enum.take(values, 64),
        right: Enum.take(wanted, 64)
    end

    actual
  end

  def assert_same(actual, expected, options) do
    [leaves, wanted] = Enum.map([actual, expected], &Composite.flatten_list([&1]))
    assert length(leaves) == length(wanted)
    Enum.zip_with(leaves, wanted, &assert_same(&1, &2, options))
    actual
  end

  defp read({type, shape, values}), do: {Array.Type.normalize!(type), shape, values}
  defp read(%Array{} = array), do: {array.type, array.shape, List.flatten([Array.to_list(array)])}

  defp read(%{__struct__: Nx.Tensor} = tensor) do
    %{type: type, shape: shape, data: data} = flat = Nx.devectorize(tensor)

    # Nx takes the template's word for these.
    if is_struct(data, Tenrec.Backend),
      do:
        assert(
          Map.take(Tenrec.Native.info(data.ref), [:type, :shape]) == %{type: type, shape: shape}
        )

    {type, shape, elements(flat, type)}
  end

  defp elements(tensor, {:u, bits}) when bits < 8,
    do: for(<<n::size(^bits) <- Nx.to_binary(tensor)>>, do: n)

  defp elements(tensor, {:s, bits}) when bits < 8,
    do: for(<<n::signed-size(^bits) <- Nx.to_binary(tensor)>>, do: n)

  defp elements(tensor, _type), do: Nx.to_flat_list(tensor)

  defp tolerance({kind, _bits}) when kind in [:s, :u], do: 0
  defp tolerance({:c, bits}), do: @tolerances[div(bits, 2)]
  defp tolerance({_float, bits}), do: @tolerances[bits]

  defp close?({%{re: a, im: b}, %{re: c, im: d}}, tolerance),
    do: close?({a, c}, tolerance) and close?({b, d}, tolerance)

  defp close?({a, b}, _tolerance) when a == b, do: true

  # Halving keeps the difference of the largest floats from overflowing.
  defp close?({a, b}, tolerance) when is_float(a) and is_number(b),
    do: abs(a / 2 - b / 2) <= tolerance / 2 * (1 + abs(b))

  defp close?(_pair, _tolerance), do: false
end
