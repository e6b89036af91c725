defmodule Tenrec.Test.Draw do
  @moduledoc "Seeded random choices, and each type's numbers worked out in plain Elixir."

  alias Tenrec.Test.Case

  @integers for kind <- [:s, :u], bits <- [2, 4, 8, 16, 32, 64], do: {kind, bits}

  # Bits after the point, the smallest normal exponent and the largest value.
  @formats %{
    {:f, 8} => {2, -14, 57_344.0},
    {:f8_e4m3fn, 8} => {3, -6, 448.0},
    {:f, 16} => {10, -14, 65_504.0},
    {:bf, 16} => {7, -126, (2 - 2.0 ** -7) * 2.0 ** 127},
    {:f, 32} => {23, -126, (2 - 2.0 ** -23) * 2.0 ** 127}
  }

  def integers, do: @integers
  def floats, do: Enum.sort(Map.keys(@formats)) ++ [{:f, 64}]
  def reals, do: integers() ++ floats()
  def types, do: reals() ++ [{:c, 64}, {:c, 128}]

  @doc "Calls `fun` with `count` seeds, or `TENREC_TEST_ROUNDS` times as many. A failure names its seed."
  def seeded(name, count, fun), do: for(seed <- seeds(count), do: with_seed(name, seed, fun))

  @doc "The same, with `side_by_side/2`."
  def seeded_at_once(name, count, fun), do: side_by_side(seeds(count), &with_seed(name, &1, fun))

  @doc "Maps `fun` over `cases` at once, because on a GPU nearly every one has kernels to compile."
  def side_by_side(cases, fun) do
    on_device = &Tenrec.with_device(Case.device(), fn -> fun.(&1) end)
    for {:ok, outcome} <- Task.async_stream(cases, on_device, timeout: :infinity), do: outcome
  end

  defp seeds(count), do: 1..(count * String.to_integer(System.get_env("TENREC_TEST_ROUNDS", "1")))

  defp with_seed(name, seed, fun) do
    :rand.seed(:exsss, {:erlang.phash2(name), seed, 0})
    fun.()
  rescue
    error ->
      message = "#{inspect(name)}, seed #{seed}: #{Exception.message(error)}"
      reraise(ExUnit.AssertionError, [message: message], __STACKTRACE__)
  end

  def pick(choices), do: Enum.random(choices)
  def coin, do: pick([true, false])
  def one_in(n), do: :rand.uniform(n) == 1
  def many(count, fun), do: for(_ <- 1..count//1, do: fun.())
  def some(list), do: Enum.take_random(list, pick(1..length(list)))
  def axes(shape), do: Enum.to_list(0..(tuple_size(shape) - 1)//1)
  def axis(shape), do: pick(axes(shape))
  def per_axis(shape, fun), do: shape |> Tuple.to_list() |> Enum.map(fun)

  @doc "A small shape, now and then with an axis that outlasts a vector register."
  def shape(ranks \\ 1..3) do
    sizes = many(pick(ranks), fn -> pick(1..4) end)
    long? = length(sizes) in 1..3 and one_in(4)
    List.to_tuple(if long?, do: Enum.shuffle([pick(17..37) | tl(sizes)]), else: sizes)
  end

  @doc "A number of `type`: `:any`, `:small`, `:nonzero`, `:special`, or between two bounds."
  def number({:c, bits}, kind) do
    part = {:f, div(bits, 2)}
    Complex.new(number(part, kind), number(part, kind))
  end

  def number({family, _} = type, kind) when family in [:s, :u] do
    {least, most} = limits(type)

    case kind do
      {low, high} -> pick(max(ceil(low), least)..min(floor(high), most)//1)
      :small -> number(type, {-4, 4})
      :nonzero -> with 0 <- number(type, :any), do: 1
      _any -> pick([least, most, pick(least..most) | many(3, fn -> number(type, :small) end)])
    end
  end

  def number(type, {low, high}) do
    x = convert(low + :rand.uniform() * (high - low), type)
    # BinaryBackend misreads the subnormals of f8.
    if abs(x) < 0.02, do: 0.0, else: x
  end

  def number(type, :nonzero), do: pick([-1, 1]) * number(type, {0.5, 4})

  def number(type, :special) do
    infinities = if type == {:f8_e4m3fn, 8}, do: [], else: [:infinity, :neg_infinity]
    if one_in(4), do: pick([:nan, 0.0, -0.0 | infinities]), else: pick(-3..3) / 2
  end

  def number(type, _any), do: if(one_in(6), do: pick(-2..2) / 1, else: number(type, {-4, 4}))

  def limits({:u, bits}), do: {0, 2 ** bits - 1}
  def limits({:s, bits}), do: {-(2 ** (bits - 1)), 2 ** (bits - 1) - 1}

  @doc "What a cast to `type` gives, by docs/semantics.md."
  def convert(%Complex{re: re, im: im}, {:c, bits}),
    do: Complex.new(convert(re, {:f, div(bits, 2)}), convert(im, {:f, div(bits, 2)}))

  def convert(%Complex{re: re}, type), do: convert(re, type)
  def convert(x, {:c, _} = type), do: convert(Complex.new(convert(x, {:f, 64}), 0.0), type)

  def convert(x, {family, bits} = type) when family in [:s, :u] do
    {least, most} = limits(type)

    case x do
      :nan -> 0
      :infinity -> most
      :neg_infinity -> least
      x when is_float(x) -> x |> trunc() |> max(least) |> min(most)
      n -> Integer.mod(n - least, 2 ** bits) + least
    end
  end

  def convert(:infinity, {:f8_e4m3fn, 8}), do: 448.0
  def convert(:neg_infinity, {:f8_e4m3fn, 8}), do: -448.0
  def convert(x, _type) when is_atom(x), do: x
  def convert(x, type) when type == {:f, 64} or x == 0, do: x / 1

  def convert(x, type) do
    {precision, least, largest} = @formats[type]
    <<_::1, exponent::11, _::52>> = <<x::float>>
    spacing = 2.0 ** (max(exponent - 1023, least) - precision)
    {below, exact} = {floor(abs(x) / spacing), abs(x) / spacing}
    up? = exact - below > 0.5 or (exact - below == 0.5 and rem(below, 2) == 1)
    size = spacing * if(up?, do: below + 1, else: below)

    cond do
      size > largest -> convert(if(x > 0, do: :infinity, else: :neg_infinity), type)
      x > 0 -> size
      true -> -size
    end
  end
end
