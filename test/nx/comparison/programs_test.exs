Code.require_file("../support/programs.exs", __DIR__)

defmodule Tenrec.Comparison.ProgramsTest do
  use Tenrec.Test.Case, async: true

  import Tenrec.Test.Draw

  alias Tenrec.Test.Programs

  @moduletag timeout: :infinity

  @small [{5}, {3, 4}, {7, 33}, {2, 3, 4}, {4, 16, 18}, {2, 2, 5, 8}]
  @large [{150_001}, {384, 384}, {9, 130, 100}, {40_000, 3}, {4, 6, 70, 64}]

  for {size, shapes, count} <- [{:small, @small, 40}, {:large, @large, 4}] do
    test "#{size} chains of integer ops give the same bits compiled" do
      seeded_at_once({:integers, unquote(size)}, unquote(count), fn ->
        check(pick(s: 32, s: 64, u: 8, u: 32, s: 16), unquote(Macro.escape(shapes)), depth: 0)
      end)
    end

    test "#{size} chains of float ops agree compiled" do
      seeded_at_once({:floats, unquote(size)}, unquote(count), fn ->
        check(pick(f: 32, f: 32, f: 64, f: 16, bf: 16), unquote(Macro.escape(shapes)), depth: 0)
      end)
    end

    test "#{size} nested loops and branches agree compiled" do
      seeded_at_once({:control, unquote(size)}, unquote(count), fn ->
        check(pick(s: 32, f: 32, f: 64), unquote(Macro.escape(shapes)), depth: 2, steps: 10)
      end)
    end

    test "#{size} gradients agree compiled" do
      seeded_at_once({:gradients, unquote(size)}, unquote(count), fn ->
        check({:f, 64}, unquote(Macro.escape(shapes)), depth: 0, steps: 10, smooth: true)
      end)
    end
  end

  test "gradients through loops and branches agree compiled" do
    seeded_at_once(:control_gradients, 20, fn ->
      check({:f, 32}, @small, depth: 1, steps: 6, smooth: true)
    end)
  end

  test "vectorized programs agree compiled" do
    seeded_at_once(:vectorized, 40, fn ->
      check(pick(s: 32, f: 32), @small, depth: pick(0..1), steps: 10, vectors: [v: 3])
    end)
  end

  defp check(type, shapes, options) do
    {seed, shape} = {:rand.uniform(1_000_000), pick(shapes)}
    settings = Enum.into(options, %{steps: 20, smooth: false, vectors: [], counter: nil})

    tensors =
      for vectors <- [settings.vectors, [], settings.vectors], do: noise(type, shape, vectors)

    before = Enum.map(tensors, &:binary.copy(Nx.to_binary(&1)))
    args = [List.to_tuple(tensors), Nx.tensor(pick(0..5))]

    program = fn tensors, counter ->
      :rand.seed(:exsss, seed)
      grow = &Programs.grow(Tuple.to_list(&1), settings.steps, %{settings | counter: counter})
      outputs(tensors, grow, settings)
    end

    eager = Nx.Defn.jit_apply(program, args)
    actual = compiled(program, args, cache: false)

    for {actual, eager} <- Enum.zip(Tuple.to_list(actual), Tuple.to_list(eager)),
        Nx.to_template(actual) != Nx.to_template(eager) or
          Nx.to_binary(actual) != Nx.to_binary(eager),
        do: assert_same(actual, eager, tolerance: tolerance(type))

    assert Enum.map(tensors, &Nx.to_binary/1) == before
  end

  defp outputs(tensors, grow, %{smooth: true}) do
    Nx.Defn.grad(tensors, fn tensors ->
      tensors
      |> grow.()
      |> Enum.take(3)
      |> Enum.map(&Nx.sum(Nx.sin(&1)))
      |> Enum.reduce(&Nx.add/2)
    end)
  end

  defp outputs(tensors, grow, _settings) do
    [last | rest] = grow.(tensors)
    List.to_tuple([last | Enum.take_random(rest, 2)])
  end

  defp noise(type, shape, vectors) do
    sizes = Keyword.values(vectors) ++ Tuple.to_list(shape)

    stored =
      if vectors == [] and one_in(4),
        do: &(&1 |> Nx.reshape(List.to_tuple(Enum.reverse(sizes))) |> Nx.transpose()),
        else: &Nx.reshape(&1, List.to_tuple(sizes))

    bits = Nx.from_binary(:rand.bytes(4 * Enum.product(sizes)), :s32)

    numbers =
      if Nx.Type.integer?(type), do: bits, else: bits |> Nx.as_type(:f64) |> Nx.divide(2 ** 30)

    numbers |> Nx.as_type(type) |> stored.() |> Nx.vectorize(vectors)
  end

  defp tolerance({:f, 64}), do: 1.0e-8
  defp tolerance({:f, 32}), do: 1.0e-4
  defp tolerance(_narrow), do: 5.0e-2
end
