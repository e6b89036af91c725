# Runs Dialyzer on lib/. Of other code it analyses only the modules that lib/ uses, which takes
# seconds where all of Erlang and Elixir would take minutes.

Enum.each([:dialyzer, :syntax_tools], &Mix.ensure_application!/1)

ours = for path <- Path.wildcard("#{Mix.Project.compile_path()}/*.beam"), do: to_charlist(path)

theirs =
  for beam <- ours,
      {:ok, {_, chunks}} = :beam_lib.chunks(beam, [:imports, :attributes]),
      called = Enum.map(chunks[:imports], &elem(&1, 0)),
      module <- called ++ Keyword.get(chunks[:attributes], :behaviour, []),
      # Its type for a tensor's data has no room for any backend's fields.
      module != Nx.Tensor,
      path = :code.where_is_file(~c"#{module}.beam"),
      is_list(path) and path not in ours,
      uniq: true,
      do: path

plt = ~c"#{Mix.Project.build_path()}/#{:erlang.phash2(Enum.sort(theirs))}.plt"

unless File.exists?(plt) do
  :dialyzer.run(analysis_type: :plt_build, files: theirs, output_plt: plt)
end

warnings = :dialyzer.run(plts: [plt], files: ours, warnings: [:no_unknown])
Enum.each(warnings, &IO.write(:dialyzer.format_warning(&1, filename_opt: :fullpath)))
if warnings != [], do: Mix.raise("Dialyzer has #{length(warnings)} findings")
