# Serves the driver's requests as Tenrec or Torchx: mix run bench/nx/worker.exs NAME DEVICE

unless Code.ensure_loaded?(Tenrec.Test.Packages) do
  Code.require_file("../../test/support/packages.ex", __DIR__)
end

Code.require_file("packages.exs", __DIR__)

defmodule Bench.Worker do
  @moduledoc "Answers one JSON request per line."

  alias Tenrec.Test.Packages

  @compile {:no_warn_undefined, [Bench.Models, Bench.Ops, Bench.Timer, Bench.Training, Nx]}

  @apps %{"tenrec" => :tenrec, "torchx" => :torchx}
  @devices %{"cpu" => :cpu, "cuda" => :cuda}
  @types %{"u8" => :u8, "s32" => :s32, "s64" => :s64, "f32" => :f32, "f64" => :f64}

  def main([name, device]) do
    app = Map.fetch!(@apps, name)

    case Packages.missing([:nx, app]) do
      false -> serve(app, Map.fetch!(@devices, device))
      reason -> reply(%{missing: reason})
    end
  end

  defp serve(app, device) do
    Bench.Packages.load!([:nx, app])
    for file <- ~w(job timer ops models training), do: Code.require_file("#{file}.exs", __DIR__)

    {backend, defn_options} = configuration(app, device)
    Nx.global_default_backend(backend)
    reply(%{version: "#{Application.spec(app, :vsn)} (Nx #{Application.spec(:nx, :vsn)})"})

    serve_rows(read_request(), &start(&1, app, device, defn_options))
  end

  defp serve_rows(:eof, _start), do: :ok

  # A process for each row, so that nothing of the last one is left on the heap.
  defp serve_rows(request, start) do
    fn ->
      {job, message} = start.(request)
      reply(message)
      take_turns(job)
    end
    |> Task.async()
    |> Task.await(:infinity)
    |> serve_rows(start)
  end

  # Returns the request of the next row.
  defp take_turns(job) do
    with %{"seconds" => seconds} <- read_request() do
      reply(%{ms: Bench.Timer.turn(job, seconds)})
      take_turns(job)
    end
  end

  defp read_request, do: with(line when is_binary(line) <- IO.read(:line), do: JSON.decode!(line))

  defp configuration(:tenrec, device),
    do: {{Tenrec.Backend, device: device}, [compiler: Tenrec.Compiler, device: device]}

  defp configuration(:torchx, device),
    do: {{Torchx.Backend, device: device}, [compiler: Nx.Defn.Evaluator]}

  # Nx itself has neither op.
  defp start(%{"op" => op}, :torchx, _device, _defn_options)
       when op in ~w(put_along_axis scatter_add_axis),
       do: {nil, %{}}

  defp start(request, app, device, defn_options) do
    job = request |> prepare(defn_options) |> wait_for(app, device)
    {first_ms, answer} = Bench.Timer.first_run(job)
    File.write!(request["answer"], Nx.to_binary(answer))
    {kind, bits} = Nx.type(answer)

    timing = Map.put(job.timing, :first_ms, first_ms)
    {job, %{timing: timing, dtype: "#{kind}#{bits}", shape: Tuple.to_list(Nx.shape(answer))}}
  rescue
    error -> {nil, %{error: Exception.format(:error, error, __STACKTRACE__)}}
  end

  defp prepare(%{"op" => op, "args" => args, "inputs" => specs}, defn_options) do
    inputs = Enum.map(specs, &read/1)

    case {op, args} do
      {"train_" <> _, _} -> Bench.Training.prepare(op, inputs, args, defn_options)
      {_, %{"repo" => _}} -> Bench.Models.prepare(op, inputs, args, defn_options)
      _ -> Bench.Ops.prepare(op, inputs, Enum.map(specs, & &1["view"]), args, defn_options)
    end
  end

  defp read(%{"path" => path, "dtype" => dtype, "shape" => shape}) do
    path
    |> File.read!()
    |> Nx.from_binary(Map.fetch!(@types, dtype))
    |> Nx.reshape(List.to_tuple(shape))
  end

  defp wait_for(job, _app, :cpu), do: job

  defp wait_for(job, :tenrec, :cuda), do: %{job | wait: fn -> Tenrec.synchronize(:cuda) end}

  defp reply(message), do: IO.puts(["@reply ", JSON.encode!(message)])
end

Bench.Worker.main(System.argv())
