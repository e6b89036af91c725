defmodule Tenrec.Safety.SchedulingTest do
  use Tenrec.Test.Case

  import Tenrec.Test.{Safety, Workloads}

  @moduletag timeout: 300_000
  @on_cpu if device() != :cpu, do: "the costs are the CPU's"

  setup do
    on_exit(fn -> assert eventually(&idle?/0) end)
  end

  for mode <- [:eager, :compiled] do
    @tag skip: @on_cpu
    test "#{mode}: work leaves the normal schedulers by its cost, not its size" do
      {x, square} = {megabytes(64), Nx.iota({700, 700}, type: :f32)}
      few = Nx.iota({200_000}, type: :f64)

      long = [
        {&Nx.sum/1, x},
        {&Nx.argmax/1, x},
        {&Nx.dot(&1, &1), x},
        {&Nx.dot(&1, &1), square},
        {&Nx.LinAlg.determinant/1, square},
        {&Nx.sum/1, Nx.broadcast(Nx.iota({8}), {4_000_000, 8})},
        {&Nx.window_max(&1, {199_800}), few},
        {&Nx.sort/1, few},
        {&Nx.tan/1, few}
      ]

      for {fun, arg} <- long, do: assert(dirty?(in_mode(fun, unquote(mode)), arg), inspect(fun))

      for fun <- [&Nx.transpose/1, &Nx.add(&1[[0..3, 0..3]], 1)],
          do: refute(dirty?(in_mode(fun, unquote(mode)), square), inspect(fun))
    end

    for kind <- [:matmul, :conv, :sort, :while] do
      test "#{mode}: killing the caller stops a long #{kind} and frees its memory" do
        {fun, args} = long(unquote(kind))
        base = baseline()
        pid = start_busy(fn -> apply(in_mode(fun, unquote(mode)), args) end)
        assert eventually(fn -> memory().active > base + 1_000_000 end)

        Process.exit(pid, :kill)
        assert eventually(&idle?/0)
        assert eventually(fn -> memory().active < base + 4096 end)
        assert Enum.all?(args, &(Nx.backend_deallocate(&1) in [:ok, :already_deallocated]))
      end
    end

    @tag skip: @on_cpu
    test "#{mode}: short work, and a stream's, pass work that holds every dirty CPU scheduler" do
      {large, stream} = {Nx.iota({1500, 1500}, type: :f32), Tenrec.Stream.new(threads: 1)}
      corner = &Nx.dot(&1, &1)[0][0]

      calls = [
        {&Nx.add(&1, 1), Nx.tensor(2), 3},
        {&count_to/1, Nx.tensor(100), 5050},
        {&Nx.LinAlg.determinant/1, Nx.eye(4), 1},
        {&Nx.reduce_max/1, megabytes(8), 8 * 262_144 - 1}
      ]

      for {fun, arg, _} <- [{corner, large, nil} | calls], do: in_mode(fun, unquote(mode)).(arg)
      expected = Nx.to_number(corner.(large))
      occupy_dirty_schedulers()

      for {fun, arg, value} <- calls,
          do: assert(Nx.to_number(in_mode(fun, unquote(mode)).(arg)) == value)

      result = Tenrec.with_stream(stream, fn -> in_mode(corner, unquote(mode)).(large) end)
      assert_same(result, {:f32, {}, [expected]})
    end
  end

  @tag skip: @on_cpu
  test "large transfers, and huge shapes, leave the normal schedulers" do
    x = megabytes(16)
    assert dirty?(&Nx.from_binary(&1, :f32), Nx.to_binary(x))
    assert dirty?(&Nx.to_binary/1, Nx.reverse(x))
    refute dirty?(&Nx.to_binary/1, x)
    assert dirty?(&Tenrec.Array.full(&1, 0), Tuple.duplicate(1, 100_000))
  end

  @tag skip: @on_cpu
  test "the alarm keeps ringing while long work runs, for every scheduler that is awake" do
    {alarms, {fun, args}} = {Process.whereis(Tenrec.Alarms), long(:matmul)}
    pid = start_busy(fn -> apply(fun, args) end)
    on_exit(fn -> Process.exit(pid, :kill) end)

    :erlang.trace(alarms, true, [:receive])

    for scheduler <- 1..System.schedulers_online(), _ <- 1..3 do
      spinner = Process.spawn(fn -> Stream.run(Stream.cycle([0])) end, scheduler: scheduler)
      assert rings_for?(alarms, scheduler)
      Process.exit(spinner, :kill)
    end

    assert map_size(:sys.get_state(alarms)) >= System.schedulers_online()
  end

  defp rings_for?(alarms, scheduler) do
    assert_receive {:trace, ^alarms, :receive, {:alarm, awake}}, 60_000
    scheduler in awake or rings_for?(alarms, scheduler)
  end

  test "endless loops take turns with other work" do
    {loop, args} = long(:while)
    count = 2 * :erlang.system_info(:dirty_cpu_schedulers_online)
    pids = for _ <- 1..count, do: start_busy(fn -> apply(in_mode(loop, :compiled), args) end)
    on_exit(fn -> Enum.each(pids, &Process.exit(&1, :kill)) end)

    assert_same(compiled(&count_to/1, [60_000], cache: false), {:s32, {}, [1_800_030_000]})
  end

  defp occupy_dirty_schedulers do
    {fun, args} = long(:matmul)
    {count, base} = {:erlang.system_info(:dirty_cpu_schedulers_online), baseline()}
    pids = for _ <- 1..count, do: start_busy(fn -> apply(fun, args) end)
    on_exit(fn -> Enum.each(pids, &Process.exit(&1, :kill)) end)
    assert eventually(fn -> memory().active >= base + count * 4 * 2048 * 2048 end)
  end
end
