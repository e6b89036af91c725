defmodule Stress.Latency do
  @moduledoc "How Tenrec's work treats the rest of the node."

  import Stress.Probe
  import Tenrec.Test.{Safety, Workloads}

  alias Tenrec.Test.Case

  @spec ticker() :: list()
  def ticker do
    for mode <- modes() do
      probes = probes(mode)
      for {_, probe, _, _} <- probes, do: probe.()
      under_load(mode, fn -> Enum.map(probes, &report(mode, &1)) end)
    end
  end

  # Each has a name, a call, the milliseconds that it is meant to take, and a bound on the rest.
  defp probes(mode) do
    stream = Tenrec.Stream.new(device: Case.device())
    {small, medium, square} = {Nx.iota({8}), megabytes(4), Nx.iota({512, 512}, type: :f32)}
    product = fn -> in_mode(&Nx.dot/2, mode).(square, square) end

    [
      {"a 1 ms ticker, latest", fn -> Process.sleep(1) end, 1, 20},
      {"adding 8 numbers, slowest", fn -> in_mode(&Nx.add/2, mode).(small, small) end, 0, 20},
      {"summing 4 MB, slowest", fn -> in_mode(&Nx.sum/1, mode).(medium) end, 0, 50},
      {"a 512² matmul on a stream, slowest", fn -> Tenrec.with_stream(stream, product) end, 0,
       100}
    ]
  end

  defp report(mode, {name, probe, due, bound}),
    do: row("#{mode}, under four heavy processes: #{name}", slowest(probe) - due, "ms", bound)

  defp under_load(mode, fun) do
    {square, x} = {Nx.iota({3000, 3000}, type: :f32), Nx.sin(megabytes(128))}
    image = Nx.iota({16, 64, 128, 128}, type: :f32)

    heavy = [
      {&Nx.dot(&1, &1), square},
      {&Nx.sort/1, x},
      {&Nx.tan/1, x},
      {&Nx.conv(&1, Nx.iota({64, 64, 5, 5}, type: :f32)), image}
    ]

    pids = for {op, arg} <- heavy, do: start_busy(fn -> forever(in_mode(op, mode), arg) end)
    result = fun.()
    Enum.each(pids, &Process.exit(&1, :kill))
    true = eventually(&idle?/0)
    result
  end

  defp forever(fun, arg) do
    fun.(arg)
    forever(fun, arg)
  end

  defp slowest(probe) do
    deadline = System.monotonic_time(:millisecond) + 3000

    Stream.repeatedly(fn -> Process.sleep(1) == :ok and milliseconds(probe) end)
    |> Stream.take_while(fn _ -> System.monotonic_time(:millisecond) < deadline end)
    |> Enum.max(fn -> 3000 end)
  end

  # The longest call that the engine agrees to run on a normal scheduler, over doubling sizes.
  @spec holds() :: list()
  def holds do
    calls =
      for {name, fun} <- inline_ops(),
          type <- [:f32, :f64, :s64, :f16, :c128],
          side <- [4, 8, 11, 16, 23, 32, 45, 64, 90, 128, 181, 256, 362, 512, 724, 1024],
          x = Nx.as_type(Nx.multiply(Nx.sin(Nx.iota({side, side})), 1000), type),
          time = inline_time(fun, x),
          do: {time, "#{name} of #{Nx.Type.to_string(x.type)} #{side}²"}

    {time, name} = Enum.max(calls)
    x = megabytes(1024)
    Nx.backend_deallocate(megabytes(1))

    [
      row("longest of #{length(calls)} calls on a normal scheduler (#{name})", time, "ms", 2),
      row("deallocating 1 GB", milliseconds(fn -> Nx.backend_deallocate(x) end), "ms", 1)
    ]
  end

  defp inline_ops do
    for(
      op <- ~w(exp sin tanh erf_inv sum argmax sort argsort cumulative_sum fft)a,
      do: {op, &apply(Nx, op, [&1])}
    ) ++
      for(op <- ~w(add pow remainder dot)a, do: {op, &apply(Nx, op, [&1, Nx.transpose(&1)])}) ++
      for(op <- ~w(lu qr svd determinant)a, do: {op, &apply(Nx.LinAlg, op, [&1])}) ++
      [window_max: &Nx.window_max(&1, {3, 3}), to_binary: &Nx.to_binary(Nx.transpose(&1))]
  end

  defp inline_time(fun, x) do
    call = fn -> fun.(x) end
    if not dirty?(fun, x), do: median(for _ <- 1..5, do: milliseconds(call))
  rescue
    # The op is not defined for this type.
    _ in [ArgumentError, ArithmeticError] -> nil
  end

  @spec cancel() :: list()
  def cancel do
    kinds = [:matmul, {:matmul, :f64}, {:matmul, :c128}, {:matmul, :s32}, :conv, :sort, :while]

    for kind <- kinds, {fun, args} = long(kind), mode <- modes() do
      worst = Enum.max(for delay <- [20, 70, 150], do: stopping(in_mode(fun, mode), args, delay))
      name = with {:matmul, type} <- kind, do: "#{type} matmul"
      row("#{mode}: from a kill to a stopped and freed #{name}", worst, "ms", 500)
    end
  end

  defp stopping(fun, args, delay) do
    base = baseline()
    pid = start_busy(fn -> apply(fun, args) end)
    Process.sleep(delay)
    true = Process.alive?(pid)
    Process.exit(pid, :kill)
    milliseconds(fn -> true = eventually(fn -> idle?() and memory().active < base + 4096 end) end)
  end

  @spec idle() :: list()
  def idle do
    Nx.tan(megabytes(16))
    baseline()
    before = thread_time()
    Process.sleep(3000)

    [
      row(
        "processor time of Tenrec's threads in 3 idle seconds",
        thread_time() - before,
        "ms",
        10
      )
    ]
  end

  @spec telemetry() :: list()
  def telemetry do
    x = Nx.iota({8})
    add = Nx.Defn.compile(&Nx.add/2, [x, x], Case.compiler())

    event = fn ->
      Tenrec.Telemetry.execute(
        [:run],
        %{duration: System.monotonic_time() - System.monotonic_time()},
        %{}
      )
    end

    for {name, fun} <- [
          {"a tiny compiled call", fn -> add.(x, x) end},
          {"its event, with no handler", event}
        ] do
      thousand = fn -> Enum.each(1..1000, fn _ -> fun.() end) end
      row(name, median(for _ <- 1..101, do: milliseconds(thousand)), "µs")
    end
  end
end
