Code.require_file("../support/calls.exs", __DIR__)

defmodule Tenrec.Comparison.GradientsTest do
  use Tenrec.Test.Case, async: true

  import Tenrec.Test.Draw

  alias Tenrec.Test.Calls

  @moduletag timeout: :infinity

  @step 1.0e-6
  @indexing ~w(take take_along_axis gather indexed_add indexed_put put_along_axis scatter_add_axis)a
  @others ~w(slice put_slice pad sort top_k conv window_sum window_max window_min cumulative_sum)a

  for op <- @indexing ++ @others do
    test "the gradient of #{op} matches finite differences" do
      seeded({:gradient, unquote(op)}, 6, fn ->
        {fun, shapes} = draw(unquote(op), shape(1..3))

        check(fun, Enum.map(shapes, &noise/1),
          binary?: unquote(op) in [:put_along_axis, :scatter_add_axis]
        )
      end)
    end
  end

  # The slope along a random direction weighs every element of the gradient at once.
  defp check(fun, point, binary?: binary?) do
    weights = noise(fun.(point).shape)

    loss = fn point, weights ->
      point |> Tuple.to_list() |> fun.() |> Nx.multiply(weights) |> Nx.sum()
    end

    gradient = fn point, weights -> Nx.Defn.grad(point, &loss.(&1, weights)) end
    args = [List.to_tuple(point), weights]
    runs = [&Nx.Defn.jit_apply/2, &compiled(&1, &2, cache: false)]
    runs = if binary?, do: [(&binary_jit/2) | runs], else: runs

    for run <- runs,
        {{x, slopes}, i} <- Enum.with_index(Enum.zip(point, Tuple.to_list(run.(gradient, args)))) do
      direction = noise(x.shape)

      moved =
        &List.to_tuple(List.replace_at(point, i, Nx.add(x, Nx.multiply(direction, Nx.f64(&1)))))

      [above, below] = for step <- [@step, -@step], do: Nx.to_number(loss.(moved.(step), weights))
      assert slopes.shape == x.shape
      slope = Enum.sum(Enum.zip_with(Nx.to_flat_list(slopes), Nx.to_flat_list(direction), &*/2))

      assert_in_delta slope,
                      (above - below) / (2 * @step),
                      1.0e-5,
                      "#{inspect({i, x.shape, Function.info(fun)[:env]})}"
    end
  end

  defp binary_jit(fun, args),
    do: on_binary_backend(fn -> Nx.Defn.jit_apply(fun, Enum.map(args, &Nx.backend_copy/1)) end)

  defp noise(shape),
    do: many(Nx.size(shape), fn -> 2 * :rand.uniform() - 1 end) |> Nx.f64() |> Nx.reshape(shape)

  defp constant(list, shape),
    do: list |> Nx.tensor(backend: Nx.BinaryBackend) |> Nx.reshape(shape)

  defp indices(shape, size),
    do: constant(many(Nx.size(shape), fn -> pick(0..(size - 1)) end), shape)

  defp draw(op, shape) when op in [:take, :take_along_axis] do
    axis = axis(shape)
    listed = if op == :take, do: shape(1..2), else: put_elem(shape, axis, pick(1..5))
    at = indices(listed, elem(shape, axis))
    {fn [x] -> apply(Nx, op, [x, Nx.tensor(Nx.to_list(at)), [axis: axis]]) end, [shape]}
  end

  defp draw(op, shape) when op in [:put_along_axis, :scatter_add_axis] do
    axis = axis(shape)
    listed = put_elem(shape, axis, pick(1..5))
    at = indices(listed, elem(shape, axis))

    {fn [x, values] -> apply(Tenrec, op, [x, at, values, [axis: axis]]) end,
     [shape, pick([listed, {}])]}
  end

  defp draw(op, shape) when op in [:gather, :indexed_add, :indexed_put] do
    axes = Enum.sort(some(axes(shape)))
    rows = many(4, fn -> for axis <- axes, do: pick(0..(elem(shape, axis) - 1)) end)
    # Nx's gradient of a put credits the duplicates that lost too.
    rows = if op == :indexed_put, do: Enum.uniq(rows), else: rows
    at = constant(rows, {length(rows), length(axes)})
    updates = List.to_tuple([length(rows) | Enum.map(axes(shape) -- axes, &elem(shape, &1))])

    {fn [x | rest] -> apply(Nx, op, [x, at | rest] ++ [[axes: axes]]) end,
     if(op == :gather, do: [shape], else: [shape, updates])}
  end

  defp draw(op, shape) when op in [:slice, :put_slice] do
    lengths = per_axis(shape, &pick(1..&1))
    starts = Enum.zip_with(Tuple.to_list(shape), lengths, &pick(0..(&1 - &2)))
    strides = per_axis(shape, fn _ -> pick(1..2) end)

    if op == :slice,
      do: {fn [x] -> Nx.slice(x, starts, lengths, strides: strides) end, [shape]},
      else: {fn [x, y] -> Nx.put_slice(x, starts, y) end, [shape, List.to_tuple(lengths)]}
  end

  defp draw(:pad, shape) do
    config = per_axis(shape, fn _ -> {pick(0..2), pick(0..2), pick(0..1)} end)
    {fn [x, value] -> Nx.pad(x, value, config) end, [shape, {}]}
  end

  defp draw(op, shape) when op in [:sort, :cumulative_sum] do
    options = [axis: axis(shape)]
    {fn [x] -> apply(Nx, op, [x, options]) end, [shape]}
  end

  defp draw(:top_k, shape),
    do: {fn [x] -> elem(Nx.top_k(x, k: 2), 0) end, [Tuple.insert_at(shape, tuple_size(shape), 4)]}

  defp draw(:conv, _shape) do
    {shapes, options} = Calls.convolution()

    options =
      Keyword.update!(
        options,
        :padding,
        &if(is_list(&1), do: Enum.map(&1, fn {low, high} -> {abs(low), high} end), else: &1)
      )

    {fn [x, kernel] -> Nx.conv(x, kernel, options) end, shapes}
  end

  defp draw(op, shape) do
    [window, options] = Calls.window(shape)

    options =
      if op == :window_sum,
        do: options,
        else: [strides: options[:strides], padding: pick([:valid, :same])]

    {fn [x] -> apply(Nx, op, [x, window, options]) end, [shape]}
  end
end
