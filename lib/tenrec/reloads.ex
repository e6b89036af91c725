defmodule Tenrec.Reloads do
  @moduledoc false

  # Notices that loaded code was replaced, as IEx, Livebook and hot upgrades do. A traced function
  # may have called any module, so any replacement makes every compiled program suspect.
  #
  # The VM announces no reloads, but they all pass through the code server. Modules are compared
  # only once that process has done some work, so a quiet node pays for two lookups.

  use Agent

  @spec start_link(term()) :: Agent.on_start()
  def start_link(_options) do
    init = fn ->
      __MODULE__ = :ets.new(__MODULE__, [:named_table, read_concurrency: true])
      true = :ets.insert(__MODULE__, {:seen, nil, System.unique_integer()})
      %{}
    end

    Agent.start_link(init, name: __MODULE__)
  end

  @doc "A number that changes when a module that an earlier call saw is replaced or deleted."
  @spec generation() :: integer()
  def generation do
    with {:outdated, _work, _generation} <- status(),
         do: Agent.get_and_update(__MODULE__, &compare/1, :infinity)
  end

  defp status do
    work = Process.info(Process.whereis(:code_server), :reductions)

    case :ets.lookup(__MODULE__, :seen) do
      [{:seen, ^work, generation}] -> generation
      [{:seen, _less, generation}] -> {:outdated, work, generation}
    end
  end

  defp compare(known) do
    case status() do
      {:outdated, work, generation} ->
        digests = Map.new(:erlang.loaded(), &{&1, digest(&1)})
        kept? = Enum.all?(known, fn {module, md5} -> md5 in [nil, digests[module]] end)
        generation = if kept?, do: generation, else: System.unique_integer()
        true = :ets.insert(__MODULE__, {:seen, work, generation})
        {generation, digests}

      generation ->
        {generation, known}
    end
  end

  # Unlike `module.module_info/1`, this does not load a deleted module again.
  defp digest(module) do
    :erlang.get_module_info(module, :md5)
  rescue
    ArgumentError -> nil
  end
end
