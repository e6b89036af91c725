defmodule Stress.Soak do
  @moduledoc "An eager and a compiled serving under clients that check their answers, or are killed."

  import Stress.Probe
  import Tenrec.Test.Workloads

  alias Tenrec.Test.Case

  @width 512
  @clients 8

  @spec run(pos_integer()) :: list()
  def run(minutes) do
    for mode <- modes(), do: {:ok, _} = serve(mode)
    served = :counters.new(1, [])
    clients = for _ <- 1..@clients, do: client(served)

    {samples, clients} =
      Enum.map_reduce(1..(minutes * 60), clients, fn _, [oldest | rest] ->
        Process.sleep(1000)
        stop(oldest)
        {resident(), rest ++ [client(served)]}
      end)

    Enum.each(clients, &stop/1)
    # The first fifth is for the VM's allocators and the buffer cache to settle.
    [_, early, _, _, late] = samples |> Enum.chunk_every(minutes * 12) |> Enum.map(&median/1)

    [
      row(
        "soak: requests answered in #{minutes} minutes",
        :counters.get(served, 1) / 1000,
        "thousand"
      ),
      row("soak: resident, median of the second fifth", early, "MB"),
      row("soak: resident, median of the last fifth", late, "MB", round(early) + 32),
      row("soak: resident, most", Enum.max(samples), "MB")
    ]
  end

  defp serve(mode) do
    weights = Nx.eye(@width, type: :f32)
    stream = Tenrec.Stream.new(device: Case.device())
    model = in_mode(&(&1 |> Nx.dot(&2) |> Nx.max(0) |> Nx.dot(&2)), mode, stream: stream)
    # Batches come in every size, so programs and buffers of many sizes are in use.
    serving = Nx.Serving.new(fn _ -> &model.(Nx.Defn.jit_apply(fn x -> x end, [&1]), weights) end)
    Nx.Serving.start_link(serving: serving, name: mode, batch_size: 64, batch_timeout: 2)
  end

  defp client(served), do: spawn_link(fn -> ask(served) end)

  defp ask(served) do
    {rows, value} = {Enum.random(1..48), Enum.random(1..9)}
    input = Nx.add(Nx.broadcast(0.0, {rows, @width}), value)
    output = Nx.Serving.batched_run(Enum.random(modes()), Nx.Batch.concatenate([input]))
    true = Nx.to_number(Nx.sum(output)) == rows * @width * value
    :counters.add(served, 1, 1)
    ask(served)
  end

  defp stop(client) do
    Process.unlink(client)
    Process.exit(client, :kill)
  end
end
