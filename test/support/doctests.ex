defmodule Tenrec.Test.Doctests do
  @moduledoc """
  Runs another module's doctests, comparing printed floats with a tolerance.

  ExUnit's own `doctest` compares text exactly and can only leave out a whole function.
  """

  import ExUnit.Assertions

  @float ~r/(?<![\w.])[+-]?\d+\.\d+(?:e-?\d+)?|(?<=[\dfN])[+-]\d+\.\d+(?:e-?\d+)?/

  @typedoc "Pieces of code, each with the text that is expected of it, which may be empty."
  @type example :: [{String.t(), String.t()}]

  @doc "A module's examples, named like `Nx.add/2 (3)` for the third of that function."
  @spec examples(module()) :: [{String.t(), example()}]
  def examples(module) do
    {:docs_v1, _, _, _, moduledoc, _, entries} = Code.fetch_docs(module)
    functions = for {{_, name, arity}, _, _, doc, _} <- entries, do: {".#{name}/#{arity}", doc}

    for {suffix, %{"en" => text}} <- [{"", moduledoc} | functions],
        {example, number} <- text |> parse() |> Enum.with_index(1),
        do: {"#{inspect(module)}#{suffix} (#{number})", example}
  end

  defp parse(text) do
    for paragraph <- String.split(text, ~r/\n\s*(```.*)?\n/),
        [_prose | prompts] = String.split(paragraph, ~r/^ *iex(\(\d+\))?> ?/m),
        prompts != [] do
      Enum.map(prompts, fn prompt ->
        [first | rest] = prompt |> String.split("\n") |> Enum.map(&String.trim/1)
        {more, expected} = Enum.split_while(rest, &String.starts_with?(&1, "...>"))
        code = [first | Enum.map(more, &String.trim_leading(&1, "...>"))]
        {Enum.join(code, "\n"), expected |> Enum.join("\n") |> String.trim()}
      end)
    end
  end

  @doc "Asserts that an example does as its text says."
  @spec check(example()) :: :ok
  def check(example) do
    Code.with_diagnostics(fn -> Enum.reduce(example, {[], Code.env_for_eval([])}, &step/2) end)
    :ok
  end

  defp step({code, "** (" <> expected}, state) do
    [exception, message] = String.split(expected, ") ", parts: 2)
    error = assert_raise(Module.safe_concat([exception]), fn -> evaluate(code, state) end)
    # The engine puts the op's name before a message.
    actual = squeeze(Exception.message(error))

    assert String.contains?(actual, message |> squeeze() |> String.trim_trailing("...")),
           actual

    state
  end

  defp step({code, expected}, state) do
    {value, state} = evaluate(code, state)

    cond do
      expected == "" -> :ok
      expected =~ ~r/#[A-Z][\w.]*</ -> assert_alike(inspect(value), expected)
      true -> assert_alike(in_full(value), expected |> evaluate(state) |> elem(0) |> in_full())
    end

    state
  end

  defp evaluate(code, {binding, env}) do
    {value, binding, env} = Code.eval_quoted_with_env(Code.string_to_quoted!(code), binding, env)
    {value, {binding, env}}
  end

  defp in_full(value), do: inspect(value, limit: :infinity, printable_limit: :infinity)
  defp squeeze(text), do: String.replace(text, ~r/\s+/, "")

  defp assert_alike(actual, expected) do
    [left, right] = Enum.map([actual, expected], &squeeze(String.replace(&1, @float, "~")))
    tolerance = if expected =~ ~r/\b(f|bf)(8|16)/, do: 1.0e-2, else: 1.0e-4
    close? = fn {a, b} -> abs(a / 2 - b / 2) <= tolerance / 2 * (1 + abs(b)) end

    unless left == right and Enum.all?(Enum.zip(floats(actual), floats(expected)), close?),
      do: flunk("expected\n#{expected}\ngot\n#{actual}")
  end

  defp floats(text), do: for([float] <- Regex.scan(@float, text), do: String.to_float(float))
end
