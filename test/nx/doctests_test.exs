defmodule Tenrec.NxDoctestsTest do
  use Tenrec.Test.Case, async: true

  alias Tenrec.Test.Doctests

  # Each of these must still fail, so that none outlives its reason.
  @exceptions %{}

  examples = Enum.flat_map([Nx, Nx.LinAlg, Nx.Random, Nx.Constants], &Doctests.examples/1)

  for {name, example} <- examples do
    if reason = @exceptions[name] do
      test "#{name} differs: #{reason}" do
        assert catch_error(Doctests.check(unquote(example)))
      end
    else
      test name, do: Doctests.check(unquote(example))
    end
  end

  test "every exception names an example, and there are at most ten" do
    assert Map.keys(@exceptions) -- unquote(Enum.map(examples, &elem(&1, 0))) == []
    assert map_size(@exceptions) <= 10
  end
end
