defmodule Demo.Text do
  @moduledoc """
  A text as an array of word numbers. A word's number is its place in the vocabulary, and all
  rarer words share the number after the last.
  """

  defstruct [:ids, :vocabulary]

  @type t :: %__MODULE__{ids: Tenrec.Array.t(), vocabulary: [String.t()]}

  @most_bytes 16_000_000
  @most_words 1000
  @fewest_words 10

  @doc "Reads UTF-8, or UTF-16 that starts with a byte order mark."
  @spec read(Path.t()) :: {:ok, t()} | {:error, String.t()}
  def read(path) do
    with {:ok, bytes} <- bytes(path), {:ok, string} <- decode(bytes), do: number(words(string))
  end

  @doc "The number of a word of the vocabulary."
  @spec id(t(), String.t()) :: non_neg_integer()
  def id(text, word), do: Enum.find_index(text.vocabulary, &(&1 == word))

  defp bytes(path) do
    case File.open(path, &IO.binread(&1, @most_bytes + 1)) do
      {:ok, :eof} -> {:error, "the file is empty"}
      {:ok, <<_::binary-size(@most_bytes), _>>} -> {:error, "the demo reads at most 16 MB"}
      {:ok, bytes} when is_binary(bytes) -> {:ok, bytes}
      {:ok, {:error, reason}} -> {:error, "#{:file.format_error(reason)}"}
      {:error, reason} -> {:error, "#{:file.format_error(reason)}"}
    end
  end

  defp decode(bytes) do
    encoding = with {_latin1, 0} <- :unicode.bom_to_encoding(bytes), do: {:utf8, 0}
    string = :unicode.characters_to_binary(bytes, elem(encoding, 0))

    # Unmarked UTF-16 can be valid UTF-8, but with zeros between its letters.
    if is_binary(string) and not String.contains?(string, <<0>>),
      do: {:ok, string},
      else: {:error, "this is not UTF-8 text; save it as UTF-8"}
  end

  defp words(string) do
    for [word] <- Regex.scan(~r/[\p{L}\p{M}]+/u, string),
        do: word |> String.downcase() |> String.normalize(:nfc)
  end

  defp number(words) do
    vocabulary =
      words
      |> Enum.frequencies()
      |> Enum.sort_by(fn {word, count} -> {-count, word} end)
      |> Enum.take(@most_words)
      |> Enum.map(&elem(&1, 0))

    case vocabulary |> Enum.with_index() |> Map.new() do
      ids when map_size(ids) < @fewest_words ->
        {:error, "the demo needs #{@fewest_words} different words, and found #{map_size(ids)}"}

      ids ->
        bits = for word <- words, into: "", do: <<Map.get(ids, word, map_size(ids))::32-native>>
        array = Tenrec.Array.from_binary(bits, :s32, {length(words)})
        {:ok, %__MODULE__{ids: array, vocabulary: vocabulary}}
    end
  end
end
