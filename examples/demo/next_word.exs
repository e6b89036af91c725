defmodule Demo.NextWord do
  @moduledoc "Learns to guess a word from the one before it, through an embedding."

  import Nx.Defn

  alias Demo.Text

  @type model :: {Nx.Tensor.t(), Nx.Tensor.t()}

  @width 32
  @batch 256
  @rate 5.0
  @rounds 6
  @steps 100

  @doc "Returns the model and the mean loss of each round of training."
  @spec train(Text.t()) :: {model(), [float()]}
  def train(text) do
    ids = text.ids |> Tenrec.Array.to_binary() |> Nx.from_binary(:s32)
    size = length(text.vocabulary) + 1
    {inputs, key} = Nx.Random.normal(Nx.Random.key(0), 0.0, 0.3, shape: {size, @width})
    {outputs, key} = Nx.Random.normal(key, 0.0, 0.3, shape: {@width, size})

    {losses, {model, _key}} =
      Enum.map_reduce(1..@rounds, {{inputs, outputs}, key}, fn _round, {model, key} ->
        {loss, model, key} = train_round(model, key, ids)
        {Nx.to_number(loss), {model, key}}
      end)

    {model, losses}
  end

  @doc "The `count` words that are likeliest to follow `word`."
  @spec guess(model(), Text.t(), String.t(), pos_integer()) :: [String.t()]
  def guess({inputs, outputs}, text, word, count) do
    scores = Nx.dot(inputs[Text.id(text, word)], outputs)
    {_scores, ids} = Nx.top_k(scores[0..-2//1], k: count)
    for id <- Nx.to_list(ids), do: Enum.at(text.vocabulary, id)
  end

  defnp train_round(model, key, ids) do
    {total, model, key, _ids} =
      while {total = 0.0, model, key, ids}, _step <- 1..@steps do
        {places, key} = Nx.Random.randint(key, 0, Nx.size(ids) - 1, shape: {@batch})
        {words, next} = {Nx.take(ids, places), Nx.take(ids, places + 1)}
        {loss, {by_inputs, by_outputs}} = value_and_grad(model, &loss(&1, words, next))
        {inputs, outputs} = model
        {total + loss, {inputs - @rate * by_inputs, outputs - @rate * by_outputs}, key, ids}
      end

    {total / @steps, model, key}
  end

  defnp loss({inputs, outputs}, words, next) do
    scores = inputs |> Nx.take(words) |> Nx.dot(outputs)
    right = Nx.take_along_axis(scores, Nx.new_axis(next, 1), axis: 1)
    Nx.mean(Nx.logsumexp(scores, axes: [1], keep_axes: true) - right)
  end
end
