defmodule Tenrec.Application do
  @moduledoc false

  use Application

  @impl true
  @spec start(Application.start_type(), term()) :: Supervisor.on_start()
  def start(_type, _args) do
    children = [Tenrec.Alarms, Tenrec.Reloads, Tenrec.Cache]
    Supervisor.start_link(children, strategy: :one_for_one, name: Tenrec.Supervisor)
  end
end
