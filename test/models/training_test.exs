Code.require_file("model_helper.exs", __DIR__)

defmodule Tenrec.Models.TrainingTest do
  use Tenrec.Test.ModelCase, needs: [:axon]

  @side 8
  @classes 4

  for mode <- [:eager, :compiled] do
    describe "#{mode}" do
      @describetag mode: mode

      test "Axon.Loop trains an MLP with dropout", %{defn_options: options} do
        Axon.input("images")
        |> Axon.flatten()
        |> Axon.dense(32, activation: :relu)
        |> Axon.dropout(rate: 0.25, seed: 0)
        |> Axon.dense(@classes, activation: :softmax)
        |> assert_learns(options)
      end

      test "Axon.Loop trains a CNN with max pooling and dropout", %{defn_options: options} do
        {before, trained} =
          Axon.input("images")
          |> Axon.conv(8, kernel_size: 3, activation: :relu, name: "conv")
          |> Axon.max_pool(kernel_size: 2)
          |> Axon.flatten()
          |> Axon.dropout(rate: 0.25, seed: 0)
          |> Axon.dense(@classes, activation: :softmax)
          |> assert_learns(options)

        # The last layer could learn alone, so check that gradients pass back through the pool.
        kernel = &Nx.to_flat_list(&1.data["conv"]["kernel"])
        assert Enum.max(Enum.zip_with(kernel.(before), kernel.(trained), &abs(&1 - &2))) > 0.05
      end
    end
  end

  defp assert_learns(model, options) do
    :rand.seed(:exsss, 1)
    batches = for _ <- 1..10, do: batch(32)
    {images, _targets} = unseen = batch(128)

    {init, _predict} = Axon.build(model, [seed: 0, mode: :train] ++ options)
    before = init.(images, Axon.ModelState.empty())
    assert accuracy(model, before, unseen, options) < 0.6

    optimizer = Polaris.Optimizers.adam(learning_rate: 0.02)

    trained =
      model
      |> Axon.Loop.trainer(:categorical_cross_entropy, optimizer, log: 0, seed: 0)
      |> Axon.Loop.run(batches, before, [epochs: 3] ++ options)

    assert accuracy(model, trained, unseen, options) > 0.95
    {before, trained}
  end

  defp accuracy(model, state, {images, targets}, options) do
    classes = &(&1 |> Nx.argmax(axis: 1) |> Nx.to_list())
    pairs = Enum.zip(classes.(Axon.predict(model, state, images, options)), classes.(targets))
    Enum.count(pairs, fn {guess, class} -> guess == class end) / length(pairs)
  end

  defp batch(size) do
    classes = for _ <- 1..size, do: :rand.uniform(@classes) - 1
    one_hot = for class <- classes, do: for(c <- 0..(@classes - 1), do: indicator(c == class))
    {classes |> Enum.map(&image/1) |> Nx.tensor(), Nx.tensor(one_hot)}
  end

  # A noisy horizontal, vertical or diagonal stroke.
  defp image(class) do
    for row <- 1..@side do
      for column <- 1..@side do
        stroke = {row == 4, column == 4, row == column, row + column == @side + 1}
        [indicator(elem(stroke, class)) + 0.3 * :rand.normal()]
      end
    end
  end

  defp indicator(true), do: 1.0
  defp indicator(false), do: 0.0
end
