# Runs Dialyzer on lib/. The argument is a folder in which to keep the analysis of other code.

[folder] = System.argv()
Mix.ensure_application!(:dialyzer)

others =
  for app <- ~w(erts kernel stdlib elixir mix nx complex telemetry)a,
      is_list(:code.lib_dir(app)),
      do: :code.lib_dir(app) ++ ~c"/ebin"

plt = Path.join(folder, "dialyzer-#{:erlang.phash2(others)}.plt")

unless File.exists?(plt) do
  IO.puts("Analysing Erlang, Elixir and Nx into #{plt} (once)")
  File.mkdir_p!(folder)
  :dialyzer.run(analysis_type: :plt_build, files_rec: others, output_plt: to_charlist(plt))
end

warnings =
  :dialyzer.run(plts: [to_charlist(plt)], files_rec: [to_charlist(Mix.Project.compile_path())])

Enum.each(warnings, &IO.write(:dialyzer.format_warning(&1, filename_opt: :fullpath)))
if warnings != [], do: Mix.raise("Dialyzer has #{length(warnings)} findings")
