defmodule Tenrec.AlongAxisTest do
  use Tenrec.Test.Case, async: true

  import Nx.Defn

  defn(put(t, indices, values), do: Tenrec.put_along_axis(t, indices, values, axis: -1))
  defn(add(t, indices, values), do: Tenrec.scatter_add_axis(t, indices, values, axis: :column))

  defp everywhere(fun, args),
    do: [apply(fun, args), compiled(fun, args), on_binary_backend(fun, args)]

  defp matrix, do: Nx.tensor([[1, 2, 3], [4, 5, 6]], names: [:row, :column])

  test "duplicates: the last put wins and every add counts" do
    args = [matrix(), Nx.tensor([[2, 2], [0, 1]], type: :u8), Nx.tensor([10.5, 20.0])]

    for result <- everywhere(&put/3, args),
        do: assert_same(result, Nx.tensor([[1, 2, 20], [10.5, 20, 6]], names: [:row, :column]))

    for result <- everywhere(&add/3, args),
        do: assert_same(result, Nx.tensor([[1, 2, 33.5], [14.5, 25, 6]], names: [:row, :column]))
  end

  test "vectorized indices" do
    indices = Nx.vectorize(Nx.tensor([[[0], [1]], [[2], [2]]]), :batch)

    expected =
      Nx.tensor([[[0, 2, 3], [4, 0, 6]], [[1, 2, 0], [4, 5, 0]]], names: [nil, :row, :column])

    for result <- everywhere(&put/3, [matrix(), indices, Nx.tensor(0)]),
        do: assert_same(result, Nx.vectorize(expected, :batch))
  end

  test "a number keeps the tensor's type if it fits" do
    t = Nx.tensor([1, 2], type: :f64)

    assert_same(Tenrec.put_along_axis(t, Nx.tensor([0]), 0.1), {:f64, {2}, [0.1, 2.0]},
      tolerance: 0
    )

    z = Complex.new(0.1, 2)
    assert hd(Nx.to_list(Tenrec.put_along_axis(t, Nx.tensor([0]), z))) == z

    assert_same(Tenrec.put_along_axis(Nx.u8([1, 2]), Nx.tensor([0]), 7), {:u8, {2}, [7, 2]})
  end

  test "gradients reach the tensor and the values" do
    args = [Nx.as_type(matrix(), :f32), Nx.tensor([[2], [0]]), Nx.tensor([[1.0], [1.0]])]

    for {op, of_tensor} <- [{&put/3, [0, 1, 0, 0, 4, 5]}, {&add/3, [0, 1, 2, 3, 4, 5]}] do
      gradient = fn t, indices, values ->
        grad({t, values}, fn {t, values} ->
          Nx.sum(Nx.multiply(op.(t, indices, values), Nx.iota({2, 3})))
        end)
      end

      for {tensor, values} <- [compiled(gradient, args), jit_apply(gradient, args)] do
        assert_same(tensor, {:f32, {2, 3}, of_tensor})
        assert_same(values, {:f32, {2, 1}, [2, 3]})
      end
    end
  end

  test "of duplicates, only the value that is kept has a gradient" do
    args = [Nx.as_type(matrix(), :f32), Nx.tensor([[2, 2], [0, 1]]), Nx.broadcast(1.0, {2, 2})]

    gradient = fn t, indices, values ->
      grad(values, &Nx.sum(Nx.multiply(put(t, indices, &1), Nx.iota({2, 3}))))
    end

    for result <- [compiled(gradient, args), jit_apply(gradient, args)],
        do: assert_same(result, {:f32, {2, 2}, [0, 2, 3, 4]})
  end

  test "bad indices raise" do
    for {indices, message} <- [
          {[[3], [0]], ~r/put_along_axis: index 3 .* axis 1 with size 3/},
          {[[-1], [0]], ~r/put_along_axis: index -1/},
          {[[0.0], [0.0]], ~r/put_along_axis: indices must be integers/},
          {[0, 0], ~r/put_along_axis: indices of shape \{2\}/}
        ] do
      assert_raise ArgumentError, message, fn -> put(matrix(), Nx.tensor(indices), 0) end
    end
  end
end
