defmodule Tenrec.Compiler.Callback do
  @moduledoc false

  # Elixir code that a paused program waits for, and the containers that go to and from it.

  alias Nx.Defn.Composite
  alias Tenrec.{Engine, Tensors}

  @type t ::
          {:hook, input :: Nx.Container.t(), name :: atom(), default :: function() | nil}
          | {:runtime_call, input :: Nx.Container.t(), function(), Nx.Container.t(), keyword()}

  @doc "The container without its expressions."
  @spec template(Nx.Container.t()) :: Nx.Container.t()
  def template(container) do
    Composite.traverse(container, fn leaf ->
      leaf |> Nx.to_template() |> Map.replace(:donatable?, false)
    end)
  end

  @doc "The template with a handle in each tensor."
  @spec fill(Nx.Container.t(), [Engine.handle()]) :: Nx.Container.t()
  def fill(template, handles) do
    {container, []} =
      Composite.traverse(template, handles, fn leaf, [handle | rest] ->
        {Tensors.holding(leaf, handle), rest}
      end)

    container
  end

  @doc "Calls the user's function, and returns the operands that the program goes on with."
  @spec answer(t(), [Engine.handle()], map() | nil) :: [Engine.handle() | Engine.call()]
  def answer({:hook, input, name, default}, handles, hooks) do
    (hooks[name] || default).(fill(input, handles))
    []
  end

  def answer({:runtime_call, input, fun, output, options}, handles, _hooks) do
    result = fun.(fill(input, handles), options)

    unless Nx.compatible?(output, result) do
      raise "expected the runtime_call function to match the given output template " <>
              "#{inspect(output)}, got: #{inspect(result)}"
    end

    for leaf <- Composite.flatten_list([result]), do: Tensors.operand(Nx.to_tensor(leaf))
  end
end
