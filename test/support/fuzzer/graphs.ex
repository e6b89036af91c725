defmodule Tenrec.Test.Fuzzer.Graphs do
  @moduledoc "Valid graphs with branches, loops, deferred blocks and callbacks."

  import Tenrec.Test.Fuzzer.Terms

  alias Tenrec.{Engine, Native}
  alias Tenrec.Test.Fuzzer.Calls

  @s32 {:s, 32}

  @doc "A graph's calls, its results, and arguments for it. Callbacks answer with what they get."
  @spec any() :: {[Engine.call()], Engine.call(), Engine.call()}
  def any do
    specs = times(pick(1..3), fn -> {type(), shape()} end)
    empty = %{calls: [], values: [], count: 0}
    graph = Enum.reduce(specs, empty, &push(&2, {:parameter, [&1], []}, [&1]))
    %{calls: calls, values: values} = block(graph, 0)
    results = for {number, _, _} <- [hd(values) | Enum.take_random(values, 2)], do: number
    args = for {type, shape} <- specs, do: Calls.source(type, shape)
    {Enum.reverse(calls), {:tuple, [], results}, {:tuple, [], args}}
  end

  defp block(graph, depth) do
    Enum.reduce(1..pick(1..(10 - 3 * depth)), graph, fn _, graph ->
      if depth < 3 and one_in?(6),
        do:
          construct(pick([:if, :loop, :defer, :callback]), graph, pick(graph.values), depth + 1),
        else: op(graph)
    end)
  end

  # The engine itself tells whether a call is valid and what it returns, from a trial on ones.
  defp op(graph) do
    call = Calls.any(graph.values)

    with {_, handles} <- Native.run_dirty(on_ones(call, graph.values), nil, nil),
         specs = for(handle <- handles, do: spec(Native.describe(handle))),
         true <- Enum.all?(specs, fn {_, shape} -> Enum.product(shape) <= 300_000 end) do
      push(graph, call, specs)
    else
      _ -> graph
    end
  end

  defp spec({type, shape, _device}), do: {type, Tuple.to_list(shape)}

  defp on_ones({op, attributes, operands}, values),
    do: {op, attributes, Enum.map(operands, &on_ones(&1, values))}

  defp on_ones(number, values) do
    {_, type, shape} = List.keyfind(values, number, 0)
    {:full, [1, type, shape], []}
  end

  defp construct(:if, graph, {_, type, shape} = value, depth) do
    test = {:any, [nil, false, {:u, 8}], [elem(pick(graph.values), 0)]}
    {graph, first} = graph |> push({:if, [], [test]}) |> scope(value, depth)
    {graph, second} = graph |> push({:else, [], [first]}) |> scope(value, depth)
    push(graph, {:end_if, [], [second]}, [{type, shape}])
  end

  defp construct(:loop, %{count: counter} = graph, {x, type, shape}, depth) do
    {state, integer} = {[{@s32, []}, {type, shape}], &{:full, [&1, @s32, []], []}}

    {looped, next} =
      graph
      |> push({:loop, [], [integer.(0), x]}, state)
      |> push({:test, [], [{:less, [], [counter, integer.(pick(0..4))]}]})
      |> scope({counter + 1, type, shape}, depth)

    step = {:add, [@s32], [counter, integer.(1)]}
    push(%{looped | values: graph.values}, {:end_loop, [], [step, next]}, state)
  end

  defp construct(:defer, %{count: kept} = graph, {_, type, shape} = value, depth) do
    opened = push(graph, {:defer, [[{type, shape}]], []}, [{type, shape}])
    {graph, result} = scope(%{opened | values: graph.values}, value, depth)
    graph |> push({:end_defer, [], [result]}) |> push({:force, [], [kept]}, [{type, shape}])
  end

  defp construct(:callback, graph, {x, type, shape}, _depth),
    do: push(graph, {:callback, [0, [{type, shape}]], [x]}, [{type, shape}])

  # A block whose values are gone afterwards, and its result, which is like `value`.
  defp scope(graph, {x, type, shape}, depth) do
    inner = block(graph, depth)
    {last, _, _} = Enum.find(inner.values, {x, type, shape}, &(elem(&1, 2) == shape))
    {%{inner | values: graph.values}, {:as_type, [type], [last]}}
  end

  defp push(graph, call, specs \\ []) do
    Enum.reduce(specs, %{graph | calls: [call | graph.calls]}, fn {type, shape}, graph ->
      %{graph | values: [{graph.count, type, shape} | graph.values], count: graph.count + 1}
    end)
  end
end
