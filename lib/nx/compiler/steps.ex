defmodule Tenrec.Compiler.Steps do
  @moduledoc false

  # Reads the nodes of one scope of an Nx expression as steps, each after those that it uses.
  # A scope is the function itself, or the body of a `while`, a block or a reducer.

  alias Nx.Defn.{Composite, Expr}
  alias Nx.Tensor, as: T
  alias Tenrec.{Calls, Tensors}
  alias Tenrec.Compiler.Callback

  @typedoc "What to do for a node. Hooks differ among Nx's versions, but not from here on."
  @type action ::
          {:call, Calls.t()}
          | {:parameter, non_neg_integer()}
          | {:elem, T.t(), non_neg_integer()}
          | {:pass, [T.t()], after_these :: [T.t()], [{Callback.t(), [T.t()]}]}
          | {:runtime_call, [T.t()], Callback.t(), outputs :: [T.t()]}
          | {:cond, [{T.t(), [T.t()]}], [T.t()]}
          | {:while, [T.t()], T.t(), [T.t()]}
          | {:inline, [T.t()], [T.t()]}
          | {:fold, atom(), T.t(), list(), T.t()}

  @typedoc "A node's id, the types and shapes of its results, and its action."
  @type t :: {reference(), [{Nx.Type.t(), tuple()}], action()}

  @doc "The steps that `outputs` need, last first, given the names of hooks that have listeners."
  @spec collect([T.t()], [atom()]) :: [t()]
  def collect(outputs, hooks), do: outputs |> visit({[], %{}}, hooks) |> elem(0)

  @doc "The node that a tensor stands for, past any metadata."
  @spec source(T.t()) :: T.t()
  def source(%T{data: %Expr{op: :metadata, args: [%T{} = inner, _]}}), do: source(inner)
  def source(tensor), do: tensor

  @doc "The tensors that an action reads whenever it runs."
  @spec inputs(action()) :: [T.t()]
  def inputs({:call, call}), do: Calls.tensors(call)
  def inputs({:parameter, _position}), do: []
  def inputs({:elem, tuple, _index}), do: [tuple]
  def inputs({:pass, data, first, hooks}), do: first ++ data ++ Enum.flat_map(hooks, &elem(&1, 1))
  def inputs({:runtime_call, args, _callback, _outputs}), do: args
  def inputs({:cond, [{test, _} | _], _otherwise}), do: [test]
  def inputs({:while, initial, _test, _body}), do: initial
  def inputs({:inline, args, _body}), do: args
  def inputs({:fold, _op, _out, [tensor, acc | _], _body}), do: [tensor, acc]

  @spec spec(T.t()) :: {Nx.Type.t(), tuple()}
  def spec(tensor), do: {tensor.type, Nx.devectorize(tensor).shape}

  defp visit([], found, _hooks), do: found

  defp visit([tensor | rest], {_steps, seen} = found, hooks) do
    %T{data: %Expr{id: id, op: op, args: args}} = tensor = source(tensor)

    if op == :constant or is_map_key(seen, id) do
      visit(rest, found, hooks)
    else
      tensor = Nx.devectorize(tensor)
      action = action(op, tensor, args, hooks)
      {steps, seen} = visit(reads(action), found, hooks)
      specs = Enum.map(results(tensor), &spec/1)
      visit(rest, {[{id, specs, action} | steps], Map.put(seen, id, true)}, hooks)
    end
  end

  defp reads({:cond, clauses, otherwise}),
    do: Enum.flat_map(clauses, fn {test, branch} -> [test | branch] end) ++ otherwise

  defp reads(action), do: inputs(action)

  defp results(%T{type: {:tuple, _}, data: %Expr{op: op, args: args}}) do
    case {op, args} do
      {:cond, [_clauses, otherwise]} -> flat(otherwise)
      {:block, [_block, _args, body, _fun]} -> flat(body)
      {:runtime_call, [_input, _fun, output, _options]} -> flat(output)
      {:token, _} -> []
      {_while_hook_or_metadata, [data | _]} -> flat(data)
    end
  end

  defp results(%T{data: %Expr{op: :attach_token, args: [_token, data]}}), do: flat(data)
  defp results(tensor), do: [tensor]

  defp action(:parameter, _out, [position], _hooks), do: {:parameter, position}
  defp action(:tensor, _out, [tensor], _hooks), do: {:call, Tensors.operand(tensor)}
  defp action(:elem, _out, [tuple, index], _hooks), do: {:elem, tuple, index}
  defp action(:metadata, _out, [tuple, _metadata], _hooks), do: {:pass, flat(tuple), [], []}

  defp action(:cond, _out, [clauses, otherwise], _hooks),
    do: {:cond, for({test, branch} <- clauses, do: {test, flat(branch)}), flat(otherwise)}

  defp action(:while, _out, [initial, _parameters, test, body], _hooks),
    do: {:while, flat(initial), test, flat(body)}

  defp action(:block, _out, [block, args, body, _fun], _hooks) do
    case Calls.block(block, flat(body), args) do
      nil -> {:inline, Enum.take_while(args, &(not is_list(&1))), flat(body)}
      call -> {:call, call}
    end
  end

  defp action(op, out, args, _hooks) when op in [:reduce, :window_reduce] do
    {%T{data: %Expr{op: :fun, args: [_parameters, body, _mfa]}}, args} = List.pop_at(args, -1)
    {:fold, op, out, args, body}
  end

  defp action(:runtime_call, _out, [input, fun, output, options], _hooks) do
    callback = {:runtime_call, Callback.template(input), fun, output, options}
    {:runtime_call, flat(input), callback, flat(output)}
  end

  # Nx 0.13 calls the node `hook`, and later versions `io_call`.
  defp action(op, _out, [data, listener | _], hooks) when op in [:hook, :io_call] do
    case listener do
      {:token_hook, shown, listener} ->
        {:pass, flat(data), flat(shown), hook(listener, shown, hooks)}

      _ ->
        {:pass, flat(data), [], hook(listener, data, hooks)}
    end
  end

  # Nx 0.12 gathers hooks in tokens, newest first.
  defp action(:token, _out, [token], hooks) do
    entries = Enum.reverse(token.hooks)
    heard = Enum.flat_map(entries, &hook({:named, &1.name, &1.callback}, &1.expr, hooks))
    {:pass, [], Enum.flat_map(entries, &flat(&1.expr)), heard}
  end

  defp action(:attach_token, _out, [token, data], _hooks), do: {:pass, flat(data), [token], []}
  defp action(op, out, args, _hooks), do: {:call, Calls.op(op, out, args)}

  defp hook({:fn, fun}, shown, hooks), do: hook({:named, nil, fun}, shown, hooks)

  defp hook({:named, name, default}, shown, hooks) do
    if default || name in hooks,
      do: [{{:hook, Callback.template(shown), name, default}, flat(shown)}],
      else: []
  end

  # Nx leaves plain numbers in the containers that it hands to callbacks.
  defp flat(container) do
    for leaf <- Composite.flatten_list([container]),
        do: if(is_struct(leaf, T), do: leaf, else: Expr.tensor(leaf))
  end
end
