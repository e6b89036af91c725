defmodule Tenrec.Safety.SettingsTest do
  use Tenrec.Test.Case

  import Tenrec.Test.{Safety, Workloads}

  alias Tenrec.{Device, Stream}
  alias Tenrec.Test.Peers

  @moduletag timeout: 300_000

  test "scoped defaults are the process's own, and are restored on return, raise, throw or exit" do
    [outer, inner] = for _ <- 1..2, do: Stream.new(device: :cpu, threads: 1)
    defaults = fn -> {Device.default(), Device.stream()} end
    before = defaults.()

    Tenrec.with_stream(outer, fn ->
      assert Task.await(Task.async(defaults)) == {nil, nil}
      assert Tenrec.with_stream(inner, defaults) == {:cpu, inner.ref}
      assert_raise RuntimeError, fn -> Tenrec.with_stream(inner, fn -> raise "no" end) end
      assert catch_throw(Tenrec.with_stream(inner, fn -> throw(:up) end)) == :up
      assert catch_exit(Tenrec.with_stream(inner, fn -> exit(:out) end)) == :out
      assert defaults.() == {:cpu, outer.ref}
    end)

    assert defaults.() == before

    Process.delete(:"$tenrec_device")
    assert Tenrec.with_device(:cpu, defaults) == {:cpu, nil}
    assert_raise RuntimeError, fn -> Tenrec.with_device(:cpu, fn -> raise "no" end) end
    assert catch_throw(Tenrec.with_device(:cpu, fn -> throw(:up) end)) == :up
    assert defaults.() == {nil, nil}
  end

  for mode <- [:eager, :compiled] do
    test "#{mode}: arrays cross streams, and outlive them" do
      step = fn _, x ->
        next = fn -> in_mode(&Nx.add(&1, 1), unquote(mode)).(x) end
        Task.await(Task.async(fn -> Tenrec.with_stream(Stream.new(device: device()), next) end))
      end

      assert_same(Enum.reduce(1..8, megabytes(4), step)[-1], {:f32, {}, [4 * 262_144 + 7.0]})
    end

    @tag skip: not File.dir?("/proc/self/task") && "counts threads in /proc"
    test "#{mode}: a CPU stream has threads of its own, which end with it" do
      x = Nx.iota({4_000_000}, type: :f32, backend: {Tenrec.Backend, device: :cpu})
      baseline()
      before = workers()

      use_stream = fn ->
        stream = Stream.new(device: :cpu, threads: 3)
        Tenrec.with_stream(stream, fn -> in_mode(&Nx.tan/1, unquote(mode), device: :cpu).(x) end)

        eventually(fn -> length(workers() -- before) == 3 end) and
          stream.device
      end

      assert Task.await(Task.async(use_stream), :infinity) == :cpu
      assert eventually(fn -> workers() -- before == [] end)
    end
  end

  test "a bad option is refused by name" do
    jit = &compiled(fn x -> x end, [1], &1)

    for {name, call} <- [
          device: fn -> Tenrec.with_device(:tpu, fn -> :ok end) end,
          device: fn -> Nx.tensor(1, backend: {Tenrec.Backend, device: "cpu"}) end,
          devise: fn -> Nx.tensor(1, backend: {Tenrec.Backend, devise: :cpu}) end,
          threads: fn -> Stream.new(device: :cpu, threads: 0) end,
          threads: fn -> Stream.new(device: :cpu, threads: 100_000) end,
          stream: fn -> jit.(stream: :fast) end,
          cache: fn -> jit.(cache: "no") end,
          max_concurrency: fn -> Tenrec.Compiler.__partitions_options__(max_concurrency: 0) end,
          limit: fn -> Tenrec.Memory.set_limit("1 GB") end
        ],
        do: assert_raise(ArgumentError, ~r/#{name}/, call)
  end

  for {key, value} <- [cache_size: -1, inspect_backend: "no"] do
    test "a bad #{key} is refused by name" do
      previous = Application.get_all_env(:tenrec)

      on_exit(fn ->
        Application.delete_env(:tenrec, unquote(key))
        Application.put_all_env(tenrec: previous)
      end)

      Application.put_env(:tenrec, unquote(key), unquote(value))

      Tenrec.Compiler.clear_cache()
      error = catch_error(inspect(compiled(&Nx.negate/1, [1]), safe: false))
      assert Exception.message(error) =~ "expected :#{unquote(key)} to be"
    end
  end

  for {name, value} <- [{"TENREC_NUM_THREADS", "0"}, {"TENREC_SIMD", "mmx"}] do
    test "a bad #{name} is refused by name" do
      peer = Peers.alone(%{unquote(name) => unquote(value)})
      error = catch_error(Peers.call(peer, Tenrec.Array, :arange, [0, 3]))
      assert %ArgumentError{message: message} = error
      assert message =~ ~r/#{unquote(name)} must be .*"#{unquote(value)}"/
    end
  end

  test "the application stops while some schedulers are offline" do
    peer = Peers.alone(%{"ERL_FLAGS" => "+S 4:3"})
    {:ok, _} = Peers.call(peer, Application, :ensure_all_started, [:tenrec])
    assert Peers.call(peer, :erlang, :system_flag, [:schedulers_online, 1]) == 3
    assert Peers.eval(peer, "Enum.each(Process.list(), &:erlang.garbage_collect/1)") == :ok
    assert Peers.call(peer, Application, :stop, [:tenrec]) == :ok
  end

  test "the manual's table has every environment variable and application setting" do
    sources = Path.wildcard("{lib,native,test,bench,bin}/**/*.{ex,exs,rs,py}") ++ ["mix.exs"]
    pattern = ~r/"(TENREC_[A-Z_]+)"|get_env\(:tenrec, :(\w+)/

    names =
      for file <- sources, match <- Regex.scan(pattern, File.read!(file)), do: List.last(match)

    [_, table] = String.split(File.read!("docs/deployment.md"), "\n## Settings\n")

    assert "TENREC_SIMD" in names and "cache_size" in names
    assert Enum.reject(Enum.uniq(names), &(table =~ &1)) == []
  end

  defp workers do
    for path <- Path.wildcard("/proc/self/task/*/comm"),
        {:ok, "tenrec-" <> <<digit, _::binary>>} when digit in ?0..?9 <- [File.read(path)],
        do: path
  end
end
