defmodule Tenrec.CallbacksTest do
  use Tenrec.Test.Case, async: true

  import Nx.Defn

  defp report(tag), do: &send(self(), {tag, Nx.to_flat_list(&1)})

  defp mailbox, do: self() |> Process.info(:messages) |> elem(1)

  defn countdown(n) do
    while {n, total = 0}, n > 0 do
      n = if rem(n, 2) == 0, do: hook(n, :even), else: hook(n, :odd)
      {n - 1, total + n}
    end
  end

  test "hooks in branches of a loop run in order, in the caller" do
    {_, total} = compiled(&countdown/1, [3], hooks: %{even: report(:even), odd: report(:odd)})
    assert_same(total, {:s32, {}, [6]})
    assert mailbox() == [odd: [3], even: [2], odd: [1]]
  end

  test "listeners are bound for each call, and a hook without one does not pause" do
    compiled(&countdown/1, [2], hooks: %{even: report(:first)})
    compiled(&countdown/1, [2], hooks: %{even: report(:second)})
    compiled(&countdown/1, [2])
    assert mailbox() == [first: [2], second: [2]]
    refute Tenrec.Compiler.explain(&countdown/1, [2]) =~ "callback"
    assert Tenrec.Compiler.explain(&countdown/1, [2], hooks: %{odd: & &1}) =~ "callback"
  end

  defn with_default(x) do
    %{sum: sum, pair: {a, b}} = hook(%{sum: Nx.sum(x), pair: {x, -x}}, :state, &notify/1)
    sum + a * b
  end

  deftransform(notify(state), do: send(self(), {:default, state}))

  test "a hook gets its container, and a listener replaces its default" do
    x = Nx.vectorize(Nx.tensor([[1, 2]]), :batch)
    assert_same(compiled(&with_default/1, [x]), Nx.vectorize(Nx.tensor([[2, -1]]), :batch))
    assert_received {:default, state}
    assert_same(state, %{sum: Nx.sum(x), pair: {x, Nx.negate(x)}})

    compiled(&with_default/1, [x], hooks: %{state: fn _ -> send(self(), :listener) end})
    assert mailbox() == [:listener]
  end

  defn fill(x) do
    while x, i <- 0..2 do
      hook(Nx.put_slice(x, [i], Nx.tensor([9])), :step)
    end
  end

  test "what a hook keeps is not changed by later updates, and freeing it harms nothing" do
    compiled(&fill/1, [Nx.iota({3})], hooks: %{step: &send(self(), &1)})
    assert Enum.map(mailbox(), &Nx.to_list/1) == [[9, 1, 2], [9, 9, 2], [9, 9, 9]]

    result = compiled(&fill/1, [Nx.iota({3})], hooks: %{step: &Nx.backend_deallocate/1})
    assert_same(result, {:s32, {3}, [9, 9, 9]})
  end

  test "a hook's exception or throw reaches the caller" do
    assert_raise RuntimeError, "no", fn ->
      compiled(&fill/1, [Nx.iota({3})], hooks: %{step: fn _ -> raise "no" end})
    end

    assert catch_throw(compiled(&fill/1, [Nx.iota({3})], hooks: %{step: fn _ -> throw(:up) end})) ==
             :up
  end

  # Later versions of Nx have no tokens.
  if macro_exported?(Code.ensure_loaded!(Nx.Defn.Kernel), :hook_token, 3) or
       function_exported?(Nx.Defn.Kernel, :hook_token, 3) do
    test "a token's hooks run though their values are unused" do
      kernel = Function.identity(Nx.Defn.Kernel)

      fun = fn x ->
        {token, _} = kernel.hook_token(kernel.create_token(), Nx.add(x, 1), :first)
        {token, _} = kernel.hook_token(token, Nx.add(x, 2), :second)
        kernel.attach_token(token, x)
      end

      result = compiled(fun, [5], hooks: %{first: report(:first), second: report(:second)})
      assert_same(result, {:s32, {}, [5]})
      assert mailbox() == [first: [6], second: [7]]
    end
  end

  def split({x, y}, options) do
    total = Nx.to_number(x) + Nx.to_number(y) * options[:scale]
    %{host: Nx.tensor(total, backend: Nx.BinaryBackend), same: x}
  end

  defn calls_back(x) do
    while x, i <- 1..3 do
      %{host: host, same: same} =
        Nx.runtime_call(%{host: x, same: x}, {x, i}, [scale: 10], &split/2)

      host + same
    end
  end

  test "runtime_call inside a loop" do
    assert_same(compiled(&calls_back/1, [1]), {:s32, {}, [118]})
  end

  def wrong_shape(_x, _options), do: Nx.iota({7})

  test "a runtime_call that breaks its template raises" do
    assert_raise RuntimeError, ~r/match the given output template/, fn ->
      compiled(&Nx.runtime_call(&1, &1, [], fn x, options -> wrong_shape(x, options) end), [1])
    end
  end
end
