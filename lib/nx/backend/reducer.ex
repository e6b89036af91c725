defmodule Tenrec.Backend.Reducer do
  @moduledoc false

  # `Nx.reduce/4` and `Nx.window_reduce/5` outside `defn`. The user's function is traced and
  # compiled. One that needs real values, and so fails to trace, is called for each element.

  alias Nx.Defn.Expr
  alias Nx.Tensor, as: T
  alias Tenrec.{Backend, Tensors}
  alias Tenrec.Compiler.{Executable, Folds}

  @spec reduce(T.t(), T.t(), T.t(), keyword(), fun()) :: T.t()
  def reduce(out, tensor, acc, options, fun),
    do: fold(:reduce, out, [tensor, acc], [options], fun)

  @spec window_reduce(T.t(), T.t(), T.t(), tuple(), keyword(), fun()) :: T.t()
  def window_reduce(out, tensor, acc, shape, options, fun) do
    if on_numbers?(fun),
      do:
        by_number(out, Folds.rows(:window_reduce, out, [tensor, acc, shape, options]), acc, fun),
      else: fold(:window_reduce, out, [tensor, acc], [shape, options], fun)
  end

  # BinaryBackend gives a window's reducer bare numbers, so `Kernel.max/2` works there. Given
  # tensors, it would compare structs and silently pick the wrong one.
  defp on_numbers?(fun) do
    is_number(Nx.with_default_backend(Nx.BinaryBackend, fn -> fun.(1, 1) end))
  rescue
    _needs_tensors -> false
  end

  defp by_number(out, {call, length}, acc, fun) do
    rows = Tensors.run_into(Nx.template({Nx.size(out), length}, out.type), call)
    results = for row <- Nx.to_list(rows), do: Enum.reduce(row, Nx.to_number(acc), fun)
    flat = Nx.tensor(results, type: out.type, backend: {Backend, device: Tensors.device(rows)})
    Backend.reshape(out, flat)
  end

  defp fold(op, out, [tensor, _acc] = operands, settings, fun) do
    options = [device: Tensors.device(tensor)]

    case trace(operands, &apply(Expr, op, [out, &1, &2] ++ settings ++ [fun])) do
      {:ok, expr} ->
        {executable, _bytes} = Executable.new(expr, {Nx, op, length(settings) + 3}, [])
        Executable.run(executable, Enum.map(operands, &fn -> &1 end), options)

      :error ->
        Nx.with_default_backend({Backend, options}, fn ->
          by_element(out, Folds.rows(op, out, operands ++ settings), operands, fun)
        end)
    end
  end

  defp trace(operands, fun) do
    {:ok, Nx.Defn.debug_expr_apply(fun, operands)}
  rescue
    _needs_values -> :error
  end

  defp by_element(out, {call, length}, [_tensor, acc], fun) do
    rows = Tensors.run_into(Nx.template({Nx.size(out), length}, out.type), call)

    results =
      for row <- 0..(Nx.size(out) - 1) do
        result = Enum.reduce(0..(length - 1), acc, &fun.(rows[[row, &1]], &2))
        Nx.as_type(result, out.type)
      end

    Tensors.run_into(out, {:reshape, [out.shape], [{:stack, [0, out.type], results}]})
  end
end
