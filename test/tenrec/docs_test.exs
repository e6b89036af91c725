defmodule Tenrec.DocsTest do
  use Tenrec.Test.Case

  alias Tenrec.Array
  alias Tenrec.Array.LinAlg

  doctest Tenrec
  doctest Tenrec.Array
  doctest Tenrec.Array.LinAlg
  doctest Tenrec.Memory
  doctest Tenrec.Stream

  if Code.ensure_loaded?(Nx) do
    doctest Tenrec.Backend
    doctest Tenrec.Compiler
  end
end
