defmodule Tenrec.Stream do
  @moduledoc """
  A queue of work on a device, apart from its default one.

  On the CPU a stream is a pool of threads of its own, so that batch work cannot take every
  worker thread from a latency-sensitive serving. On a GPU it is a CUDA stream. Use one with
  `Tenrec.with_stream/2`, or with the `:stream` option of `Tenrec.Compiler`. Arrays pass freely
  between streams. A stream ends when it is garbage collected.
  """

  alias Tenrec.{Device, Engine, Native}

  @derive {Inspect, only: [:device]}
  @enforce_keys [:ref, :device]
  defstruct @enforce_keys

  @type t :: %__MODULE__{ref: reference(), device: Tenrec.device()}

  @doc """
  Makes a stream.

    * `:device` - as for `Tenrec.with_device/2`
    * `:threads` - for the CPU, how many threads one op may use; by default as many as outside
      any stream
    * `:tf32` - lets a GPU round the operands of f32 matrix products and convolutions to 10 bits
      of fraction, to use its tensor cores (default `false`). The CPU ignores it

  ## Examples

      iex> Tenrec.Stream.new(device: :cpu, threads: 1).device
      :cpu
  """
  @spec new(keyword()) :: t()
  def new(options \\ []) do
    options = Keyword.validate!(options, [:device, :threads, tf32: false])
    {device, threads} = {Device.resolve!(options[:device]), options[:threads]}

    unless is_nil(threads) or (is_integer(threads) and threads > 0 and device == :cpu) do
      raise ArgumentError,
            "expected :threads to be a positive integer, on the CPU only, got: #{inspect(threads)}"
    end

    unless is_boolean(options[:tf32]) do
      raise ArgumentError, "expected :tf32 to be a boolean, got: #{inspect(options[:tf32])}"
    end

    ref = Engine.ok!(Native.new_stream(device, threads, options[:tf32]), :stream)
    %__MODULE__{ref: ref, device: device}
  end
end
