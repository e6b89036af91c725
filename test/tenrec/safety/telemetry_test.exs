defmodule Tenrec.Safety.TelemetryTest do
  use Tenrec.Test.Case

  import Tenrec.Test.{Safety, Workloads}

  test "a function misses the cache and compiles once, and reports every run" do
    thrice = fn ->
      Tenrec.Compiler.clear_cache()
      for _ <- 1..3, do: compiled(&Nx.exp/1, [Nx.iota({4})])
    end

    key = %{key: {Nx, :exp, 1}}
    assert events([:cache, :miss], thrice) == [{%{count: 1}, key}]
    assert [{%{trace_duration: _, duration: _, bytes: bytes}, ^key}] = events([:compile], thrice)
    assert bytes > 0
    assert [_, _, {%{duration: _, kernels: 1, bytes_copied: 0}, ^key}] = events([:run], thrice)
  end

  test "a transfer reports its bytes" do
    x = Nx.iota({100}, backend: {Tenrec.Backend, device: :cpu})

    assert events([:transfer], fn -> Nx.backend_transfer(x) end) ==
             [{%{bytes: 400}, %{from: :cpu, to: Nx.BinaryBackend}}]
  end

  test "collections report why they ran" do
    x = megabytes(16)
    baseline()

    keep = fn -> for _ <- 1..8, do: Nx.negate(x) end

    assert [{%{active: active, freed: _}, %{reason: :growth}} | _] =
             with_large_heap(fn -> events([:memory, :collect], keep) end)

    assert active >= 96 * 1024 * 1024
    too_large = fn -> catch_error(Nx.iota({2 ** 50})) end
    assert [{_, %{reason: :out_of_memory}}] = events([:memory, :collect], too_large)
  end

  test "small eager ops emit nothing" do
    x = Nx.iota({8})
    sums = fn -> for _ <- 1..100, do: Nx.to_number(Nx.sum(Nx.add(x, 1))) end

    for event <- [[:run], [:compile], [:cache, :miss], [:memory, :collect]],
        do: assert(events(event, sums) == [])
  end

  defp events(event, fun), do: elem(with_events([:tenrec | event], fun), 1)
end
