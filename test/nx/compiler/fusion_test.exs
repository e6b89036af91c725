defmodule Tenrec.Compiler.FusionTest do
  use Tenrec.Test.Case, async: true

  import Nx.Defn

  defp wave(shape, type \\ :f32),
    do: shape |> Nx.iota(type: :f32) |> Nx.sin() |> Nx.as_type(type)

  # Checks the result against an eager run, and returns the work that was done.
  defp work(fun, args, options \\ []) do
    {result, counters} = counted(fun, args)
    assert_same(result, apply(fun, args), options)
    counters
  end

  defnp(rms_norm(x, gain),
    do: x * Nx.rsqrt(1.0e-5 + Nx.mean(x ** 2, axes: [-1], keep_axes: true)) * gain
  )

  test "RMS norm is one kernel, in bf16 too" do
    for type <- [:f32, :bf16] do
      assert %{kernels: 1} = work(&rms_norm/2, [wave({2, 5, 96}, type), wave({96}, type)])
    end
  end

  test "slow functions of a row, a column or every element fuse on arrays past the caches" do
    for shape <- [{256, 1031}, {5000, 40}, {70_000, 3}], type <- [:f32, :f64] do
      x = wave(shape, type)
      {column, row} = {x[[.., 0..0]], x[0]}

      for slow <- [
            fn x, _, _ -> Nx.log(Nx.reduce_max(Nx.abs(x), axes: [1], keep_axes: true)) end,
            fn _, column, _ -> Nx.tanh(column) end,
            fn _, _, row -> Nx.exp(row) end,
            fn x, column, row -> Nx.add(Nx.exp(Nx.add(x, row)), Nx.sigmoid(column)) end
          ] do
        fun = &(&1 |> Nx.abs() |> Nx.subtract(slow.(&1, &2, &3)) |> Nx.abs() |> Nx.multiply(&1))
        assert Nx.to_binary(compiled(fun, [x, column, row])) == Nx.to_binary(fun.(x, column, row))
      end
    end
  end

  defnp chain(x) do
    Nx.tanh(x * x + x) / (x + 3) - x
  end

  test "a fused chain has the bits of an eager one" do
    for type <- [:f16, :bf16, :f8] do
      assert %{kernels: 1} = work(&chain/1, [wave({500}, type)], tolerance: 0)
    end
  end

  defnp(rotary(x, cos, sin),
    do: x * cos + Nx.concatenate([-x[[.., 32..63]], x[[.., 0..31]]], axis: 1) * sin
  )

  test "a rotary embedding is one kernel" do
    assert work(&rotary/3, [wave({9, 64}), wave({64}), wave({1, 64})]) ==
             %{kernels: 1, bytes_copied: 0}
  end

  defnp adam(weights, gradient, first, second) do
    first = 0.9 * first + 0.1 * gradient
    second = 0.999 * Nx.abs(second) + 0.001 * gradient ** 2
    {weights - 0.01 * first / (Nx.sqrt(second) + 1.0e-8), first, second}
  end

  test "an Adam step is one kernel" do
    args = for i <- 1..4, do: Nx.add(wave({60, 50}), i)
    assert %{kernels: 1} = work(&adam/4, args)
  end

  test "splitting a key is one kernel, with the bits that Nx defines" do
    key = Nx.Random.key(42)

    for parts <- [2, 1000] do
      split = &Nx.Random.split(&1, parts: parts)
      assert {keys, %{kernels: 1}} = counted(split, [key])
      assert_same(keys, on_binary_backend(split, [key]))
    end
  end

  defnp layer(x, weights, bias) do
    x + Nx.max(Nx.dot(x, Nx.as_type(weights, :f32)) + bias, 0)
  end

  test "a layer with bf16 weights, a bias, an activation and a residual is one kernel" do
    assert work(&layer/3, [wave({3, 20, 64}), wave({64, 64}, :bf16), wave({64})]) ==
             %{kernels: 1, bytes_copied: 0}
  end

  defnp block(x, kernel, mean, scale) do
    y =
      Nx.conv(x, kernel,
        padding: :same,
        input_permutation: [0, 3, 1, 2],
        kernel_permutation: [3, 2, 0, 1],
        output_permutation: [0, 3, 1, 2]
      )

    Nx.max(scale * (y - mean) + x, 0)
  end

  test "a convolution with batch norm, a residual and ReLU is one kernel" do
    args = [wave({2, 9, 9, 8}), wave({3, 3, 8, 8}), wave({8}), wave({1, 1, 1, 8})]
    assert %{kernels: 1} = work(&block/4, args)
  end

  test "a one-row product's epilogue follows its operand's layout from call to call" do
    fun = &Nx.tanh(Nx.add(Nx.dot(&1, &2), &3))
    {row, weights, wide} = {wave({1, 40}), wave({40, 70}), wave({1, 140})}
    compiled = Nx.Defn.compile(fun, [row, weights, wave({1, 70})], compiler: Tenrec.Compiler)

    residuals = [
      wave({1, 70}),
      wide[[.., 3..72]],
      Nx.reverse(wave({1, 70})),
      Nx.slice(wide, [0, 0], [1, 140], strides: [1, 2]),
      Nx.broadcast(wide[0][5], {1, 70})
    ]

    for residual <- residuals ++ residuals,
        do: assert_same(compiled.(row, weights, residual), fun.(row, weights, residual))
  end

  defnp rebuilds_a_table(x, table, turns) do
    {x, _table, _turns} =
      while({x, table, turns}, turns > 0, do: {x + Nx.sort(table), table, turns - 1})

    x
  end

  test "what is the same on every turn is done before the loop" do
    args = [wave({50}), wave({50}), Nx.tensor(10)]
    assert %{kernels: kernels} = work(&rebuilds_a_table/3, args)
    assert kernels == 1 + 11 + 2 * 10
  end
end
