defmodule Tenrec.Compiler.GradientsTest do
  use Tenrec.Test.Case, async: true

  defp wave(shape), do: shape |> Nx.iota(type: :f32) |> Nx.sin()

  # Checks the gradient of a weighted sum of `fun` against an eager run, and returns its work.
  defp work(fun, x, others) do
    gradient = fn x, {weights, others} ->
      Nx.Defn.grad(x, &Nx.sum(Nx.multiply(fun.(&1, others), weights)))
    end

    args = [x, {wave(Nx.shape(fun.(x, others))), others}]
    {result, counters} = counted(gradient, args)
    assert_same(result, Nx.Defn.jit_apply(gradient, args, compiler: Nx.Defn.Evaluator))
    counters
  end

  test "the gradient of take_along_axis lists no coordinates" do
    for shape <- [{40, 30, 20}, {1, 300, 80}], axis <- 0..2, type <- [:s32, :s64, :u8] do
      listed = put_elem(shape, axis, 35)
      scattered = listed |> Nx.iota() |> Nx.multiply(7)
      indices = scattered |> Nx.remainder(min(elem(shape, axis), 200)) |> Nx.as_type(type)

      %{bytes_copied: copied} =
        work(&Nx.take_along_axis(&1, &2, axis: axis), wave(shape), indices)

      assert copied <= 4 * Tuple.product(shape)
    end
  end

  test "counts along other axes than their own are read as any coordinates" do
    for axes <- [[1, 0], [0, 0], [1, 1], [0, 1]] do
      fun = fn x, _ ->
        Nx.gather(x, Nx.concatenate(Enum.map(axes, &Nx.iota({4, 4, 1}, axis: &1)), axis: 2))
      end

      work(fun, wave({4, 4}), {})
    end
  end

  test "a pool's gradient is the same whether its windows adjoin, overlap or leave gaps" do
    for size <- [2, 3, 7], stride <- [1, 2, 3, 7], padding <- [:valid, :same] do
      options = [strides: [1, stride, stride], padding: padding]
      work(fn x, _ -> Nx.window_mean(x, {1, size, size}, options) end, wave({2, 7, 12}), {})
    end
  end

  test "the gradient of a pool over a whole image pads nothing" do
    pool = fn x, _ -> Nx.window_sum(x, {1, 7, 7, 1}) end
    assert %{bytes_copied: copied} = work(pool, wave({2, 7, 7, 16}), {})
    assert copied <= 4 * 2 * 7 * 7 * 16
  end
end
