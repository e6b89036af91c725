defmodule Tenrec.Collector do
  @moduledoc false

  # The VM does not see the memory behind a handle, so each process counts what it was given
  # and collects its own garbage in step.

  alias Tenrec.{Native, Telemetry}

  # The VM counts the handle itself, which is about this large.
  @negligible 128
  @minor_bytes 8 * 1024 * 1024
  @major_bytes 96 * 1024 * 1024

  @young :"$tenrec_young_bytes"
  @old :"$tenrec_old_bytes"

  @doc "Counts native bytes that the calling process now keeps alive."
  @spec charge(non_neg_integer()) :: :ok
  def charge(bytes) when bytes <= @negligible, do: :ok

  def charge(bytes) do
    young = Process.get(@young, 0) + bytes

    if young < @minor_bytes do
      Process.put(@young, young)
      :ok
    else
      minor(young)
    end
  end

  # A full sweep copies the whole heap, so it waits until minor ones have failed to keep up.
  defp minor(young) do
    Process.put(@young, 0)
    sweep(:minor)
    active = active_bytes()
    {given, lowest} = Process.get(@old, {0, max(active - young, 0)})
    {given, lowest} = {given + young, min(lowest, active)}

    if min(given, active - lowest) >= @major_bytes do
      collect(:growth)
    else
      Process.put(@old, {given, lowest})
      :ok
    end
  end

  @doc "Frees every array that the calling process has let go of."
  @spec collect(:growth | :out_of_memory) :: :ok
  def collect(reason) do
    before = active_bytes()
    sweep(:major)
    :ok = Native.tidy(false)
    active = active_bytes()
    Process.put(@old, {0, active})
    measurements = %{active: active, freed: max(before - active, 0)}
    Telemetry.execute([:memory, :collect], measurements, %{reason: reason})
  end

  # Destructors run only once the process has left its scheduler.
  defp sweep(type) do
    :erlang.garbage_collect(self(), type: type)
    :erlang.yield()
  end

  defp active_bytes, do: Enum.sum_by(Native.memory_stats(), fn {_, stats} -> stats.active end)
end
