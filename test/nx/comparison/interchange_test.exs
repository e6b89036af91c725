Code.require_file("../support/oracle.exs", __DIR__)

defmodule Tenrec.Comparison.InterchangeTest do
  use Tenrec.Test.Case, async: true

  import Tenrec.Test.Draw

  alias Nx.Random

  @moduletag timeout: :infinity

  defp everywhere(fun, key),
    do: {on_binary_backend(fun, [key]), [fun.(key), compiled(fun, [key])]}

  defp key, do: Random.key(pick(0..(2 ** 62)))

  describe "Nx.Random" do
    test "gives BinaryBackend's bits" do
      seeded(:random_bits, 1, fn ->
        shape = shape()

        draws =
          [&Random.split(&1, parts: 3), &Random.fold_in(&1, 7)] ++
            [&Random.shuffle(&1, Nx.iota({3, 9}), axis: 1, independent: true)] ++
            [&Random.choice(&1, Nx.iota({9}), samples: 5, replace: false)] ++
            [&Random.uniform(Nx.vectorize(Random.split(&1), :keys), shape: {3})] ++
            for(
              type <- [:s8, :u16, :s32, :u32, :s64, :u64],
              do: &Random.randint(&1, 3, 100, shape: shape, type: type)
            ) ++
            for(
              type <- [:f16, :bf16, :f32, :f64],
              do: &Random.uniform(&1, shape: shape, type: type)
            )

        for draw <- draws,
            {expected, results} = everywhere(draw, key()),
            result <- results,
            do: assert_same(result, expected, tolerance: 0)
      end)
    end

    test "keys are BinaryBackend's" do
      for seed <- [0, 42, -1, 2 ** 31, 2 ** 40 + 5],
          do: assert_same(Random.key(seed), on_binary_backend(&Random.key/1, [seed]))
    end

    test "transforms of those bits agree to within rounding" do
      seeded(:random_transforms, 1, fn ->
        for draw <- [
              &Random.normal(&1, 1.0, 2.0, shape: {40}),
              &Random.normal(&1, shape: {5}, type: :c64),
              &Random.uniform(&1, -3.0, 7.0, shape: {40}),
              &Random.gumbel(&1, shape: {40}),
              &Random.choice(&1, Nx.iota({3}), Nx.tensor([0.5, 0.25, 0.25]), samples: 20),
              &Random.multivariate_normal(&1, Nx.tensor([0, 1]), Nx.tensor([[2, 1], [1, 3]]),
                shape: {4}
              )
            ],
            {expected, results} = everywhere(draw, key()),
            result <- results,
            do: assert_same(result, expected, tolerance: 1.0e-4)
      end)
    end
  end

  test "any bits survive from_binary and to_binary, through views and both ways through serialize" do
    for {_, bits} = type <- types() do
      seeded({:serialize, type}, 1, fn ->
        bytes = :rand.bytes(6 * bits)

        [ours, theirs] =
          for backend <- [backend(), Nx.BinaryBackend],
              do:
                bytes
                |> Nx.from_binary(type, backend: backend)
                |> Nx.reshape({8, 6}, names: [:a, nil])

        assert Nx.to_binary(ours) == bytes

        for view <- [& &1, &Nx.transpose/1, &Nx.reverse/1, & &1[2..5]] do
          {ours, theirs} = {view.(ours), view.(theirs)}
          there = on_binary_backend(&Nx.deserialize/1, [Nx.serialize(%{x: {ours}})])
          here = Nx.deserialize(Nx.serialize(%{x: {theirs}}))
          assert there == %{x: {theirs}}
          assert %{x: {%{data: %Tenrec.Backend{}} = loaded}} = here
          assert Nx.backend_transfer(loaded) == theirs
        end
      end)
    end
  end

  test "to_batched cuts as BinaryBackend does" do
    for size <- 1..5, leftover <- [:repeat, :discard] do
      batches =
        &(&1 |> Nx.to_batched(size, leftover: leftover) |> Enum.to_list() |> List.to_tuple())

      t = Nx.transpose(Nx.iota({2, 5}))
      assert_same(batches.(t), on_binary_backend(batches, [t]))
    end
  end
end
