defmodule Tenrec.Safety.NodesTest do
  use ExUnit.Case

  import Tenrec.Test.Peers
  import Tenrec.Test.Safety

  @moduletag timeout: 300_000

  test "when one of two serving nodes dies under load, every request is still answered" do
    [{client, _}, {doomed, doomed_node}, {_, survivor} = other] = peers = cluster(3)
    for {peer, _} <- peers, do: eval(peer, ~s|Code.require_file("examples/cluster.exs"); :ok|)

    for peer <- [doomed, elem(other, 0)],
        do: eval(peer, "{:ok, pid} = Cluster.serve(); Process.unlink(pid)")

    servings = fn -> length(call(client, :pg, :get_members, [Nx.Serving.PG, Cluster])) end
    assert eventually(fn -> servings.() == 2 end)

    assert requests(client, 100) |> Map.keys() |> Enum.sort() ==
             Enum.sort([doomed_node, survivor])

    # The node halts when its twentieth batch has run, with those requests unanswered.
    eval(doomed, """
    batches = :atomics.new(1, [])
    halt = fn _, _, _, _ -> :atomics.add_get(batches, 1, 1) == 20 and :erlang.halt() end
    :telemetry.attach(:halt, [:tenrec, :run], halt, nil)
    """)

    Process.unlink(doomed)
    answered = requests(client, 600)
    assert answered[doomed_node] in 1..(19 * 8)
    assert answered[doomed_node] + answered[survivor] == 600
    assert call(client, Node, :list, []) == [survivor]
    assert requests(client, 100) == %{survivor => 100}
  end

  test "a handle from another node says what to use, and what it says works" do
    [{here, _}, {_, there}] = cluster(2)

    [eager, compiled, read, serialized] =
      eval(
        here,
        """
        tensor = Nx.iota({3}, backend: Tenrec.Backend)

        for fun <- [&Nx.sum/1, Nx.Defn.jit(&Nx.sum/1, compiler: Tenrec.Compiler), &Nx.to_list/1] do
          {:badrpc, {:EXIT, {%ArgumentError{message: message}, _}}} =
            :rpc.call(there, :erlang, :apply, [fun, [tensor]])

          message
        end ++ [Nx.to_list(:erpc.call(there, Nx, :deserialize, [Nx.serialize(tensor)]))]
        """,
        there: there
      )

    for message <- [eager, compiled, read],
        do: assert(message =~ ~r/Nx.backend_copy.*Nx.serialize/)

    assert serialized == [0, 1, 2]
  end

  # How many right answers each node gave.
  defp requests(client, count) do
    source = """
    ask = fn i ->
      {node, scores} = Cluster.predict(Nx.tensor([i, 0.0, 0, 1], backend: Tenrec.Backend))
      true = Nx.to_list(scores) == [9, i + 10, 2 * i + 11]
      node
    end

    1..count
    |> Task.async_stream(ask, max_concurrency: 16, timeout: :infinity)
    |> Enum.frequencies_by(fn {:ok, node} -> node end)
    """

    eval(client, source, count: count)
  end
end
