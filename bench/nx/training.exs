defmodule Bench.Training do
  @moduledoc "One Adam step of a small MLP or CNN, through Axon."

  alias Bench.{Job, Packages}

  @compile {:no_warn_undefined,
            [Axon, Axon.Loop, Axon.Losses, Axon.ModelState, Polaris.Optimizers]}

  def prepare(op, [images, labels | kernels], args, options) do
    Packages.load!([:axon])
    batch = {images, Nx.as_type(Nx.equal(Nx.new_axis(labels, 1), Nx.iota({1, 10})), :f32)}
    kernels = Enum.map(kernels, &Nx.multiply(&1, args["scale"]))
    start = &start(model(op, &1), batch, kernels, args["rate"], options)

    # The libraries draw different dropout masks, so the check runs without.
    answer = fn _logits ->
      {step, state} = start.(0)
      step = Nx.Defn.jit(step, options)
      Enum.reduce(1..args["check_steps"], state, fn _, state -> step.(batch, state) end).y_pred
    end

    {step, state} = start.(args["dropout"])
    job = Job.compile(step, [batch, state], options)
    %{job | run: fn -> job.run.().y_pred end, answer: answer}
  end

  defp start({model, layers}, batch, kernels, rate, options) do
    loss = &Axon.Losses.categorical_cross_entropy(&1, &2, from_logits: true, reduction: :mean)
    optimizer = Polaris.Optimizers.adam(learning_rate: rate)
    {init, step} = Axon.Loop.train_step(model, loss, optimizer, seed: 0)

    state = Nx.Defn.jit_apply(init, [batch, Axon.ModelState.empty()], options)

    state =
      Enum.zip_reduce(layers, kernels, state, fn layer, kernel, state ->
        put_in(state.model_state.data[layer]["kernel"], kernel)
      end)

    {step, state}
  end

  defp model("train_mlp", dropout) do
    {head(Axon.input("images"), 128, dropout), ~w(dense_0 dense_1)}
  end

  defp model("train_cnn", dropout) do
    features = Axon.input("images") |> conv_block(16) |> conv_block(32) |> Axon.flatten()
    {head(features, 64, dropout), ~w(conv_0 conv_1 dense_0 dense_1)}
  end

  defp conv_block(x, channels) do
    x |> Axon.conv(channels, kernel_size: 3, activation: :relu) |> Axon.max_pool(kernel_size: 2)
  end

  defp head(x, units, dropout) do
    hidden = Axon.dense(x, units, activation: :relu)
    hidden = if dropout > 0, do: Axon.dropout(hidden, rate: dropout), else: hidden
    Axon.dense(hidden, 10)
  end
end
