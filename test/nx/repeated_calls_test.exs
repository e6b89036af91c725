defmodule Tenrec.RepeatedCallsTest do
  # From its third time on, a kind of eager call runs from what the engine remembers of it.
  use Tenrec.Test.Case

  @times 1..4

  defp on_both(fun, tensors),
    do: assert_same(apply(fun, tensors), on_binary_backend(fun, tensors))

  defp square(from, type \\ :f32), do: {3, 3} |> Nx.iota() |> Nx.add(from) |> Nx.as_type(type)

  defp matrix({m, n}, type, :transposed, offset),
    do: Nx.transpose(matrix({n, m}, type, :dense, offset))

  defp matrix({m, n}, type, :gapped, offset),
    do: matrix({m, 2 * n}, type, :dense, offset)[[.., 0..-1//2]]

  defp matrix({m, n}, type, :dense, offset) do
    all = {m * n + offset} |> Nx.iota(type: type) |> Nx.subtract(offset) |> Nx.sin()
    Nx.reshape(all[offset..-1//1], {m, n})
  end

  test "each call reads its own operands" do
    calls = [
      &Nx.subtract/2,
      &Nx.dot/2,
      &Nx.concatenate([&2, &1]),
      &Nx.put_slice(&1, [1, 0], &2[0..0]),
      &Nx.sum(Nx.multiply(&1, &2), axes: [0]),
      &Nx.indexed_add(&1, Nx.tensor([[0, 1], [2, 2]]), &2[0][0..1])
    ]

    for fun <- calls, i <- @times, do: on_both(fun, [square(i), square(-7 * i)])
  end

  test "one array may be both operands of a call that had two" do
    for i <- @times, do: on_both(&Nx.subtract/2, [square(i), square(2 * i)])
    x = square(5)
    on_both(&Nx.subtract/2, [x, x])
  end

  test "types, layouts and offsets that differ are told apart" do
    views = [
      & &1,
      &Nx.transpose/1,
      &Nx.reverse/1,
      &Nx.broadcast(&1[1], {3, 3}),
      &Nx.broadcast(&1[2], {3, 3})
    ]

    for type <- [:f32, :s32, :u8], view <- views, i <- @times do
      x = view.(square(i, type))
      on_both(&Nx.reshape(&1, {9}), [x])
      on_both(&Nx.add/2, [x, square(1, type)])
    end
  end

  test "folds and gathers follow their operands' layouts and offsets" do
    for view <- [& &1, &Nx.transpose/1, &Nx.reverse/1], i <- @times do
      x = view.(square(i))
      indices = Nx.remainder(square(i, :s32), 3)[rem(i, 3)]

      for axis <- [0, 1] do
        on_both(&Nx.sum(&1, axes: [axis]), [x])
        on_both(&Nx.reduce_max(&1, axes: [axis]), [x[1..2]])
        on_both(&Nx.take(&1, &2, axis: axis), [x, indices])
      end
    end
  end

  test "copies, searches and views follow their operands' layouts and offsets" do
    calls = [
      &Nx.concatenate([&1, &2, &1], axis: 1),
      &Nx.put_slice(&1, [1, 1, 2], &2[[0..1, 1..2, 0..2]]),
      &Nx.pad(&1, &2[0][0][0], [{1, 0, 0}, {0, 2, 1}, {-1, 1, 0}]),
      fn x, _ -> Nx.reverse(x[1..2]) end,
      fn x, _ -> Nx.reshape(x, {:auto}) end,
      fn x, _ -> Nx.logical_not(x) end
      | for(axis <- [nil, 0, 1, 2], do: fn x, _ -> Nx.argmax(x, axis: axis) end)
    ]

    views = [& &1, &Nx.reverse/1, &Nx.transpose(&1, axes: [2, 0, 1])]
    whole = {6, 5, 5, 5} |> Nx.iota() |> Nx.pow(2) |> Nx.remainder(101)

    # The operands share a buffer while the call is learnt, and later do not.
    for fun <- calls, view <- views, i <- [2, 3, 0, 5, 1] do
      other = if i in [2, 3], do: whole[i], else: Nx.negate(whole[i])
      on_both(fun, [view.(whole[i]), other])
    end
  end

  test "extremes of narrow integers are those of each call's operand" do
    for type <- [:u8, :s16], axes <- [[1], [0, 1]], i <- @times do
      x = {3, 2800} |> Nx.iota() |> Nx.equal(2000 * i) |> Nx.multiply(i) |> Nx.as_type(type)
      for fold <- [&Nx.any/2, &Nx.reduce_max/2], do: on_both(&fold.(&1, axes: axes), [x])
      on_both(&Nx.all(&1, axes: axes), [Nx.logical_not(x)])
    end
  end

  test "a product has the bits of its first run, wherever its operands lie" do
    sizes = [{1, 33, 31}, {1, 100, 100}, {37, 41, 1}, {20, 21, 22}, {70, 3, 3}, {64, 65, 2}]

    for {m, k, n} <- sizes, type <- [:f32, :f64], view <- [:dense, :transposed, :gapped] do
      operands = &[matrix({m, k}, type, view, &1), matrix({k, n}, type, view, &1)]
      first = Nx.to_binary(apply(&Nx.dot/2, operands.(0)))
      for offset <- @times, do: assert(Nx.to_binary(apply(&Nx.dot/2, operands.(offset))) == first)
    end
  end

  test "starts that are tensors may be others each time" do
    for start <- [0, 0, 0, 1, 2, 7, -1] do
      on_both(&Nx.put_slice(&1, [&3, 0], &2[0..0]), [square(1), square(20), Nx.tensor(start)])
    end
  end

  test "transposed operands give the same as dense ones" do
    for i <- @times, fun <- [&Nx.add(&1, 1), &Nx.multiply(&1, &1), &Nx.greater(&1, &1[7])] do
      on_both(fun, [{33, 35} |> Nx.iota() |> Nx.multiply(i) |> Nx.transpose()])
    end
  end

  test "an update leaves a remembered number as it was" do
    for i <- @times do
      number = Nx.reshape(Nx.tensor(7), {1})
      assert Nx.to_list(Nx.put_slice(number, [0], Nx.tensor([i]))) == [i]
      assert Nx.to_list(number) == [7]
    end
  end

  test "numbers that the engine looks at are told apart" do
    for n <- [2, 3, 1, 2], _ <- @times do
      on_both(&Nx.pow(&1, n), [square(1, :s32)])
      on_both(&Nx.divide(&1, 2 ** n), [square(1)])
      on_both(&Nx.slice(&1, [&2, 0], [1, 3]), [square(1), Nx.tensor(n)])
    end

    for zero <- [0.0, -0.0], _ <- @times do
      assert Nx.to_binary(Nx.broadcast(zero, {1})) == <<zero::float-32-native>>
    end
  end

  test "a number may be another each time" do
    calls = [&Nx.subtract/2, &Nx.subtract(&2, &1), &Nx.divide/2, &Nx.less/2, &Nx.max(&2, &1)]

    for fun <- calls, shape <- [{}, {1}, {3, 3}], n <- [0.3, 4.0, -2.5, 0.3, 7.0, 1, 5, -3, 5] do
      on_both(fun, [square(1), Nx.broadcast(n, shape)])
    end
  end

  test "a power has the same bits whatever exponents came before" do
    x = {64} |> Nx.iota() |> Nx.divide(7)
    cube = Nx.to_binary(Nx.pow(x, 3.0))
    for n <- [2.1, 2.2, 2.3, 2.4], do: Nx.pow(x, n)
    for _ <- @times, do: assert(Nx.to_binary(Nx.pow(x, 3.0)) == cube)
  end

  test "a call sees all of an operand that is deallocated meanwhile, or raises" do
    for _ <- 1..200 do
      x = Nx.iota({500})

      sum_until_gone = fn ->
        assert_raise ArgumentError, ~r/deallocated/, fn ->
          for _ <- Stream.cycle([1]), do: assert(Nx.to_number(Nx.sum(Nx.add(x, x))) == 249_500)
        end
      end

      tasks = for _ <- 1..2, do: Task.async(sum_until_gone)
      :erlang.yield()
      assert Nx.backend_deallocate(x) == :ok
      Task.await_many(tasks)
    end
  end

  test "elementwise calls are told apart by op, result type and operands" do
    calls =
      [
        &Nx.add/2,
        &Nx.subtract/2,
        &Nx.max/2,
        fn x, _ -> Nx.negate(x) end,
        fn x, _ -> Nx.abs(x) end
      ] ++
        for type <- [:f16, :bf16, :f64, :s16], do: fn x, _ -> Nx.as_type(x, type) end

    for i <- @times, fun <- calls, type <- [:f32, :s32], other <- [& &1, & &1[0], & &1[1][1]] do
      on_both(fun, [square(-i), other.(square(3 * i, type))])
    end
  end

  @tag skip: Tenrec.Test.Case.device() != :cpu && "only the CPU takes calls in parts"
  test "an elementwise call in parts is answered once it is known" do
    [x, y] = for from <- [1, 20], do: square(from)
    in_parts = &Tenrec.Native.run_again(&1, :f, 32, x.data.ref, &2)

    assert Enum.find(1..100, fn _ -> Nx.subtract(x, y) && in_parts.(:subtract, y.data.ref) end)
    assert Enum.find(1..100, fn _ -> Nx.negate(x) && in_parts.(:negate, nil) end)
    assert in_parts.(:subtract, nil) == nil
    assert in_parts.("subtract", y.data.ref) == nil

    Nx.backend_deallocate(y)
    assert_raise ArgumentError, ~r/subtract: .*deallocated/, fn -> Nx.subtract(x, y) end
  end

  test "values and handles are still checked" do
    for n <- @times, do: on_both(&Nx.quotient/2, [square(9, :s32), Nx.tensor(n)])
    assert_raise ArithmeticError, fn -> Nx.to_binary(Nx.quotient(square(9, :s32), 0)) end
    x = square(0)
    for _ <- @times, do: on_both(&Nx.take/2, [x, Nx.tensor([0, 2])])
    assert_raise ArgumentError, ~r/index 3/, fn -> Nx.to_binary(Nx.take(x, Nx.tensor([0, 3]))) end
    Nx.backend_deallocate(x)
    assert_raise ArgumentError, ~r/deallocated/, fn -> Nx.take(x, Nx.tensor([0, 2])) end
  end
end
