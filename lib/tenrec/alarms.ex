defmodule Tenrec.Alarms do
  @moduledoc false

  # A process on each scheduler, which the engine wakes while it is busy so that the scheduler
  # looks at its timers. See `native/nif/src/alarm.rs`.

  use Task, restart: :permanent

  alias Tenrec.Native

  # Only an option that `spawn_opt`'s type leaves out binds a process to a scheduler.
  @dialyzer {:nowarn_function, start_link: 1, bind_sleepers: 0, sleep: 0}

  @spec start_link(term()) :: {:ok, pid()}
  def start_link(_options), do: Task.start_link(&bind_sleepers/0)

  defp bind_sleepers do
    for scheduler <- 1..:erlang.system_info(:schedulers),
        do: Process.spawn(&sleep/0, [:link, scheduler: scheduler])

    Process.sleep(:infinity)
  end

  defp sleep do
    :ok = Native.set_alarm()

    receive do
      :alarm -> sleep()
    end
  end
end
