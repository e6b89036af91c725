defmodule Mix.Tasks.Tenrec.Doctor do
  @shortdoc "Reports what Tenrec can use on this machine"

  @moduledoc """
  Reports the SIMD level, the threads, the version of Nx, each CUDA library and each GPU, with what
  to do about anything missing. Then it runs a small computation on every device.

      mix tenrec.doctor

  The task fails if a device that is there does not work. Having no GPU is not a failure.
  """

  use Mix.Task

  alias Tenrec.{Array, Engine, Native}
  alias Tenrec.Array.LinAlg

  @impl true
  @spec run([String.t()]) :: :ok
  def run(args) do
    if args != [], do: Mix.raise("mix tenrec.doctor takes no arguments")
    Mix.Task.run("app.config")
    {:ok, _started} = Application.ensure_all_started(:tenrec)
    survey = Engine.ok!(Native.survey(), :doctor)

    say("Tenrec", Application.spec(:tenrec, :vsn))
    say("Elixir", "#{System.version()} on OTP #{System.otp_release()}")
    say("Nx", Application.spec(:nx, :vsn) || "not installed; only Tenrec.Array is available")
    say("SIMD", survey.simd)
    say("Threads", survey.threads)
    for {name, {_found, text}} <- survey.libraries, do: say("CUDA #{name}", text)

    case Enum.reject([:cpu | gpus(survey)], &works?/1) do
      [] -> :ok
      broken -> Mix.raise("Tenrec does not work on #{Enum.map_join(broken, ", ", &inspect/1)}")
    end
  end

  defp gpus(%{gpus: {:ok, [_ | _] = gpus}}) do
    for {{name, bytes, capability}, ordinal} <- Enum.with_index(gpus) do
      say("GPU #{ordinal}", "#{name}, #{div(bytes, 2 ** 20)} MiB, sm_#{capability}")
      {:cuda, ordinal}
    end
  end

  defp gpus(%{gpus: gpus, libraries: libraries}) do
    case {gpus, Enum.all?(libraries, &match?({_name, {:ok, _}}, &1))} do
      {{:error, reason}, true} -> say("GPUs", reason)
      {{:error, _already_said}, false} -> say("GPUs", "none without those libraries")
      {{:ok, []}, _} -> say("GPUs", "none")
    end

    []
  end

  # On a GPU, the product needs cuBLAS and the rest needs NVRTC.
  defp works?(device) do
    a = Array.from_list([[1.0, 2.0], [3.0, 4.0]], device: device)
    result = a |> LinAlg.matmul(a) |> Array.take(-1, 0) |> Array.add(1) |> Array.to_list()
    right? = result == [16.0, 23.0]
    say(inspect(device), if(right?, do: "works", else: "gave a wrong result: #{inspect(result)}"))
    right?
  rescue
    error ->
      say(inspect(device), Exception.message(error))
      false
  end

  defp say(label, text), do: Mix.shell().info("#{String.pad_trailing(label, 12)} #{text}")
end
