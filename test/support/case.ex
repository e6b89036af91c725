defmodule Tenrec.Test.Case do
  @moduledoc """
  A case whose arrays, tensors and compiled functions are on the device under test.

  `TENREC_TEST_DEVICE` picks it: `cpu` (the default), `cuda` or `cuda:N`. Nx's default backend is
  Tenrec in every process, and `defn` runs eagerly unless it goes through `compiled/3`.
  """

  use ExUnit.CaseTemplate

  @compile {:no_warn_undefined, [Nx, Nx.Defn, :telemetry]}

  using do
    quote do
      import Tenrec.Test.Assertions
      import Tenrec.Test.Case
    end
  end

  setup do: Tenrec.Device.put_default(device())

  @doc "The device under test."
  @spec device() :: Tenrec.device()
  def device do
    case System.get_env("TENREC_TEST_DEVICE", "cpu") do
      "cpu" -> :cpu
      "cuda" -> {:cuda, 0}
      "cuda:" <> ordinal -> {:cuda, String.to_integer(ordinal)}
      other -> raise "TENREC_TEST_DEVICE must be cpu, cuda or cuda:N, got: #{inspect(other)}"
    end
  end

  @doc "The backend under test, as Nx takes it."
  @spec backend() :: {module(), keyword()}
  def backend, do: {Tenrec.Backend, device: device()}

  @doc "The `defn` options that select the compiler under test."
  @spec compiler() :: keyword()
  def compiler, do: [compiler: Tenrec.Compiler, device: device()]

  @doc "Applies `fun` through `Tenrec.Compiler`."
  @spec compiled(function(), list(), keyword()) :: term()
  def compiled(fun, args, options \\ []),
    do: Nx.Defn.jit_apply(fun, args, Keyword.merge(compiler(), options))

  @doc "Applies `fun` on `Nx.BinaryBackend`, to copies of the tensors in `args`."
  @spec on_binary_backend(function(), list()) :: term()
  def on_binary_backend(fun, args \\ []) do
    copy = &if(is_struct(&1, Nx.Tensor), do: Nx.backend_copy(&1, Nx.BinaryBackend), else: &1)
    Nx.with_default_backend(Nx.BinaryBackend, fn -> apply(fun, Enum.map(args, copy)) end)
  end

  @doc "Runs `fun`; returns its result and the `{measurements, metadata}` of this process's events."
  @spec with_events([atom()], (-> result)) :: {result, [{map(), map()}]} when result: term()
  def with_events(event, fun) do
    id = make_ref()
    :ok = :telemetry.attach(id, event, &__MODULE__.record_event/4, {self(), id})

    try do
      result = fun.()
      {result, Enum.reverse(Process.delete(id) || [])}
    after
      :telemetry.detach(id)
    end
  end

  @doc false
  @spec record_event([atom()], map(), map(), {pid(), reference()}) :: term()
  def record_event(_event, measurements, metadata, {pid, id}),
    do: pid == self() and Process.put(id, [{measurements, metadata} | Process.get(id, [])])

  @doc "Like `compiled/3`, and also returns the run's `:kernels` and `:bytes_copied`."
  @spec counted(function(), list(), keyword()) :: {term(), map()}
  def counted(fun, args, options \\ []) do
    {result, [{counters, _}]} =
      with_events([:tenrec, :run], fn -> compiled(fun, args, options) end)

    {result, Map.take(counters, [:kernels, :bytes_copied])}
  end
end
