defmodule Tenrec.Test.Fuzzer.Calls do
  @moduledoc "Calls of every op in the engine's table. Most are valid, so they reach the kernels."

  import Tenrec.Test.Fuzzer.Terms

  alias Tenrec.{Engine, Ops}

  @typedoc "An operand with its type and sizes."
  @type value :: {term(), Engine.type(), [non_neg_integer()]}

  @families ~w(map map map view view view join slice take coordinates fold fold line window
               dot dot conv fourier factor solve random)a

  @doc "A call with no operands. Its elements are any bits at all, or tame."
  @spec source(Engine.type(), [non_neg_integer()]) :: Engine.call()
  def source({_, bits} = type, shape) do
    count = Enum.product(shape)

    cond do
      one_in?(6) or count > 300_000 -> {:full, [number(), type, shape], []}
      one_in?(3) -> {:iota, [type, shape, nil], []}
      true -> {:from_binary, [noise(div(count * bits + 7, 8)), type, shape], []}
    end
  end

  defp noise(bytes) do
    pattern = :rand.bytes(min(bytes, 509))
    binary_part(:binary.copy(pattern, div(bytes, 509) + 1), 0, bytes)
  end

  @doc "A call on one of `values`. Other operands come from there too, or are made to fit."
  @spec any([value()]) :: Engine.call()
  def any(values) do
    {x, type, shape} = if flag(), do: hd(values), else: pick(values)
    out = if one_in?(5), do: type(), else: type

    like = fn shape ->
      fitting = for {operand, _, ^shape} <- values, do: operand
      if fitting != [] and flag(), do: pick(fitting), else: laid_out(type, shape)
    end

    call(pick(@families), %{x: x, out: out, shape: shape, rank: length(shape), like: like})
  end

  defp laid_out(type, shape) do
    axes = axes(length(shape))

    case pick(1..5) do
      1 -> {:transpose, [Enum.reverse(axes)], [source(type, Enum.reverse(shape))]}
      2 -> {:reverse, [some(axes)], [source(type, shape)]}
      3 -> {:broadcast, [shape, nil], [source(type, squeezed(shape))]}
      _ -> source(type, shape)
    end
  end

  defp call(:map, %{x: x, out: out, shape: shape, like: like}) do
    y = like.(pick([shape, shape, squeezed(shape), []]))

    pick([
      {pick(Ops.of([:unary, :unary_float, :unary_test, :unary_complex])), [out], [x]},
      {pick(Ops.of([:binary, :binary_float])), [out], Enum.shuffle([x, y])},
      {pick([:add, :multiply, :max]), [out], [x, y]},
      {pick(Ops.of([:comparison, :logical])), [], [x, y]},
      {pick([:select, :where, :clip]), [out], Enum.shuffle([x, y, like.(shape)])},
      {:as_type, [type()], [x]}
    ])
  end

  defp call(:view, %{x: x, shape: shape, rank: rank, like: like}) do
    bounds = fn -> Enum.map(shape, &pick((-&1 - 1)..(&1 + 1))) end
    wider = Enum.map(shape, &if(&1 == 1, do: size(), else: &1))

    pick([
      {:reshape, [pick([[Enum.product(shape)], Enum.shuffle([1 | shape])])], [x]},
      {:transpose, [Enum.shuffle(axes(rank))], [x]},
      {:reverse, [some(axes(rank))], [x]},
      {:bitcast, [type()], [x]},
      {:broadcast, [[size() | wider], nil], [x]},
      {:broadcast, [wider ++ [size()], axes(rank)], [x]},
      {:broadcast_shapes, [], [x, like.([2 | squeezed(shape)])]},
      {:slice, [bounds.(), bounds.(), times(rank, fn -> pick([1, 1, -1, 2, -3]) end)], [x]},
      {:slice, [Enum.map(shape, &div(&1, 3)), shape, steps(rank)], [x]},
      {:elem, [pick(0..1)], [x, x]}
    ])
  end

  defp call(:join, %{x: x, out: out, shape: shape, rank: rank, like: like}) do
    axis = axis(rank)
    padding = times(rank, fn -> {pick(-1..2), pick(-1..2), pick([0, 0, 1])} end)

    pick([
      {:concatenate, [axis, out], [x, like.(List.replace_at(shape, axis, size())), x]},
      {:stack, [axis(rank + 1), out], [x, like.(shape)]},
      {:pad, [padding, out], [x, like.([])]}
    ])
  end

  defp call(:slice, %{x: x, out: out, shape: shape, rank: rank, like: like}) do
    {block, starts} = {inside(shape), Enum.map(shape, &indices([], &1))}

    pick([
      {:dynamic_slice, [block, steps(rank)], [x | starts]},
      {:put_slice, [out], [x, like.(block) | starts]},
      {:slice_update, [Enum.map(shape, &pick(-&1..&1))], [x, like.(block)]}
    ])
  end

  defp call(:take, %{x: x, out: out, shape: shape, rank: rank, like: like}) do
    axis = axis(rank)
    {bound, listed} = {Enum.at(shape, axis, 1), List.replace_at(shape, axis, size())}
    at = indices(pick([listed, squeezed(listed)]), bound)

    pick([
      {:take, [axis, flag()], [x, indices(times(pick(0..2), &size/0), bound)]},
      {:take_along_axis, [axis, flag()], [x, at]},
      {pick([:put_along_axis, :scatter_add_axis]), [axis, out, flag()], [x, at, like.(listed)]}
    ])
  end

  defp call(:coordinates, %{x: x, out: out, shape: shape, rank: rank, like: like}) do
    {axes, count} = {some(axes(rank)), size()}
    at = indices([count, length(axes)], Enum.min(at(shape, axes), fn -> 1 end))
    updates = like.([count | at(shape, axes(rank) -- axes)])

    pick([
      {:gather, [axes, flag()], [x, at]},
      {pick([:indexed_put, :indexed_add]), [axes, out, flag()], [x, at, updates]}
    ])
  end

  defp call(:fold, %{x: x, out: out, rank: rank}),
    do: {pick(Ops.of([:reduction])), [pick([nil, [-1], some(axes(rank))]), flag(), out], [x]}

  defp call(:line, %{x: x, shape: shape, rank: rank}) do
    pick([
      {pick(Ops.of([:scan])), [axis(rank), flag()], [x]},
      {pick(Ops.of([:position])), [axis(rank), flag(), integer_type()], [x]},
      {:sort, [axis(rank), flag()], [x]},
      {:argsort, [axis(rank), flag(), integer_type()], [x]},
      {:top_k, [pick(0..List.last(shape, 1)), integer_type()], [x]}
    ])
  end

  defp call(:window, %{x: x, out: out, shape: shape, rank: rank, like: like}) do
    {window, steps, padding} = {steps(rank), steps(rank), edges(rank)}

    places =
      for {n, size, step, {low, high}} <- Enum.zip([shape, window, steps, padding]),
          do: max(div(n + low + high - size + step, step), 0)

    scatter = pick([:window_scatter_max, :window_scatter_min])

    pick([
      {pick(Ops.of([:window])), [out, window, steps, steps(rank), padding], [x]},
      {:windows, [out, window, steps, steps(rank), padding], [x, like.([])]},
      {scatter, [out, window, steps, List.duplicate(1, rank), padding],
       [x, like.(places), like.([])]}
    ])
  end

  defp call(:dot, %{x: x, out: out, shape: shape, rank: rank, like: like}) do
    shared = some(axes(rank))
    {batch, summed} = Enum.split(shared, pick([0, 0, 1]))
    {their_batch, their_summed} = Enum.split(axes(length(shared)), length(batch))
    y = like.(at(shape, shared) ++ times(pick(0..2), &size/0))
    {:dot, [out, summed, batch, their_summed, their_batch], [x, y]}
  end

  defp call(:conv, %{x: x, out: out, shape: [_, channels, _ | _], rank: rank, like: like}) do
    {groups, spatial} = {pick([1, 1, max(channels, 1)]), rank - 2}
    kernel = like.([groups * pick([1, 3, 17]), div(channels, groups) | steps(spatial)])
    geometry = [steps(spatial), edges(spatial), steps(spatial), groups, 1]
    {:conv, [out | geometry] ++ [axes(rank), axes(rank), Enum.shuffle(axes(rank))], [x, kernel]}
  end

  defp call(:conv, %{like: like} = on) do
    shape = [pick(1..3), size() | times(pick(1..2), fn -> pick(1..20) end)]
    call(:conv, %{on | x: like.(shape), shape: shape, rank: length(shape)})
  end

  defp call(:fourier, %{x: x, rank: rank}) do
    {op, out} =
      pick(fft: {:c, 64}, rfft: {:c, 64}, ifft: {:c, 128}, irfft: {:f, 32}, irfft: {:f, 64})

    {op, [axis(rank), size(), out], [x]}
  end

  defp call(:factor, %{x: x, like: like}) do
    {op, parts} = pick(cholesky: 1, qr: 2, lu: 3, eigh: 2, svd: 3, determinant: 1)
    {n, working} = {min(size(), 70), working_type()}
    square = like.([pick(0..2), n, n])
    symmetric = {:add, [working], [square, {:transpose, [[0, 2, 1]], [square]}]}
    {op, [flag(), working, List.duplicate(working, parts)], [pick([x, square, symmetric])]}
  end

  defp call(:solve, %{like: like}) do
    n = min(size(), 70)
    operands = [like.([n, n]), like.(pick([[n], [n, n], [n, size()]]))]

    pick([
      {:solve, [working_type()], operands},
      {:triangular_solve, [working_type() | times(4, &flag/0)], operands}
    ])
  end

  defp call(:random, %{shape: shape}) do
    key = source({:u, 32}, [2])
    {:random_bits, [shape], [key]}
  end

  # Below `bound`, but for the odd one.
  defp indices(shape, bound) do
    if one_in?(8) do
      source(integer_type(), shape)
    else
      counted = {:iota, [{:s, 64}, shape, nil], []}
      wrapped = {:remainder, [{:s, 64}], [counted, {:full, [max(bound, 1), {:s, 64}, []], []}]}
      {:as_type, [integer_type()], [wrapped]}
    end
  end

  defp working_type, do: pick(f: 32, f: 64, c: 64, c: 128, f: 16)
  defp axes(rank), do: Enum.to_list(0..(rank - 1)//1)
  defp axis(rank), do: if(rank == 0, do: 0, else: pick(-rank..(rank - 1)))
  defp some(axes), do: axes |> Enum.filter(fn _ -> flag() end) |> Enum.shuffle()
  defp at(shape, axes), do: Enum.map(axes, &Enum.at(shape, &1))
  defp squeezed(shape), do: Enum.map(shape, &pick([&1, &1, 1]))
  defp inside(shape), do: Enum.map(shape, &pick([&1, min(&1, 1), pick(0..&1)]))
  defp steps(rank), do: times(rank, fn -> pick([1, 1, 2, 3]) end)
  defp edges(rank), do: times(rank, fn -> pick([{0, 0}, {0, 0}, {1, 1}, {2, 0}, {-1, 1}]) end)
end
