Code.require_file("draw.exs", __DIR__)

defmodule Tenrec.Test.Oracle do
  @moduledoc """
  Holds a function, eager and compiled, to `Nx.BinaryBackend`.

  BinaryBackend truncates narrow floats and is unsound below a byte, so it gets the same numbers in
  wider types. Nx's own tracing says what type the result has, and `Draw.convert/2` narrows to it.
  """

  import ExUnit.Assertions
  import Tenrec.Test.{Assertions, Case, Draw}

  alias Nx.Defn.Composite

  @tolerances %{8 => 0.26, 16 => 1.0e-2, 32 => 5.0e-5, 64 => 1.0e-10}

  @doc "An argument with numbers of a kind that `Draw.number/2` knows, or from a list or a function."
  def input(type, shape, numbers \\ :any), do: %{type: type, shape: shape, numbers: numbers}

  @doc """
  Gives each input a random layout, and sometimes a vectorized axis, then compares. Returns
  `:refused` if Nx does not take the call on any backend.
  """
  def compare(fun, inputs, options \\ []) do
    vectorize? = Keyword.get(options, :vectorize, true) and one_in(5)
    laid = Enum.map(inputs, &lay_out(&1, if(vectorize? and not one_in(3), do: [v: 2], else: [])))
    views = fn stored -> Enum.zip_with(laid, stored, & &1.view.(&2)) end
    stored = Enum.map(laid, & &1.stored)
    whole = &fun.(views.(Tuple.to_list(&1)))

    with {:ok, template} <- trace(whole, stored) do
      wide = List.to_tuple(Enum.map(laid, & &1.wide))
      expected = attempt(fn -> on_binary_backend(whole, [wide]) end)
      args = views.(stored)

      {traced, operands} = pick([{whole, stored}, {&fun.(Tuple.to_list(&1)), args}])
      compile = fn -> compiled(traced, [List.to_tuple(operands)], cache: false) end

      evaluate = fn -> Nx.Defn.jit_apply(whole, [List.to_tuple(stored)]) end

      for {mode, run} <- [eager: fn -> fun.(args) end, evaluated: evaluate, compiled: compile] do
        try do
          check(run, expected, template, options)
        rescue
          error ->
            call = inspect({Function.info(fun)[:env], Enum.map(laid, & &1.label)})
            reraise "#{mode} #{call}: #{Exception.message(error)}", __STACKTRACE__
        end
      end

      {:compared, template}
    end
  end

  defp trace(fun, stored) do
    {:ok, Nx.Defn.debug_expr_apply(fun, [List.to_tuple(stored)])}
  rescue
    ArgumentError -> :refused
  end

  defp attempt(fun) do
    {:ok, fun.()}
  rescue
    error -> {:error, error}
  end

  defp check(run, {:error, %kind{} = error}, _template, _options) do
    assert match?({:error, %^kind{}}, attempt(run)), "BinaryBackend raised #{inspect(error)}"
  end

  defp check(run, {:ok, expected}, template, options) do
    leaves = Enum.map([run.(), expected, template], &Composite.flatten_list([&1]))

    for {actual, expected, %{type: type} = template} <- Enum.zip(leaves) do
      assert {actual.shape, actual.vectorized_axes} == {template.shape, template.vectorized_axes}
      assert actual.names in [expected.names, template.names]
      flat = Nx.devectorize(expected)
      values = Enum.map(Nx.to_flat_list(flat), &convert(&1, type))
      assert_same(actual, {type, flat.shape, values}, tolerance: tolerance(type, options))
    end
  end

  defp tolerance({:c, bits}, options), do: tolerance({:f, div(bits, 2)}, options)
  defp tolerance({_, bits}, options), do: Keyword.get(options, :tolerance, @tolerances[bits])

  # Listed numbers have a structure to keep, so they are stored by undoing the view.
  defp lay_out(%{type: type, shape: shape, numbers: numbers}, _vectors) when is_list(numbers) do
    wide = binary_tensor(Enum.map(numbers, &convert(&1, type)), wide(type), shape)
    {name, view} = pick(dense: & &1, reversed: &Nx.reverse/1, transposed: &Nx.transpose/1)
    wide = view.(wide)
    %{wide: wide, stored: store(wide, type), view: view, label: {type, shape, name}}
  end

  defp lay_out(%{type: type, shape: shape, numbers: numbers}, vectors) do
    name = pick([:dense, :offset, :transposed, :reversed, :broadcast])
    {sizes, view} = layout(if(shape == {}, do: :dense, else: name), shape)
    draw = if is_function(numbers), do: numbers, else: fn -> number(type, numbers) end
    sizes = Keyword.values(vectors) ++ sizes
    wide = binary_tensor(many(Enum.product(sizes), draw), wide(type), List.to_tuple(sizes))
    [wide, stored] = Enum.map([wide, store(wide, type)], &Nx.vectorize(&1, vectors))
    %{wide: wide, stored: stored, view: view, label: {type, shape, name, vectors}}
  end

  defp layout(:dense, shape), do: {Tuple.to_list(shape), & &1}

  defp layout(:reversed, shape) do
    axes = some(axes(shape))
    {Tuple.to_list(shape), &Nx.reverse(&1, axes: axes)}
  end

  defp layout(:broadcast, shape), do: {per_axis(shape, &pick([1, &1])), &Nx.broadcast(&1, shape)}

  defp layout(:transposed, shape) do
    order = Enum.shuffle(axes(shape))
    sizes = order |> Enum.zip(Tuple.to_list(shape)) |> Enum.sort() |> Enum.map(&elem(&1, 1))
    {sizes, &Nx.transpose(&1, axes: order)}
  end

  defp layout(:offset, shape) do
    starts = per_axis(shape, fn _ -> pick(0..1) end)
    strides = per_axis(shape, fn _ -> pick([1, 1, 2]) end)
    spans = Enum.zip_with(Tuple.to_list(shape), strides, &((&1 - 1) * &2 + 1))
    {Enum.zip_with(starts, spans, &+/2), &Nx.slice(&1, starts, spans, strides: strides)}
  end

  defp wide({family, bits}) when family in [:s, :u], do: {family, max(bits, 8)}
  defp wide({:c, _}), do: {:c, 128}
  defp wide(_float), do: {:f, 64}

  defp binary_tensor(numbers, type, shape),
    do: numbers |> Nx.tensor(type: type, backend: Nx.BinaryBackend) |> Nx.reshape(shape)

  @doc "The numbers of a BinaryBackend tensor as a tensor of `type` on the backend under test."
  def store(wide, {_, bits} = type) do
    packed =
      if bits < 8,
        do: for(n <- Nx.to_flat_list(wide), into: <<>>, do: <<n::size(bits)>>),
        else: wide |> Nx.as_type(type) |> Nx.to_binary()

    Tenrec.Backend.from_binary(Nx.template(wide.shape, type), packed, device: device())
  end
end
