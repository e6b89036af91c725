defmodule Tenrec.CacheTest do
  use Tenrec.Test.Case

  @compile {:no_warn_undefined, [__MODULE__.Reloaded, __MODULE__.Deleted]}

  setup do: Tenrec.Compiler.clear_cache()

  defp misses(fun), do: [:tenrec, :cache, :miss] |> with_events(fun) |> elem(1) |> length()
  defp scaled(factor), do: &Nx.multiply(&1, factor)

  test "a function is traced once for each type, shape and naming" do
    traced = fn x -> tap(x, fn _ -> send(self(), :traced) end) end
    args = [Nx.iota({2}), Nx.iota({3}), Nx.iota({2}, type: :f32), Nx.iota({2}, names: [:x])]

    assert misses(fn -> for _ <- 1..3, x <- args, do: assert_same(compiled(traced, [x]), x) end) ==
             4

    assert Process.info(self(), :message_queue_len) == {:message_queue_len, 4}
  end

  test "captured values and options are part of the key" do
    assert_same(compiled(scaled(2), [3]), {:s32, {}, [6]})
    assert_same(compiled(scaled(2.0), [3]), {:f32, {}, [6.0]})
    assert_same(compiled(&Nx.sum/2, [Nx.iota({2, 2}), [axes: [0]]]), {:s32, {2}, [2, 4]})
    assert_same(compiled(&Nx.sum/2, [Nx.iota({2, 2}), [axes: [1]]]), {:s32, {2}, [1, 5]})
  end

  test "the least recently used program goes first" do
    Application.put_env(:tenrec, :cache_size, 2)
    on_exit(fn -> Application.delete_env(:tenrec, :cache_size) end)
    run = fn factors -> misses(fn -> for f <- factors, do: compiled(scaled(f), [1]) end) end

    assert run.([2, 3, 2, 4]) == 3
    assert run.([2, 4]) == 0
    assert run.([3]) == 1
  end

  test "a bad size is refused by name" do
    Application.put_env(:tenrec, :cache_size, :big)
    on_exit(fn -> Application.delete_env(:tenrec, :cache_size) end)
    assert_raise ArgumentError, ~r/:cache_size.*:big/, fn -> compiled(scaled(2), [1]) end
  end

  test "cache: false compiles each time" do
    twice = fn -> for _ <- 1..2, do: compiled(scaled(2), [1], cache: false) end

    assert {_, [{%{duration: _, trace_duration: _}, %{key: {__MODULE__, _, 1}}}, _]} =
             with_events([:tenrec, :compile], twice)
  end

  test "a compiled function outlives the cache" do
    double = Nx.Defn.compile(scaled(2), [Nx.template({}, :s32)], compiler())
    Tenrec.Compiler.clear_cache()
    assert_same(double.(4), {:s32, {}, [8]})
  end

  defp unload(module) do
    :code.purge(module)
    :code.delete(module)
  end

  defp define(module, n) do
    unload(module)
    Code.compile_string("defmodule #{inspect(module)}, do: def(f(x), do: Nx.add(x, #{n}))")
  end

  test "reloading a module that a function is, or only calls, compiles it again" do
    module = __MODULE__.Reloaded

    for fun <- [Function.capture(module, :f, 1), &module.f(Nx.abs(&1))], n <- [1, 2] do
      define(module, n)
      assert_same(compiled(fun, [0]), {:s32, {}, [n]})
    end
  end

  test "a module that tracing loaded, and that was then deleted, is called again" do
    module = __MODULE__.Deleted

    fun = fn x ->
      unless Process.put(:defined, true), do: define(module, 1)
      module.f(x)
    end

    assert_same(compiled(fun, [0]), {:s32, {}, [1]})
    unload(module)
    assert_raise UndefinedFunctionError, fn -> compiled(fun, [0]) end
  end

  test "loading a new module keeps the cache" do
    assert misses(fn -> compiled(scaled(2), [1]) end) == 1
    define(__MODULE__.Fresh, 1)
    assert misses(fn -> compiled(scaled(2), [1]) end) == 0
  end

  test "captured tensors are part of the key" do
    for n <- [1, 2, 1] do
      captured = Nx.tensor([n, 5], backend: Nx.BinaryBackend)
      assert_same(compiled(scaled(captured), [3]), {:s32, {2}, [3 * n, 15]})
    end
  end
end
