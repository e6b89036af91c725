defmodule Tenrec.Compiler.Executable do
  @moduledoc false

  # A native program with what Elixir needs to run it: which arguments it reads, what its results
  # look like, and how to answer its callbacks.

  alias Nx.Defn.Composite
  alias Tenrec.{Backend, Device, Engine, Native, Scheduled, Telemetry, Tensors}
  alias Tenrec.Compiler.{Callback, Lowering}

  @enforce_keys [:name, :program, :used, :template, :callbacks]
  defstruct @enforce_keys

  @type t :: %__MODULE__{
          name: mfa(),
          program: reference(),
          used: [non_neg_integer()],
          template: Nx.Container.t(),
          callbacks: tuple()
        }

  @doc "Compiles a traced container, given the hooks that have listeners. Also returns its bytes."
  @spec new(Nx.Container.t(), mfa(), [atom()], integer()) :: {t(), non_neg_integer()}
  def new(expr, name, hooks, trace_duration \\ 0) do
    since = System.monotonic_time()
    graph = Lowering.graph(Composite.flatten_list([expr]), hooks)
    {bytes, program} = Engine.ok!(Native.compile(graph.calls, graph.results), :compile)
    Tenrec.Collector.charge(bytes)

    executable = %__MODULE__{
      name: name,
      program: program,
      used: graph.used,
      template: Callback.template(expr),
      callbacks: List.to_tuple(graph.callbacks)
    }

    measurements = %{trace_duration: trace_duration, duration: elapsed(since), bytes: bytes}
    Telemetry.execute([:compile], measurements, %{key: name})
    {executable, bytes}
  end

  @spec explain(t()) :: String.t()
  def explain(%__MODULE__{program: program}), do: Engine.ok!(Native.explain(program), :explain)

  @doc "Runs with checked `:device`, `:stream` and `:hooks` settings."
  @spec run(t(), [(-> Nx.Tensor.t())], keyword()) :: Nx.Container.t()
  def run(%__MODULE__{program: program} = executable, lazy_args, settings) do
    {since, lazy_args} = {System.monotonic_time(), List.to_tuple(lazy_args)}
    tensors = for position <- executable.used, do: elem(lazy_args, position).()
    args = {:tuple, [], Enum.map(tensors, &Tensors.operand/1)}
    donated = for %{donatable?: true, data: %Backend{ref: ref}} <- tensors, do: ref

    {device, stream} =
      {settings[:device] || Device.default(), settings[:stream] || Device.stream()}

    attempt = fn ->
      Scheduled.start(program, args, donated, device, stream)
      |> finish(executable.callbacks, settings[:hooks])
    end

    repeatable? = donated == [] and executable.callbacks == {}
    outcome = if repeatable?, do: Engine.with_room(attempt), else: attempt.()
    {:done, results, {kernels, bytes_copied}} = Engine.ok!(outcome, elem(executable.name, 1))

    measurements = %{duration: elapsed(since), kernels: kernels, bytes_copied: bytes_copied}
    Telemetry.execute([:run], measurements, %{key: executable.name})
    Callback.fill(executable.template, Engine.received!(results, :run))
  end

  defp finish({:paused, run}, callbacks, hooks),
    do: run |> Scheduled.resume(nil) |> finish(callbacks, hooks)

  defp finish({:callback, run, id, args}, callbacks, hooks) do
    answer =
      try do
        Callback.answer(elem(callbacks, id), Engine.received!(args, :callback), hooks)
      catch
        kind, reason ->
          :ok = Native.abandon(run)
          :erlang.raise(kind, reason, __STACKTRACE__)
      end

    run |> Scheduled.resume({:tuple, [], answer}) |> finish(callbacks, hooks)
  end

  defp finish({:hosted, ops, outcome}, callbacks, hooks) do
    Telemetry.fallbacks(ops)
    finish(outcome, callbacks, hooks)
  end

  defp finish(outcome, _callbacks, _hooks), do: outcome

  defp elapsed(since), do: System.monotonic_time() - since
end
