defmodule Tenrec.NxDoctestsTest do
  use Tenrec.Test.Case, async: true

  alias Tenrec.Test.Doctests

  for module <- [Nx, Nx.LinAlg, Nx.Random, Nx.Constants],
      {name, example} <- Doctests.examples(module) do
    test name, do: Doctests.check(unquote(example))
  end

  test "examples run on Tenrec, and a wrong value, type or exception fails" do
    assert Doctests.check([{"Nx.f32(1).data.__struct__", "Tenrec.Backend"}]) == :ok
    assert Doctests.check([{"Nx.f32(1)", "#Nx.Tensor<f32 1.00001>"}]) == :ok

    for expected <- ["#Nx.Tensor<f32 1.001>", "#Nx.Tensor<f64 1.0>", "** (ArgumentError) no"] do
      assert_raise ExUnit.AssertionError, fn -> Doctests.check([{"Nx.f32(1)", expected}]) end
    end
  end
end
