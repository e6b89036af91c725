defmodule Bench.Models do
  @moduledoc "The pretrained models, through Bumblebee."

  alias Bench.{Job, Packages}
  alias Bumblebee.Text.Generation

  @compile {:no_warn_undefined, [Axon, Bumblebee, Generation]}

  def prepare(op, inputs, args, defn_options) do
    Packages.load!([:bumblebee])
    type = if args["bf16"], do: [type: :bf16], else: []
    {:ok, info} = Bumblebee.load_model(repository(args), type)
    options = if args["eager"], do: [compiler: Nx.Defn.Evaluator], else: defn_options
    job = job(op, info, inputs, args, options)
    if args["eager"], do: %{job | timing: %{}}, else: job
  end

  defp job("encode", info, ids, args, options) do
    forward(info, tokens(ids, args), :hidden_state, options)
  end

  defp job("classify", info, [pixels], _args, options) do
    forward(info, %{"pixel_values" => pixels}, :logits, options)
  end

  defp job("transcribe", info, [features, ids], _args, options) do
    forward(info, %{"input_features" => features, "decoder_input_ids" => ids}, :logits, options)
  end

  defp job("generate", info, prompt, %{"new_tokens" => count} = args, options) do
    {:ok, config} = Bumblebee.load_generation_config(repository(args))
    config = Bumblebee.configure(config, max_new_tokens: count)
    generate = Generation.build_generate(info.model, info.spec, config)
    inputs = prompt |> tokens(args) |> Map.put("seed", Nx.tensor([0], type: :s64))

    checked = Map.get(args, "check_tokens", count)
    job = Job.compile(&generate.(&1, &2).token_ids, [info.params, inputs], options)
    %{job | answer: &Nx.as_type(&1[[0, 0..(checked - 1)]], :s64)}
  end

  defp repository(%{"directory" => directory}), do: {:local, directory}
  defp repository(%{"repo" => repo}), do: {:hf, repo}

  defp tokens([ids], _args), do: %{"input_ids" => ids, "attention_mask" => Nx.broadcast(1, ids)}

  defp tokens([], args) do
    {:ok, tokenizer} = Bumblebee.load_tokenizer(repository(args))

    tokenizer
    |> Bumblebee.configure(return_token_type_ids: false)
    |> Bumblebee.apply_tokenizer([args["prompt"]])
  end

  defp forward(info, inputs, output, options) do
    {_init, predict} = Axon.build(info.model)
    Job.compile(&Map.fetch!(predict.(&1, &2), output), [info.params, inputs], options)
  end
end
