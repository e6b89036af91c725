defmodule Mix.Tasks.Compile.Tenrec do
  @moduledoc "Builds the native library with cargo, always optimised."

  use Mix.Task.Compiler

  @oldest_rust "1.91.0"
  @sources [
    "Cargo.{toml,lock}",
    "native/*/{Cargo.toml,build.rs}",
    "native/*/src/**",
    "kernels/**"
  ]

  @impl true
  def run(args) do
    digest = digest()

    if "--force" not in args and File.exists?(library()) and
         File.read(manifest()) == {:ok, digest} do
      {:noop, []}
    else
      install(build(cargo!()))
      File.mkdir_p!(Path.dirname(manifest()))
      File.write!(manifest(), digest)
      {:ok, []}
    end
  end

  @impl true
  def manifests, do: [manifest()]

  defp manifest, do: Path.join(Mix.Project.manifest_path(), "compile.tenrec")
  defp library, do: Path.join(Mix.Project.app_path(), "priv/tenrec.so")

  defp digest do
    files = for glob <- @sources, file <- Path.wildcard(glob), File.regular?(file), do: file
    :erlang.md5(for file <- files, do: [file, File.read!(file)])
  end

  defp cargo! do
    with cargo when is_binary(cargo) <- System.find_executable("cargo"),
         {report, 0} <- System.cmd(cargo, ["--version"]),
         [version] <- Regex.run(~r/\d+\.\d+\.\d+/, report) do
      if Version.compare(version, @oldest_rust) == :lt do
        Mix.raise("Tenrec needs Rust #{@oldest_rust} or later, not #{version}: run rustup update")
      end

      cargo
    else
      _ -> Mix.raise("Tenrec needs cargo (Rust #{@oldest_rust}+) on PATH: see https://rustup.rs")
    end
  end

  # Cargo reports its progress on stderr, which it shares with this process.
  defp build(cargo) do
    Mix.shell().info("Compiling Tenrec's engine (the first build takes a few minutes)")
    target = System.get_env("CARGO_TARGET_DIR", "target")
    args = ~w(build --release --locked --package tenrec-nif --target-dir) ++ [target]
    extension = if :os.type() == {:unix, :darwin}, do: "dylib", else: "so"

    case System.cmd(cargo, args, into: IO.stream()) do
      {_, 0} -> Path.join(target, "release/libtenrec_nif.#{extension}")
      {_, status} -> Mix.raise("cargo could not build Tenrec's engine (exit status #{status})")
    end
  end

  # Writing over a library that a running VM has mapped would crash that VM.
  defp install(built) do
    File.mkdir_p!(Path.dirname(library()))
    _ = File.rm(library())
    File.cp!(built, library())
  end
end

defmodule Tenrec.MixProject do
  use Mix.Project

  @need_nx ["test/nx/", "test/tenrec/safety/"]

  def project do
    [
      app: :tenrec,
      version: "0.1.0",
      elixir: "~> 1.18",
      description:
        "An Nx backend and defn compiler with its own engine in Rust, for CPU and CUDA",
      compilers: [:tenrec | Mix.compilers()],
      elixirc_paths: library_paths() ++ if(Mix.env() == :test, do: ["test/support"], else: []),
      test_load_filters: [&test?/1],
      test_ignore_filters: [
        &String.contains?(&1, ["/support/", "/fixtures/", "_helper.exs" | @need_nx])
      ],
      # Consolidation would miss the implementations of an Nx that is not a Mix dependency.
      consolidate_protocols: hex?(),
      deps: if(hex?(), do: deps(), else: []),
      package: package(),
      name: "Tenrec",
      docs: &docs/0
    ]
  end

  def cli, do: [preferred_envs: [docs: :docs, "hex.publish": :docs]]

  def application do
    installed = if hex?(), do: [], else: [nx: :optional, telemetry: :optional]
    [mod: {Tenrec.Application, []}, extra_applications: installed]
  end

  defp deps do
    [
      nx(System.get_env("TENREC_NX_VERSION", "")),
      {:telemetry, "~> 1.0"},
      {:bumblebee, "~> 0.7", only: :test},
      {:scholar, "~> 0.4", only: :test},
      {:nx_signal, "~> 0.3", only: :test, override: true},
      {:kino_vega_lite, "~> 0.1.13", only: :test},
      {:credo, "~> 1.7", only: [:dev, :test], runtime: false},
      {:ex_doc, "~> 0.38", only: :docs, runtime: false}
    ]
  end

  # Bumblebee allows one series of Nx, so testing another takes an override.
  defp nx(""), do: {:nx, "~> 0.12 or ~> 1.0"}
  defp nx(version), do: {:nx, version, override: true}

  defp package do
    [
      licenses: ["Apache-2.0"],
      links: %{},
      build_tools: ["mix"],
      files:
        ~w(lib native kernels docs notebooks Cargo.toml Cargo.lock mix.exs) ++
          ~w(README.md CHANGELOG.md LICENSE)
    ]
  end

  defp docs do
    pages = ~w(migrating semantics compiler cuda deployment performance architecture)
    notebooks = ~w(indexing training semantic_search generation)

    [
      main: "readme",
      extras:
        ["README.md", "CHANGELOG.md"] ++
          Enum.map(pages, &"docs/#{&1}.md") ++ Enum.map(notebooks, &"notebooks/#{&1}.livemd"),
      groups_for_extras: [Manual: ~r"docs/", Notebooks: ~r"notebooks/"],
      groups_for_modules: [
        Nx: [Tenrec.Backend, Tenrec.Compiler],
        Arrays: [Tenrec.Array, Tenrec.Array.LinAlg],
        Runtime: [Tenrec.Memory, Tenrec.Stream, Tenrec.Telemetry]
      ]
    ]
  end

  # With TENREC_NO_HEX=1, Nx is whatever is on Erlang's code path, if anything.
  defp hex?, do: System.get_env("TENREC_NO_HEX", "") in ["", "0"]

  defp nx?, do: hex?() or is_list(:code.lib_dir(:nx))

  defp test?(path),
    do: String.ends_with?(path, "_test.exs") and (nx?() or not String.contains?(path, @need_nx))

  # Mix recompiles everything when these change, as they do once Nx is installed.
  defp library_paths do
    if nx?(), do: ["lib"], else: ["lib/tenrec.ex", "lib/tenrec", "lib/mix"]
  end
end
