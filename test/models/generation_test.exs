Code.require_file("model_helper.exs", __DIR__)

defmodule Tenrec.Models.GenerationTest do
  use Tenrec.Test.ModelCase,
    needs: [:bumblebee],
    parameterize: [%{model: "distilgpt2"}, %{model: "smollm2"}]

  alias Bumblebee.Text.Generation

  @moduletag :downloads
  @moduletag mode: :compiled

  setup_all %{model: model} do
    %{expected: expected, repo: repo} = context = pretrained(model)
    {:ok, tokenizer} = Bumblebee.load_tokenizer(repo)
    {:ok, config} = Bumblebee.load_generation_config(repo)
    count = length(expected["tokens"])
    config = Bumblebee.configure(config, max_new_tokens: count)
    Map.merge(context, %{tokenizer: tokenizer, config: config})
  end

  test "gives PyTorch's greedy tokens", %{expected: expected, info: info} = context do
    generate = Generation.build_generate(info.model, info.spec, context.config)
    inputs = %{"input_ids" => Nx.tensor(expected["ids"]), "seed" => Nx.tensor([0], type: :s64)}
    output = Nx.Defn.jit_apply(generate, [info.params, inputs], context.defn_options)

    assert Nx.to_list(output.token_ids) == [expected["tokens"]]
  end

  test "streams PyTorch's greedy text", %{expected: expected} = context do
    chunks =
      context.info
      |> Bumblebee.Text.generation(context.tokenizer, context.config,
        stream: true,
        defn_options: context.defn_options
      )
      |> Nx.Serving.run(expected["prompt"])
      |> Enum.to_list()

    assert [_, _ | _] = chunks
    assert Enum.join(chunks) == expected["text"]
  end
end
