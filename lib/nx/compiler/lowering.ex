defmodule Tenrec.Compiler.Lowering do
  @moduledoc false

  # Turns an Nx expression into the flat list of calls that the engine compiles.

  alias Nx.Defn.Expr
  alias Nx.Tensor, as: T
  alias Tenrec.{Calls, Engine}
  alias Tenrec.Compiler.{Callback, Folds, Placement, Steps, Tape}

  @type graph :: %{
          calls: [Engine.call()],
          results: Engine.call(),
          used: [non_neg_integer()],
          callbacks: [Callback.t()]
        }

  @doc "Lowers a function's outputs. `used` lists the positions of the arguments that it reads."
  @spec graph([T.t()], [atom()]) :: graph()
  def graph(outputs, hooks) do
    steps = Steps.collect(outputs, hooks)
    used = Enum.sort(Map.new(for {_id, [spec], {:parameter, i}} <- steps, do: {i, spec}))

    {parameters, tape} =
      Enum.map_reduce(used, %Tape{}, fn {position, spec}, tape ->
        {[value], tape} = Tape.push(tape, {:parameter, [spec], []}, 1)
        {{position, value}, tape}
      end)

    {results, tape} = lower(tape, steps, outputs, Map.new(parameters), hooks)

    %{
      calls: Enum.reverse(tape.calls),
      results: {:tuple, [], results},
      used: Enum.map(used, &elem(&1, 0)),
      callbacks: Enum.reverse(tape.callbacks)
    }
  end

  # Nodes without parameters may appear in several scopes, so each scope has values of its own.
  defp closed(tape, outputs, args, hooks) do
    parameters = args |> Enum.with_index(&{&2, &1}) |> Map.new()
    lower(tape, Steps.collect(outputs, hooks), outputs, parameters, hooks)
  end

  defp lower(tape, steps, outputs, parameters, hooks) do
    scope = %{regions: Placement.place(steps, outputs), parameters: parameters, hooks: hooks}
    {values, tape} = region({%{}, tape}, :root, scope)
    {operands(outputs, values), tape}
  end

  defp region(state, region, scope),
    do: scope.regions |> Map.get(region, []) |> Enum.reduce(state, &step(&1, &2, scope))

  defp step({:defer, {id, specs, action}}, {values, tape}, scope) do
    # The engine tells deferred blocks apart by their results, so each needs at least one.
    {specs, spare} =
      if specs == [], do: {[{{:u, 8}, {}}], [Engine.full(0, {:u, 8}, {})]}, else: {specs, []}

    {[first | _], tape} = Tape.push(tape, {:defer, [specs], []}, length(specs))
    {inner, tape} = region({values, tape}, {:deferred, id}, scope)
    {results, tape} = act(action, {id, specs}, inner, tape, scope)
    forced = for i <- 0..(length(specs) - 1), do: {:elem, [i], [{:force, [], [first]}]}
    {Map.put(values, id, forced), Tape.mark(tape, :end_defer, results ++ spare)}
  end

  defp step({id, specs, action}, {values, tape}, scope) do
    {results, tape} = act(action, {id, specs}, values, tape, scope)
    {Map.put(values, id, results), tape}
  end

  defp act({:call, call}, {_id, specs}, values, tape, _scope),
    do: Tape.push(tape, Calls.resolve(call, &operand(&1, values)), length(specs))

  defp act({:parameter, position}, _node, _values, tape, scope),
    do: {[Map.fetch!(scope.parameters, position)], tape}

  defp act({:elem, tuple, index}, _node, values, tape, _scope),
    do: {[tuple |> results(values) |> Enum.fetch!(index)], tape}

  defp act({:pass, data, first, hooks}, _node, values, tape, _scope) do
    # What was deferred may hold hooks, which must run even though nothing reads its value.
    forced =
      for {:elem, _, _} = forced <- Enum.flat_map(first ++ data, &results(&1, values)), do: forced

    {_, tape} = Tape.push(tape, {:tuple, [], forced}, length(forced))

    tape =
      Enum.reduce(hooks, tape, fn {callback, shown}, tape ->
        tape |> Tape.callback(callback, operands(shown, values), []) |> elem(1)
      end)

    {operands(data, values), tape}
  end

  defp act({:runtime_call, args, callback, _outputs}, {_id, specs}, values, tape, _scope),
    do: Tape.callback(tape, callback, operands(args, values), specs)

  defp act({:cond, clauses, otherwise}, {id, _specs}, values, tape, scope),
    do: branch(Enum.with_index(clauses), otherwise, id, {values, tape}, scope)

  # In the loops that `grad` makes, the body may change the types of the state.
  defp act({:while, initial, test, body}, _node, values, tape, scope) do
    wide = Enum.zip_with(initial, body, &%{type: Nx.Type.merge(&1.type, &2.type)})
    first = typed(operands(initial, values), wide)
    {state, tape} = Tape.push(tape, {:loop, [], first}, length(first))
    {test, tape} = closed(tape, [test], state, scope.hooks)
    {next, tape} = tape |> Tape.mark(:test, test) |> closed(body, state, scope.hooks)
    {last, tape} = Tape.push(tape, {:end_loop, [], typed(next, wide)}, length(next))
    Tape.push(tape, {:tuple, [], typed(last, initial)}, length(last))
  end

  defp act({:inline, args, body}, _node, values, tape, scope),
    do: closed(tape, body, operands(args, values), scope.hooks)

  defp act({:fold, op, out, args, body}, _node, values, tape, scope) do
    apply_body = &closed(&1, [body], &2, scope.hooks)
    Folds.lower(tape, {op, out, args, body}, &operand(&1, values), apply_body)
  end

  defp branch([], otherwise, _id, {values, tape}, _scope),
    do: {typed(operands(otherwise, values), otherwise), tape}

  defp branch([{{test, taken}, index} | clauses], otherwise, id, {values, tape}, scope) do
    tape = Tape.mark(tape, :if, [operand(test, values)])
    {inner, tape} = region({values, tape}, {:then, id, index}, scope)
    tape = Tape.mark(tape, :else, typed(operands(taken, inner), otherwise))
    state = region({values, tape}, {:else, id, index}, scope)
    {results, tape} = branch(clauses, otherwise, id, state, scope)
    Tape.push(tape, {:end_if, [], results}, length(results))
  end

  defp typed(operands, templates),
    do: Enum.zip_with(operands, templates, &{:as_type, [&2.type], [&1]})

  defp operands(tensors, values), do: Enum.map(tensors, &operand(&1, values))
  defp operand(tensor, values), do: hd(results(tensor, values))

  defp results(tensor, values) do
    case Steps.source(tensor) do
      %T{data: %Expr{op: :constant, args: args}} = out ->
        [Calls.op(:constant, Nx.devectorize(out), args)]

      %T{data: %Expr{id: id}} ->
        Map.fetch!(values, id)
    end
  end
end
