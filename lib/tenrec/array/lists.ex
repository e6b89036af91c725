defmodule Tenrec.Array.Lists do
  @moduledoc false

  # Arrays from and to nested lists, and as text.

  import Inspect.Algebra

  alias Tenrec.{Array, Engine}
  alias Tenrec.Array.{Call, Type}

  @spec from_list(term(), Type.t() | nil, keyword()) :: Array.t()
  def from_list(list, type, options) do
    sizes = sizes(list)
    elements = flatten(list, sizes)
    type = type || if(elements == [], do: {:f, 32}, else: Call.common_type(elements))
    wide = Type.widest(type)
    binary = for x <- elements, into: <<>>, do: Type.encode(Call.fitting!(x, type), wide)
    call = Engine.from_bitstring(binary, wide, List.to_tuple(sizes))
    Call.create({:as_type, [type], [call]}, options, :from_list)
  end

  defp sizes([first | _] = list), do: [length(list) | sizes(first)]
  defp sizes([]), do: [0]
  defp sizes(_number), do: []

  defp flatten(number, []) when not is_list(number), do: [number]

  defp flatten(list, [size | sizes]) when length(list) == size,
    do: Enum.flat_map(list, &flatten(&1, sizes))

  defp flatten(other, sizes) do
    raise ArgumentError,
          "from_list: expected an item of shape #{inspect(List.to_tuple(sizes))}, got: #{inspect(other)}"
  end

  @spec to_list(Array.t()) :: term()
  def to_list(array) do
    {nested, []} = unflatten(Tuple.to_list(array.shape), elements(array.ref, array.type))
    nested
  end

  defp elements(operand, type) do
    [wide] = Engine.run({:as_type, [Type.widest(type)], [operand]}, nil, :to_list)
    wide |> Engine.to_bitstring() |> Type.decode(Type.widest(type))
  end

  defp unflatten([], [element | rest]), do: {element, rest}

  defp unflatten([size | sizes], flat),
    do: Enum.map_reduce(1..size//1, flat, fn _, left -> unflatten(sizes, left) end)

  @doc "Prints at most the options' `:limit` of elements, and reads no more."
  @spec document(Array.t(), Inspect.Opts.t()) :: Inspect.Algebra.t()
  def document(%{ref: ref, type: type, shape: shape}, options) do
    sizes = Tuple.to_list(shape)
    header = Type.name(type) <> Enum.map_join(sizes, &"[#{&1}]")

    body =
      case Tenrec.Native.describe(ref) do
        {_type, _shape, device} ->
          count = min(Tuple.product(shape), options.limit)
          head = Engine.from_bitstring(Engine.to_bitstring(ref, count), type, {count})
          texts = for x <- elements(head, type), do: text(x, Type.real(type))
          shown = if 0 in sizes, do: "[]", else: elem(rows(sizes, texts), 0)
          glue("#{header} on #{inspect(device)}", shown)

        {:error, _kind, _op, _message} ->
          header <> " (deallocated, or of another node)"
      end

    group(concat([nest(concat(["#Tenrec.Array<", break(""), body]), 2), break(""), ">"]))
  end

  defp rows([], [text | rest]), do: {text, rest}

  defp rows([size | sizes], texts) do
    {docs, rest} =
      Enum.reduce_while(1..size, {[], texts}, fn
        _, {docs, []} ->
          {:halt, {["..." | docs], []}}

        _, {docs, texts} ->
          {doc, rest} = rows(sizes, texts)
          {:cont, {[doc | docs], rest}}
      end)

    style = if sizes == [], do: :flex, else: :strict
    options = %Inspect.Opts{limit: :infinity}

    {container_doc("[", Enum.reverse(docs), "]", options, fn doc, _ -> doc end, break: style),
     rest}
  end

  defp text(%{re: re, im: im}, type) do
    im = text(im, type)
    "#{text(re, type)}#{unless String.starts_with?(im, "-"), do: "+"}#{im}i"
  end

  defp text(:nan, _type), do: "NaN"
  defp text(:infinity, _type), do: "Inf"
  defp text(:neg_infinity, _type), do: "-Inf"
  defp text(x, type) when is_integer(x) or type == {:f, 64}, do: to_string(x)

  # The fewest digits that name the same f32.
  defp text(x, _narrow) do
    1..8
    |> Stream.map(&String.to_float(:erlang.float_to_binary(x, scientific: &1)))
    |> Enum.find(x, &(<<&1::float-32>> == <<x::float-32>>))
    |> to_string()
  end
end
