defmodule Tenrec.DocsTest do
  use Tenrec.Test.Case

  import Tenrec.Optional

  alias Tenrec.Array
  alias Tenrec.Array.LinAlg

  doctest Tenrec
  doctest Tenrec.Array
  doctest Tenrec.Array.LinAlg
  doctest Tenrec.Memory
  doctest Tenrec.Stream

  with_nx do
    doctest Tenrec.Backend
    doctest Tenrec.Compiler
  end
end
