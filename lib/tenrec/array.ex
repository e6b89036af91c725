defmodule Tenrec.Array do
  @moduledoc """
  The engine's arrays, for use with or without Nx. `Tenrec.Array.LinAlg` has their products,
  transforms and decompositions.

  An array is an immutable view of native memory, so slicing, reshaping, transposing and
  broadcasting copy nothing. Indexing follows NumPy: negative axes, bounds and indices count from
  the end, slice bounds clip, operands broadcast, and arrays may be empty. An index out of range
  raises `ArgumentError`. A number takes the type of the array beside it if it is of the same kind.

  Arithmetic follows Nx: `quotient/2` and `remainder/2` round toward zero, `round/1` takes a half
  away from zero, and dividing integers by zero raises `ArithmeticError`.

  Functions that make an array take a `:device`, as `Tenrec.with_device/2` describes. The examples
  assume `alias Tenrec.Array`.

      iex> Array.arange(0, 6, device: :cpu) |> Array.reshape({2, 3}) |> inspect()
      "#Tenrec.Array<s32[2][3] on :cpu [[0, 1, 2], [3, 4, 5]]>"
  """

  alias Tenrec.Array.{Call, Families, Lists, Type}
  alias Tenrec.{Device, Engine, Native}

  require Families

  @enforce_keys [:ref, :type, :shape]
  defstruct @enforce_keys

  @type t :: %__MODULE__{ref: reference(), type: {atom(), pos_integer()}, shape: shape()}
  @type shape :: tuple()
  @typedoc "One of Nx's 20 types, as `{:f, 32}` or `:f32`."
  @type type :: {atom(), pos_integer()} | atom()
  @type element :: number() | :nan | :infinity | :neg_infinity | %{re: term(), im: term()}
  @type operand :: t() | element()
  @type info :: %{atom() => term()}

  @from_end true

  @doc """
  Copies native-endian, row-major elements. Types narrower than a byte are packed, high bits first.

      iex> Array.from_binary(<<1, 2, 3, 4>>, {:u, 8}, {2, 2}) |> Array.to_list()
      [[1, 2], [3, 4]]
  """
  @spec from_binary(bitstring(), type(), shape(), keyword()) :: t()
  def from_binary(binary, type, shape, options \\ []) when is_bitstring(binary) do
    call = Engine.from_bitstring(binary, Type.normalize!(type), shape)
    Call.create(call, options, :from_binary)
  end

  @doc """
  The elements as `from_binary/4` takes them. A large dense array is not copied.

      iex> Array.from_list([[1, 2], [3, 4]], type: :u8) |> Array.transpose() |> Array.to_binary()
      <<1, 3, 2, 4>>
  """
  @spec to_binary(t()) :: bitstring()
  def to_binary(%__MODULE__{ref: ref}), do: Engine.to_bitstring(ref)

  @doc """
  Makes an array of `:type` from a number or nested lists.

      iex> Array.from_list([[1, 2.5]]) |> Array.type()
      {:f, 32}
  """
  @spec from_list(element() | list(), keyword()) :: t()
  def from_list(list, options \\ []) do
    {type, options} = pop_type(options, nil)
    Lists.from_list(list, type, options)
  end

  @doc """
  The elements as nested lists, or a scalar's number.

      iex> Array.from_list([1.5, :nan]) |> Array.to_list()
      [1.5, :nan]
  """
  @spec to_list(t()) :: element() | list()
  def to_list(%__MODULE__{} = array), do: Lists.to_list(array)

  @doc """
  Counts from `start` up to but not including `stop`, by `:step`, as `:type`.

      iex> Array.arange(5, 0, step: -2) |> Array.to_list()
      [5, 3, 1]
  """
  @spec arange(number(), number(), keyword()) :: t()
  def arange(start, stop, options \\ []) when is_number(start) and is_number(stop) do
    {step, options} = Keyword.pop(options, :step, 1)

    unless is_number(step) and step != 0,
      do: raise(ArgumentError, "arange: expected a :step other than 0, got: #{inspect(step)}")

    {type, options} = pop_type(options, Call.common_type([start, stop, step]))
    whole? = Enum.all?([start, stop, step], &is_integer/1)

    count =
      if whole?,
        do: -Integer.floor_div(start - stop, step),
        else: Kernel.ceil((stop - start) / step)

    if count > 0, do: Enum.each([start, start + (count - 1) * step], &Call.fitting!(&1, type))

    # Wrapping arithmetic in an integer type is exact, since every result fits it.
    working = if whole? and Type.integer?(type), do: type, else: {:f, 64}
    counter = {:iota, [working, {Kernel.max(count, 0)}, nil], []}
    scaled = {:multiply, [working], [counter, Engine.full(step, working, {})]}
    shifted = {:add, [working], [scaled, Engine.full(start, working, {})]}
    Call.create({:as_type, [type], [shifted]}, options, :arange)
  end

  @doc """
  An array of `:type` with one value everywhere. It takes the memory of one element.

      iex> Array.full({2}, 7, type: :f64) |> Array.to_list()
      [7.0, 7.0]
  """
  @spec full(shape(), element(), keyword()) :: t()
  def full(shape, value, options \\ []) do
    {type, options} = pop_type(options, Type.of_number(value))
    Call.create(Engine.full(Call.fitting!(value, type), type, shape), options, :full)
  end

  @doc """
  A matrix of `:type` (default s32) with ones on its diagonal and zeros elsewhere.

      iex> Array.eye({2, 3}) |> Array.to_list()
      [[1, 0, 0], [0, 1, 0]]
  """
  @spec eye({non_neg_integer(), non_neg_integer()}, keyword()) :: t()
  def eye({_rows, _columns} = shape, options \\ []) do
    {type, options} = pop_type(options, {:s, 32})
    Call.create(Engine.eye(type, shape), options, :eye)
  end

  defp pop_type(options, default) do
    {type, options} = Keyword.pop(options, :type)
    {if(type, do: Type.normalize!(type), else: default), options}
  end

  @doc """
  Threefry-2x32 bits, as u32, from a key of two u32.

      iex> Array.from_list([0, 0], type: :u32) |> Array.random_bits({1}) |> Array.to_list()
      [0x6B200159]
  """
  @spec random_bits(t(), shape()) :: t()
  def random_bits(key, shape), do: Call.run(:random_bits, [shape], [key])

  @doc """
  The type of the elements.

      iex> Array.type(Array.arange(0, 3))
      {:s, 32}
  """
  @spec type(t()) :: type()
  def type(%__MODULE__{type: type}), do: type

  @doc """
  The size of each axis.

      iex> Array.shape(Array.full({2, 0}, 1))
      {2, 0}
  """
  @spec shape(t()) :: shape()
  def shape(%__MODULE__{shape: shape}), do: shape

  @doc """
  Describes how the array lies in memory.

    * `:type`, `:shape`, `:device`; `:strides` and `:offset`, in elements
    * `:bytes` that a dense copy would take, and `:buffer_bytes` that it keeps alive
    * `:view?` - whether it is anything but its whole buffer in row-major order
    * `:empty?`, `:row_contiguous?`, `:column_contiguous?`, `:broadcast?`
    * `:needs_copy?` - whether making it dense takes a copy

  ## Examples

      iex> tail = Array.slice(Array.arange(0, 9), [3], [9], [2])
      iex> Map.take(Array.info(tail), [:offset, :strides, :view?, :needs_copy?])
      %{offset: 3, strides: {2}, view?: true, needs_copy?: true}
  """
  @spec info(t()) :: info()
  def info(%__MODULE__{ref: ref}), do: Engine.ok!(Native.info(ref), :info)

  @doc """
  The same elements on a device.

      iex> Array.info(Array.to_device(Array.arange(0, 3), :cpu)).device
      :cpu
  """
  @spec to_device(t(), Tenrec.device_option()) :: t()
  def to_device(%__MODULE__{ref: ref}, device),
    do: Call.wrap(Engine.copy(ref, Device.resolve!(device)))

  @doc """
  Lets go of the memory without waiting for garbage collection. Views of the array stay usable.

      iex> a = Array.arange(0, 3)
      iex> {Array.deallocate(a), Array.deallocate(a)}
      {:ok, :already_deallocated}
  """
  @spec deallocate(t()) :: :ok | :already_deallocated
  def deallocate(%__MODULE__{ref: ref}), do: Engine.ok!(Native.deallocate(ref), :deallocate)

  @doc """
  A view of each axis from its start up to its stop, by its stride.

      iex> Array.arange(0, 6) |> Array.slice([-1], [0], [-2]) |> Array.to_list()
      [5, 3, 1]
  """
  @spec slice(t(), [integer()], [integer()], [integer()]) :: t()
  def slice(array, starts, stops, strides),
    do: Call.run(:slice, [starts, stops, strides], [array])

  @doc """
  The array with `update` written from `starts`. What falls outside the array is left out.

      iex> Array.arange(0, 4) |> Array.slice_update(Array.from_list([8, 9]), [-3]) |> Array.to_list()
      [0, 8, 9, 3]
  """
  @spec slice_update(t(), operand(), [integer()]) :: t()
  def slice_update(%__MODULE__{} = array, update, starts),
    do: Call.run(:slice_update, [starts], [array, Call.operand(update, array.type)])

  @doc """
  Picks whole slices along `axis`, which the axes of `indices` replace.

      iex> a = Array.from_list([[1, 2], [3, 4]])
      iex> a |> Array.take(Array.from_list([-1, 0, 1]), 0) |> Array.to_list()
      [[3, 4], [1, 2], [3, 4]]
  """
  @spec take(t(), t() | integer(), integer()) :: t()
  def take(array, indices, axis),
    do: Call.run(:take, [axis, @from_end], [array, Call.exact(indices, {:f, 32})])

  @doc """
  Picks one element along `axis` for each of `indices`, which has the array's rank.

      iex> a = Array.from_list([[1, 2], [3, 4]])
      iex> a |> Array.take_along_axis(Array.from_list([[1], [0]]), 1) |> Array.to_list()
      [[2], [3]]
  """
  @spec take_along_axis(t(), t(), integer()) :: t()
  def take_along_axis(array, indices, axis),
    do: Call.run(:take_along_axis, [axis, @from_end], [array, indices])

  @doc """
  Writes `values`, as the array's type, where `take_along_axis/3` would read. Of duplicate
  indices, the last wins.

      iex> a = Array.from_list([[1, 2], [3, 4]])
      iex> a |> Array.put_along_axis(Array.from_list([[1], [0]]), 0, 1) |> Array.to_list()
      [[1, 0], [0, 4]]
  """
  @spec put_along_axis(t(), t(), operand(), integer()) :: t()
  def put_along_axis(array, indices, values, axis),
    do: scatter(:put_along_axis, array, indices, values, axis)

  @doc """
  Like `put_along_axis/4`, but adds the values, those of duplicate indices too.

      iex> Array.full({3}, 0) |> Array.scatter_add_axis(Array.from_list([2, 0, 2]), 1, 0) |> Array.to_list()
      [1, 0, 2]
  """
  @spec scatter_add_axis(t(), t(), operand(), integer()) :: t()
  def scatter_add_axis(array, indices, values, axis),
    do: scatter(:scatter_add_axis, array, indices, values, axis)

  defp scatter(op, %__MODULE__{type: type} = array, indices, values, axis),
    do: Call.run(op, [axis, type, @from_end], [array, indices, Call.operand(values, type)])

  @doc """
  Picks by coordinates along `axes`, which the last axis of `indices` holds.

      iex> a = Array.from_list([[1, 2], [3, 4]])
      iex> a |> Array.gather(Array.from_list([[1, 0], [0, 1]]), [0, 1]) |> Array.to_list()
      [3, 2]
  """
  @spec gather(t(), t(), [integer()]) :: t()
  def gather(array, indices, axes), do: Call.run(:gather, [axes, @from_end], [array, indices])

  @doc """
  Writes `values` where `gather/3` would read.

      iex> Array.full({2}, 0) |> Array.indexed_put(Array.from_list([[1]]), 5, [0]) |> Array.to_list()
      [0, 5]
  """
  @spec indexed_put(t(), t(), operand(), [integer()]) :: t()
  def indexed_put(array, indices, values, axes),
    do: scatter(:indexed_put, array, indices, values, axes)

  @doc """
  Adds `values` where `gather/3` would read.

      iex> Array.full({2}, 1) |> Array.indexed_add(Array.from_list([[1]]), 5, [0]) |> Array.to_list()
      [1, 6]
  """
  @spec indexed_add(t(), t(), operand(), [integer()]) :: t()
  def indexed_add(array, indices, values, axes),
    do: scatter(:indexed_add, array, indices, values, axes)

  @doc """
  Elements of `x` where `condition` is not zero, and of `y` elsewhere.

      iex> Array.where(Array.from_list([1, 0]), Array.from_list([5, 6]), -1) |> Array.to_list()
      [5, -1]
  """
  @spec where(operand(), operand(), operand()) :: t()
  def where(condition, x, y) do
    type = Call.common_type([x, y])

    Call.run(:where, [type], [
      Call.exact(condition, {:f, 64}),
      Call.operand(x, type),
      Call.operand(y, type)
    ])
  end

  @doc """
  Limits each element to the range from `low` to `high`.

      iex> Array.arange(0, 4) |> Array.clip(1, 2) |> Array.to_list()
      [1, 1, 2, 2]
  """
  @spec clip(t(), operand(), operand()) :: t()
  def clip(array, low, high) do
    type = Call.common_type([array, low, high])
    Call.run(:clip, [type], [array, Call.operand(low, type), Call.operand(high, type)])
  end

  @doc """
  Converts the elements. Integers wrap; floats round to nearest, or toward zero to an integer.

      iex> Array.from_list([-1.7, 300.0]) |> Array.astype(:s8) |> Array.to_list()
      [-1, 127]
  """
  @spec astype(t(), type()) :: t()
  def astype(array, type), do: Call.run(:as_type, [Type.normalize!(type)], [array], :astype)

  @doc """
  Reads the same bytes as another type. A change of size rescales the last axis.

      iex> Array.from_list([0x0101], type: :u16) |> Array.view(:u8) |> Array.to_list()
      [1, 1]
  """
  @spec view(t(), type()) :: t()
  def view(array, type), do: Call.run(:bitcast, [Type.normalize!(type)], [array], :view)

  @doc """
  The same elements, in row-major order, in another shape.

      iex> Array.arange(0, 4) |> Array.reshape({2, 2}) |> Array.to_list()
      [[0, 1], [2, 3]]
  """
  @spec reshape(t(), shape()) :: t()
  def reshape(array, shape), do: Call.run(:reshape, [shape], [array])

  @doc """
  Puts the axes in the given order, or in reverse.

      iex> Array.full({1, 2, 3}, 0) |> Array.transpose([0, -1, 1]) |> Array.shape()
      {1, 3, 2}
  """
  @spec transpose(t(), [integer()] | nil) :: t()
  def transpose(%__MODULE__{shape: shape} = array, axes \\ nil),
    do: Call.run(:transpose, [axes || Enum.to_list((tuple_size(shape) - 1)..0//-1)], [array])

  @doc """
  Stretches axes of one element, and adds leading axes, to reach `shape`.

      iex> Array.arange(0, 2) |> Array.broadcast({2, 2}) |> Array.to_list()
      [[0, 1], [0, 1]]
  """
  @spec broadcast(t(), shape()) :: t()
  def broadcast(array, shape), do: Call.run(:broadcast, [shape, nil], [array])

  @doc """
  Reverses the order of elements along `axes`.

      iex> Array.arange(0, 3) |> Array.reverse([0]) |> Array.to_list()
      [2, 1, 0]
  """
  @spec reverse(t(), [integer()]) :: t()
  def reverse(array, axes), do: Call.run(:reverse, [axes], [array])

  @doc """
  Joins arrays along an axis.

      iex> Array.concatenate([Array.arange(0, 2), Array.arange(5, 6)], 0) |> Array.to_list()
      [0, 1, 5]
  """
  @spec concatenate([t(), ...], integer()) :: t()
  def concatenate([_ | _] = arrays, axis),
    do: Call.run(:concatenate, [axis, Call.common_type(arrays)], arrays)

  @doc """
  Joins arrays along a new axis.

      iex> Array.stack([Array.arange(0, 2), Array.arange(5, 7)], -1) |> Array.to_list()
      [[0, 5], [1, 6]]
  """
  @spec stack([t(), ...], integer()) :: t()
  def stack([_ | _] = arrays, axis),
    do: Call.run(:stack, [axis, Call.common_type(arrays)], arrays)

  @doc """
  Pads each axis by `{low, high}` or `{low, high, interior}`. Negative edges crop.

      iex> Array.arange(1, 3) |> Array.pad(0, [{1, 0, 1}]) |> Array.to_list()
      [0, 1, 0, 2]
  """
  @spec pad(t(), operand(), [tuple()]) :: t()
  def pad(%__MODULE__{type: type} = array, value, padding),
    do: Call.run(:pad, [padding, type], [array, Call.operand(value, type)])

  @doc """
  Sorts along `:axis` (default -1), stably, largest first with `descending: true`. NaN is largest.

      iex> Array.from_list([2, 3, 1]) |> Array.sort() |> Array.to_list()
      [1, 2, 3]
  """
  @spec sort(t(), keyword()) :: t()
  def sort(array, options \\ []), do: Call.run(:sort, order(options), [array])

  @doc """
  The positions of the elements in the order of `sort/2`.

      iex> Array.from_list([2, 3, 1]) |> Array.argsort(descending: true) |> Array.to_list()
      [1, 0, 2]
  """
  @spec argsort(t(), keyword()) :: t()
  def argsort(array, options \\ []), do: Call.run(:argsort, order(options) ++ [{:s, 64}], [array])

  defp order(options) do
    options = Keyword.validate!(options, axis: -1, descending: false)
    [options[:axis], options[:descending]]
  end

  @doc """
  The `k` largest elements along the last axis, and their positions.

      iex> {values, positions} = Array.top_k(Array.from_list([2, 3, 1]), 2)
      iex> {Array.to_list(values), Array.to_list(positions)}
      {[3, 2], [1, 0]}
  """
  @spec top_k(t(), non_neg_integer()) :: {t(), t()}
  def top_k(array, k), do: List.to_tuple(Call.run_all(:top_k, [k, {:s, 64}], [array]))

  @doc """
  The limits of a float type, or of a complex type's parts.

      iex> Array.finfo(:f16)
      %{bits: 16, eps: 9.765625e-4, max: 65_504.0, min: -65_504.0, smallest_normal: 6.103515625e-5}
  """
  @spec finfo(type()) :: %{atom() => number()}
  def finfo(type), do: Type.finfo(Type.normalize!(type))

  @doc """
  The type of a sum of two types. It holds both, except that integers give way to any float.

      iex> {Array.promote_types(:u8, :s8), Array.promote_types(:f16, :bf16), Array.promote_types(:s64, :f16)}
      {{:s, 16}, {:f, 32}, {:f, 16}}
  """
  @spec promote_types(type(), type()) :: type()
  def promote_types(a, b), do: Type.promote(Type.normalize!(a), Type.normalize!(b))

  @doc """
  The shape that all of `shapes` broadcast to.

      iex> Array.broadcast_shapes([{3, 1}, {2}, {}])
      {3, 2}
  """
  @spec broadcast_shapes([shape()]) :: shape()
  def broadcast_shapes(shapes),
    do:
      Call.run(:broadcast_shapes, [], Enum.map([{} | shapes], &Engine.full(0, {:u, 8}, &1))).shape

  Families.define()

  defimpl Inspect do
    @spec inspect(Tenrec.Array.t(), Inspect.Opts.t()) :: Inspect.Algebra.t()
    def inspect(array, options), do: Lists.document(array, options)
  end
end
