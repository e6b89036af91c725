defmodule Bench.Packages do
  @moduledoc "Loads packages as a project that depends on them would have them."

  alias Tenrec.Test.Packages

  @spec load!([atom()]) :: :ok
  def load!(apps) do
    Packages.load!(apps)
    if Mix.Project.config()[:consolidate_protocols], do: :ok, else: consolidate()
  end

  # Mix does this only for dependencies. Without it, each call with a struct such as Axon's
  # model state searches the disk for a module.
  defp consolidate do
    paths = :code.get_path()

    for protocol <- Protocol.extract_protocols(paths) do
      {:ok, binary} = Protocol.consolidate(protocol, Protocol.extract_impls(protocol, paths))
      :code.purge(protocol)
      {:module, _} = :code.load_binary(protocol, :code.which(protocol), binary)
    end

    :ok
  end
end
