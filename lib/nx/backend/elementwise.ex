defmodule Tenrec.Backend.Elementwise do
  @moduledoc false

  # Elementwise callbacks whose call has the result's type as its only attribute. They are most of
  # an eager program, and on small tensors making the call takes longer than the arithmetic does.

  alias Nx.Tensor, as: T
  alias Tenrec.{Backend, Calls, Native, Tensors}

  @compile {:inline, again: 4}

  @spec run(T.t(), atom(), T.t()) :: T.t()
  def run(out, op, x) do
    with %{data: %{__struct__: Backend, ref: first}} <- x,
         {bytes, [ref]} <- again(out, op, first, nil) do
      Tensors.received(out, ref, bytes)
    else
      _ -> Tensors.run_into(out, Calls.op(op, out, [x]), op)
    end
  end

  @spec run(T.t(), atom(), T.t(), T.t()) :: T.t()
  def run(out, op, x, y) do
    with %{data: %{__struct__: Backend, ref: first}} <- x,
         %{data: %{__struct__: Backend, ref: second}} <- y,
         {bytes, [ref]} <- again(out, op, first, second) do
      Tensors.received(out, ref, bytes)
    else
      _ -> Tensors.run_into(out, Calls.op(op, out, [x, y]), op)
    end
  end

  defp again(%{type: {family, bits}}, op, first, second),
    do: Native.run_again(op, family, bits, first, second)
end
