defmodule Tenrec.Alarms do
  @moduledoc false

  # While the engine is busy it sends this process an alarm, on which it has each scheduler that is
  # awake look at its timers. See `native/nif/src/alarm.rs`.
  #
  # A reference names the scheduler that made it, and only that one can cancel a timer by it. So
  # cancelling wakes that scheduler, though there is no such timer. A process that stayed bound to
  # each would do too, but would hang the VM's shutdown once its scheduler went offline.

  use GenServer

  alias Tenrec.Native

  # Only an option that `spawn_opt`'s type leaves out starts a process on a given scheduler.
  @dialyzer {:nowarn_function, reference_from: 1, one_each: 1}

  @typep references :: %{pos_integer() => reference()}

  @spec start_link(term()) :: GenServer.on_start()
  def start_link(_options), do: GenServer.start_link(__MODULE__, [], name: __MODULE__)

  @impl true
  @spec init([]) :: {:ok, references()}
  def init([]) do
    :ok = Native.set_alarm()
    {:ok, one_each(%{})}
  end

  @impl true
  @spec handle_info({:alarm, [pos_integer()]}, references()) :: {:noreply, references()}
  def handle_info({:alarm, awake}, references) do
    :ok = Native.set_alarm()

    for {_, reference} <- Map.take(references, awake),
        do: :erlang.cancel_timer(reference, async: true, info: false)

    {:noreply, one_each(references)}
  end

  # Schedulers may have come online.
  defp one_each(known) do
    new = (map_size(known) + 1)..System.schedulers_online()//1
    Enum.into(new, known, &{&1, reference_from(&1)})
  end

  defp reference_from(scheduler) do
    parent = self()

    report = fn ->
      :ok = Native.watch_scheduler(scheduler)
      send(parent, {self(), make_ref()})
    end

    pid = Process.spawn(report, scheduler: scheduler)

    receive do
      {^pid, reference} -> reference
    end
  end
end
