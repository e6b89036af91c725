defmodule Tenrec.Collector do
  @moduledoc false

  # The VM does not see the memory behind a handle, so each process counts what it was given
  # and collects its own garbage in step.

  alias Tenrec.{Native, Telemetry}

  # The VM counts the handle itself, which is about this large.
  @negligible 128
  @minor_bytes 8 * 1024 * 1024
  # Buffers that are freed this soon are reused while the core's own cache still holds them.
  @cached_bytes 384 * 1024
  @major_bytes 96 * 1024 * 1024
  # Copying a word of the heap takes a small share of the time that filling so many bytes does.
  @bytes_per_word 2048

  @window :"$tenrec_window"
  @room :"$tenrec_room"
  @old :"$tenrec_old_bytes"
  @pace :"$tenrec_pace"

  @compile {:inline, count: 2}

  @doc "Counts native bytes that the calling process now keeps alive."
  @spec charge(non_neg_integer()) :: :ok
  def charge(bytes) when bytes <= @negligible, do: :ok

  def charge(bytes) do
    case :erlang.get(@room) do
      :undefined -> count(@minor_bytes, bytes)
      room -> count(room, bytes)
    end
  end

  # The room is what is left of the window. Small ops come here, so it takes no heap and no hashing.
  defp count(room, bytes) when bytes >= room, do: overflow(room, bytes)

  defp count(room, bytes) do
    :erlang.put(@room, room - bytes)
    :ok
  end

  defp overflow(room, bytes) do
    window = Process.get(@window, @minor_bytes)
    young = window - room + bytes

    {window, young} =
      if young < @minor_bytes and bytes > 2 * @cached_bytes,
        do: {window, young},
        else: {catch_up(young, window), 0}

    Process.put(@window, window)
    Process.put(@room, window - young)
    :ok
  end

  # A full sweep copies the whole heap, so a large one waits until minor sweeps have failed to
  # keep up. Those miss much in a small heap, where the VM's own sweeps soon promote an array.
  defp catch_up(young, window) do
    started = :os.perf_counter()
    {given, lowest, piled} = Process.get(@old, {0, nil, 0})
    {:total_heap_size, words} = Process.info(self(), :total_heap_size)

    if piled + young >= words * @bytes_per_word,
      do: major(:growth, tidy?: false),
      else: minor(given + young, lowest)

    next_window(window, Native.active_bytes(), started)
  end

  defp minor(given, lowest) do
    sweep(:minor)
    active = Native.active_bytes()
    lowest = min(lowest || max(active - given, 0), active)
    piled = min(given, active - lowest)

    if piled >= @major_bytes,
      do: collect(:growth),
      else: Process.put(@old, {given, lowest, piled})
  end

  # Early sweeps promote what is alive to the old heap, so they go on only while nothing piles
  # up there, and while they take a small share of the time.
  defp next_window(window, active, started) do
    ended = :os.perf_counter()
    {before, since} = Process.put(@pace, {active, ended}) || {0, started}

    cond do
      active > before -> @minor_bytes
      4 * (ended - started) > started - since -> min(2 * window, @minor_bytes)
      true -> max(div(window, 2), @cached_bytes)
    end
  end

  @doc "Frees every array that the calling process has let go of."
  @spec collect(:growth | :out_of_memory) :: :ok
  def collect(reason), do: major(reason, tidy?: true)

  defp major(reason, tidy?: tidy?) do
    before = Native.active_bytes()
    sweep(:major)
    if tidy?, do: :ok = Native.tidy(false)
    active = Native.active_bytes()
    Process.put(@old, {0, active, 0})
    measurements = %{active: active, freed: max(before - active, 0)}
    Telemetry.execute([:memory, :collect], measurements, %{reason: reason})
  end

  # Destructors run only once the process has left its scheduler.
  defp sweep(type) do
    :erlang.garbage_collect(self(), type: type)
    :erlang.yield()
  end
end
