defmodule Bench.Job do
  @moduledoc """
  A piece of work ready to be timed.

  `run` returns a tensor, `answer` turns that into the tensor to be checked, and `timing` holds
  anything measured while preparing.
  """

  @enforce_keys [:run]
  defstruct [:run, answer: &Function.identity/1, timing: %{}]

  @doc "Compiles `fun` for `inputs`, and times that beside Nx's own tracing of it."
  def compile(fun, inputs, options) do
    templates = Enum.map(inputs, &Nx.to_template/1)
    trace = fn -> Nx.Defn.debug_expr_apply(fun, templates) end

    # The first trace and the first compilation also load modules.
    trace.()
    Nx.Defn.compile(&Nx.exp(Nx.dot(&1, &1)), [Nx.template({2, 2}, :f32)], options)
    {trace_ms, _expr} = time(trace)
    {compile_ms, compiled} = time(fn -> Nx.Defn.compile(fun, templates, options) end)

    %__MODULE__{
      run: fn -> apply(compiled, inputs) end,
      timing: %{trace_ms: trace_ms, compile_ms: compile_ms}
    }
  end

  defp time(fun) do
    :erlang.garbage_collect()
    {microseconds, result} = :timer.tc(fun)
    {microseconds / 1000, result}
  end
end
