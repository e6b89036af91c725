defmodule Tenrec.ArrayTest do
  use Tenrec.Test.Case, async: true

  alias Tenrec.Array
  alias Tenrec.Array.LinAlg

  defp grid, do: Array.arange(0, 12) |> Array.reshape({3, 4})
  defp list(items, type \\ nil), do: Array.from_list(items, type: type)

  describe "indexing" do
    test "slice bounds count from the end, clip, and may select nothing" do
      assert_same(
        Array.slice(grid(), [-2, 99], [99, -99], [1, -2]),
        {:s32, {2, 2}, [7, 5, 11, 9]}
      )

      assert_same(Array.slice(grid(), [2, 0], [1, 4], [1, 1]), {:s32, {0, 4}, []})
    end

    test "slice_update clips, and leaves its argument alone" do
      a = grid()
      updated = Array.slice_update(a, list([[-1, -2], [-3, -4]]), [-1, 3])
      assert_same(updated, {:s32, {3, 4}, Enum.to_list(0..10) ++ [-1]})
      assert_same(a, {:s32, {3, 4}, Enum.to_list(0..11)})
    end

    test "indices of every integer type, into a view" do
      for type <- [:u2, :u4, :u8, :u16, :u32, :u64, :s4, :s8, :s16, :s32, :s64] do
        taken = Array.take(Array.transpose(grid()), list([3, 0], type), -2)
        assert_same(taken, {:s32, {2, 3}, [3, 7, 11, 0, 4, 8]})
      end

      assert_same(Array.take(grid(), -1, 1), {:s32, {3}, [3, 7, 11]})
      assert_same(Array.take(grid(), list([], :s32), 0), {:s32, {0, 4}, []})
    end

    test "indices and values broadcast along the other axes" do
      {zeros, at} = {Array.full({2, 3}, 0), list([[-1, 0, -1]])}
      assert_same(Array.take_along_axis(grid(), list([[-1]]), 1), {:s32, {3, 1}, [3, 7, 11]})

      assert_same(
        Array.put_along_axis(zeros, at, list([1, 2, 3]), 1),
        {:s32, {2, 3}, [2, 0, 3, 2, 0, 3]}
      )

      assert_same(
        Array.scatter_add_axis(zeros, at, list([[1], [5]]), 1),
        {:s32, {2, 3}, [1, 0, 2, 5, 0, 10]}
      )
    end

    test "where broadcasts all three, and NaN is true" do
      chosen = Array.where(list([[:nan], [0.0]]), list([1, 2], :u8), 0.5)
      assert_same(chosen, {:f32, {2, 2}, [1.0, 2.0, 0.5, 0.5]})
    end
  end

  test "bad input names the op and the value, and the array stays usable" do
    a = grid()
    gone = tap(grid(), &Array.deallocate/1)

    for {message, fun} <- [
          {"take: index 3 is out of bounds for axis 0 with size 3",
           fn -> Array.take(a, list([3]), 0) end},
          {"take_along_axis: index -5", fn -> Array.take_along_axis(a, list([[-5]]), 1) end},
          {"scatter_add_axis: index 4",
           fn -> Array.scatter_add_axis(a, list([[0, 4]]), 1, 1) end},
          {"take: indices must be integers, got type f32",
           fn -> Array.take(a, list([0.0]), 0) end},
          {"take: axis 2", fn -> Array.take(a, list([0]), 2) end},
          {"take: expected a 64-bit integer, got :rows",
           fn -> Array.take(a, list([0]), :rows) end},
          {"slice: the stride of axis 1 is 0", fn -> Array.slice(a, [0, 0], [1, 1], [1, 0]) end},
          {"where: cannot broadcast shapes {3, 4} and {3}",
           fn -> Array.where(a, list([1, 2, 3]), 0) end},
          {"from_binary: f32{2} takes 8 bytes, got 3",
           fn -> Array.from_binary("abc", :f32, {2}) end},
          {"full: shape {1099511627776, 1099511627776} is too large",
           fn -> Array.full({2 ** 40, 2 ** 40}, 0) end},
          {"reshape: expected a non-negative 64-bit integer, got -1",
           fn -> Array.reshape(a, {-1}) end},
          {"add: the array has been deallocated", fn -> Array.add(a, gone) end},
          {"argmax: the array has been deallocated", fn -> Array.argmax(gone) end},
          {"to_list: the array has been deallocated", fn -> Array.to_list(gone) end},
          {"matmul: ", fn -> Array.LinAlg.matmul(a, a) end},
          {"view: ", fn -> Array.view(list([1], :u8), :f32) end},
          {"unknown type :f33", fn -> Array.astype(a, :f33) end},
          {"300 does not fit type u8", fn -> Array.add(list([1], :u8), 300) end},
          {"from_list: expected an item of shape {2}", fn -> list([[1, 2], [3]]) end}
        ] do
      assert assert_raise(ArgumentError, fun).message =~ message
    end

    for zero <- [0, list([0])],
        do: assert_raise(ArithmeticError, ~r/^divide: /, fn -> Array.divide(a, zero) end)

    assert_raise Tenrec.OutOfMemoryError, ~r/^add: /, fn ->
      Array.add(Array.broadcast(a, {2 ** 44, 3, 4}), 1)
    end

    assert_same(Array.sum(a), {:s32, {}, [66]})
  end

  test "numbers take the array's type, and are compared exactly" do
    assert_same(Array.add(list([250], :u8), 10), {:u8, {1}, [4]})
    assert_same(Array.multiply(list([0.001], :f16), 100_000.0), {:f16, {1}, [100.0]})
    assert_same(Array.add(list([0.0], :f64), 0.1), {:f64, {1}, [0.1]}, tolerance: 0)
    assert_same(Array.subtract(1.5, list([1], :u8)), {:f32, {1}, [0.5]})
    assert_same(Array.less(list([255], :u8), 300), {:u8, {1}, [1]})
    assert_same(Array.equal(list([0.1], :f16), 0.1), {:u8, {1}, [1]})
  end

  test "promotion is symmetric and never narrows within a kind" do
    types = ~w(u2 u4 u8 u16 u32 u64 s2 s4 s8 s16 s32 s64 f8 f8_e4m3fn f16 bf16 f32 f64 c64 c128)a

    for a <- types, b <- types do
      assert Array.promote_types(a, b) == Array.promote_types(b, a)
      assert_same(Array.add(list([1], a), list([0], b)) |> Array.astype(:f32), {:f32, {1}, [1.0]})
    end

    assert Array.promote_types(:u32, :s8) == {:s, 64}
    assert Array.promote_types(:f64, :c64) == {:c, 128}
  end

  test "arange" do
    assert_same(Array.arange(0, 1, step: 0.25), {:f32, {4}, [0.0, 0.25, 0.5, 0.75]})
    assert_same(Array.arange(3, 3), {:s32, {0}, []})
    assert_same(Array.arange(255, -1, step: -85, type: :u8), {:u8, {4}, [255, 170, 85, 0]})
    assert_same(Array.arange(2 ** 60, 2 ** 60 + 2), {:s64, {2}, [2 ** 60, 2 ** 60 + 1]})
  end

  test "view rescales the last axis, of a strided array too" do
    bytes = list([[1, 0], [2, 0]], :u8)
    assert_same(Array.view(bytes, :u16), {:u16, {2, 1}, [1, 2]})
    assert_same(Array.view(Array.transpose(bytes), :u16), {:u16, {2, 1}, [513, 0]})
    assert_raise ArgumentError, ~r/rows of 2 bytes/, fn -> Array.view(bytes, :f32) end
  end

  test "info tells layouts apart" do
    flags = &for({key, true} <- Enum.sort(Array.info(&1)), do: key)
    assert flags.(grid()) == [:row_contiguous?]
    assert flags.(Array.transpose(grid())) == [:column_contiguous?, :needs_copy?, :view?]
    assert flags.(Array.full({2, 2}, 0)) == [:broadcast?, :needs_copy?, :view?]
    assert :empty? in flags.(list([]))

    assert %{offset: 4, bytes: 16, buffer_bytes: 48} =
             Array.info(Array.slice(grid(), [1, 0], [2, 4], [1, 1]))
  end

  test "matmul broadcasts batches and takes vectors" do
    stack = Array.arange(0, 8) |> Array.reshape({2, 1, 2, 2})
    swaps = list([[[0, 1], [1, 0]], [[1, 0], [0, 1]]])

    assert_same(
      LinAlg.matmul(stack, swaps),
      {:s32, {2, 2, 2, 2}, [1, 0, 3, 2, 0, 1, 2, 3, 5, 4, 7, 6, 4, 5, 6, 7]}
    )

    assert_same(LinAlg.matmul(list([1, 2]), swaps), {:s32, {2, 2}, [2, 1, 1, 2]})
  end

  test "random_bits gives Random123's known answer for a zero key and counter" do
    assert_same(Array.random_bits(list([0, 0], :u32), {1}), {:u32, {1}, [0x6B200159]})
  end

  test "inspect prints short floats, and reads only what it prints" do
    assert inspect(list([0.1, :neg_infinity])) =~ "[0.1, -Inf]"
    assert inspect(list([%{re: 1, im: -2}])) =~ "[1.0-2.0i]"
    assert inspect(Array.full({10 ** 7, 10 ** 7}, 1), limit: 2) =~ "[[1, 1, ...], ...]"
    assert inspect(tap(grid(), &Array.deallocate/1)) =~ "deallocated"
  end

  test "scoped defaults are restored after a raise" do
    stream = Tenrec.Stream.new(device: :cpu, threads: 2)
    assert_raise RuntimeError, fn -> Tenrec.with_stream(stream, fn -> raise "no" end) end
    assert {Tenrec.Device.default(), Tenrec.Device.stream()} == {device(), nil}
  end
end
