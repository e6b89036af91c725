Code.require_file("../../examples/demo/text.exs", __DIR__)
Code.require_file("../../examples/demo/neighbours.exs", __DIR__)

defmodule Tenrec.DemoTest do
  use Tenrec.Test.Case

  alias Demo.{Neighbours, Text}

  @moduletag :tmp_dir

  @text "The cat drinks milk.\nThe dog drinks milk.\nA café sells tea;\nno café sells hats.\n"

  defp read(folder, bytes) do
    path = Path.join(folder, "text")
    File.write!(path, bytes)
    Text.read(path)
  end

  defp encoded(text, encoding), do: :unicode.characters_to_binary(text, :utf8, encoding)

  test "a text reads the same however it was saved", %{tmp_dir: folder} do
    for bytes <- [
          @text,
          "\uFEFF" <> @text,
          String.replace(@text, "\n", "\r\n"),
          String.normalize(@text, :nfd),
          encoded("\uFEFF" <> @text, {:utf16, :little}),
          encoded("\uFEFF" <> @text, {:utf16, :big})
        ] do
      assert {:ok, text} = read(folder, bytes)
      assert text.vocabulary == ~w(café drinks milk sells the a cat dog hats no tea)
      assert Tenrec.Array.to_list(text.ids) == [4, 6, 1, 2, 4, 7, 1, 2, 5, 0, 3, 10, 9, 0, 3, 8]
    end
  end

  test "a file that cannot be used gets the reason", %{tmp_dir: folder} do
    for {bytes, reason} <- [
          {"", "empty"},
          {"one two 3", "needs 10 different words, and found 2"},
          {encoded(@text, :latin1), "save it as UTF-8"},
          {encoded("plain letters", {:utf16, :little}), "save it as UTF-8"},
          {:binary.copy("a", 16_000_001), "at most 16 MB"}
        ] do
      assert {:error, message} = read(folder, bytes)
      assert message =~ reason
    end

    assert Text.read(Path.join(folder, "absent")) == {:error, "no such file or directory"}
  end

  test "words with the same surroundings are nearest", %{tmp_dir: folder} do
    {:ok, text} = read(folder, @text)

    assert [{"cat", [{"dog", cosine}]}] = Neighbours.find(text, ["cat"], 1)
    assert_in_delta cosine, 1.0, 1.0e-6
  end
end
