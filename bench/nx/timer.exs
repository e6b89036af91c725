defmodule Bench.Timer do
  @moduledoc "Times a job by the same steps as `peers/job.py`."

  # Shorter calls are timed in batches, or the clock would be most of the figure.
  @short_seconds 1.0e-4
  @batch_seconds 2.0e-3
  # The same for queued work, whose wait would be.
  @short_queued_seconds 5.0e-3
  @queued_batch_seconds 1.0e-2
  # Longer calls need no warming up.
  @long_seconds 0.4

  @doc "Returns the milliseconds that it took, and the answer."
  def first_run(job) do
    {microseconds, result} = :timer.tc(fn -> finish(job, 1) end)
    {microseconds / 1000, job.answer.(result)}
  end

  @doc "The median milliseconds of a call."
  def turn(job, seconds) do
    warm = Enum.min(samples(job, 1, seconds / 4))
    short = if job.wait, do: @short_queued_seconds, else: @short_seconds
    length = if job.wait, do: @queued_batch_seconds, else: @batch_seconds
    batch = if warm < short, do: trunc(length / warm), else: 1
    1000 * if(warm > @long_seconds, do: warm, else: median(samples(job, batch, seconds)))
  end

  defp samples(job, batch, seconds), do: collect([], job, batch, now() + seconds)

  defp collect(samples, job, batch, deadline) do
    if samples == [] or now() < deadline,
      do: collect([sample(job, batch) | samples], job, batch, deadline),
      else: samples
  end

  defp sample(job, batch) do
    # Python frees the last result off the clock too. Destructors run once the process yields.
    :erlang.garbage_collect()
    :erlang.yield()

    start = now()
    finish(job, batch)
    (now() - start) / batch
  end

  defp finish(job, count) do
    result = repeat(job.run, count)
    if job.wait, do: job.wait.()
    result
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
