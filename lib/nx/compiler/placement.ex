defmodule Tenrec.Compiler.Placement do
  @moduledoc false

  # Nx's branches share nodes with each other and with the code around them. This gives each step
  # one home: the innermost region that holds all of its uses. A step that may not be needed even
  # there is deferred, so it runs at most once and only if a branch that uses it is taken.

  alias Nx.Tensor, as: T
  alias Tenrec.Compiler.Steps

  @typedoc "The scope itself, one side of a cond's clause, or the inside of a deferred step."
  @type region ::
          :root | {:then | :else, reference(), non_neg_integer()} | {:deferred, reference()}

  @type t :: %{region() => [Steps.t() | {:defer, Steps.t()}]}

  # A path is a region and those around it, each with its depth.
  @root [{0, :root}]

  @doc "Each region's steps in the order that they run, from a scope's steps, last first."
  @spec place([Steps.t()], [T.t()]) :: t()
  def place(steps, outputs) do
    if Enum.any?(steps, &match?({_id, _specs, {:cond, _, _}}, &1)) do
      steps |> Enum.reduce({%{}, use_all(%{}, outputs, @root)}, &place_step/2) |> elem(0)
    else
      %{root: Enum.reverse(steps)}
    end
  end

  # Every user of a step comes before it here, so its home is final.
  defp place_step({id, specs, action} = step, {regions, homes}) do
    {[{_, region} | _] = home, certain?} = Map.fetch!(homes, id)

    {entry, path} =
      cond do
        match?({:parameter, _}, action) -> {step, @root}
        certain? -> {step, home}
        true -> {{:defer, {id, specs, action}}, inside(home, {:deferred, id})}
      end

    region = if path == @root, do: :root, else: region
    {Map.update(regions, region, [entry], &[entry | &1]), record_uses(homes, id, action, path)}
  end

  defp record_uses(homes, id, {:cond, clauses, otherwise}, path) do
    {homes, path} =
      clauses
      |> Enum.with_index()
      |> Enum.reduce({homes, path}, fn {{test, branch}, index}, {homes, path} ->
        homes =
          homes |> use_all([test], path) |> use_all(branch, inside(path, {:then, id, index}))

        {homes, inside(path, {:else, id, index})}
      end)

    use_all(homes, otherwise, path)
  end

  defp record_uses(homes, _id, action, path), do: use_all(homes, Steps.inputs(action), path)

  defp use_all(homes, tensors, path) do
    Enum.reduce(tensors, homes, fn tensor, homes ->
      case Steps.source(tensor).data do
        %{op: :constant} -> homes
        %{op: :parameter, id: id} -> Map.put(homes, id, {@root, true})
        %{id: id} -> Map.update(homes, id, {path, true}, &widen(&1, path))
      end
    end)
  end

  defp widen({[{_, {one, id, index}} | around], true}, [{_, {other, id, index}} | _])
       when one != other,
       do: {around, true}

  defp widen({home, certain?}, path) do
    [region | _] = common = common(home, path)
    {common, region == hd(path) or (certain? and region == hd(home))}
  end

  defp common(@root, _path), do: @root
  defp common([same | _] = path, [same | _]), do: path

  defp common([{deeper, _} | around], [{depth, _} | _] = path) when deeper > depth,
    do: common(around, path)

  defp common(path, [_ | around]), do: common(path, around)

  defp inside([{depth, _} | _] = path, region), do: [{depth + 1, region} | path]
end
