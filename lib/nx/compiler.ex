defmodule Tenrec.Compiler do
  @moduledoc """
  An `Nx.Defn.Compiler` that runs a whole function, loops and branches included, in the engine:
  elementwise work fused, buffers reused, and updates made in place.

      iex> double = Nx.Defn.jit(&Nx.add(&1, &1), compiler: Tenrec.Compiler)
      iex> Nx.to_list(double.(Nx.tensor([1, 2])))
      [2, 4]

  ## Options

    * `:device` - as for `Tenrec.Backend`. The default is that of `Tenrec.with_device/2`, else
      where the arguments are
    * `:stream` - a `Tenrec.Stream` to run on
    * `:hooks` - as Nx describes. Hooks run in the calling process while the program waits
    * `:cache` - whether to use the cache. By default `Nx.Defn.jit/2` and `defn` do, and
      `Nx.Defn.compile/3`, whose result holds the program, does not
    * `:max_concurrency` - how many partitions `Nx.Serving` gets on each device (default 1).
      `device: :cuda` and `device: :auto` partition over every GPU

  Other options are ignored.

  ## The cache

  A function is compiled once for each set of argument types and shapes. The cache keeps the 256
  most recently used programs (`config :tenrec, cache_size: n`), within about 512 MB. What a
  function captures is part of its key, and reloading any module, as IEx and Livebook do, makes
  every function compile again.

  Tracing is not repeated, so what a function reads from elsewhere while it is traced (the
  application environment, `self()`, the clock) keeps its first value. Capture it or pass it as an
  argument, or use `cache: false`.
  """

  @behaviour Nx.Defn.Compiler

  alias Nx.Defn.Composite
  alias Tenrec.{Cache, Device, Telemetry}
  alias Tenrec.Compiler.Executable

  @doc """
  Describes the program that `fun` becomes for these arguments or templates: its kernels, what
  was fused into each, and its peak memory.

      iex> text = Tenrec.Compiler.explain(&Nx.exp/1, [Nx.template({8}, :f32)])
      iex> text =~ "map[exp]" and text =~ "kernels: 1"
      true
  """
  @spec explain(function(), list(), keyword()) :: String.t()
  def explain(fun, args, options \\ []) do
    expr = Nx.Defn.debug_expr_apply(fun, args, options)
    {executable, _bytes} = Executable.new(expr, name(fun), hook_names(options))
    Executable.explain(executable)
  end

  @doc """
  Forgets every compiled program. Functions from `Nx.Defn.compile/3` keep working.

      iex> Tenrec.Compiler.clear_cache()
      :ok
  """
  @spec clear_cache() :: :ok
  def clear_cache, do: Cache.clear()

  @impl true
  def __jit__(key, vars, fun, args_list, options),
    do: __compile__(key, vars, fun, Keyword.put_new(options, :cache, true)).(args_list)

  @impl true
  def __compile__(key, vars, fun, options) do
    {name, hooks, settings} = {name(key), hook_names(options), settings!(options)}

    compile = fn ->
      {microseconds, expr} = :timer.tc(fun, [vars])

      Executable.new(
        expr,
        name,
        hooks,
        System.convert_time_unit(microseconds, :microsecond, :native)
      )
    end

    # The caller of `Nx.Defn.compile/3` keeps the program, and a model is slow to copy as a key.
    executable =
      case Keyword.get(options, :cache, false) do
        true ->
          Cache.fetch({key, Enum.map(vars, &template/1), hooks}, fn ->
            Telemetry.execute([:cache, :miss], %{count: 1}, %{key: name})
            compile.()
          end)

        false ->
          elem(compile.(), 0)

        other ->
          raise ArgumentError, "expected :cache to be a boolean, got: #{inspect(other)}"
      end

    fn args_list -> Enum.map(args_list, &Executable.run(executable, &1, settings)) end
  end

  @impl true
  def __to_backend__(options), do: {Tenrec.Backend, Keyword.take(settings!(options), [:device])}

  @impl true
  def __partitions_options__(options) do
    count = Keyword.get(options, :max_concurrency, 1)

    unless is_integer(count) and count > 0 do
      raise ArgumentError,
            "expected :max_concurrency to be a positive integer, got: #{inspect(count)}"
    end

    gpus = if options[:device] in [:cuda, :auto], do: Device.available() -- [:cpu], else: []

    placed =
      if gpus == [], do: [options], else: Enum.map(gpus, &Keyword.put(options, :device, &1))

    Enum.flat_map(placed, &List.duplicate(Keyword.put(&1, :compiler, __MODULE__), count))
  end

  defp settings!(options) do
    device = options[:device] && Device.resolve!(options[:device])
    hooks = [hooks: options[:hooks] || %{}]

    case options[:stream] do
      nil when is_nil(device) ->
        hooks

      nil ->
        [device: device] ++ hooks

      %Tenrec.Stream{} = stream when device in [nil, stream.device] ->
        [device: stream.device, stream: stream.ref] ++ hooks

      other ->
        raise ArgumentError,
              "expected :stream to be a Tenrec.Stream of the same :device, got: #{inspect(other)}"
    end
  end

  defp hook_names(options), do: for({name, fun} <- options[:hooks] || %{}, fun, do: name)

  defp template(var), do: Composite.traverse(var, &%{&1 | data: nil})

  defp name(fun) do
    [module, name, arity] = for item <- [:module, :name, :arity], do: Function.info(fun, item)
    {elem(module, 1), elem(name, 1), elem(arity, 1)}
  end
end
