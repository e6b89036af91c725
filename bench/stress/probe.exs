defmodule Stress.Probe do
  @moduledoc "Clocks, the kernel's view of this OS process, and the rows of the report."

  alias Tenrec.Test.Safety

  @doc "Prints a row, and returns whether the figure is within its bound, if it has one."
  @spec row(String.t(), number(), String.t(), number() | nil) :: boolean()
  def row(name, figure, unit, bound \\ nil) do
    held = is_nil(bound) or figure <= bound
    limit = if bound, do: "#{bound} #{unit}#{if not held, do: " MISSED"}"
    IO.puts("| #{name} | #{Float.round(figure / 1, 2)} #{unit} | #{limit} |")
    held
  end

  @spec modes() :: [atom()]
  def modes, do: [:eager, :compiled]

  @spec milliseconds((-> term())) :: float()
  def milliseconds(fun), do: elem(:timer.tc(fun, :nanosecond), 0) / 1.0e6

  @spec median([number()]) :: number()
  def median(figures), do: figures |> Enum.sort() |> Enum.at(div(length(figures), 2))

  @doc "Resident MB."
  @spec resident() :: float()
  def resident, do: status("VmRSS")

  @doc "How many MB above its start resident memory rose while `fun` ran."
  @spec growth((-> term())) :: float()
  def growth(fun) do
    Safety.baseline()
    # This restarts the kernel's high-water mark.
    File.write!("/proc/self/clear_refs", "5")
    before = resident()
    fun.()
    status("VmHWM") - before
  end

  defp status(field) do
    [_, kilobytes] = Regex.run(~r/#{field}:\s+(\d+)/, File.read!("/proc/self/status"))
    String.to_integer(kilobytes) / 1024
  end

  @doc "The processor milliseconds that Tenrec's own threads have used."
  @spec thread_time() :: float()
  def thread_time do
    for task <- Path.wildcard("/proc/self/task/*"),
        {:ok, "tenrec" <> _} <- [File.read("#{task}/comm")],
        reduce: 0.0 do
      total -> total + elem(Integer.parse(File.read!("#{task}/schedstat")), 0) / 1.0e6
    end
  end
end
