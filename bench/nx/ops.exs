defmodule Bench.Ops do
  @moduledoc "The op rows in Nx. Primitives run eagerly, and the `defn` rows are compiled."

  import Nx.Defn

  alias Bench.Job

  @compiled ~w(gelu softmax layer_norm group_norm attention cached_attention) ++
              ~w(leaky_relu adam distances conv_gradient pool_gradient take_gradient)

  def prepare(op, inputs, views, %{"bf16" => true} = args, defn_options) do
    inputs = Enum.map(inputs, &Nx.as_type(&1, :bf16))
    job = prepare(op, inputs, views, Map.delete(args, "bf16"), defn_options)
    %{job | answer: &Nx.as_type(&1, :f32)}
  end

  def prepare(op, inputs, views, args, defn_options) when op in @compiled do
    fun = fused(op, args)
    viewed = &apply(fun, through(Tuple.to_list(&1), views))
    Job.compile(viewed, [List.to_tuple(inputs)], defn_options)
  end

  def prepare(op, inputs, views, args, _defn_options) do
    fun = eager(op, args)

    if Enum.any?(views),
      do: %Job{run: fn -> apply(fun, through(inputs, views)) end},
      else: %Job{run: fn -> apply(fun, inputs) end}
  end

  defp fused("attention", _args), do: &attention/3
  defp fused("cached_attention", _args), do: &cached_attention/3
  defp fused("gelu", _args), do: &gelu/1
  defp fused("leaky_relu", _args), do: &leaky_relu/1
  defp fused("adam", _args), do: &adam/4
  defp fused("distances", _args), do: &distances/2
  defp fused("softmax", _args), do: &softmax/1
  defp fused("layer_norm", _args), do: &layer_norm/3
  defp fused("group_norm", %{"groups" => groups}), do: &group_norm(&1, groups: groups)

  defp fused("conv_gradient", %{"of" => position, "stride" => stride} = args) do
    options = [strides: stride, feature_group_size: Map.get(args, "groups", 1)]

    fn x, kernel ->
      operands = &List.replace_at([x, kernel], position, &1)
      conv = &apply(Nx, :conv, operands.(&1) ++ [options])
      gradient(Enum.at([x, kernel], position), conv)
    end
  end

  defp fused("pool_gradient", %{"size" => size}) do
    window = [1, 1, size, size]
    fn x -> gradient(x, &Nx.window_mean(&1, List.to_tuple(window), strides: window)) end
  end

  defp fused("take_gradient", %{"axis" => axis}),
    do: fn x, indices -> gradient(x, &Nx.take_along_axis(&1, indices, axis: axis)) end

  defp gradient(x, fun), do: Nx.Defn.grad(x, &Nx.sum(Nx.pow(fun.(&1), 2)))

  defp eager("add", _args), do: &Nx.add/2
  defp eager("add_one", _args), do: &Nx.add(&1, 1)
  defp eager("add_transpose", _args), do: &Nx.add(&1, Nx.transpose(&1))
  defp eager("atan2", _args), do: &Nx.atan2/2
  defp eager("to_f16", _args), do: &Nx.as_type(&1, :f16)
  defp eager("where", _args), do: &Nx.select/3
  defp eager("slice_update", %{"start" => start}), do: &Nx.put_slice(&1, [start, 0], &2)
  defp eager("take", %{"axis" => axis}), do: &Nx.take(&1, &2, axis: axis)
  defp eager("take_along_axis", %{"axis" => axis}), do: &Nx.take_along_axis(&1, &2, axis: axis)
  defp eager("sum", %{"axis" => axis}), do: &Nx.sum(&1, axes: [axis])
  defp eager("max", %{"axis" => axis}), do: &Nx.reduce_max(&1, axes: [axis])
  defp eager("remainder", %{"divisor" => divisor}), do: &Nx.remainder(&1, divisor)
  defp eager("tanh_of_columns", %{"count" => count}), do: &Nx.tanh(&1[[.., 0..(count - 1)]])
  defp eager("argmax", %{"axis" => axis}), do: &Nx.argmax(&1, axis: axis)
  defp eager("sort", _args), do: &Nx.sort/1
  defp eager("matmul", _args), do: &Nx.dot/2
  defp eager("batched_matmul", _args), do: &Nx.dot(&1, [2], [0], &2, [1], [0])
  defp eager("cumsum", %{"axis" => axis}), do: &Nx.cumulative_sum(&1, axis: axis)
  defp eager("spectrum", _args), do: &Nx.real(Nx.rfft(&1))
  defp eager("solve", _args), do: &Nx.LinAlg.solve/2
  defp eager("determinant", _args), do: &Nx.LinAlg.determinant/1
  defp eager("svd", _args), do: &elem(Nx.LinAlg.svd(&1, full_matrices?: false), 1)
  defp eager("eigh", _args), do: &Nx.sort(elem(Nx.LinAlg.eigh(Nx.add(&1, Nx.transpose(&1))), 0))
  defp eager("qr", _args), do: &Nx.abs(elem(Nx.LinAlg.qr(&1), 1))

  defp eager(name, _args) when name in ~w(tanh sin tan atan cosh erfc),
    do: Function.capture(Nx, String.to_atom(name), 1)

  defp eager("conv", args) do
    [groups, stride] = for key <- ["groups", "stride"], do: Map.get(args, key, 1)
    &Nx.conv(&1, &2, padding: [{1, 1}, {1, 1}], strides: stride, feature_group_size: groups)
  end

  defp eager("put_along_axis", %{"axis" => axis}),
    do: &Tenrec.put_along_axis(&1, &2, &3, axis: axis)

  defp eager("scatter_add_axis", %{"axis" => axis}),
    do: &Tenrec.scatter_add_axis(&1, &2, &3, axis: axis)

  defp through(inputs, views), do: Enum.zip_with(inputs, views, &view/2)

  defp view(x, nil), do: x
  defp view(x, "transposed"), do: Nx.transpose(x)
  defp view(x, "every_other_row"), do: Nx.slice(x, [0, 0], lengths(x), strides: [2, 1])
  defp view(x, "every_other_column"), do: Nx.slice(x, [0, 0], lengths(x), strides: [1, 2])
  defp view(x, "reversed"), do: Nx.reverse(x, axes: [1])
  defp view(x, "upside_down"), do: Nx.reverse(x, axes: [0])

  defp lengths(x), do: Tuple.to_list(Nx.shape(x))

  defnp gelu(x) do
    x * (1 + Nx.erf(x / Nx.sqrt(2))) / 2
  end

  defnp leaky_relu(x) do
    Nx.select(x > 0, x, x * 0.01)
  end

  defnp adam(weights, gradient, mean, spread) do
    mean = 0.9 * mean + 0.1 * gradient
    square = 0.999 * spread * spread + 0.001 * gradient * gradient
    weights - 0.01 * mean / (Nx.sqrt(square) + 1.0e-8)
  end

  defnp distances(x, y) do
    Nx.sqrt(Nx.sum((Nx.new_axis(x, 1) - Nx.new_axis(y, 0)) ** 2, axes: [2]))
  end

  defnp softmax(x) do
    exp = Nx.exp(x - Nx.reduce_max(x, axes: [-1], keep_axes: true))
    exp / Nx.sum(exp, axes: [-1], keep_axes: true)
  end

  defnp attention(query, key, value) do
    scores = Nx.dot(query, [2], [0], key, [2], [0]) / Nx.sqrt(Nx.axis_size(query, 2))
    Nx.dot(softmax(scores), [2], [0], value, [1], [0])
  end

  # Positions come before heads, as in a decoder's cache.
  defnp cached_attention(query, key, value) do
    by_head = &Nx.transpose(&1, axes: [1, 0, 2])
    attention(by_head.(query), by_head.(key), by_head.(value))
  end

  defnp group_norm(x, options) do
    grouped = Nx.reshape(x, {Nx.axis_size(x, 0), Nx.axis_size(x, 1), options[:groups], :auto})
    centred = grouped - Nx.mean(grouped, axes: [1, 3], keep_axes: true)
    variance = Nx.mean(centred * centred, axes: [1, 3], keep_axes: true)
    Nx.reshape(centred * Nx.rsqrt(variance + 1.0e-5), x)
  end

  defnp layer_norm(x, gamma, beta) do
    centred = x - Nx.mean(x, axes: [-1], keep_axes: true)
    variance = Nx.mean(centred * centred, axes: [-1], keep_axes: true)
    centred * Nx.rsqrt(variance + 1.0e-5) * gamma + beta
  end
end
