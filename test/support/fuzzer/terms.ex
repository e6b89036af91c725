defmodule Tenrec.Test.Fuzzer.Terms do
  @moduledoc "Random choices, terms that no function expects, and ways to damage a good term."

  @types for(kind <- [:s, :u], bits <- [2, 4, 8, 16, 32, 64], do: {kind, bits}) ++
           [f: 8, f8_e4m3fn: 8, f: 16, bf: 16, f: 32, f: 64, c: 64, c: 128]

  @edges for bits <- [7, 8, 16, 31, 32, 56, 62, 63, 64, 127],
             sign <- [1, -1],
             step <- -1..1,
             do: sign * 2 ** bits + step

  @spec pick(Enumerable.t()) :: term()
  def pick(choices), do: Enum.random(choices)

  @spec one_in?(pos_integer()) :: boolean()
  def one_in?(n), do: :rand.uniform(n) == 1

  @spec flag() :: boolean()
  def flag, do: one_in?(2)

  @spec times(non_neg_integer(), (-> value)) :: [value] when value: term()
  def times(count, make), do: for(_ <- 1..count//1, do: make.())

  @spec type() :: Tenrec.Engine.type()
  def type, do: if(flag(), do: pick(@types), else: pick(f: 32, f: 32, s: 32, s: 64, f: 64))

  @spec integer_type() :: Tenrec.Engine.type()
  def integer_type, do: @types |> Enum.take(12) |> pick()

  @doc "Mostly small; some sizes are zero, and some lie either side of a vector or a block."
  @spec size() :: non_neg_integer()
  def size do
    cond do
      one_in?(25) -> 0
      one_in?(6) -> pick([15, 16, 17, 31, 33, 64, 65, 130, 257, 1025])
      true -> pick(1..6)
    end
  end

  @spec shape() :: [non_neg_integer()]
  def shape do
    sizes = times(pick([0, 1, 1, 2, 2, 2, 3, 3, 4, 7]), &size/0)
    if Enum.product_by(sizes, &max(&1, 1)) <= 300_000, do: sizes, else: shape()
  end

  @spec number() :: term()
  def number, do: pick([0, 1, -1, 2, 0.5, -0.0, 1.0e300, :nan, :infinity, {1, -2}, pick(@edges)])

  @doc "Any term at all."
  @spec junk() :: term()
  def junk do
    case pick(1..8) do
      1 -> pick(@edges)
      2 -> pick([nil, true, :cpu, :add, :ü, {:cuda, 999}, {:f, 0}, 1.5, 2 ** 2000])
      3 -> pick([make_ref(), self(), &junk/0, %{}, %{a: 1}, :atomics.new(1, [])])
      4 -> pick([<<>>, <<1::3>>, :rand.bytes(pick(1..99)), [1 | 2], [], {}, [[]]])
      5 -> List.duplicate(pick([0, 1, 2, {0, 0}]), pick([2, 9, 70, 3000]))
      6 -> Enum.reduce(1..pick([3, 17, 5000]), 0, fn _, inner -> {:tuple, [], [inner]} end)
      7 -> List.to_tuple(times(pick(1..3), fn -> pick([-1, 0, 1, pick(@edges)]) end))
      8 -> type()
    end
  end

  @doc "The term with one part changed, dropped or repeated."
  @spec damage(term()) :: term()
  def damage(n) when is_integer(n),
    do: pick([n + 1, n - 1, -n, 0, 2 * n, pick(0..9), pick(@edges), pick(@edges), junk()])

  def damage({kind, bits}) when is_atom(kind) and is_integer(bits),
    do: pick([type(), type(), type(), {kind, bits + 1}])

  def damage(flag) when is_boolean(flag), do: pick([not flag, junk()])
  def damage(<<_, rest::binary>> = bytes), do: pick([rest, bytes <> <<0>>, junk()])

  def damage({op, attributes, operands}) when is_atom(op) do
    case pick(1..10) do
      1 -> {pick([:add, :sort, :loop, :else, :force, :tuple, junk()]), attributes, operands}
      n when n <= 4 -> {op, attributes, damage(operands)}
      _ -> {op, damage(attributes), operands}
    end
  end

  def damage(tuple) when tuple_size(tuple) > 0 do
    parts = damage(Tuple.to_list(tuple))
    if is_list(parts) and not List.improper?(parts), do: List.to_tuple(parts), else: parts
  end

  def damage([_ | _] = list), do: if(List.improper?(list), do: junk(), else: edit(list))
  def damage(_other), do: junk()

  defp edit(list) do
    at = pick(0..(length(list) - 1))

    case pick(1..12) do
      1 -> List.delete_at(list, at)
      2 -> List.insert_at(list, at, pick(list))
      3 -> Enum.shuffle(list)
      4 -> junk()
      _ -> List.update_at(list, at, &damage/1)
    end
  end
end
