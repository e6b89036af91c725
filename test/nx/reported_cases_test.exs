defmodule Tenrec.ReportedCasesTest do
  use Tenrec.Test.Case, async: true

  @external_resource path = Path.expand("../fixtures/reported_cases.exs", __DIR__)
  @path path

  setup_all do
    {cases, _binding} = Code.eval_file(@path)
    %{funs: Map.new(cases, fn {name, fun, _expected} -> {name, fun} end)}
  end

  for {name, _fun, expected} <- elem(Code.eval_file(path), 0), mode <- [:eager, :compiled] do
    test "#{name} (#{mode})", %{funs: funs} do
      check(unquote(mode), funs[unquote(name)], unquote(Macro.escape(expected)))
    end
  end

  defp check(:compiled, fun, expected), do: check(:eager, fn -> compiled(fun, []) end, expected)
  defp check(:eager, fun, exception) when is_atom(exception), do: assert_raise(exception, fun)
  defp check(:eager, fun, expected), do: assert_same(fun.(), expected, tolerance: 1.0e-5)
end
