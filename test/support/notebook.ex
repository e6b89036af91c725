defmodule Tenrec.Test.Notebook do
  @moduledoc "Runs the code cells of a notebook in `notebooks/`, with installed packages."

  alias Tenrec.Test.Packages

  @compile {:no_warn_undefined, Kino.Render}

  @doc "Like `Packages.missing/1`, for what the notebook's `Mix.install` asks for. Says so aloud."
  @spec missing(String.t()) :: String.t() | false
  def missing(name) do
    {apps, _config} = name |> cells() |> hd() |> installs()
    reason = Packages.missing(apps)
    if reason, do: IO.puts("Skipping #{path(name)}: #{reason}")
    reason
  end

  @doc "Evaluates and renders each cell, and returns the variables. Call it from a test."
  @spec run(String.t()) :: keyword()
  def run(name) do
    [setup | cells] = cells(name)
    {apps, config} = installs(setup)
    Packages.load!(apps)

    for {app, settings} <- config, {key, value} <- settings do
      previous = Application.fetch_env!(app, key)
      ExUnit.Callbacks.on_exit(fn -> Application.put_env(app, key, previous) end)
      Application.put_env(app, key, value)
    end

    {variables, _env} =
      Enum.reduce(cells, {[], Code.env_for_eval(file: path(name))}, fn cell, {variables, env} ->
        {result, variables, env} = Code.eval_quoted_with_env(cell, variables, env)
        %{type: _} = Kino.Render.to_livebook(result)
        {variables, env}
      end)

    variables
  end

  defp path(name), do: "notebooks/#{name}.livemd"

  defp cells(name) do
    for [_, code] <- Regex.scan(~r/^```elixir\r?\n(.*?)^```/ms, File.read!(path(name))),
        do: Code.string_to_quoted!(code)
  end

  defp installs({{:., _, [{:__aliases__, _, [:Mix]}, :install]}, _, arguments}) do
    {[packages | options], _} = Code.eval_quoted(arguments, [], file: "setup")
    {Keyword.keys(packages), Keyword.get(Enum.concat(options), :config, [])}
  end
end
