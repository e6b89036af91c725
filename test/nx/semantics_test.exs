defmodule Tenrec.SemanticsTest do
  use Tenrec.Test.Case, async: true

  doctest_file("docs/semantics.md")
end
