# Serves one model from several nodes with Nx.Serving, and survives the loss of some.
#
#     iex --sname a -S mix run examples/cluster.exs    # then: Cluster.serve()
#     iex --sname b -S mix run examples/cluster.exs    # then: Cluster.serve()
#     iex --sname client -S mix run examples/cluster.exs
#
# On the client, where HOST is the name in its prompt:
#
#     Enum.map([:a@HOST, :b@HOST], &Node.connect/1)
#     Cluster.predict(Nx.tensor([1.0, 2.0, 3.0, 4.0]))

defmodule Cluster do
  import Nx.Defn

  @batch_size 8

  @doc "Starts this node's copy of the serving. An application would put it in its supervisor."
  @spec serve() :: Supervisor.on_start()
  def serve do
    serving =
      Nx.Serving.new(&load/1, compiler: Tenrec.Compiler)
      |> Nx.Serving.client_preprocessing(&{Nx.Batch.stack([&1]), :ok})
      |> Nx.Serving.client_postprocessing(fn {scores, _metadata}, :ok -> {node(), scores[0]} end)
      # A tensor's memory stays on its node, so the answer leaves as a binary.
      |> Nx.Serving.distributed_postprocessing(fn {node, scores} -> {node, portable(scores)} end)

    Nx.Serving.start_link(
      serving: serving,
      name: __MODULE__,
      batch_size: @batch_size,
      batch_timeout: 5
    )
  end

  @doc "The node that answered, and its scores for four features."
  @spec predict(Nx.Tensor.t(), non_neg_integer()) :: {node(), Nx.Tensor.t()}
  def predict(features, retries \\ 2) do
    Nx.Serving.batched_run({:distributed, __MODULE__}, features, &portable/1)
  catch
    # Nx.Serving forgets a node that is lost, but leaves its requests to the caller.
    :exit, {:noconnection, _} when retries > 0 -> predict(features, retries - 1)
  end

  defp portable(tensor), do: Nx.backend_copy(tensor, Nx.BinaryBackend)

  # Runs on each serving node, so each has the weights in its own memory.
  defp load(options) do
    weights = Nx.iota({4, 3}, type: :f32, backend: Nx.Defn.to_backend(options))
    model = compile(&scores/2, [weights, Nx.template({@batch_size, 4}, :f32)], options)
    &model.(weights, Nx.Batch.pad(&1, @batch_size - &1.size))
  end

  defnp scores(weights, features) do
    Nx.dot(features, weights)
  end
end
