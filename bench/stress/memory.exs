defmodule Stress.Memory do
  @moduledoc "Resident memory in loops, and time and memory at large sizes."

  import Stress.Probe
  import Tenrec.Test.{Safety, Workloads}

  @spec loops() :: list()
  def loops do
    x = megabytes(16)

    for mode <- modes(), {name, step} <- temporaries(mode) do
      grown = with_large_heap(fn -> loop_growth(step, x) end)
      row("#{mode}: growth in 300 steps of 16 MB #{name}", grown, "MB", 256)
    end
  end

  defp loop_growth(step, x), do: growth(fn -> for _ <- 1..300, do: step.(x) end)

  # Both sizes are beyond the processor's caches. Sorting is allowed its logarithm.
  @spec scaling() :: list()
  def scaling do
    for mode <- modes(), {name, prepare} <- jobs() do
      [{time, bytes}, {more_time, more_bytes}] = for n <- [32, 320], do: cost(mode, prepare.(n))

      [
        row("#{mode}: #{name} at ten times 32 MB, time", more_time / time, "times", 20),
        row("#{mode}: #{name} at ten times 32 MB, memory", more_bytes / bytes, "times", 11)
      ]
    end ++ [compiling()]
  end

  defp jobs do
    rows = &Nx.reshape(Nx.sin(megabytes(&1)), {:auto, 256})
    shuffled = &Nx.remainder(Nx.multiply(Nx.iota({&1 * 1024}, type: :s64), 7919), &1 * 1024)

    [
      softmax:
        &{fn x -> Nx.divide(Nx.exp(x), Nx.sum(Nx.exp(x), axes: [1], keep_axes: true)) end,
         [rows.(&1)]},
      matmul: &{fn x -> Nx.dot(x, x[0..255]) end, [rows.(&1)]},
      take: &{fn x, at -> Nx.take(x, at) end, [rows.(&1), shuffled.(&1)]},
      sort: &{fn x -> Nx.sort(Nx.flatten(x)) end, [rows.(&1)]}
    ]
  end

  defp cost(mode, {fun, args}) do
    run = fn -> Nx.backend_deallocate(apply(in_mode(fun, mode), args)) end
    base = baseline()
    run.()
    bytes = memory().peak - base
    {Enum.min(for _ <- 1..3, do: milliseconds(run)), bytes}
  end

  defp compiling do
    [time, more_time] =
      for steps <- [1000, 10_000] do
        chain = &Enum.reduce(1..steps, &1, fn i, x -> Nx.dot(Nx.sin(Nx.add(x, i)), x) end)
        run = fn -> in_mode(chain, :compiled, cache: false).(Nx.iota({16, 16}, type: :f32)) end
        Enum.min(for _ <- 1..3, do: milliseconds(run))
      end

    row("compiling ten times 3,000 ops, time", more_time / time, "times", 20)
  end

  @spec large() :: list()
  def large do
    for mode <- modes() do
      grown = growth(fn -> {same, same} = beyond_32_bits(mode) end)
      row("#{mode}: right answers from 2^31 elements (2,048 MB), growth", grown, "MB", 2200)
    end
  end
end
