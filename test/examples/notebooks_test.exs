defmodule Tenrec.NotebooksTest do
  use Tenrec.Test.Case

  alias Tenrec.Array
  alias Tenrec.Test.Notebook

  @moduletag :notebooks
  @moduletag :capture_log
  @moduletag timeout: :timer.minutes(5)

  @tag skip: Notebook.missing("indexing")
  test "the tour shows what its text says" do
    variables = Notebook.run("indexing")

    assert Array.to_list(variables[:sliced]) == [[11, 9, 7], [17, 15, 13], [23, 21, 19]]
    assert Enum.at(Array.to_list(variables[:added]), 1) == [0, 0, 30, 0, 0, 0]
    assert Enum.all?(variables[:views], fn {_, view} -> Array.info(view).buffer_bytes == 96 end)
    assert variables[:message] =~ "index 7 is out of bounds"
  end

  @tag skip: Notebook.missing("training")
  test "training separates the spirals" do
    assert Notebook.run("training")[:accuracy] |> Float.round(1) == 1.0
  end

  @tag :models
  @tag :downloads
  @tag skip: Notebook.missing("semantic_search")
  test "the search finds its answer" do
    assert ["Hedgehogs" <> _ | _] = Notebook.run("semantic_search")[:hits]
  end

  @tag :models
  @tag :downloads
  @tag skip: Notebook.missing("generation")
  test "the answer arrives in pieces" do
    assert [_, _ | _] = pieces = Notebook.run("generation")[:pieces]
    assert Enum.map_join(pieces, & &1.text) =~ "Paris"
  end
end
