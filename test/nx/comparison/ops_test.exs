Code.require_file("../support/calls.exs", __DIR__)

defmodule Tenrec.Comparison.OpsTest do
  use Tenrec.Test.Case, async: true

  import Tenrec.Test.Draw

  alias Nx.Defn.{Composite, Tree}
  alias Tenrec.Test.{Calls, Oracle}

  @moduletag timeout: :infinity

  @tested_apart ~w(init inspect from_binary to_binary to_batched from_pointer to_pointer
                   backend_copy backend_transfer backend_deallocate triangular_solve)a

  for op <- Calls.names() do
    @tag products: op in [:conv, :dot]
    test "#{op} agrees with BinaryBackend for every type" do
      outcomes = side_by_side(types(), &compare_seeded(unquote(op), &1))
      assert Enum.any?(List.flatten(outcomes), &match?({:compared, _}, &1))
    end
  end

  test "those calls reach every callback and block that computes" do
    reached =
      for op <- Calls.names(),
          type <- [s: 32, f: 32, c: 64],
          {:compared, graph} <- seeded({op, type}, 3, fn -> compare(op, type) end),
          name <- nodes(graph),
          do: name

    blocks =
      for module <- Application.spec(:nx, :modules),
          inspect(module) =~ ~r/^Nx.Block.\w+$/,
          do: module

    callbacks = Keyword.keys(Nx.Backend.behaviour_info(:callbacks))
    assert Enum.reject(callbacks ++ blocks, &(&1 in reached or &1 in @tested_apart)) == []
  end

  defp nodes(graph) do
    Composite.reduce(graph, [], fn %{data: %{op: op, args: args}} = node, names ->
      {_, below} = Tree.apply_args(node, names, &{&1, nodes(&1) ++ &2})
      if op == :block, do: [op, hd(args).__struct__ | below], else: [op | below]
    end)
  end

  defp compare_seeded(op, type), do: seeded({op, type}, 3, fn -> compare(op, type) end)

  defp compare(op, type), do: apply(Oracle, :compare, Tuple.to_list(Calls.draw(op, type)))
end
