defmodule Tenrec.Compiler.Tape do
  @moduledoc false

  # The calls of a graph so far. The engine numbers their results in the same way.

  alias Tenrec.Compiler.Callback
  alias Tenrec.Engine

  defstruct calls: [], results: 0, callbacks: [], callback_count: 0

  @type t :: %__MODULE__{}
  @type operand :: non_neg_integer() | Engine.call()

  @doc "Adds a call that has `count` results, and returns their numbers."
  @spec push(t(), Engine.call(), non_neg_integer()) :: {[non_neg_integer()], t()}
  def push(%__MODULE__{calls: calls, results: first} = tape, call, count) do
    {:lists.seq(first, first + count - 1),
     %{tape | calls: [call | calls], results: first + count}}
  end

  @doc "Adds a marker of control flow that has no results."
  @spec mark(t(), atom(), [operand()]) :: t()
  def mark(tape, marker, operands), do: %{tape | calls: [{marker, [], operands} | tape.calls]}

  @doc "Adds a pause for Elixir code, which answers with arrays of `specs`."
  @spec callback(t(), Callback.t(), [operand()], list()) :: {[non_neg_integer()], t()}
  def callback(%__MODULE__{callback_count: id} = tape, callback, operands, specs) do
    tape = %{tape | callbacks: [callback | tape.callbacks], callback_count: id + 1}
    push(tape, {:callback, [id, specs], operands}, length(specs))
  end
end
