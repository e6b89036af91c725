defmodule Tenrec.BackendTest do
  use Tenrec.Test.Case

  @types [:u8, :u16, :u32, :u64, :s8, :s16, :s32, :s64, :f8, :f8_e4m3fn, :f16, :bf16] ++
           [:f32, :f64, :c64, :c128]

  defp on_host(list, options \\ []), do: Nx.tensor(list, [backend: Nx.BinaryBackend] ++ options)

  describe "binaries" do
    test "every bit pattern of every type comes back, from views too" do
      bytes = for n <- 0..255, into: <<>>, do: <<n>>

      for type <- @types ++ [:u2, :u4, :s2, :s4] do
        tensor = Nx.from_binary(bytes, type)
        assert Nx.to_binary(tensor) == bytes

        assert tensor
               |> Nx.reverse()
               |> Nx.backend_copy(Nx.BinaryBackend)
               |> Nx.backend_copy(backend())
               |> Nx.reverse()
               |> Nx.to_binary() == bytes
      end
    end

    test "narrow types need not fill their last byte" do
      tensor = Nx.tensor([1, -2, 3], type: :s4)
      assert Nx.to_binary(tensor) == <<1::4, -2::4, 3::4>>
      assert inspect(tensor) =~ "[1, -2, 3]"
    end

    test "a limit reads only the first elements of a huge view" do
      huge = Nx.iota({3}) |> Nx.broadcast({1_000_000, 1_000_000, 3})
      assert Nx.to_binary(huge, limit: 4) == Nx.to_binary(on_host([0, 1, 2, 0]))
      assert inspect(huge, limit: 2) =~ "[0, 1, ...]"
    end

    test "a large binary outlives its tensor" do
      tensor = Nx.iota({100_000})
      binary = Nx.to_binary(tensor)
      Nx.backend_deallocate(tensor)
      Nx.negate(Nx.iota({100_000}))
      assert binary == for(n <- 0..99_999, into: <<>>, do: <<n::32-native>>)
    end

    test "serialized tensors pass both ways" do
      for type <- @types do
        ours = Nx.transpose(Nx.tensor([[1, 2], [3, 4]], type: type))
        theirs = on_binary_backend(fn -> Nx.deserialize(Nx.serialize(ours)) end)
        assert %Nx.BinaryBackend{} = theirs.data

        assert %{data: %Tenrec.Backend{}} =
                 assert_same(Nx.deserialize(Nx.serialize(theirs)), ours)
      end
    end
  end

  describe "lifetime" do
    test "a copy and a view outlive the original" do
      tensor = Nx.iota({4})
      {copy, view} = {Nx.backend_copy(tensor, backend()), tensor[1..2]}
      assert Nx.backend_deallocate(tensor) == :ok
      assert Nx.backend_deallocate(tensor) == :already_deallocated
      assert_raise ArgumentError, ~r/^add: .*deallocated/, fn -> Nx.add(tensor, 1) end
      assert_same({copy, view}, {on_host([0, 1, 2, 3]), on_host([1, 2])})
    end

    test "a transfer frees its source, unless that is already there" do
      tensor = Nx.vectorize(Nx.iota({2, 1}), :x)
      assert Nx.backend_transfer(tensor, backend()) == tensor
      assert_same(Nx.backend_transfer(tensor), Nx.vectorize(on_host([[0], [1]]), :x))
      assert Nx.backend_deallocate(tensor) == :already_deallocated
    end

    test "a reference that is not a live handle names the way out" do
      stale = %{Nx.iota({2}) | data: %Tenrec.Backend{ref: make_ref()}}
      assert_raise ArgumentError, ~r/Nx.backend_copy.*Nx.serialize/, fn -> Nx.negate(stale) end
    end
  end

  describe "pointers" do
    setup do: [tensor: Nx.iota({50, 100}, backend: {Tenrec.Backend, device: :cpu})]

    test "from_pointer copies what to_pointer shows", %{tensor: tensor} do
      view = Nx.transpose(tensor)
      pointer = Nx.to_pointer(view)
      assert Nx.to_pointer(view) == pointer
      copy = Nx.from_pointer(backend(), pointer, :s32, {100, 50})
      Nx.backend_deallocate(view)
      assert_same(copy, Nx.transpose(tensor))
    end

    test "a bad address, size or kind raises", %{tensor: tensor} do
      pointer = Nx.to_pointer(tensor)

      for {bad, message} <- [
            {%{pointer | address: 8}, ~r/cannot read 20000 bytes at 0x8/},
            {%{pointer | data_size: 4}, ~r/data_size is 4/},
            {%{pointer | kind: :ipc}, ~r/:ipc/}
          ] do
        assert_raise ArgumentError, message, fn ->
          Nx.from_pointer(backend(), bad, :s32, {5000})
        end
      end
    end
  end

  describe "reducers" do
    defp assert_reduces(reducer) do
      x = Nx.tensor([[[3, -1], [4, 1], [-5, 9]], [[2, 6], [5, -3], [5, 8]]])

      for fun <- [
            &Nx.reduce(&1, 2, reducer),
            &Nx.reduce(&1, 0.5, [axes: [2, 0], keep_axes: true], reducer),
            &Nx.window_reduce(&1, 2, {1, 2, 2}, [padding: :same, strides: [1, 2, 1]], reducer)
          ],
          run <- [&apply/2, &compiled/2] do
        assert_same(run.(fun, [x]), on_binary_backend(fun, [x]))
      end
    end

    test "that the engine has" do
      Enum.each([&Nx.add/2, &Nx.multiply(&2, &1), &Nx.min/2, &Nx.max/2], &assert_reduces/1)

      refute Tenrec.Compiler.explain(&Nx.reduce(&1, 0, fn x, y -> Nx.add(x, y) end), [
               Nx.iota({999})
             ]) =~ "loop"
    end

    test "that are elementwise keep their order" do
      assert_reduces(&Nx.subtract(&1, Nx.multiply(&2, 2)))
      assert_reduces(&Nx.select(Nx.greater(&1, 4), &1, &2))
    end

    test "that are not elementwise" do
      assert_reduces(&Nx.dot(Nx.stack([&1, &2]), Nx.tensor([3, -1])))
    end

    test "that need real values" do
      odd_sum = fn x, acc -> if rem(Nx.to_number(x), 2) == 1, do: Nx.add(x, acc), else: acc end
      assert_same(Nx.reduce(Nx.iota({2, 4}), 0, [axes: [1]], odd_sum), {:s32, {2}, [4, 12]})
    end
  end

  test "an unknown block runs its default body on Tenrec" do
    args = [Nx.tensor([1, 0]), on_host([10, 20])]

    fun =
      &Nx.block(%URI{}, [&1, &2], &2, fn _, at, x ->
        Nx.add(Nx.gather(x, Nx.new_axis(at, 1)), Nx.iota({2}))
      end)

    assert_same(
      Nx.with_default_backend(Nx.BinaryBackend, fn -> apply(fun, args) end),
      {:s32, {2}, [20, 11]}
    )

    assert_same(compiled(fun, args), {:s32, {2}, [20, 11]})
  end

  test "operands of BinaryBackend are taken on either side" do
    assert_same(Nx.subtract(on_host([5, 7]), Nx.tensor([1, 2])), {:s32, {2}, [4, 5]})
    assert_same(Nx.slice(Nx.iota({4}), [on_host(9, type: :u64)], [2]), {:s32, {2}, [2, 3]})
  end

  test "conv permutes its output as Nx does" do
    args = [Nx.iota({2, 3, 5, 4}, type: :f32), Nx.iota({6, 3, 2, 2}, type: :f32)]

    for permutation <- [[0, 3, 1, 2], [2, 3, 0, 1], [1, 2, 3, 0], [0, 2, 3, 1]] do
      fun = &Nx.conv(&1, &2, output_permutation: permutation)
      assert_same(apply(fun, args), on_binary_backend(fun, args))
    end
  end

  test "the last batch is filled from the start, or dropped" do
    batches =
      &(Nx.iota({5}) |> Nx.to_batched(2, leftover: &1) |> Enum.map(fn t -> Nx.to_list(t) end))

    assert batches.(:repeat) == [[0, 1], [2, 3], [4, 0]]
    assert batches.(:discard) == [[0, 1], [2, 3]]
  end

  test "inspect shows the device unless told not to" do
    tensor =
      Nx.tensor([1], backend: Tenrec.Backend) |> Nx.backend_copy({Tenrec.Backend, device: :cpu})

    assert inspect(tensor) == inspect(on_host([1]))
    Application.delete_env(:tenrec, :inspect_backend)
    on_exit(fn -> Application.put_env(:tenrec, :inspect_backend, false) end)
    assert inspect(tensor) == "#Nx.Tensor<\n  s32[1]\n  Tenrec.Backend<cpu>\n  [1]\n>"
  end

  test "a float is not an integer constant" do
    assert_raise ArgumentError, fn -> Nx.tensor(1.5, type: :s32) end
  end

  test "bad options are refused by name" do
    assert_raise ArgumentError, ~r/:device.*:tpu/, fn ->
      Nx.tensor(1, backend: {Tenrec.Backend, device: :tpu})
    end

    assert_raise ArgumentError, ~r/:devise/, fn ->
      Nx.iota({1}, backend: {Tenrec.Backend, devise: :cpu})
    end

    assert_raise Tenrec.DeviceError, fn ->
      Nx.tensor(1, backend: {Tenrec.Backend, device: {:cuda, 999}})
    end
  end
end
