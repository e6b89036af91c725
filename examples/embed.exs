# Embeds sentences with all-MiniLM-L6-v2 on Tenrec.Backend and pairs each with its nearest.
#
#     mix run examples/embed.exs ["a sentence" "another" ...]
#
# Needs Bumblebee. The first run downloads the model (90 MB) from Hugging Face.

unless Code.ensure_loaded?(Tenrec.Test.Packages) do
  Code.require_file("../test/support/packages.ex", __DIR__)
end

Tenrec.Test.Packages.load!([:nx, :bumblebee])
Nx.global_default_backend(Tenrec.Backend)

sentences =
  case System.argv() do
    [] ->
      [
        "Tenrecs are small mammals that live in Madagascar.",
        "The central bank raised interest rates again.",
        "Knead the dough and leave it to rise overnight.",
        "Lemurs are found on only one island.",
        "Borrowing money has become more expensive.",
        "Bake the loaf until the crust is golden."
      ]

    [_one] ->
      IO.puts(:stderr, "Give at least two sentences, or none.")
      System.halt(1)

    sentences ->
      sentences
  end

repo = {:hf, "sentence-transformers/all-MiniLM-L6-v2"}
{:ok, model} = Bumblebee.load_model(repo)
{:ok, tokenizer} = Bumblebee.load_tokenizer(repo)

serving =
  Bumblebee.Text.text_embedding(model, tokenizer,
    output_attribute: :hidden_state,
    output_pool: :mean_pooling,
    embedding_processor: :l2_norm
  )

{microseconds, results} = :timer.tc(fn -> Nx.Serving.run(serving, sentences) end)

# A serving hands its results back on Nx.BinaryBackend.
embeddings = results |> Enum.map(& &1.embedding) |> Nx.stack() |> Nx.backend_copy(Tenrec.Backend)
{count, width} = Nx.shape(embeddings)
IO.puts("Embedded #{count} sentences in #{width} dimensions in #{div(microseconds, 1000)} ms.\n")

# The embeddings have unit length, so their dot products are cosines.
cosines = Nx.select(Nx.eye(count), -1.0, Nx.dot(embeddings, [1], embeddings, [1]))
nearest = cosines |> Nx.argmax(axis: 1) |> Nx.to_list()
scores = cosines |> Nx.reduce_max(axes: [1]) |> Nx.to_list()

for {sentence, index, score} <- Enum.zip([sentences, nearest, scores]) do
  IO.puts(
    "#{sentence}\n  #{:erlang.float_to_binary(score, decimals: 2)}  #{Enum.at(sentences, index)}"
  )
end
