defmodule Tenrec.Safety.SharingTest do
  use Tenrec.Test.Case

  import Tenrec.Test.{Safety, Workloads}

  alias Tenrec.{Engine, Native}

  @moduletag timeout: 300_000
  @side 256

  for mode <- [:eager, :compiled] do
    test "#{mode}: 64 processes that use, deallocate and are killed see only clean errors" do
      base = baseline()
      shared = :ets.new(:shared, [:public])
      for slot <- 1..4, do: :ets.insert(shared, {slot, fresh(slot)})
      streams = [Tenrec.Stream.new(device: device()), Tenrec.Stream.new(device: device())]
      outcomes = :counters.new(2, [])
      start = &spawn_monitor(fn -> work(&1, unquote(mode), shared, streams, outcomes) end)
      enough? = fn -> :counters.get(outcomes, 1) > 300 and :counters.get(outcomes, 2) > 5 end

      workers =
        Enum.reduce(65..128, Enum.map(1..64, start), fn seed, [oldest | rest] ->
          Process.sleep(1)
          kill(oldest)
          rest ++ [start.(seed)]
        end)

      assert eventually(enough?)
      Enum.each(workers, &kill/1)
      :ets.delete(shared)
      assert eventually(fn -> idle?() and baseline() < base + 4096 end)
    end

    test "#{mode}: views and binaries outlive their deallocated base" do
      base = Nx.iota({300, 300})
      {view, binary} = {in_mode(&Nx.transpose/1, unquote(mode)).(base), Nx.to_binary(base)}
      assert Nx.backend_deallocate(base) == :ok
      assert Nx.backend_deallocate(base) == :already_deallocated

      # This would reuse the buffer, had it been freed.
      Nx.negate(Nx.iota({300, 300}))
      assert_same(view[[1, 0..2]], {:s32, {3}, [1, 301, 601]})
      assert binary_part(binary, 4, 4) == <<1::32-native>>

      assert_raise ArgumentError, ~r/deallocated/, fn ->
        in_mode(&Nx.sum/1, unquote(mode)).(base)
      end
    end

    test "#{mode}: a handle that outlived its serialized form says what to use" do
      base = baseline()
      saved = Task.await(Task.async(fn -> :erlang.term_to_binary(megabytes(1)) end))
      assert eventually(fn -> memory().active <= base end)
      stale = :erlang.binary_to_term(saved)

      for fun <- [in_mode(&Nx.sum/1, unquote(mode)), &Nx.to_binary/1, &Nx.backend_transfer/1] do
        assert_raise ArgumentError, ~r/Nx.backend_copy.*Nx.serialize/, fn -> fun.(stale) end
      end
    end
  end

  test "a panic becomes an exception with its message, and later calls work" do
    x = Nx.iota({3})

    assert_raise RuntimeError, ~r/^add: .*bug in Tenrec: a drill$/, fn ->
      Engine.ok!(Native.panic(x.data.ref), :add)
    end

    assert_same(Nx.add(x, 1), {:s32, {3}, [1, 2, 3]})
  end

  defp fresh(slot), do: Nx.multiply(Nx.eye(@side, type: :f32), slot)

  defp kill({pid, monitor}) do
    Process.exit(pid, :kill)
    assert_receive {:DOWN, ^monitor, _, _, reason}, 60_000
    assert reason == :killed
  end

  defp work(seed, mode, shared, streams, outcomes) do
    :rand.seed(:exsss, seed)
    forever = Stream.repeatedly(fn -> attempt(mode, shared, Enum.random(1..4)) end)
    run = fn -> Enum.each(forever, &:counters.add(outcomes, &1, 1)) end
    if stream = Enum.at(streams, rem(seed, 3)), do: Tenrec.with_stream(stream, run), else: run.()
  end

  defp attempt(mode, shared, slot) do
    x = :ets.lookup_element(shared, slot, 2)

    if :rand.uniform(10) == 1 do
      Nx.backend_deallocate(x)
      :ets.insert(shared, {slot, fresh(slot)})
    else
      {fun, expected} =
        Enum.random([
          {&Nx.sum(Nx.dot(&1, &1)), @side * slot * slot},
          {&Nx.sum(Nx.sort(Nx.transpose(&1))), @side * slot},
          {&Nx.sum(Nx.put_slice(&1, [0, 0], Nx.f32([[0]]))), (@side - 1) * slot}
        ])

      assert Nx.to_number(in_mode(fun, mode).(x)) == expected
    end

    1
  rescue
    error in ArgumentError ->
      assert error.message =~ "deallocated"
      :ets.insert(shared, {slot, fresh(slot)})
      2
  end
end
