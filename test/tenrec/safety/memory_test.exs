defmodule Tenrec.Safety.MemoryTest do
  use Tenrec.Test.Case

  import Tenrec.Test.{Safety, Workloads}

  alias Tenrec.{Memory, OutOfMemoryError}

  @moduletag timeout: 300_000
  @mb 1024 * 1024

  setup do
    on_exit(fn -> Memory.set_limit(:default, device: device()) end)
    %{base: baseline()}
  end

  test "a chain of ops in a small heap takes turns with a few buffers", %{base: base} do
    x = megabytes(16)
    step = fn _, y -> y |> Nx.multiply(0.5) |> Nx.tanh() |> Nx.subtract(x) end
    Task.await(Task.async(fn -> Enum.reduce(1..10, x, step) end), :infinity)
    assert memory().peak - base <= 6 * 16 * @mb
  end

  for mode <- [:eager, :compiled] do
    for {{name, _}, index} <- Enum.with_index(temporaries(mode)) do
      test "#{mode}: a loop of 16 MB #{name} stays within 256 MB", %{base: base} do
        {{_, step}, x} = {Enum.at(temporaries(unquote(mode)), unquote(index)), megabytes(16)}
        assert with_large_heap(fn -> length(for _ <- 1..40, do: step.(x)) end) == 40
        assert (memory().peak - base) in (32 * @mb)..(256 * @mb)
      end
    end

    test "#{mode}: a tiny slice lets go of its parent", %{base: base} do
      cut = fn -> Nx.slice(in_mode(&Nx.add(&1, 1), unquote(mode)).(megabytes(32)), [5], [3]) end
      slice = Task.await(Task.async(cut), :infinity)

      assert eventually(fn -> memory().active - base < @mb end)
      assert_same(slice, {:f32, {3}, [6.0, 7.0, 8.0]})
    end

    test "#{mode}: a request past the machine's memory raises, and allocates nothing" do
      wide = Nx.broadcast(Nx.iota({1024}, type: :f32), {2 ** 36, 1024})

      assert_raise OutOfMemoryError, ~r/cannot allocate \d+ bytes.*limit/, fn ->
        in_mode(&Nx.exp/1, unquote(mode)).(wide)
      end

      assert memory().cached < @mb
    end

    test "#{mode}: the limit counts arrays, but not garbage", %{base: base} do
      {next, x} = {in_mode(&Nx.add(&1, 1), unquote(mode)), megabytes(1)}
      :ok = Memory.set_limit(base + 6 * @mb, device: device())

      assert Enum.sum(for _ <- 1..30, do: Nx.size(next.(x))) == 30 * Nx.size(x)
      assert_raise OutOfMemoryError, fn -> for _ <- 1..6, do: next.(x) end
      assert memory().peak <= base + 6 * @mb
    end

    test "#{mode}: more than 2^31 elements are sliced, gathered and summed" do
      {got, expected} = beyond_32_bits(unquote(mode))
      assert got == expected
    end
  end

  @tag skip: if(device() != :cpu, do: "these are the CPU's libraries")
  test "the limit counts the working memory of a transform and of a decomposition" do
    {line, square} = {Nx.iota({1_000_003}, type: :c64), Nx.eye(1000, type: :f32)}
    :ok = Memory.set_limit(baseline() + 40 * @mb)
    assert_raise OutOfMemoryError, fn -> Nx.fft(line) end
    assert_raise OutOfMemoryError, fn -> Nx.LinAlg.svd(square) end
    assert Nx.shape(Nx.fft(line, length: 1_000_000)) == {1_000_000}
  end

  test "the binary of a tiny slice does not hold its parent", %{base: base} do
    read = fn -> megabytes(32) |> Nx.slice([0], [65_536]) |> Nx.to_binary() end
    binary = Task.await(Task.async(read), :infinity)

    assert eventually(fn -> memory().active - base < @mb end)
    assert binary == for(i <- 0..65_535, into: <<>>, do: <<i::float-32-native>>)
  end

  test "active, peak and cached bytes follow an array, and an idle cache empties", %{base: base} do
    x = Nx.iota({2 * @mb}, type: :s32)
    assert memory().active == base + 8 * @mb

    :ok = Nx.backend_deallocate(x)
    assert %{active: ^base, peak: peak, cached: cached} = memory()
    assert peak == base + 8 * @mb and cached >= 8 * @mb
    assert eventually(fn -> memory().cached == 0 end)
  end

  test "the cache keeps at most an eighth of the limit", %{base: base} do
    limit = base + 256 * @mb

    Tenrec.with_device(:cpu, fn ->
      :ok = Memory.set_limit(limit)

      Enum.each(
        for(n <- 1..16, do: Tenrec.Array.arange(0, n * 131_072)),
        &Tenrec.Array.deallocate/1
      )

      :ok = Tenrec.Native.tidy(false)
      assert Memory.stats().cpu.cached in 1..div(limit, 8)
      :ok = Memory.set_limit(:default)
    end)
  end
end
