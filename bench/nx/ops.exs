defmodule Bench.Ops do
  @moduledoc "The op rows in Nx. Primitives run eagerly, and the `defn` rows are compiled."

  import Nx.Defn

  alias Bench.Job

  def prepare(op, inputs, views, %{"bf16" => true} = args, defn_options) do
    inputs = Enum.map(inputs, &Nx.as_type(&1, :bf16))
    job = prepare(op, inputs, views, Map.delete(args, "bf16"), defn_options)
    %{job | answer: &Nx.as_type(&1, :f32)}
  end

  def prepare(op, inputs, views, _args, defn_options)
      when op in ~w(gelu softmax layer_norm attention) do
    fun = fused(op)
    viewed = &apply(fun, through(Tuple.to_list(&1), views))
    Job.compile(viewed, [List.to_tuple(inputs)], defn_options)
  end

  def prepare(op, inputs, views, args, _defn_options) do
    fun = eager(op, args)

    if Enum.any?(views),
      do: %Job{run: fn -> apply(fun, through(inputs, views)) end},
      else: %Job{run: fn -> apply(fun, inputs) end}
  end

  defp fused("attention"), do: &attention/3
  defp fused("gelu"), do: &gelu/1
  defp fused("softmax"), do: &softmax/1
  defp fused("layer_norm"), do: &layer_norm/3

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
  defp eager("argmax", %{"axis" => axis}), do: &Nx.argmax(&1, axis: axis)
  defp eager("sort", _args), do: &Nx.sort/1
  defp eager("matmul", _args), do: &Nx.dot/2
  defp eager("solve", _args), do: &Nx.LinAlg.solve/2

  defp eager(name, _args) when name in ~w(tanh sin tan atan cosh erfc),
    do: Function.capture(Nx, String.to_atom(name), 1)

  defp eager("conv", args),
    do: &Nx.conv(&1, &2, padding: :same, feature_group_size: Map.get(args, "groups", 1))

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

  defp lengths(x), do: Tuple.to_list(Nx.shape(x))

  defnp gelu(x) do
    x * (1 + Nx.erf(x / Nx.sqrt(2))) / 2
  end

  defnp softmax(x) do
    exp = Nx.exp(x - Nx.reduce_max(x, axes: [-1], keep_axes: true))
    exp / Nx.sum(exp, axes: [-1], keep_axes: true)
  end

  defnp attention(query, key, value) do
    scores = Nx.dot(query, [2], [0], key, [2], [0]) / Nx.sqrt(Nx.axis_size(query, 2))
    Nx.dot(softmax(scores), [2], [0], value, [1], [0])
  end

  defnp layer_norm(x, gamma, beta) do
    centred = x - Nx.mean(x, axes: [-1], keep_axes: true)
    variance = Nx.mean(centred * centred, axes: [-1], keep_axes: true)
    centred * Nx.rsqrt(variance + 1.0e-5) * gamma + beta
  end
end
