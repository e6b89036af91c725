defmodule Bench.Timer do
  @moduledoc "Times a job by the same steps as `peers/job.py`."

  # Shorter calls are timed in batches, or the clock would be most of the figure.
  @short_seconds 1.0e-4
  @batch_seconds 2.0e-3

  @doc "Returns the timing and the answer."
  def measure(job, seconds) do
    start = now()
    result = job.run.()
    first = now() - start
    answer = job.answer.(result)

    warm = if first > seconds / 5, do: first, else: Enum.min(samples(job.run, 1, seconds / 5))
    batch = if warm < @short_seconds, do: trunc(@batch_seconds / warm), else: 1
    samples = samples(job.run, batch, seconds)
    {%{ms: median(samples) * 1000, samples: length(samples), first_ms: first * 1000}, answer}
  end

  defp samples(run, batch, seconds) do
    start = now()
    collect([sample(run, batch)], run, batch, seconds, start)
  end

  defp collect(samples, run, batch, seconds, start) do
    budget = if match?([_, _, _ | _], samples), do: seconds, else: 2 * seconds

    if now() - start < budget,
      do: collect([sample(run, batch) | samples], run, batch, seconds, start),
      else: samples
  end

  defp sample(run, batch) do
    # Python frees the last result off the clock too. Destructors run once the process yields.
    :erlang.garbage_collect()
    :erlang.yield()

    start = now()
    repeat(run, batch)
    (now() - start) / batch
  end

  defp repeat(run, 1), do: run.()

  defp repeat(run, count) do
    run.()
    repeat(run, count - 1)
  end

  defp median(samples) do
    sorted = Enum.sort(samples)
    last = length(sorted) - 1
    (Enum.at(sorted, div(last, 2)) + Enum.at(sorted, div(last + 1, 2))) / 2
  end

  defp now, do: System.monotonic_time(:nanosecond) / 1.0e9
end
