defmodule Tenrec.Compiler.Folds do
  @moduledoc false

  # Lowers `reduce` and `window_reduce`, whose reducer is a traced function of two scalars.
  #
  # A sum, product, minimum or maximum becomes the engine's own reduction. Other elementwise
  # reducers fold all rows together, a column at a time. The rest fold one element at a time.

  alias Nx.Defn.Expr
  alias Nx.Tensor, as: T
  alias Tenrec.{Calls, Engine, Ops}
  alias Tenrec.Compiler.{Steps, Tape}

  @folds %{add: :sum, multiply: :product, min: :reduce_min, max: :reduce_max}

  @elementwise Ops.of([:unary, :unary_float, :unary_test, :unary_complex]) ++
                 Ops.of([:binary, :binary_float, :comparison, :logical]) ++
                 [:as_type, :bitcast, :select, :clip]

  @index {:s, 64}

  @type lowered :: {[Tape.operand()], Tape.t()}

  @doc "`operand` resolves a tensor, and `apply_body` lowers the reducer for `[element, acc]`."
  @spec lower(
          Tape.t(),
          {atom(), T.t(), list(), T.t()},
          (T.t() -> Tape.operand()),
          (Tape.t(), [Tape.operand()] -> lowered())
        ) :: lowered()
  def lower(tape, {op, %T{type: type} = out, [_, acc | _] = args, body}, operand, apply_body) do
    acc = {:as_type, [type], [operand.(acc)]}

    case recognised(body) do
      {step, fold} ->
        {source, _shape, axes} = source(op, out, args)
        folded = {fold, [axes, true, type], [Calls.resolve(source, operand)]}
        Tape.push(tape, {:reshape, [out.shape], [{step, [type], [folded, acc]}]}, 1)

      nil ->
        {rows, length} = rows(op, out, args)
        {[rows], tape} = Tape.push(tape, Calls.resolve(rows, operand), 1)
        fold = %{rows: rows, length: length, acc: acc, type: type, apply_body: apply_body}
        by = if elementwise?(body), do: &by_column/3, else: &by_element/3
        {results, tape} = by.(tape, fold, Nx.size(out))
        Tape.push(tape, {:reshape, [out.shape], results}, 1)
    end
  end

  @doc "A call for a matrix whose rows are folded into one result each, and the rows' length."
  @spec rows(atom(), T.t(), list()) :: {Calls.t(), pos_integer()}
  def rows(op, out, args) do
    {source, shape, axes} = source(op, out, args)
    kept = Enum.to_list(0..(tuple_size(shape) - 1)//1) -- axes
    length = Enum.product_by(axes, &elem(shape, &1))
    {{:reshape, [{Nx.size(out), length}], [{:transpose, [kept ++ axes], [source]}]}, length}
  end

  defp source(:reduce, out, [tensor, _acc, options]) do
    %T{shape: shape} = Nx.devectorize(tensor)
    {{:as_type, [out.type], [tensor]}, shape, Enum.sort(options[:axes] || Nx.axes(shape))}
  end

  defp source(:window_reduce, out, [tensor, acc, window, options]) do
    shape = List.to_tuple(Tuple.to_list(out.shape) ++ Tuple.to_list(window))
    axes = Enum.drop(Nx.axes(shape), tuple_size(window))
    {{:windows, [out.type | Calls.window(window, options)], [tensor, acc]}, shape, axes}
  end

  defp recognised(body) do
    with %Expr{op: op, args: [_, _] = args} when is_map_key(@folds, op) <- Steps.source(body).data,
         [%Expr{op: :parameter, args: first}, %Expr{op: :parameter, args: second}]
         when first != second <- Enum.map(args, &Steps.source(&1).data) do
      {op, @folds[op]}
    else
      _ -> nil
    end
  end

  defp elementwise?(body) do
    Enum.all?(Steps.collect([body], []), fn
      {_id, _specs, {:parameter, _}} -> true
      {_id, [{_type, {}}], {:call, {op, _, _}}} -> op in @elementwise
      _ -> false
    end)
  end

  defp by_column(tape, fold, count) do
    spread = &{:broadcast, [{count, 1}, nil], [{:as_type, [fold.type], &1}]}

    repeat(tape, fold.length, spread.([fold.acc]), fn tape, column, acc ->
      elements = {:dynamic_slice, [{count, 1}, {1, 1}], [fold.rows, index(0), column]}
      {result, tape} = fold.apply_body.(tape, [elements, acc])
      {[spread.(result)], tape}
    end)
  end

  defp by_element(tape, fold, count) do
    repeat(tape, count, Engine.full(0, fold.type, {count}), fn tape, row, results ->
      {result, tape} =
        repeat(tape, fold.length, fold.acc, fn tape, column, acc ->
          element = {:dynamic_slice, [{1, 1}, {1, 1}], [fold.rows, row, column]}
          {result, tape} = fold.apply_body.(tape, [{:reshape, [{}], [element]}, acc])
          {[{:as_type, [fold.type], result}], tape}
        end)

      {[{:put_slice, [fold.type], [results, {:reshape, [{1}], result}, row]}], tape}
    end)
  end

  defp repeat(tape, count, initial, body) do
    {[turn, state], tape} = Tape.push(tape, {:loop, [], [index(0), initial]}, 2)

    {[next], tape} =
      tape |> Tape.mark(:test, [{:less, [], [turn, index(count)]}]) |> body.(turn, state)

    {[_turn, final], tape} =
      Tape.push(tape, {:end_loop, [], [{:add, [@index], [turn, index(1)]}, next]}, 2)

    {[final], tape}
  end

  defp index(n), do: Engine.full(n, @index, {})
end
