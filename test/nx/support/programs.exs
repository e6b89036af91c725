Code.require_file("calls.exs", __DIR__)

defmodule Tenrec.Test.Programs do
  @moduledoc """
  Grows a random graph while it is traced, so the same seed gives every compiler the same graph.

  A pool of values starts as the arguments, and each step adds one made from earlier ones. Float
  steps are continuous and bounded, so that rounding differences stay small. Integer steps are exact.
  """

  import Nx.Defn
  import Tenrec.Test.Draw

  @doc "Adds `count` values. `settings` has the `:depth` of nesting left and whether to be `:smooth`."
  def grow(pool, count, settings) do
    Enum.reduce(1..count, pool, fn _, pool ->
      x = if one_in(3), do: pick(pool), else: hd(pool)
      value = step(pick(kinds(x, settings)), x, pool, settings)
      [Nx.as_type(value, Nx.type(x)) | pool]
    end)
  end

  defp kinds(x, settings) do
    shaped =
      ~w(fold fold row row transpose reshape reverse slice pad concatenate update take dot dot)a

    rare = ~w(scan window conv scatter sort moving_slice)a
    control = if settings.depth > 0, do: [:while, :cond, :cond], else: []

    ~w(unary unary unary binary binary binary binary select broadcast)a ++
      control ++
      if(Nx.rank(x) > 0, do: shaped ++ Enum.take_random(rare, 3), else: [])
  end

  defp step(:unary, x, _pool, _settings) do
    common = [&Nx.negate/1, &Nx.abs/1, &Nx.max(&1, 0), &Nx.add(&1, 1), &Nx.clip(&1, 0, 100)]

    own =
      if exact?(x),
        do:
          [&Nx.bitwise_not/1, &Nx.multiply(&1, 77), &Nx.right_shift(&1, 1), &Nx.pow(&1, 3)] ++
            [
              &Nx.quotient(&1, 3),
              &Nx.remainder(&1, 65),
              &Nx.as_type(&1, :s8),
              &Nx.as_type(Nx.as_type(&1, :u8), :f16),
              &Nx.population_count/1
            ],
        else:
          [
            &Nx.tanh/1,
            &Nx.sin/1,
            &Nx.sigmoid/1,
            &Nx.erf/1,
            &Nx.exp(Nx.cos(&1)),
            &Nx.multiply(&1, 0.3)
          ] ++
            [&Nx.rsqrt(Nx.add(Nx.pow(&1, 2), 1)), &Nx.log1p(Nx.abs(&1)), &Nx.as_type(&1, :f64)]

    pick(own ++ common).(x)
  end

  defp step(:binary, x, pool, _settings) do
    own =
      if exact?(x),
        do: [&Nx.multiply/2, &Nx.bitwise_xor/2, &Nx.less/2, &Nx.equal/2],
        else: [&Nx.multiply(&1, Nx.tanh(&2)), &Nx.divide(&1, Nx.add(Nx.abs(&2), 1))]

    pick([&Nx.add/2, &Nx.subtract/2, &Nx.max/2, (&Nx.min/2) | own]).(x, operand(pool, x))
  end

  defp step(:select, x, pool, _settings) do
    test = if exact?(x), do: like(pool, x.shape), else: Nx.iota(x.shape)
    Nx.select(Nx.remainder(test, 3), x, like(pool, x.shape))
  end

  defp step(:broadcast, x, pool, _settings), do: like([x], pick(pool).shape)

  defp step(:fold, x, _pool, _settings), do: fold(x, axes: some(Nx.axes(x)), keep_axes: coin())

  defp step(:row, x, _pool, _settings),
    do: Nx.subtract(x, fold(x, axes: [pick([-1, -1, axis(x.shape)])], keep_axes: true))

  defp step(:transpose, x, _pool, _settings), do: Nx.transpose(x, axes: Enum.shuffle(Nx.axes(x)))
  defp step(:reverse, x, _pool, _settings), do: Nx.reverse(x, axes: some(Nx.axes(x)))

  defp step(:reshape, x, _pool, _settings) do
    {sizes, _} =
      Enum.map_reduce(1..pick(1..3), Nx.size(x), fn _, left ->
        size = pick(for n <- 1..64, rem(left, n) == 0, do: n)
        {size, div(left, size)}
      end)

    Nx.reshape(x, List.to_tuple(Enum.shuffle([:auto | sizes])))
  end

  defp step(:slice, x, _pool, settings) do
    {axis, size} = line(x)
    length = pick(div(size + 1, 2)..size)
    strides = if settings.smooth, do: 1, else: pick([1, 1, 2])

    Nx.slice_along_axis(Nx.negate(x), pick(0..(size - length)), length,
      axis: axis,
      strides: strides
    )
  end

  defp step(:moving_slice, x, _pool, settings) do
    {axis, size} = line(x)
    Nx.slice_along_axis(Nx.negate(x), settings.counter, pick(1..size), axis: axis)
  end

  defp step(:pad, x, _pool, _settings) do
    config = List.duplicate({0, 0, 0}, Nx.rank(x))
    Nx.pad(x, 1, List.replace_at(config, axis(x.shape), {pick(0..2), pick(0..2), 0}))
  end

  defp step(:concatenate, x, pool, _settings) do
    {axis, size} = line(x)
    other = like(pool, put_elem(x.shape, axis, pick([1, min(size, 40)])))
    Nx.concatenate(Enum.shuffle([x, other]), axis: axis)
  end

  defp step(:update, x, pool, settings) do
    block = List.to_tuple(per_axis(x.shape, &pick([1, &1, pick(1..&1)])))
    starts = per_axis(x.shape, &pick([0, pick(0..&1), settings.counter]))
    Nx.put_slice(x, starts, like(pool, block))
  end

  defp step(:take, x, _pool, settings) do
    {axis, size} = line(x)
    Nx.take(x, positions({pick([size, min(size, 3)])}, size, settings), axis: axis)
  end

  defp step(:scatter, x, pool, settings) do
    {axis, size} = line(x)
    listed = put_elem(x.shape, axis, min(size, 2))
    args = [x, positions(listed, size, settings), like(pool, listed), [axis: axis]]
    apply(Tenrec, pick([:put_along_axis, :scatter_add_axis]), args)
  end

  defp step(:dot, x, pool, _settings) do
    {axis, size} = line(x)
    columns = min(size, pick([1, 9, 40]))

    product =
      if axis > 0 and coin(),
        do: Nx.dot(x, [axis], [0], like(pool, {elem(x.shape, 0), columns, size}), [2], [0]),
        else: Nx.dot(x, [axis], like(pool, {size, columns}), [0])

    average(product, size)
  end

  defp step(:conv, x, pool, _settings) do
    if exact?(x) or Enum.any?(pool, &(&1.vectorized_axes != [])) do
      x
    else
      images = Nx.reshape(x, {1, :auto, pick(for n <- 1..9, rem(Nx.size(x), n) == 0, do: n)})
      {channels, order} = {Nx.axis_size(images, 2), [0, 2, 1]}

      options = [
        padding: :same,
        input_permutation: order,
        output_permutation: pick([order, [0, 1, 2]])
      ]

      images |> Nx.conv(like(pool, {channels, channels, 3}), options) |> average(3 * channels)
    end
  end

  defp step(:scan, x, _pool, _settings) do
    {axis, size} = line(x)
    average(Nx.cumulative_sum(x, axis: axis, reverse: coin()), size)
  end

  defp step(:window, x, _pool, _settings) do
    {axis, size} = line(x)
    window = put_elem(Tuple.duplicate(1, Nx.rank(x)), axis, min(size, 2))
    apply(Nx, pick([:window_sum, :window_max]), [x, window, [padding: pick([:valid, :same])]])
  end

  defp step(:sort, x, _pool, settings),
    do: if(settings.smooth, do: x, else: Nx.sort(x, axis: axis(x.shape)))

  defp step(:while, x, pool, settings) do
    {seed, swap?} = {:rand.uniform(1_000_000), coin()}

    body = fn x, y, fixed, counter ->
      :rand.seed(:exsss, seed)
      inner = grow([x, y, fixed], 4, %{settings | depth: settings.depth - 1, counter: counter})

      next =
        for {from, old} <- [{[hd(inner)], x}, {inner, y}], do: bounded(like(from, old.shape), old)

      if swap? and x.shape == y.shape, do: {y, hd(next)}, else: List.to_tuple(next)
    end

    # Nx's evaluator mislabels the gradient of a loop that never turns.
    least = if settings.smooth, do: 1, else: 0
    turns = pick([pick(least..3), Nx.add(Nx.remainder(settings.counter, 3), least)])
    [x, y, fixed] = Nx.broadcast_vectors([x, pick(pool), pick(pool)])
    {x, y} = repeat({x, y, fixed}, turns, body)
    Nx.add(x, like([y], x.shape))
  end

  defp step(:cond, x, pool, settings) do
    shared = grow([x | pool], 1, %{settings | depth: 0})

    branch = fn ->
      like([hd(grow(shared, 2, %{settings | depth: settings.depth - 1}))], x.shape)
    end

    choose(Nx.add(settings.counter, pick(0..2)), branch, branch, pick([branch, fn -> x end]))
  end

  defnp repeat({x, y, fixed}, turns, body) do
    {x, y, _, _, _} =
      while {x, y, fixed, turns, turn = 0}, turn < turns do
        {x, y} = body.(x, y, fixed, turn)
        {x, y, fixed, turns, turn + 1}
      end

    {x, y}
  end

  defnp choose(n, first, second, third) do
    cond do
      Nx.remainder(n, 3) == 0 -> first.()
      Nx.remainder(n, 3) == 1 -> second.()
      true -> third.()
    end
  end

  defp fold(x, options) do
    op = pick([:reduce_max, :reduce_min, :sum, :sum])
    apply(Nx, if(op == :sum and not exact?(x), do: :mean, else: op), [x, options])
  end

  defp exact?(x), do: Nx.Type.integer?(Nx.type(x))
  defp average(x, count), do: if(exact?(x), do: x, else: Nx.divide(x, count))
  defp bounded(x, old), do: Nx.as_type(if(exact?(x), do: x, else: Nx.tanh(x)), old.type)
  defp line(x), do: then(axis(x.shape), &{&1, elem(x.shape, &1)})

  defp positions(shape, size, settings),
    do: shape |> Nx.iota() |> Nx.multiply(7) |> Nx.add(settings.counter) |> Nx.remainder(size)

  defp operand(pool, x) do
    like(pool, if(coin(), do: x.shape, else: List.to_tuple(per_axis(x.shape, &pick([1, &1])))))
  end

  # A value of the pool, cut or repeated to `shape` if none has it.
  defp like(pool, shape) do
    case Enum.filter(pool, &(&1.shape == shape)) do
      [] ->
        flat = Nx.reshape(pick(pool), {:auto})
        copies = div(Nx.size(shape) - 1, Nx.size(flat)) + 1

        flat
        |> Nx.broadcast({copies, Nx.size(flat)})
        |> Nx.flatten()
        |> Nx.slice([0], [Nx.size(shape)])
        |> Nx.reshape(shape)

      fitting ->
        pick(fitting)
    end
  end
end
