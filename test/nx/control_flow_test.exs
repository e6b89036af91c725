defmodule Tenrec.ControlFlowTest do
  use Tenrec.Test.Case, async: true

  import Nx.Defn

  alias Nx.Defn.Expr

  defp assert_as_evaluated(fun, args),
    do: assert_same(compiled(fun, args), on_binary_backend(fun, args))

  defn collatz(n) do
    {_, steps} =
      while {n, steps = 0}, n != 1 do
        {if(rem(n, 2) == 0, do: div(n, 2), else: 3 * n + 1), steps + 1}
      end

    steps
  end

  test "a branch inside a loop" do
    assert_same(compiled(&collatz/1, [27]), {:s32, {}, [111]})
    assert_same(compiled(&collatz/1, [1]), {:s32, {}, [0]})
  end

  defn nested_loops(x) do
    {total, _} =
      while {total = x + Nx.iota({3}), i = 0}, i < 3 do
        {total, _, _} = while({total, j = 0, i}, j <= i, do: {total * 2 + Nx.iota({3}), j + 1, i})
        {total, i + 1}
      end

    total
  end

  test "nested loops", do: assert_as_evaluated(&nested_loops/1, [Nx.tensor([1, 2, 3])])

  defn clauses(x) do
    cond do
      x < 0 -> {x * 2, Nx.iota({2})}
      x == 0 -> {7, Nx.broadcast(x, {2})}
      100 / x > 10 -> {x, Nx.tensor([5, 6])}
      true -> {-x, Nx.iota({2}) * x}
    end
  end

  test "each clause of a cond" do
    for x <- [-3, 0, 4, 50], do: assert_as_evaluated(&clauses/1, [Nx.tensor(x)])
  end

  defn guarded(table, i) do
    found = Nx.take(table, i)
    if(i < 3, do: found, else: -1) + if(i < 2, do: found * 10, else: 0)
  end

  test "what only untaken branches share does not run" do
    table = Nx.tensor([5, 6, 7])

    for {i, expected} <- [{1, 66}, {2, 7}, {9, -1}],
        do: assert_same(compiled(&guarded/2, [table, i]), {:s32, {}, [expected]})

    assert_raise ArgumentError, ~r/take: index -1/, fn -> compiled(&guarded/2, [table, -1]) end
  end

  defn shared_in_loop(x) do
    while total = x, i <- 0..5 do
      square = hook(total * total, :square)
      if(i > 3, do: rem(square, 7), else: i) + if(i > 1, do: rem(square, 5), else: 1)
    end
  end

  test "a shared node runs at most once in each turn of a loop" do
    hooks = %{square: &send(self(), {:square, Nx.to_number(&1)})}
    result = compiled(&shared_in_loop/1, [3], hooks: hooks)
    assert_same(result, on_binary_backend(&shared_in_loop/1, [Nx.tensor(3)]))
    assert Process.info(self(), :message_queue_len) == {:message_queue_len, 4}
  end

  defn(halve_or_grow(x), do: if(Nx.sum(x) > 40, do: x / 2, else: x * 1.5 + 1))

  test "a chain of branches that each use the last one twice stays linear" do
    chain = &Enum.reduce(1..200, &1, fn _, x -> halve_or_grow(x) end)
    expected = chain.(Nx.tensor([1.0, 2.0]))
    assert_same(compiled(chain, [Nx.tensor([1.0, 2.0])]), expected, tolerance: 1.0e-4)
  end

  test "the gradient of a branch" do
    for x <- [[1.0, 2.0], [30.0, 40.0]] do
      assert_as_evaluated(&grad(&1, fn x -> Nx.sum(Nx.pow(halve_or_grow(x), 2)) end), [
        Nx.tensor(x)
      ])
    end
  end

  test "vectorized predicates and loops" do
    assert_as_evaluated(&halve_or_grow/1, [Nx.vectorize(Nx.tensor([[1.0, 2], [50, 60]]), :row)])
    assert_as_evaluated(&collatz/1, [Nx.vectorize(Nx.tensor([3, 6, 7]), :n)])
  end

  test "a graph of 100,000 nodes" do
    chain = &Enum.reduce(1..50_000, &1, fn _, x -> x |> Nx.negate() |> Nx.subtract(&2) end)
    assert_same(compiled(chain, [Nx.tensor([1, 2]), 3], cache: false), {:s32, {2}, [1, 2]})
  end

  test "branches nested 10,000 deep" do
    nested = fn x ->
      Enum.reduce(1..10_000, x, fn level, inner ->
        Expr.cond([{Nx.less(x, level), Nx.add(inner, 1)}], Nx.negate(x))
      end)
    end

    assert_same(compiled(nested, [0]), {:s32, {}, [10_000]})
    assert_same(compiled(nested, [9_000]), {:s32, {}, [-8_000]})
  end
end
