defmodule Tenrec.Array.Call do
  @moduledoc false

  # Between `Tenrec.Array` and the engine's calls: arrays and numbers go in, arrays come out.

  alias Tenrec.{Array, Device, Engine, Native}
  alias Tenrec.Array.Type

  @doc """
  Runs an op whose operands are arrays or nested calls, and returns its one result. Errors name
  the op, or `name` where the user's function has another.
  """
  @spec run(atom(), list(), list(), atom()) :: Array.t()
  def run(op, attributes, operands, name \\ nil), do: hd(run_all(op, attributes, operands, name))

  @spec run_all(atom(), list(), list(), atom()) :: [Array.t()]
  def run_all(op, attributes, operands, name \\ nil) do
    {op, attributes, operands}
    |> resolve(name || op)
    |> Engine.run(nil, name)
    |> Enum.map(&wrap/1)
  end

  @doc "Runs a call that has no array operands, on the `:device` in `options`."
  @spec create(Engine.call(), keyword(), atom()) :: Array.t()
  def create(call, options, name),
    do: call |> Engine.run(Device.from_options!(options), name) |> hd() |> wrap()

  @spec wrap(Engine.handle()) :: Array.t()
  def wrap(ref) do
    {type, shape, _device} = Native.describe(ref)
    %{__struct__: Array, ref: ref, type: type, shape: shape}
  end

  defp resolve(%{__struct__: Array, ref: ref}, _op), do: ref

  defp resolve({inner, attributes, operands}, op) when is_list(operands),
    do: {inner, attributes, Enum.map(operands, &resolve(&1, op))}

  defp resolve(other, op),
    do: raise(ArgumentError, "#{op}: expected a Tenrec.Array, got: #{inspect(other)}")

  @doc "The type that arrays and numbers promote to. Numbers give way to arrays."
  @spec common_type([Array.operand()]) :: Type.t()
  def common_type(operands) do
    case Enum.split_with(operands, &is_struct(&1, Array)) do
      {[], numbers} ->
        numbers |> Enum.map(&Type.of_number/1) |> Enum.reduce(&Type.promote/2)

      {arrays, numbers} ->
        type = arrays |> Enum.map(& &1.type) |> Enum.reduce(&Type.promote/2)
        Enum.reduce(numbers, type, &Type.with_number(&2, &1))
    end
  end

  @doc "An array as it is, or a number as a scalar of `type`."
  @spec operand(Array.operand(), Type.t()) :: Array.t() | Engine.call()
  def operand(array, _type) when is_struct(array, Array), do: array
  def operand(number, type), do: Engine.full(fitting!(number, type), type, {})

  @doc "Like `operand/2`, but an integer keeps its value whatever `type` is."
  @spec exact(Array.operand(), Type.t()) :: Array.t() | Engine.call()
  def exact(n, _type) when is_integer(n), do: operand(n, Type.of_number(n))
  def exact(other, type), do: operand(other, type)

  @doc "Like `operand/2`, but a float is not rounded to a type narrower than the arithmetic's."
  @spec term(Array.operand(), Type.t()) :: Array.t() | Engine.call()
  def term(operand, type),
    do: operand(operand, if(Type.integer?(type), do: type, else: Type.promote(type, {:f, 32})))

  @spec fitting!(number, Type.t()) :: number when number: term()
  def fitting!(number, type) do
    _kind = Type.of_number(number)

    Type.fits?(number, type) ||
      raise ArgumentError, "#{number} does not fit type #{Type.name(type)}"

    number
  end
end
