Code.require_file("model_helper.exs", __DIR__)

defmodule Tenrec.Models.ForwardTest do
  use Tenrec.Test.ModelCase, needs: [:bumblebee]

  @moduletag :downloads

  for mode <- [:eager, :compiled] do
    describe "#{mode}" do
      @describetag mode: mode

      test "MiniLM embeds sentences as PyTorch does", %{defn_options: options} do
        %{expected: expected, repo: repo, info: info} = pretrained("minilm")
        {:ok, tokenizer} = Bumblebee.load_tokenizer(repo)

        info
        |> Bumblebee.Text.text_embedding(tokenizer,
          output_attribute: :hidden_state,
          output_pool: :mean_pooling,
          embedding_processor: :l2_norm,
          defn_options: options
        )
        |> Nx.Serving.run(expected["sentences"])
        |> Enum.map(& &1.embedding)
        |> Nx.stack()
        |> assert_near(expected["embeddings"], 1.0e-4)
      end

      test "ResNet-50 gives PyTorch's logits", %{defn_options: options} do
        %{expected: expected, info: info} = pretrained("resnet")
        logits = logits(info, %{"pixel_values" => pattern({1, 224, 224, 3})}, options)

        assert_near(logits, expected["logits"], 1.0e-4)
      end

      test "whisper-tiny gives PyTorch's logits", %{defn_options: options} do
        %{expected: expected, info: info} = pretrained("whisper")

        inputs = %{
          "input_features" => pattern({1, 3000, 80}),
          "decoder_input_ids" => Nx.tensor(expected["ids"])
        }

        info |> logits(inputs, options) |> assert_vocabulary_logits(expected)
      end

      test "distilgpt2 gives PyTorch's logits", %{defn_options: options} do
        %{expected: expected, info: info} = pretrained("distilgpt2")

        info
        |> logits(%{"input_ids" => Nx.tensor(expected["ids"])}, options)
        |> assert_vocabulary_logits(expected)
      end
    end
  end

  defp logits(info, inputs, options) do
    Axon.predict(info.model, info.params, inputs, options).logits
  end

  # These logits reach about 100, where one f32 step is already 1.0e-5.
  defp assert_vocabulary_logits(logits, expected) do
    assert_near(logits[[.., .., 0..-1//expected["stride"]]], expected["logits"], 2.0e-3)
    assert logits |> Nx.argmax(axis: -1) |> Nx.to_list() == expected["top"]
  end
end
