defmodule Tenrec.Tensors do
  @moduledoc false

  # Between Nx's tensors and the engine's handles, for the backend and the compiler alike.

  alias Nx.Tensor, as: T
  alias Tenrec.{Backend, Calls, Collector, Engine, Native}

  @compile {:inline, holding: 2}

  @spec device(T.t()) :: Tenrec.device()
  def device(%T{data: %{ref: ref}}),
    do: ref |> Native.describe() |> Engine.ok!(:device) |> elem(2)

  @doc "Runs a call whose operands are tensors of any backend."
  @spec run(Calls.t()) :: [Engine.handle()]
  def run(call), do: call |> Calls.resolve(&operand/1) |> Engine.run()

  @doc "The same for a call with one result, which is put in `template`. Errors name `name`."
  @spec run_into(T.t(), Calls.t(), atom()) :: T.t()
  def run_into(template, call, name \\ nil) do
    {bytes, [ref]} = call |> Calls.resolve(&operand/1) |> Engine.run_uncounted(nil, name)
    received(template, ref, bytes)
  end

  @doc "Puts a result in `template`, and counts its bytes."
  @spec received(T.t(), Engine.handle(), non_neg_integer()) :: T.t()
  def received(template, ref, bytes) do
    # The template has an operand's data, which must not outlive a sweep.
    tensor = holding(template, ref)
    Collector.charge(bytes)
    tensor
  end

  @spec operand(T.t()) :: Engine.handle() | Engine.call()
  def operand(%T{data: %{__struct__: Backend, ref: ref}}), do: ref

  def operand(%T{type: type} = tensor),
    do: Engine.from_bitstring(Nx.to_binary(tensor), type, Nx.devectorize(tensor).shape)

  @spec holding(T.t(), Engine.handle()) :: T.t()
  def holding(template, ref), do: %{template | data: %{__struct__: Backend, ref: ref}}
end
