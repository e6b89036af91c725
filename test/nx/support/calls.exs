Code.require_file("oracle.exs", __DIR__)

defmodule Tenrec.Test.Calls do
  @moduledoc """
  Draws a call of each of Nx's ops, with random options: `{function of a list, inputs}`, and maybe
  options for `Tenrec.Test.Oracle.compare/3`. The numbers avoid BinaryBackend's own faults.
  """

  import Tenrec.Test.Draw
  import Tenrec.Test.Oracle, only: [input: 2, input: 3]

  @total ~w(abs negate sign floor ceil round bitwise_not conjugate real imag logical_not)a
  @domains [
    {{-4, 4}, ~w(exp expm1 sigmoid sin cos tan atan sinh cosh tanh asinh erf erfc cbrt phase)a},
    {{0.5, 40}, ~w(sqrt rsqrt log log1p)a},
    {{-0.8, 0.8}, ~w(asin acos atanh erf_inv)a},
    {{1, 40}, [:acosh]}
  ]
  @unary for {domain, ops} <- @domains, op <- ops, into: %{}, do: {op, domain}
  @exact ~w(equal not_equal less less_equal greater greater_equal min max)a ++
           ~w(logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor)a
  @arithmetic ~w(add subtract multiply)a
  @divisions ~w(divide quotient remainder)a
  @reductions ~w(sum product reduce_min reduce_max all any)a
  @scans ~w(cumulative_sum cumulative_product cumulative_min cumulative_max)a
  @windows ~w(window_sum window_product window_min window_max)a
  @others ~w(is_nan is_infinity population_count count_leading_zeros pow left_shift right_shift
             as_type bitcast select clip all_close constant iota eye reshape squeeze broadcast
             transpose reverse pad slice put_slice concatenate stack take take_along_axis gather
             indexed_add indexed_put put_along_axis scatter_add_axis argmax argmin sort argsort
             top_k reduce window_reduce window_scatter_max window_scatter_min dot conv fft ifft
             fft2 ifft2 rfft irfft atan2)a

  def names do
    Enum.concat([@total, Map.keys(@unary), @exact, @arithmetic, @divisions]) ++
      Enum.concat([@reductions, @scans, @windows, @others])
  end

  # BinaryBackend gets these wrong or refuses them. The tests of special values cover them.
  def draw(op, {:c, _}) when op in ~w(sign acos atan2 all any cumulative_min cumulative_max)a,
    do: draw(op, {:f, 64})

  def draw(:erf_inv, {:f, 64}), do: draw(:erf_inv, {:f, 32})
  def draw(op, type) when op in @total, do: call(op, [input(type, shape(0..4))])
  def draw(op, type) when is_map_key(@unary, op), do: call(op, [input(type, shape(), @unary[op])])
  def draw(op, type) when op in [:is_nan, :is_infinity], do: call(op, [special(type, shape())])

  # Their results depend on the width, which is tested apart for the types that the oracle widens.
  def draw(op, {family, bits}) when op in [:population_count, :count_leading_zeros],
    do: call(op, [input({family, max(bits, 8)}, shape())])

  def draw(op, type) when op in @exact do
    inputs = Enum.zip_with([type, partner(type)], broadcastable(), &special/2)
    call(op, Enum.shuffle(inputs))
  end

  def draw(:atan2, type),
    do:
      call(:atan2, Enum.zip_with([type, pick(floats())], broadcastable(), &input(&1, &2, :small)))

  def draw(op, type) when op in @arithmetic, do: binary(op, type, :any, :any)
  def draw(op, type) when op in @divisions, do: binary(op, type, :any, :nonzero)

  def draw(:pow, {family, _} = type) when family in [:s, :u] do
    [left, right] = broadcastable()
    call(:pow, [input(type, left), input(pick(integers()), right, {0, 9})])
  end

  def draw(:pow, type) do
    if one_in(3),
      do: call(:pow, [input(type, shape(), :nonzero)], [pick([-2, -1, 0, 1, 2, 3, 4, 5])]),
      else: binary(:pow, type, {0.5, 3}, :small)
  end

  def draw(op, type) when op in [:left_shift, :right_shift] do
    [left, right] = broadcastable()
    call(op, [input(type, left), input(pick([type | integers()]), right, {0, pick([8, 70])})])
  end

  def draw(:as_type, type) do
    # The oracle narrows by itself, and BinaryBackend would wrap where Tenrec saturates.
    to = pick(types())
    cast = fn [x] -> if is_struct(x.data, Nx.BinaryBackend), do: x, else: Nx.as_type(x, to) end
    {cast, [input(type, shape(0..3), pick([:any, :special]))], tolerance: 0}
  end

  def draw(:bitcast, {_, bits}) do
    bits = bits |> max(8) |> min(64)
    [from, to] = Enum.shuffle(s: bits, u: bits)
    between = pick(for {_, ^bits} = type <- reals(), do: type)
    {fn [x] -> x |> Nx.bitcast(between) |> Nx.bitcast(to) end, [input(from, shape())]}
  end

  def draw(:select, type) do
    shape = shape()
    sides = [input(type, pick([shape, {}])), input(partner(type), pick([shape, {}]))]
    call(:select, [special(pick(reals()), pick([shape, shape, {}])) | Enum.shuffle(sides)])
  end

  def draw(:clip, type),
    do: call(:clip, [input(type, shape()), input(type, {}), input(partner(type), {})])

  def draw(:all_close, {family, bits}) when bits < 16 and family != :s,
    do: draw(:all_close, {:f, 16})

  def draw(:all_close, type) do
    options = [atol: pick([1.0e-8, 1.01]), equal_nan: coin()]

    {fn [x, y] -> {Nx.all_close(x, x, options), Nx.all_close(x, y, options)} end,
     many(2, fn -> input(type, {3}, {0, 3}) end)}
  end

  def draw(:constant, type) do
    {value, shape} = {number(type, :any), shape(0..3)}
    {fn [x] -> Nx.broadcast(Nx.tensor(value, type: x.type), shape) end, [input(type, {})]}
  end

  def draw(:iota, type) do
    shape = shape()
    axis = pick([nil | axes(shape)])
    {fn [x] -> Nx.iota(shape, type: x.type, axis: axis) end, [input(type, {})]}
  end

  def draw(:eye, type) do
    shape = shape(2..4)
    {fn [x] -> Nx.eye(shape, type: x.type) end, [input(type, {})]}
  end

  def draw(:reshape, type) do
    shape = shape(2..4)
    [a, b | rest] = Enum.shuffle(Tuple.to_list(shape))
    call(:reshape, [input(type, shape)], [List.to_tuple(Enum.shuffle([a * b, 1 | rest]))])
  end

  def draw(:squeeze, type), do: call(:squeeze, [input(type, Tuple.insert_at(shape(), 1, 1))])

  def draw(:broadcast, type) do
    shape = shape(1..4)
    axes = Enum.sort(some(axes(shape)))
    from = List.to_tuple(for axis <- axes, do: pick([1, elem(shape, axis)]))
    call(:broadcast, [input(type, from)], [shape, [axes: axes]], vectorize: false)
  end

  def draw(:transpose, type), do: unary(:transpose, type, &[axes: Enum.shuffle(axes(&1))])
  def draw(:reverse, type), do: unary(:reverse, type, &[axes: some(axes(&1))])

  def draw(:pad, type) do
    shape = shape()
    edge = &pick(-div(&1 - 1, 2)..2)
    config = per_axis(shape, &{edge.(&1), edge.(&1), pick([0, 0, 1, 2])})
    call(:pad, [input(type, shape), input(type, {})], [config])
  end

  def draw(:slice, type) do
    shape = shape()
    {lengths, strides} = {per_axis(shape, &pick(1..&1)), per_axis(shape, fn _ -> pick(1..3) end)}
    {starts, inputs} = starts(shape)
    # Tracing merges a slice of a slice, and then clamps only once.
    slice = &Nx.slice(Nx.reverse(&1), starts.(&2), lengths, strides: strides)
    {fn [x | rest] -> slice.(x, rest) end, [input(type, shape) | inputs], vectorize: inputs == []}
  end

  def draw(:put_slice, type) do
    shape = shape()
    {starts, inputs} = starts(shape)
    update = input(partner(type), List.to_tuple(per_axis(shape, &pick(1..&1))))

    {fn [x, update | rest] -> Nx.put_slice(x, starts.(rest), update) end,
     [input(type, shape), update | inputs], vectorize: inputs == []}
  end

  def draw(op, type) when op in [:concatenate, :stack] do
    shape = shape()
    axis = axis(shape)
    part = fn -> if op == :stack, do: shape, else: put_elem(shape, axis, pick(1..3)) end
    other = partner(type)

    {&apply(Nx, op, [&1, [axis: axis]]),
     many(pick(1..4), fn -> input(pick([type, other]), part.()) end)}
  end

  def draw(:take, type) do
    shape = shape()
    axis = axis(shape)
    call(:take, [input(type, shape), indices(shape(0..2), elem(shape, axis))], [[axis: axis]])
  end

  def draw(op, type) when op in [:take_along_axis, :put_along_axis, :scatter_add_axis] do
    shape = shape()
    axis = axis(shape)
    listed = put_elem(shape, axis, pick(1..6))
    inputs = [input(type, shape), indices(listed, elem(shape, axis))]

    if op == :take_along_axis,
      do: call(op, inputs, [[axis: axis]]),
      else: {&apply(Tenrec, op, &1 ++ [[axis: axis]]), inputs ++ [input(type, listed)]}
  end

  def draw(op, type) when op in [:gather, :indexed_add, :indexed_put] do
    shape = shape()
    axes = Enum.sort(some(axes(shape)))
    listed = if op == :gather, do: Tuple.to_list(shape(0..2)), else: [pick(1..6)]
    bound = axes |> Enum.map(&elem(shape, &1)) |> Enum.min()
    inputs = [input(type, shape), indices(List.to_tuple(listed ++ [length(axes)]), bound)]
    updates = List.to_tuple(listed ++ Enum.map(axes(shape) -- axes, &elem(shape, &1)))
    updates = if op == :gather, do: [], else: [input(partner(type), updates, :small)]
    # BinaryBackend misplaces vectorized updates that are not single elements.
    call(op, inputs ++ updates, [[axes: axes]], vectorize: op == :gather or axes == axes(shape))
  end

  def draw(op, type) when op in @reductions do
    shape = shape()
    options = [axes: pick([nil, some(axes(shape)), some(axes(shape))]), keep_axes: coin()]
    call(op, [folded(op, type, shape)], [options])
  end

  def draw(op, type) when op in [:argmax, :argmin] do
    shape = shape()
    axis = pick([nil | axes(shape)])
    options = [tie_break: pick([:low, :high]), keep_axis: coin(), type: pick([:s32, :u16, :s64])]

    call(op, [input(type, shape)], [[axis: axis] ++ options],
      vectorize: !!axis or not options[:keep_axis]
    )
  end

  def draw(op, type) when op in @scans do
    shape = shape()
    call(op, [folded(op, type, shape)], [[axis: axis(shape), reverse: coin()]])
  end

  def draw(op, type) when op in [:sort, :argsort] do
    shape = shape()
    options = [axis: axis(shape), direction: pick([:asc, :desc]), stable: true]
    call(op, [special(type, shape)], [options])
  end

  def draw(:top_k, type) do
    shape = shape()
    call(:top_k, [special(type, shape)], [[k: pick(1..elem(shape, tuple_size(shape) - 1))]])
  end

  def draw(op, type) when op in @windows do
    shape = shape()
    [window, options] = window(shape)
    # The oracle would pad with the limits of a wider type.
    options = if elem(type, 1) < 8, do: Keyword.put(options, :padding, :valid), else: options
    call(op, [folded(op, type, shape)], [window, options])
  end

  def draw(:reduce, type) do
    shape = shape()
    options = [axes: pick([nil, some(axes(shape))]), keep_axes: coin()]
    call(:reduce, [input(type, shape, :small), input(type, {}, :small)], [options, reducer(type)])
  end

  def draw(:window_reduce, type) do
    shape = shape()
    inputs = [input(type, shape, :small), input(type, {}, :small)]
    {[window, options], reducer} = {window(shape), reducer(type)}

    # BinaryBackend calls the reducer with bare numbers, which lose their type.
    typed = fn type -> &reducer.(typed(&1, type), typed(&2, type)) end
    {fn [x, acc] -> Nx.window_reduce(x, acc, window, options, typed.(x.type)) end, inputs}
  end

  # BinaryBackend pads with the initial value, so here that must never be a window's extreme.
  # It also adds in f32.
  def draw(op, type) when op in [:window_scatter_max, :window_scatter_min] do
    shape = shape()
    window = List.to_tuple(per_axis(shape, &pick(1..min(&1, 3))))
    options = [strides: per_axis(shape, fn _ -> pick(1..2) end), padding: pick([:valid, :same])]

    pooled =
      Nx.Defn.debug_expr_apply(&Nx.window_max(&1, window, options), [Nx.template(shape, :f32)])

    {numbers, initial} = if op == :window_scatter_max, do: {{1, 4}, 0}, else: {{-4, 0}, 1}
    inputs = [input(type, shape, numbers), input(type, pooled.shape, :small)]

    call(op, inputs ++ [input(type, {}, {initial, initial})], [window, options],
      tolerance: if(elem(type, 1) < 32, do: 0.26, else: 1.0e-5)
    )
  end

  def draw(:dot, type) do
    [batch, shared, left, right] =
      many(4, fn -> many(pick([0, 1, 1, 2]), fn -> pick(1..3) end) end)

    shared = if one_in(3), do: [pick(8..70)], else: shared
    {a, a_axes} = contracted(batch, shared, left)
    {b, b_axes} = contracted(batch, shared, right)
    batch = axes(List.to_tuple(batch))

    {fn [a, b] -> Nx.dot(a, a_axes, batch, b, b_axes, batch) end,
     operands(type, [a, b], [:any, :any])}
  end

  def draw(:conv, type) do
    {shapes, options} = convolution()
    call(:conv, Enum.zip_with([type, partner(type)], shapes, &input(&1, &2, :small)), [options])
  end

  def draw(op, type) when op in [:fft, :ifft, :rfft, :irfft] do
    # BinaryBackend fails on a line of one real number, and mixes up axes before the last two.
    shape = List.to_tuple(per_axis(shape(), &max(&1, 3)))
    axis = pick(Enum.take(axes(shape), -2))
    options = [axis: axis] ++ pick([[], [length: pick(3..12)], [length: :power_of_two]])
    spectral(op, input(type, shape, :small), options)
  end

  def draw(op, type) when op in [:fft2, :ifft2] do
    options = pick([[], [lengths: [pick(2..5), pick(2..5)]], [axes: [-1, -2]]])
    spectral(op, input(type, List.to_tuple(per_axis(shape(2..3), &max(&1, 2))), :small), options)
  end

  @doc "The shapes of an input and a kernel, and options for `Nx.conv/3`."
  def convolution do
    spatial = pick([1, 2, 2, 3])
    each = &many(spatial, &1)
    {features, batches} = pick([{1, 1}, {1, 1}, {2, 1}, {3, 1}, {1, 2}])
    {channels, field} = {pick(1..3), each.(fn -> pick(1..(4 - div(spatial + 1, 2))) end)}
    dilations = each.(fn -> pick([1, 1, 2]) end)
    sizes = Enum.zip_with(field, dilations, &((&1 - 1) * &2 + pick(2..(6 - spatial))))
    [x, kernel, out] = many(3, fn -> Enum.shuffle(0..(spatial + 1)) end)

    arrange =
      &(&2 |> Enum.zip(&1) |> Enum.sort() |> Enum.map(fn {_, n} -> n end) |> List.to_tuple())

    {[
       arrange.([batches * pick(1..2), channels * features | sizes], x),
       arrange.([features * batches * pick(1..3), channels | field], kernel)
     ],
     strides: each.(fn -> pick(1..2) end),
     padding: pick([:valid, :same, each.(fn -> {pick(-1..2), pick(0..2)} end)]),
     input_dilation: each.(fn -> pick([1, 1, 2]) end),
     kernel_dilation: dilations,
     feature_group_size: features,
     batch_group_size: batches,
     input_permutation: x,
     kernel_permutation: kernel,
     output_permutation: out}
  end

  @doc "The window and the options for a window op."
  def window(shape) do
    window = per_axis(shape, &pick(1..min(&1, 3)))

    dilations =
      Enum.zip_with(window, Tuple.to_list(shape), &if(2 * &1 <= &2, do: pick(1..2), else: 1))

    padding = pick([:valid, :same, per_axis(shape, fn _ -> {pick(0..2), pick(0..1)} end)])
    strides = per_axis(shape, fn _ -> pick(1..3) end)
    [List.to_tuple(window), [strides: strides, padding: padding, window_dilations: dilations]]
  end

  defp call(op, inputs, rest \\ [], options \\ []),
    do: {&apply(Nx, op, &1 ++ rest), inputs, options}

  defp typed(%Nx.Tensor{} = tensor, _type), do: tensor
  defp typed(number, type), do: Nx.tensor(number, type: type)

  defp unary(op, type, options) do
    shape = shape()
    call(op, [input(type, shape)], [options.(shape)])
  end

  defp binary(op, type, left, right), do: call(op, operands(type, broadcastable(), [left, right]))

  # A large integer is rounded when it meets a float, which BinaryBackend does only in f64.
  defp operands(type, shapes, kinds) do
    types = Enum.shuffle([type, partner(type)])
    mixed? = Enum.count(types, &Nx.Type.integer?/1) == 1
    modest = &if(mixed? and Nx.Type.integer?(&1), do: modest(&2), else: &2)

    for {type, shape, kind} <- Enum.zip([types, shapes, kinds]),
        do: input(type, shape, modest.(type, kind))
  end

  defp modest(:any), do: :small
  defp modest(:nonzero), do: {1, 4}
  defp modest(kind), do: kind

  defp partner(type), do: if(coin(), do: type, else: pick(types()))

  defp broadcastable do
    shape = shape(0..3)
    other = shape |> per_axis(&pick([1, &1, &1])) |> Enum.drop(pick([0, 0, 1, 3]))
    Enum.shuffle([shape, List.to_tuple(other)])
  end

  defp special({:c, _} = type, shape), do: input(type, shape)
  defp special(type, shape), do: input(type, shape, pick([:any, :special]))

  defp folded(op, type, shape) do
    cond do
      Nx.Type.integer?(type) -> input(type, shape)
      op in [:product, :cumulative_product, :window_product] -> input(type, shape, {-1.5, 1.5})
      true -> special(type, shape)
    end
  end

  defp indices(shape, size) do
    type = pick(integers())
    input(type, shape, if(one_in(12), do: {-1, size}, else: {0, size - 1}))
  end

  defp starts(shape) do
    fixed = per_axis(shape, &pick(-1..&1))
    type = pick(integers())

    if coin(),
      do: {fn [] -> fixed end, []},
      else: {& &1, per_axis(shape, &input(type, {}, {-1, &1}))}
  end

  defp contracted(batch, shared, free) do
    axes = Enum.shuffle(Enum.with_index(shared) ++ Enum.map(free, &{&1, nil}))

    at =
      for i <- axes(List.to_tuple(shared)),
          do: length(batch) + Enum.find_index(axes, &(elem(&1, 1) == i))

    {List.to_tuple(batch ++ Enum.map(axes, &elem(&1, 0))), at}
  end

  defp spectral(op, %{type: type} = input, options) do
    tolerance = if type in [{:f, 64}, {:c, 128}], do: 1.0e-9, else: 1.0e-4
    {fn [x] -> apply(Nx, op, [x, options]) end, [input], tolerance: tolerance}
  end

  # A narrow float is rounded at each step of a fold, so it gets reducers that need no rounding.
  defp reducer({family, bits}) do
    picks = [&Nx.max/2, &Nx.min/2, fn x, _ -> x end, &Nx.select(Nx.greater(&1, 0), &1, &2)]
    sums = [&Nx.add/2, &Nx.subtract/2, &(Nx.sum(Nx.stack([&1, &2])) |> Nx.as_type(Nx.type(&1)))]

    cond do
      family == :c -> pick(sums)
      family in [:s, :u] or bits >= 32 -> pick(picks ++ sums)
      true -> pick(picks)
    end
  end
end
