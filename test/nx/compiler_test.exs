defmodule Tenrec.CompilerTest do
  use Tenrec.Test.Case, async: true

  import Nx.Defn

  alias Nx.Defn.Composite

  defn(gelu(x), do: x * (1 + Nx.erf(x / Nx.sqrt(2))) / 2)

  defn softmax(x) do
    exp = Nx.exp(x - Nx.reduce_max(x, axes: [-1], keep_axes: true))
    exp / Nx.sum(exp, axes: [-1], keep_axes: true)
  end

  defn layer_norm(x) do
    mean = Nx.mean(x, axes: [-1], keep_axes: true)
    variance = Nx.mean((x - mean) ** 2, axes: [-1], keep_axes: true)
    (x - Nx.mean(x, axes: [-1], keep_axes: true)) * Nx.rsqrt(variance + 1.0e-5)
  end

  for name <- [:gelu, :softmax, :layer_norm] do
    test "#{name} is one kernel" do
      {fun, x} = {Function.capture(__MODULE__, unquote(name), 1), Nx.sin(Nx.iota({8, 96}))}
      assert {result, %{kernels: 1, bytes_copied: 0}} = counted(fun, [x])
      assert_same(result, on_binary_backend(fun, [x]))
    end
  end

  defn fill_rows(x) do
    while x, i <- 0..999 do
      Nx.put_slice(x, [i, 0], x[[i]] |> Nx.add(i) |> Nx.new_axis(0))
    end
  end

  # Each row is written once. A GPU also copies it out, since only the GPU knows its start.
  defp row_copies(x), do: Nx.byte_size(x) * if(device() == :cpu, do: 1, else: 2)

  test "1000 updates of one row copy the tensor once, and leave the argument alone" do
    x = Nx.iota({1000, 256}, axis: 1) |> Nx.add(0)
    {result, %{bytes_copied: copied}} = counted(&fill_rows/1, [x])
    assert copied <= Nx.byte_size(x) + row_copies(x)
    assert_same(result[999], {:s32, {256}, Enum.to_list(999..1254)})
    assert_same(x[999], {:s32, {256}, Enum.to_list(0..255)})
  end

  test "a zero of one byte is zero beside integers of two" do
    for type <- [:s16, :u16], op <- [&Nx.add/2, &Nx.max/2, &Nx.equal/2] do
      {fun, x} = {&op.(&1, Nx.is_nan(&1)), Nx.tensor([0, 5, 100], type: type)}
      # Leaves other bits in the thread's working memory.
      compiled(&Nx.sin(Nx.cos(&1)), [Nx.iota({64}, type: :f32)])
      assert_same(compiled(fun, [x]), on_binary_backend(fun, [x]))
    end
  end

  test "a cached constant is not changed by an update" do
    fun = &Nx.put_slice(Nx.tensor([1, 2, 3]), [&1], Nx.tensor([0]))
    assert_same(compiled(fun, [0]), {:s32, {3}, [0, 2, 3]})
    assert_same(compiled(fun, [2]), {:s32, {3}, [1, 2, 0]})
  end

  if function_exported?(Code.ensure_loaded!(Nx), :donatable, 1) do
    test "a donated argument is updated in place and is gone afterwards" do
      x = Nx.iota({1000, 256})
      {result, %{bytes_copied: copied}} = counted(&fill_rows/1, [Nx.donatable(x)])
      assert copied <= row_copies(x)
      refute Nx.donatable?(result)
      assert_raise ArgumentError, ~r/donated/, fn -> Nx.to_binary(x) end
    end
  end

  test "each output has a handle of its own" do
    x = Nx.tensor([1, 2])
    {a, b} = compiled(&{&1, &1}, [x])
    assert Nx.backend_deallocate(a) == :ok
    assert_same({b, x}, {Nx.tensor([1, 2]), Nx.tensor([1, 2])})
  end

  test "containers, names and vectorized axes are kept" do
    x = Nx.iota({2, 3}, names: [:row, :column]) |> Nx.vectorize(:row)
    fun = &%{sum: Nx.sum(&1), rest: {Nx.negate(&1), 1.5, {}}}

    assert %{rest: {_, _, {}}} =
             assert_same(
               compiled(fun, [x]),
               on_binary_backend(fun, [x]) |> Composite.traverse(&Nx.to_tensor/1)
             )
  end

  test "arguments of any backend are taken, and unused ones are not read" do
    gone = tap(Nx.iota({2}), &Nx.backend_deallocate/1)
    host = Nx.tensor([1, 2], backend: Nx.BinaryBackend)
    result = compiled(fn _unused, x -> Nx.negate(x) end, [gone, host], unknown: :option)
    assert Tenrec.info(assert_same(result, {:s32, {2}, [-1, -2]})).device == device()
  end

  test "errors inside a program are those of eager code" do
    x = Nx.tensor([4, 5])

    for {fun, y, exception} <- [
          {&Nx.take/2, Nx.tensor([2]), ArgumentError},
          {&Nx.quotient/2, Nx.tensor([1, 0]), ArithmeticError},
          {&Nx.left_shift/2, Nx.tensor([1, -1]), ArgumentError}
        ] do
      eager = assert_raise(exception, fn -> fun.(x, y) end)
      assert_raise exception, eager.message, fn -> compiled(fun, [x, y]) end
    end
  end

  test "bad options are refused by name" do
    for {key, value} <- [device: :tpu, stream: :fast] do
      assert_raise ArgumentError, ~r/:#{key}.*:#{value}/, fn ->
        compiled(& &1, [1], [{key, value}])
      end
    end
  end

  test "one program runs in many processes at once, on streams too" do
    fun = compile(&Nx.sum(fill_rows(&1)), [Nx.template({1000, 4}, :s32)], compiler())
    stream = Tenrec.Stream.new()

    run = fn n ->
      Tenrec.with_stream(stream, fn -> Nx.to_number(fun.(Nx.broadcast(n, {1000, 4}))) end)
    end

    assert Enum.to_list(Task.async_stream(1..16, run, max_concurrency: 16, timeout: :infinity)) ==
             for(n <- 1..16, do: {:ok, 4000 * n + 1_998_000})
  end

  test "a serving batches requests over partitions" do
    serving = Nx.Serving.jit(&Nx.multiply(&1, 2), [max_concurrency: 2] ++ compiler())

    start_supervised!(
      {Nx.Serving, serving: serving, name: __MODULE__, batch_size: 4, partitions: true}
    )

    request =
      &(__MODULE__
        |> Nx.Serving.batched_run(Nx.Batch.stack([Nx.tensor([&1, 1])]))
        |> Nx.to_list())

    assert Enum.to_list(Task.async_stream(1..10, request, max_concurrency: 10)) ==
             for(n <- 1..10, do: {:ok, [[2 * n, 2]]})
  end

  defn(announced(x), do: hook(x + 1, :midway) * 2)

  test "a serving streams its hooks" do
    events =
      Nx.Serving.jit(&announced/1, compiler())
      |> Nx.Serving.streaming(hooks: [:midway])
      |> Nx.Serving.run(Nx.Batch.stack([Nx.tensor(1), Nx.tensor(2)]))
      |> Enum.to_list()

    assert [{:midway, midway}, {:batch, result, _}] = events
    assert {Nx.to_list(midway), Nx.to_list(result)} == {[2, 3], [4, 6]}
  end

  test "to_backend names the device" do
    assert to_backend(compiler()) == backend()
  end
end
