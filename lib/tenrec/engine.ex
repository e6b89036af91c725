defmodule Tenrec.Engine do
  @moduledoc false

  # Calls the native engine: on the right scheduler, with failures raised and memory accounted for.

  alias Tenrec.{Collector, Device, Native, Scheduled, Telemetry}

  @type handle :: reference()
  @type type :: {atom(), pos_integer()}

  @typedoc "An op of `native/nif/src/table.rs`, its attributes and its operands."
  @type call(leaf) :: {atom(), list(), [call(leaf) | leaf]}
  @type call :: call(handle() | non_neg_integer())

  @exceptions %{
    argument: ArgumentError,
    arithmetic: ArithmeticError,
    out_of_memory: Tenrec.OutOfMemoryError,
    device: Tenrec.DeviceError,
    cancelled: RuntimeError
  }

  @doc """
  Runs a call on `device`, or else where its operands are. An error names `name`, the function
  that the user called, or else the outermost op.
  """
  @spec run(call(), Device.t() | nil, atom()) :: [handle()]
  def run(call, device \\ nil, name \\ nil) do
    {bytes, handles} = run_uncounted(call, device, name)
    Collector.charge(bytes)
    handles
  end

  @doc "As `run/3`, with the bytes that the caller must give to `Tenrec.Collector.charge/1`."
  @spec run_uncounted(call(), Device.t() | nil, atom()) :: {non_neg_integer(), [handle()]}
  def run_uncounted(call, device, name) do
    case Scheduled.run(call, device, Device.stream()) do
      {_bytes, _handles} = answer ->
        answer

      {:error, :out_of_memory, _, _} ->
        Collector.collect(:out_of_memory)
        call |> Scheduled.run(device, Device.stream()) |> unwrap!(call, name)

      answer ->
        unwrap!(answer, call, name)
    end
  end

  defp unwrap!({:error, kind, _inner, message}, call, name),
    do: ok!({:error, kind, nil, message}, name || elem(call, 0))

  defp unwrap!(answer, call, _name), do: reported!(answer, elem(call, 0))

  @doc "The first `limit` elements in row-major order, reading little more than those."
  @spec to_bitstring(handle(), non_neg_integer() | :infinity) :: bitstring()
  def to_bitstring(handle, limit \\ :infinity) do
    {{_, bits}, shape, device} = ok!(Native.describe(handle), :to_binary)
    count = min(Tuple.product(shape), limit)
    handle = if count < Tuple.product(shape), do: leading(handle, shape, count), else: handle
    {stream, size} = {Device.stream(), count * bits}

    attempt = fn -> Scheduled.to_binary(handle, stream) end

    <<elements::bitstring-size(^size), _::bitstring>> =
      attempt |> with_room() |> received!(:to_binary)

    if device != :cpu, do: Telemetry.transfer(device, :cpu, byte_size(elements))
    elements
  end

  defp leading(handle, shape, count) do
    {stops, _} =
      Enum.map_reduce(Tuple.to_list(shape), Tuple.product(shape), fn size, outer ->
        inner = div(outer, size)
        {min(size, div(count + inner - 1, inner)), inner}
      end)

    every = &List.duplicate(&1, tuple_size(shape))
    hd(run({:slice, [every.(0), stops, every.(1)], [handle]}))
  end

  @doc "A handle of its own, on `device`, for the same elements."
  @spec copy(handle(), Device.t()) :: handle()
  def copy(handle, device) do
    case ok!(Native.info(handle), :copy) do
      %{device: ^device} ->
        hd(run({:tuple, [], [handle]}, nil, :copy))

      %{device: from, bytes: bytes} ->
        [copy] = fn -> Native.transfer(handle, device) end |> with_room() |> received!(:copy)
        Telemetry.transfer(from, device, bytes)
        copy
    end
  end

  @doc "A call that copies a bitstring into an array."
  @spec from_bitstring(bitstring(), type(), tuple()) :: call()
  def from_bitstring(binary, type, shape) when is_binary(binary),
    do: {:from_binary, [binary, type, shape], []}

  def from_bitstring(bits, {_, width} = type, shape) when is_bitstring(bits) do
    expected = Tuple.product(shape) * width

    if bit_size(bits) != expected do
      raise ArgumentError,
            "from_binary: shape #{inspect(shape)} takes #{expected} bits, got #{bit_size(bits)}"
    end

    from_bitstring(<<bits::bitstring, 0::size(8 - rem(expected, 8))>>, type, shape)
  end

  @doc "A call for an array with one value everywhere."
  @spec full(term(), type(), tuple()) :: call()
  def full(%{re: re, im: im}, type, shape), do: {:full, [{re, im}, type, shape], []}

  def full(n, {kind, _} = type, shape) when is_integer(n) and abs(n) > 0xFFFF_FFFF_FFFF_FFFF,
    do: full(if(kind in [:s, :u], do: rem(n, 2 ** 64), else: n / 1), type, shape)

  def full(value, type, shape), do: {:full, [value, type, shape], []}

  @doc "A call for identity matrices along the last two axes."
  @spec eye(type(), tuple()) :: call()
  def eye(type, shape) do
    [columns, rows | _] = shape |> Tuple.to_list() |> Enum.reverse()
    counter = if max(rows, columns) < 2 ** 31, do: {:s, 32}, else: {:s, 64}
    counters = for along <- [{rows, 1}, {columns}], do: {:iota, [counter, along, nil], []}
    {:broadcast, [shape, nil], [{:as_type, [type], [{:equal, [], counters}]}]}
  end

  @doc "Tries once more, after collecting garbage, if `attempt` runs out of memory."
  @spec with_room((-> result)) :: result when result: term()
  def with_room(attempt) do
    with {:error, :out_of_memory, _, _} <- attempt.() do
      Collector.collect(:out_of_memory)
      attempt.()
    end
  end

  @doc "Unwraps an answer that came with native memory."
  @spec received!(term(), atom()) :: term()
  def received!(answer, op) do
    {bytes, value} = reported!(answer, op)
    Collector.charge(bytes)
    value
  end

  defp reported!({:hosted, ops, answer}, _op) do
    Telemetry.fallbacks(ops)
    answer
  end

  defp reported!(answer, op), do: ok!(answer, op)

  @doc "Raises if the answer is a failure, naming `op` unless the engine names one."
  @spec ok!(term(), atom()) :: term()
  def ok!({:error, :panic, _, message}, op),
    do: raise("#{op}: Tenrec's engine panicked, which is a bug in Tenrec: #{message}")

  # A tuple only gathers the operands of `op`.
  def ok!({:error, kind, "tuple", message}, op), do: ok!({:error, kind, nil, message}, op)

  def ok!({:error, kind, culprit, message}, op),
    do: raise(Map.fetch!(@exceptions, kind), message: "#{culprit || op}: #{message}")

  def ok!(answer, _op), do: answer
end
