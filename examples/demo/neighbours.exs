defmodule Demo.Neighbours do
  @moduledoc "Finds words that have the same words around them, with the seven indexing ops."

  alias Demo.Text
  alias Tenrec.Array
  alias Tenrec.Array.LinAlg

  @doc "For each of `words`, the `count` nearest others and their cosines."
  @spec find(Text.t(), [String.t()], pos_integer()) :: [{String.t(), [{String.t(), float()}]}]
  def find(text, words, count) do
    vectors = text |> pair_counts() |> surprise() |> vectors()
    ids = Array.from_list(Enum.map(words, &Text.id(text, &1)))

    cosines =
      vectors
      |> Array.take(ids, 0)
      |> LinAlg.matmul(Array.transpose(vectors))
      |> Array.put_along_axis(Array.reshape(ids, {length(words), 1}), -1.0, 1)

    order = Array.argsort(cosines, descending: true)
    nearest = Array.slice(order, [0, 0], [length(words), count], [1, 1])
    scores = Array.take_along_axis(cosines, nearest, 1)

    Enum.zip_with([words, Array.to_list(nearest), Array.to_list(scores)], fn [word, ids, scores] ->
      {word, ids |> Enum.map(&Enum.at(text.vocabulary, &1)) |> Enum.zip(scores)}
    end)
  end

  # Element [a, b] is how often b follows a. The slices copy nothing.
  defp pair_counts(%Text{ids: ids, vocabulary: vocabulary}) do
    {count} = Array.shape(ids)
    side = length(vocabulary) + 1
    firsts = Array.slice(ids, [0], [-1], [1])
    seconds = Array.slice(ids, [1], [count], [1])

    Array.full({side * side}, 0.0)
    |> Array.scatter_add_axis(firsts |> Array.multiply(side) |> Array.add(seconds), 1, 0)
    |> Array.reshape({side, side})
    |> Array.slice([0, 0], [-1, -1], [1, 1])
  end

  # Positive pointwise mutual information: how much commoner than chance each pair is.
  defp surprise(counts) do
    [columns, rows] = for axis <- 0..1, do: Array.sum(counts, axes: [axis], keep_axes: true)
    chance = rows |> Array.multiply(columns) |> Array.divide(Array.sum(counts))
    Array.where(Array.greater(counts, chance), Array.log(Array.divide(counts, chance)), 0)
  end

  # A word's vector is what follows it, then what precedes it, at unit length.
  defp vectors(pairs) do
    {side, side} = Array.shape(pairs)

    vectors =
      Array.full({side, 2 * side}, 0.0)
      |> Array.slice_update(pairs, [0, 0])
      |> Array.slice_update(Array.transpose(pairs), [0, side])

    lengths = vectors |> Array.square() |> Array.sum(axes: [1], keep_axes: true) |> Array.sqrt()
    Array.divide(vectors, Array.max(lengths, 1.0e-9))
  end
end
