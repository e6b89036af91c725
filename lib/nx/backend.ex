defmodule Tenrec.Backend do
  @moduledoc """
  An `Nx.Backend` that runs every op at once in Tenrec's engine.

      iex> t = Nx.tensor([[1, 2], [3, 4]], backend: Tenrec.Backend)
      iex> t |> Nx.dot(t) |> Nx.to_list()
      [[7, 10], [15, 22]]

  The one option is `:device`: `:cpu`, `:cuda`, `{:cuda, n}` or `:auto`. The default is that of
  `Tenrec.with_device/2`, else the CPU. Inspecting a tensor shows its device, unless the
  application environment's `:inspect_backend` is `false`.

  ## Pointers

  Only `kind: :local` pointers to host memory are supported. `Nx.from_pointer/5` copies, so the
  memory stays its owner's. `Nx.to_pointer/2` does not: the address is valid, for reading only,
  until the tensor is deallocated, transferred, donated or garbage collected.
  """

  @behaviour Nx.Backend

  import Tenrec.Tensors, only: [device: 1, holding: 2, run: 1, run_into: 2, run_into: 3]

  alias Nx.Tensor, as: T
  alias Tenrec.Backend.{Elementwise, Reducer}
  alias Tenrec.{Calls, Device, Engine, Native, Telemetry}

  @enforce_keys [:ref]
  defstruct @enforce_keys

  @type t :: %__MODULE__{ref: reference()}

  @impl true
  def init(options) do
    _device = Device.from_options!(options)
    options
  end

  @impl true
  def constant(%T{type: {kind, _} = type}, value, _options)
      when kind in [:s, :u] and not is_integer(value),
      do:
        raise(
          ArgumentError,
          "constant: #{Kernel.inspect(value)} is not of type #{Kernel.inspect(type)}"
        )

  def constant(%T{shape: {}, vectorized_axes: []} = out, value, options) do
    case Native.number(value, out.type, Device.from_options!(options)) do
      {_negligible_bytes, [ref]} -> holding(out, ref)
      nil -> create(:constant, out, [value], options)
    end
  end

  def constant(out, value, options), do: create(:constant, out, [value], options)

  @impl true
  def iota(out, axis, options), do: create(:iota, out, [axis], options)

  @impl true
  def eye(out, options), do: create(:eye, out, [], options)

  defp create(op, out, args, options) do
    call = Calls.op(op, Nx.devectorize(out), args)
    [ref] = Engine.run(call, Device.from_options!(options), op)
    holding(out, ref)
  end

  @impl true
  def from_binary(out, bits, options) do
    call = Engine.from_bitstring(bits, out.type, Nx.devectorize(out).shape)
    [ref] = Engine.run(call, Device.from_options!(options))
    holding(out, ref)
  end

  for {op, arity} <- Calls.callbacks() do
    args = Macro.generate_arguments(arity, __MODULE__)

    @impl true
    if Calls.typed_elementwise?(op) do
      def unquote(op)(out, unquote_splicing(args)),
        do: Elementwise.run(out, unquote(op), unquote_splicing(args))
    else
      def unquote(op)(out, unquote_splicing(args)),
        do: run_into(out, Calls.op(unquote(op), out, unquote(args)), unquote(op))
    end
  end

  @impl true
  def reduce(out, tensor, acc, options, fun), do: Reducer.reduce(out, tensor, acc, options, fun)

  @impl true
  def window_reduce(out, tensor, acc, shape, options, fun),
    do: Reducer.window_reduce(out, tensor, acc, shape, options, fun)

  @impl true
  def block(block, out, args, default) do
    outs = if is_tuple(out), do: Tuple.to_list(out), else: [out]

    case Calls.block(block, outs, args) do
      nil -> default_block(block, args, default)
      call when is_tuple(out) -> outs |> Enum.zip_with(run(call), &holding/2) |> List.to_tuple()
      call -> run_into(out, call)
    end
  end

  # Tensors that the body makes, and those it is given, must not lead it to another backend.
  defp default_block(block, args, default) do
    devices = for %T{data: %__MODULE__{}} = tensor <- args, do: device(tensor)
    backend = {__MODULE__, device: Enum.max(devices, fn -> nil end)}

    args =
      Enum.map(args, fn
        %T{data: %Nx.BinaryBackend{}} = tensor -> Nx.backend_copy(tensor, backend)
        other -> other
      end)

    Nx.with_default_backend(backend, fn -> apply(default, [block | args]) end)
  end

  @impl true
  def to_binary(%T{data: %{ref: ref}}, limit), do: Engine.to_bitstring(ref, limit)

  # The callback's spec says a list, but `Nx.to_batched/3` documents a stream.
  @dialyzer {:nowarn_function, to_batched: 3}
  @impl true
  def to_batched(out, tensor, options) do
    {size, [total | row]} = {elem(out.shape, 0), Tuple.to_list(tensor.shape)}

    count =
      if options[:leftover] == :repeat, do: div(total + size - 1, size), else: div(total, size)

    {zeros, ones} = {Enum.map(row, fn _ -> 0 end), Enum.map(row, fn _ -> 1 end)}
    rows = &{:slice, [[&1 | zeros], [&2 | row], [1 | ones]], [tensor]}

    Stream.map(0..(count - 1)//1, fn batch ->
      {start, stop} = {batch * size, batch * size + size}
      wrapped = if stop > total, do: [rows.(0, stop - total)], else: []
      run_into(out, {:concatenate, [0, out.type], [rows.(start, stop) | wrapped]})
    end)
  end

  @impl true
  def backend_copy(tensor, Nx.Tensor, options),
    do: backend_copy(tensor, Nx.BinaryBackend, options)

  def backend_copy(%T{data: %{ref: ref}} = tensor, __MODULE__, options),
    do: holding(tensor, Engine.copy(ref, Device.from_options!(options)))

  def backend_copy(%T{data: %{ref: ref}} = tensor, backend, options) do
    bits = Engine.to_bitstring(ref)
    Telemetry.transfer(:cpu, backend, byte_size(bits))
    backend.from_binary(tensor, bits, options)
  end

  @impl true
  def backend_transfer(tensor, backend, options) do
    if backend == __MODULE__ and Device.from_options!(options) == device(tensor) do
      tensor
    else
      tap(backend_copy(tensor, backend, options), fn _ -> backend_deallocate(tensor) end)
    end
  end

  @impl true
  def backend_deallocate(%T{data: %{ref: ref}}),
    do: Engine.ok!(Native.deallocate(ref), :backend_deallocate)

  @impl true
  def to_pointer(%T{data: %{ref: ref}}, options) do
    local!(options[:mode] || options[:kind] || :local)
    {address, bytes} = Engine.ok!(Native.to_pointer(ref), :to_pointer)
    %Nx.Pointer{kind: :local, address: address, data_size: bytes}
  end

  @impl true
  def from_pointer(%Nx.Pointer{} = pointer, type, shape, backend_options, options) do
    local!(pointer.kind)
    device = Device.from_options!(backend_options)
    answer = Native.from_pointer(pointer.address, pointer.data_size, {type, shape}, device)
    [ref] = Engine.received!(answer, :from_pointer)
    holding(Nx.template(shape, type, names: options[:names]), ref)
  end

  defp local!(:local), do: :ok

  defp local!(kind),
    do: raise(ArgumentError, "Tenrec only has :local pointers, got: #{Kernel.inspect(kind)}")

  # Nx cannot print elements narrower than a byte.
  @impl true
  def inspect(%T{type: {kind, bits}} = tensor, options) when bits < 8,
    do: __MODULE__.inspect(as_type(%{tensor | type: {kind, 8}}, tensor), options)

  def inspect(tensor, %{limit: limit} = options) do
    binary = to_binary(tensor, if(limit == :infinity, do: limit, else: limit + 1))
    elements = Nx.Backend.inspect(tensor, binary, options)

    case Application.get_env(:tenrec, :inspect_backend, true) do
      true ->
        Inspect.Algebra.line("Tenrec.Backend<#{label(device(tensor))}>", elements)

      false ->
        elements

      other ->
        raise ArgumentError,
              "expected :inspect_backend to be a boolean, got: #{Kernel.inspect(other)}"
    end
  end

  defp label(:cpu), do: "cpu"
  defp label({:cuda, ordinal}), do: "cuda:#{ordinal}"
end
