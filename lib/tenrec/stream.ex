defmodule Tenrec.Stream do
  @moduledoc """
  A queue of work on a device, apart from its default one.

  On the CPU a stream is a pool of threads of its own, so that batch work cannot take every
  worker thread from a latency-sensitive serving. Use one with `Tenrec.with_stream/2`, or with
  the `:stream` option of `Tenrec.Compiler`. Arrays pass freely between streams. A stream ends
  when it is garbage collected.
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

  ## Examples

      iex> Tenrec.Stream.new(device: :cpu, threads: 1).device
      :cpu
  """
  @spec new(keyword()) :: t()
  def new(options \\ []) do
    options = Keyword.validate!(options, [:device, :threads])
    {device, threads} = {Device.resolve!(options[:device]), options[:threads]}

    unless is_nil(threads) or (is_integer(threads) and threads > 0 and device == :cpu) do
      raise ArgumentError,
            "expected :threads to be a positive integer, on the CPU only, got: #{inspect(threads)}"
    end

    %__MODULE__{ref: Engine.ok!(Native.new_stream(device, threads), :stream), device: device}
  end
end
