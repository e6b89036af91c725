# What bin/demo runs. The arguments are the caller's folder and, optionally, a text file.

Code.require_file("demo/text.exs", __DIR__)
Code.require_file("demo/neighbours.exs", __DIR__)

stop = fn message ->
  IO.puts(:stderr, message)
  System.halt(1)
end

timed = fn job, fun ->
  {milliseconds, result} = :timer.tc(fun, :millisecond)
  IO.puts("\n#{job}: #{milliseconds} ms")
  result
end

show = fn word, words ->
  IO.puts("  #{String.pad_trailing(word, 14)} #{Enum.join(words, ", ")}")
end

path =
  case System.argv() do
    [_folder] -> Path.join(__DIR__, "demo/alice.txt")
    [folder, file] -> Path.absname(file, folder)
    _ -> stop.("Usage: bin/demo [TEXT_FILE]")
  end

text =
  case Demo.Text.read(path) do
    {:ok, text} -> text
    {:error, reason} -> stop.("#{path}: #{reason}")
  end

{count} = Tenrec.Array.shape(text.ids)
IO.puts("#{count} words, with a vocabulary of the #{length(text.vocabulary)} commonest.")

# Short words are mostly grammar, so long ones go first.
queries = text.vocabulary |> Enum.sort_by(&(String.length(&1) < 5)) |> Enum.take(10)

neighbours =
  timed.("Words used alike, with Tenrec.Array", fn -> Demo.Neighbours.find(text, queries, 4) end)

for {word, nearest} <- neighbours do
  show.(word, for({other, cosine} <- nearest, do: "#{other} #{Float.round(cosine, 2)}"))
end

if Code.ensure_loaded?(Nx) do
  [{next_word, _}] = Code.require_file("demo/next_word.exs", __DIR__)
  Nx.default_backend(Tenrec.Backend)
  Nx.Defn.default_options(compiler: Tenrec.Compiler)

  {model, losses} = timed.("Training a next-word model, with Nx", fn -> next_word.train(text) end)
  show.("loss", Enum.map(losses, &Float.round(&1, 2)))
  IO.puts("\nWhat it expects next:")
  for word <- queries, do: show.(word, next_word.guess(model, text, word, 4))
else
  IO.puts("\nNx is not installed, so no model was trained.")
end
