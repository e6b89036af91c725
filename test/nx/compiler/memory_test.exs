defmodule Tenrec.Compiler.MemoryTest do
  use Tenrec.Test.Case, async: true

  import Nx.Defn

  defp peak(fun, shapes) do
    text = Tenrec.Compiler.explain(fun, Enum.map(shapes, &Nx.template(&1, :f32)))
    [_, bytes] = Regex.run(~r/peak memory: (\d+) bytes/, text)
    String.to_integer(bytes)
  end

  defnp distances(a, b) do
    Nx.sum((Nx.new_axis(a, 1) - b) ** 2, axes: [2])
  end

  test "pairwise distances hold only their result" do
    assert peak(&distances/2, [{1000, 64}, {2000, 64}]) == 1000 * 2000 * 4
  end

  defnp last_logits(x, head) do
    Nx.dot(Nx.tanh(x), [2], head, [1])[[.., -1]]
  end

  test "an output head runs only for the position that is read" do
    assert peak(&last_logits/2, [{1, 512, 64}, {50_000, 64}]) == (64 + 50_000) * 4
  end

  defnp attention(queries, keys, values) do
    scores = Nx.dot(queries, [2], [0], keys, [2], [0]) / 8
    weights = Nx.exp(scores - Nx.reduce_max(scores, axes: [2], keep_axes: true))
    Nx.dot(weights / Nx.sum(weights, axes: [2], keep_axes: true), [2], [0], values, [1], [0])
  end

  test "attention holds a small part of its scores" do
    scores = 8 * 4096 * 4096 * 4
    assert peak(&attention/3, List.duplicate({8, 4096, 64}, 3)) < scores / 16
  end

  defnp decode(token) do
    cache = Nx.broadcast(0.0, {100, 2, 64})

    {_i, token, _keys, _values} =
      while {i = 0, token, keys = cache, values = cache}, i < 100 do
        keys = Nx.put_slice(keys, [i, 0, 0], Nx.reshape(token, {1, 2, 64}))
        values = Nx.put_slice(values, [i, 0, 0], Nx.reshape(Nx.cos(token), {1, 2, 64}))
        by_head = &Nx.transpose(&1, axes: [1, 0, 2])
        {i + 1, attention(token, by_head.(keys), by_head.(values)), keys, values}
      end

    token
  end

  test "a key-value cache is filled once and then updated in place" do
    token = Nx.sin(Nx.iota({2, 1, 64}))
    assert {result, %{bytes_copied: copied}} = counted(&decode/1, [token])
    assert_same(result, decode(token))
    assert copied == 2 * 2 * 100 * Nx.byte_size(token)
  end

  defnp count(counts, indices) do
    while(counts, index <- indices, do: Nx.indexed_add(counts, Nx.reshape(index, {1}), 1))
  end

  test "a loop of scatters copies its target once" do
    {counts, indices} = {Nx.iota({10_000}), Nx.multiply(Nx.iota({200}), 7)}
    assert {result, %{bytes_copied: copied}} = counted(&count/2, [counts, indices])
    assert_same(result, count(counts, indices))
    assert copied < 2 * Nx.byte_size(counts)
  end
end
