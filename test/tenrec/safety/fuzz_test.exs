defmodule Tenrec.Safety.FuzzTest do
  use ExUnit.Case

  alias Tenrec.Test.Fuzzer

  @moduletag timeout: :infinity

  test "no op, graph or term crashes the VM, panics or outlives its caller" do
    {answers, faults} = Fuzzer.run(seeds())
    if setting("TENREC_FUZZ_SECONDS"), do: IO.puts("\nFuzzer: #{inspect(answers)}")

    assert faults == []
    for kind <- [:run, :compile, :start, :to_binary, :argument], do: assert(answers[kind] > 100)
  end

  defp seeds do
    seeds = Stream.iterate(setting("TENREC_FUZZ_SEED") || 0, &(&1 + 1))

    if seconds = setting("TENREC_FUZZ_SECONDS") do
      deadline = System.monotonic_time(:second) + seconds
      File.mkdir_p!("tmp")

      # If the VM dies, this file names the trial that killed it.
      seeds
      |> Stream.take_while(fn _ -> System.monotonic_time(:second) <= deadline end)
      |> Stream.each(&File.write!("tmp/fuzz_seed", "#{&1}\n"))
    else
      Stream.take(seeds, 500)
    end
  end

  defp setting(name) do
    case Integer.parse(System.get_env(name, "")) do
      {n, ""} when n >= 0 -> n
      _ -> if System.get_env(name), do: flunk("#{name} must be a non-negative integer")
    end
  end
end
