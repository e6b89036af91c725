defmodule Tenrec.CudaTest do
  use Tenrec.Test.Case

  @gpus Tenrec.devices() -- [:cpu]
  @no_gpu @gpus == [] and "there is no GPU"
  if @no_gpu, do: IO.puts("Skipping the tests of a GPU: #{@no_gpu}")

  defp on(device, values), do: Nx.tensor(values, backend: {Tenrec.Backend, device: device})
  defp device_of(tensor), do: Tenrec.info(tensor).device
  defp gpus_of(tensors), do: Enum.uniq(Enum.map(tensors, &device_of/1)) -- [:cpu]

  test ":auto is the first GPU, else the CPU" do
    assert device_of(on(:auto, [1, 2])) == List.first(@gpus, :cpu)
  end

  test "a GPU that is not there raises and says why" do
    reason = ~r/there is no device \{:cuda, 99\}|CUDA is not available: \w+/
    assert_raise Tenrec.DeviceError, reason, fn -> on({:cuda, 99}, [1, 2]) end
  end

  test "a serving gets a partition on each GPU" do
    partitions = Tenrec.Compiler.__partitions_options__(device: :auto)
    assert Enum.map(partitions, & &1[:device]) == if(@gpus == [], do: [:auto], else: @gpus)
  end

  describe "with a GPU" do
    @describetag skip: @no_gpu

    test "tensors go there and back, and host operands follow" do
      there = Nx.backend_transfer(on(:cpu, [1, 2]), {Tenrec.Backend, device: :cuda})
      sum = Nx.add(on(:cpu, [10, 20]), there)
      assert device_of(sum) == {:cuda, 0}

      back = Nx.backend_transfer(sum, {Tenrec.Backend, device: :cpu})
      assert {device_of(back), Nx.to_list(back)} == {:cpu, [11, 22]}
    end

    test "a repeated call follows its operands' devices" do
      operands = for device <- [:cpu | @gpus], values <- [[5, 7], 3], do: on(device, values)
      # One value, but in a GPU's memory.
      operands = [Nx.sum(on(:cuda, [1, 2])) | operands]

      for _ <- 1..4, x <- operands, y <- operands, gpus = gpus_of([x, y]), length(gpus) < 2 do
        difference = Nx.subtract(x, y)
        assert device_of(difference) == List.first(gpus, :cpu)
        assert_same(difference, on_binary_backend(&Nx.subtract/2, [x, y]))
      end

      for _ <- 1..4, device <- [:cpu | @gpus] do
        assert device_of(Nx.iota({3}, backend: {Tenrec.Backend, device: device})) == device
      end
    end

    test "a bad index raises at once, and the GPU goes on" do
      {source, message} = {on(:cuda, [1, 2, 3]), ~r/take: index 7 is out of bounds/}

      for take <- [&Nx.take/2, Nx.Defn.jit(&Nx.take/2, compiler: Tenrec.Compiler, device: :cuda)] do
        assert_raise ArgumentError, message, fn -> take.(source, on(:cuda, [0, 7])) end
        assert Nx.to_list(take.(source, on(:cuda, [2, 0]))) == [3, 1]
      end
    end

    test "FFTs and decompositions signal their trip through the CPU" do
      x = on(:cuda, [[4.0, 0.0], [0.0, 9.0]])
      work = &{Nx.fft(&1), Nx.LinAlg.cholesky(&1), Nx.exp(&1)}

      for run <- [work, Nx.Defn.jit(work, compiler: Tenrec.Compiler, device: :cuda)] do
        {{_, root, _}, events} = with_events([:tenrec, :cpu_fallback], fn -> run.(x) end)
        assert {device_of(root), Nx.to_list(root)} == {{:cuda, 0}, [[2.0, 0.0], [0.0, 3.0]]}

        assert Enum.sort(events) == [
                 {%{bytes: 32}, %{op: :cholesky}},
                 {%{bytes: 64}, %{op: :fft}}
               ]
      end
    end

    test "tensors cross streams" do
      [first, second] = for _ <- 1..2, do: Tenrec.Stream.new(device: :cuda)
      doubled = Tenrec.with_stream(first, fn -> Nx.multiply(on(:cuda, [1, 2]), 2) end)
      result = Tenrec.with_stream(second, fn -> Nx.add(doubled, 1) end)
      assert Nx.to_list(result) == [3, 5]
    end

    test "f32 products keep full precision, on streams too" do
      x = Nx.multiply(Nx.eye(64, backend: {Tenrec.Backend, device: :cuda}), 1.0 + 2 ** -11)
      first = fn -> Nx.to_number(Nx.dot(x, x)[0][0]) end
      exact = (1.0 + 2 ** -11) ** 2

      assert first.() == exact
      assert Tenrec.with_stream(Tenrec.Stream.new(device: :cuda), first) == exact
      rough = Tenrec.with_stream(Tenrec.Stream.new(device: :cuda, tf32: true), first)
      assert_in_delta rough, exact, 2 ** -9
    end

    test "half-precision products are summed in f32" do
      ones = Nx.as_type(on(:cuda, List.duplicate(List.duplicate(1, 512), 2)), :bf16)
      product = Nx.dot(ones, [1], ones, [1])
      assert {Nx.type(product), Nx.to_flat_list(product)} == {{:bf, 16}, List.duplicate(512.0, 4)}
    end

    test "at its memory limit the GPU collects garbage, then raises" do
      x = Nx.iota({1024}, backend: {Tenrec.Backend, device: :cuda})
      Tenrec.Memory.set_limit(Tenrec.Memory.stats()[{:cuda, 0}].active + 20_000, device: :cuda)
      on_exit(fn -> Tenrec.Memory.set_limit(:default, device: :cuda) end)

      for n <- 1..20, do: assert(Nx.to_number(Nx.add(x, n)[0]) == n)
      assert_raise Tenrec.OutOfMemoryError, fn -> Nx.outer(x, x) end
    end

    @tag skip: length(@gpus) < 2 and "there are not two GPUs"
    test "operands on two GPUs raise, until one is transferred" do
      {first, second} = {on({:cuda, 0}, [1, 2]), on({:cuda, 1}, [3, 4])}
      assert_raise ArgumentError, ~r/different devices/, fn -> Nx.add(first, second) end

      moved = Nx.backend_transfer(first, {Tenrec.Backend, device: {:cuda, 1}})
      assert Nx.to_list(Nx.add(moved, second)) == [4, 6]
    end

    test "a partitioned serving answers from the GPUs" do
      options = [compiler: Tenrec.Compiler, device: :cuda]
      serving = Nx.Serving.jit(&Nx.multiply(&1, 2), options)
      start_supervised!({Nx.Serving, serving: serving, name: __MODULE__, partitions: true})

      answer = &Nx.Serving.batched_run(__MODULE__, Nx.Batch.stack([on(:cpu, [&1, 1])]))

      for {{:ok, result}, n} <- Enum.zip(Task.async_stream(1..8, answer, timeout: 60_000), 1..8) do
        assert device_of(result) in @gpus
        assert Nx.to_list(result) == [[2 * n, 2]]
      end
    end
  end
end
