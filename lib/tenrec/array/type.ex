defmodule Tenrec.Array.Type do
  @moduledoc false

  # Element types for `Tenrec.Array`: their names, how they promote, and their values in Elixir.

  import Bitwise

  @type t :: {atom(), pos_integer()}

  # Bits of exponent and of fraction.
  @floats %{
    {:f, 8} => {5, 2},
    {:f8_e4m3fn, 8} => {4, 3},
    {:f, 16} => {5, 10},
    {:bf, 16} => {8, 7},
    {:f, 32} => {8, 23},
    {:f, 64} => {11, 52}
  }

  @all for(kind <- [:u, :s], bits <- [2, 4, 8, 16, 32, 64], do: {kind, bits}) ++
         Map.keys(@floats) ++ [{:c, 64}, {:c, 128}]

  @names Map.new(@all, fn
           {:f8_e4m3fn, _} = type -> {:f8_e4m3fn, type}
           {kind, bits} = type -> {:"#{kind}#{bits}", type}
         end)

  @spec normalize!(term()) :: t()
  def normalize!(type) when type in @all, do: type
  def normalize!(name) when is_map_key(@names, name), do: @names[name]
  def normalize!(other), do: raise(ArgumentError, "unknown type #{inspect(other)}")

  @spec name(t()) :: String.t()
  def name({:f8_e4m3fn, _}), do: "f8_e4m3fn"
  def name({kind, bits}), do: "#{kind}#{bits}"

  @spec integer?(t()) :: boolean()
  def integer?({kind, _bits}), do: kind in [:u, :s]

  @spec floating(t()) :: t()
  def floating(type), do: if(integer?(type), do: {:f, 32}, else: type)

  @spec real(t()) :: t()
  def real({:c, bits}), do: {:f, div(bits, 2)}
  def real(type), do: type

  @spec complex(t()) :: t()
  def complex(type), do: promote(type, {:c, 64})

  @doc "The type of a sum or product."
  @spec accumulator(t()) :: t()
  def accumulator({kind, bits}) when kind in [:u, :s], do: {kind, max(bits, 32)}
  def accumulator(type), do: type

  @spec promote(t(), t()) :: t()
  def promote({kind, a}, {kind, b}), do: {kind, max(a, b)}
  def promote({:s, _} = signed, {:u, _} = unsigned), do: promote(unsigned, signed)
  def promote({:u, 64}, {:s, _}), do: {:f, 64}
  def promote({:u, a}, {:s, b}), do: {:s, max(2 * a, b)}
  def promote({kind, _}, other) when kind in [:u, :s], do: other
  def promote(other, {kind, _}) when kind in [:u, :s], do: other
  def promote({:c, a}, {_float, b}), do: {:c, max(a, 2 * b)}
  def promote({_float, a}, {:c, b}), do: {:c, max(2 * a, b)}
  def promote({_, bits}, {_, bits}), do: {:f, 2 * bits}
  def promote(a, b), do: Enum.max_by([a, b], &elem(&1, 1))

  @doc "The type of a number on its own."
  @spec of_number(term()) :: t()
  def of_number(n) when is_integer(n),
    do: Enum.find([{:s, 32}, {:s, 64}], {:u, 64}, &fits?(n, &1))

  def of_number(x) when is_float(x) or x in [:nan, :infinity, :neg_infinity], do: {:f, 32}
  def of_number(%{re: _, im: _}), do: {:c, 64}

  def of_number(other),
    do: raise(ArgumentError, "expected a Tenrec.Array or a number, got: #{inspect(other)}")

  @doc "The type of a number's result with an array, whose type it keeps if it is of that kind."
  @spec with_number(t(), term()) :: t()
  def with_number(type, number) do
    case of_number(number) do
      {:c, _} -> complex(type)
      {:f, _} -> floating(type)
      _integer -> type
    end
  end

  @doc "False only for an integer outside an integer type's range."
  @spec fits?(term(), t()) :: boolean()
  def fits?(n, {:u, bits}) when is_integer(n), do: n >>> bits == 0
  def fits?(n, {:s, bits}) when is_integer(n), do: (n >>> (bits - 1)) in [0, -1]
  def fits?(_number, _type), do: true

  @spec finfo(t()) :: map()
  def finfo(type) do
    {exponent, fraction} =
      @floats[real(type)] || raise ArgumentError, "finfo: #{inspect(type)} is not a float type"

    {bias, eps} = {2 ** (exponent - 1) - 1, 2.0 ** -fraction}
    # This format spends its top exponent on numbers, all but one pattern.
    max = if type == {:f8_e4m3fn, 8}, do: 448.0, else: (2 - eps) * 2.0 ** bias

    %{
      bits: 1 + exponent + fraction,
      eps: eps,
      max: max,
      min: -max,
      smallest_normal: 2.0 ** (1 - bias)
    }
  end

  @doc "The type that `decode/2` and `encode/2` take in place of this one; it holds every value."
  @spec widest(t()) :: t()
  def widest({:c, _}), do: {:c, 128}
  def widest({kind, _}) when kind in [:u, :s], do: {kind, 64}
  def widest(_float), do: {:f, 64}

  @spec decode(binary(), t()) :: list()
  def decode(binary, {:u, 64}), do: for(<<n::unsigned-64-native <- binary>>, do: n)
  def decode(binary, {:s, 64}), do: for(<<n::signed-64-native <- binary>>, do: n)
  def decode(binary, {:f, 64}), do: for(<<bits::64-native <- binary>>, do: float(<<bits::64>>))

  def decode(binary, {:c, 128}),
    do: for([re, im] <- Enum.chunk_every(decode(binary, {:f, 64}), 2), do: %{re: re, im: im})

  defp float(<<x::float-64>>), do: x
  defp float(<<0::1, 0x7FF::11, 0::52>>), do: :infinity
  defp float(<<1::1, 0x7FF::11, 0::52>>), do: :neg_infinity
  defp float(_bits), do: :nan

  @spec encode(term(), t()) :: binary()
  def encode(%{re: re, im: im}, {:c, 128}), do: encode(re, {:f, 64}) <> encode(im, {:f, 64})
  def encode(x, {:c, 128}), do: encode(%{re: x, im: 0}, {:c, 128})
  def encode(n, {kind, 64}) when is_integer(n) and kind in [:u, :s], do: <<n::64-native>>
  def encode(x, {:f, 64}) when is_number(x), do: <<x::float-64-native>>
  def encode(:nan, {:f, 64}), do: <<0x7FF8 <<< 48::64-native>>
  def encode(:infinity, {:f, 64}), do: <<0x7FF0 <<< 48::64-native>>
  def encode(:neg_infinity, {:f, 64}), do: <<0xFFF0 <<< 48::64-native>>

  def encode(other, _type),
    do: raise(ArgumentError, "from_list: #{inspect(other)} is not a number of the array's kind")
end
