defmodule Tenrec.Test.ModelCase do
  @moduledoc """
  A case for tests that run other libraries on Tenrec.

  `use Tenrec.Test.ModelCase, needs: apps` starts `apps`, or skips the tests and says why. A test
  tagged `mode: :eager` or `mode: :compiled` has that way of running `defn` as its default.
  """

  use ExUnit.CaseTemplate

  alias Tenrec.Test.{Case, Packages}

  # The packages join the code path only when the tests start, if at all.
  @optional [Axon, Axon.Loop, Axon.ModelState, Polaris.Optimizers] ++
              [Bumblebee, Bumblebee.Text, Bumblebee.Text.Generation] ++
              [Nx, Nx.Defn, Nx.Random, Nx.Serving, NxSignal, NxSignal.Windows] ++
              [Scholar.Cluster.KMeans, Scholar.Decomposition.PCA, Scholar.Neighbors.KDTree] ++
              [Scholar.Linear.LinearRegression, Scholar.Linear.LogisticRegression] ++
              [Scholar.Linear.RidgeRegression]

  @compile {:no_warn_undefined, @optional}

  @compilers %{eager: Nx.Defn.Evaluator, compiled: Tenrec.Compiler}

  using options do
    apps = [:nx | Keyword.fetch!(options, :needs)]
    reason = Packages.missing(apps)

    # ExUnit counts skipped tests but does not print their reasons.
    if reason, do: IO.puts("Skipping #{inspect(__CALLER__.module)}: #{reason}")

    quote do
      import Tenrec.Test.ModelCase

      @compile {:no_warn_undefined, unquote(@optional)}

      @moduletag :models
      @moduletag :capture_log
      @moduletag skip: unquote(reason)
      @moduletag timeout: :timer.minutes(5)

      setup_all do: Packages.load!(unquote(apps))
    end
  end

  setup %{mode: mode} do
    options = [compiler: Map.fetch!(@compilers, mode), device: Case.device()]
    Nx.Defn.default_options(options)

    # Global, because a streaming serving runs in a process of its own.
    previous = Nx.global_default_backend(Case.backend())
    on_exit(fn -> Nx.global_default_backend(previous) end)

    [defn_options: options]
  end

  @doc "Reads reference values written by `test/fixtures/generate.py`."
  def fixture(name) do
    [__DIR__, "..", "fixtures", "#{name}.json"] |> Path.join() |> File.read!() |> JSON.decode!()
  end

  @doc "Returns a fixture and the model that it was made from, loaded on Tenrec."
  def pretrained(name) do
    expected = fixture(name)
    repo = {:hf, expected["repo"]}
    {:ok, info} = Bumblebee.load_model(repo, type: :f32, backend: Case.backend())
    %{expected: expected, repo: repo, info: info}
  end

  @doc "Values in [-1, 1] that `pattern` in `test/fixtures/generate.py` also computes."
  def pattern(shape) do
    for(n <- 0..(Tuple.product(shape) - 1), into: <<>>, do: <<level(n)::float-32-native>>)
    |> Nx.from_binary(:f32)
    |> Nx.reshape(shape)
  end

  defp level(n), do: (rem(n * (n + 17), 257) - 128) / 128

  @doc "Asserts that an f32 tensor is within `tolerance` of nested lists, comparing in Elixir."
  def assert_near(tensor, expected, tolerance) do
    assert Nx.type(tensor) == {:f, 32}
    assert Tuple.to_list(Nx.shape(tensor)) == dimensions(expected)

    pairs = Enum.zip(Nx.to_flat_list(tensor), List.flatten([expected]))

    for {{actual, wanted}, index} <- Enum.with_index(pairs) do
      assert is_number(actual) and abs(actual - wanted) <= tolerance,
             "element #{index} is #{actual}, not within #{tolerance} of #{wanted}"
    end
  end

  defp dimensions([first | _] = list), do: [length(list) | dimensions(first)]
  defp dimensions(_number), do: []
end
