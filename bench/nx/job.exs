defmodule Bench.Job do
  @moduledoc """
  A piece of work ready to be timed.

  `run` returns a tensor, `answer` turns that into the tensor to be checked, and `timing` holds
  anything measured while preparing. Where `run` only queues its work, `wait` waits for that.
  """

  @enforce_keys [:run]
  defstruct [:run, :wait, answer: &Function.identity/1, timing: %{}]

  @doc "Compiles `fun` for `inputs`, and times that beside Nx's own tracing of it."
  def compile(fun, inputs, options) do
    templates = Enum.map(inputs, &Nx.to_template/1)
    trace = fn -> Nx.Defn.debug_expr_apply(fun, templates) end

    {trace_ms, _expr} = time(trace)
    {compile_ms, compiled} = time(fn -> Nx.Defn.compile(fun, templates, options) end)

    %__MODULE__{
      run: fn -> apply(compiled, inputs) end,
      timing: %{trace_ms: trace_ms, compile_ms: compile_ms}
    }
  end

  # The median of three, because the first also loads modules.
  defp time(fun) do
    times = for _ <- 1..2, do: elem(timed(fun), 0)
    {last, result} = timed(fun)
    {Enum.at(Enum.sort([last | times]), 1) / 1000, result}
  end

  defp timed(fun) do
    :erlang.garbage_collect()
    :timer.tc(fun)
  end
end
