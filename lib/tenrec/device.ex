defmodule Tenrec.Device do
  @moduledoc false

  # Checks device options, and keeps the calling process's default device and stream.

  alias Tenrec.{Engine, Native}

  @type t :: :cpu | {:cuda, non_neg_integer()}

  @device :"$tenrec_device"
  @stream :"$tenrec_stream"

  @doc "The device that an option names; for `nil`, the calling process's default."
  @spec resolve!(term()) :: t()
  def resolve!(nil), do: default() || :cpu
  def resolve!(:cpu), do: :cpu
  def resolve!(:cuda), do: resolve!({:cuda, 0})

  def resolve!(:auto),
    do: remembered(:auto, fn -> resolve!(Enum.find(available(), :cpu, &(&1 != :cpu))) end)

  def resolve!({:cuda, ordinal} = device) when is_integer(ordinal) and ordinal >= 0 do
    remembered(device, fn ->
      :ok = Engine.ok!(Native.open_device(device), :device)
      device
    end)
  end

  def resolve!(other) do
    raise ArgumentError,
          "expected :device to be :cpu, :cuda, {:cuda, n} or :auto, got: #{inspect(other)}"
  end

  defp remembered(option, find) do
    with nil <- :persistent_term.get({__MODULE__, option}, nil) do
      tap(find.(), &:persistent_term.put({__MODULE__, option}, &1))
    end
  end

  @doc "The device in options that may hold nothing else."
  @spec from_options!(keyword()) :: t()
  def from_options!([]), do: resolve!(nil)
  def from_options!(device: device), do: resolve!(device)
  def from_options!(options), do: resolve!(Keyword.validate!(options, [:device])[:device])

  @spec available() :: [t()]
  def available, do: Engine.ok!(Native.devices(), :devices)

  @spec default() :: t() | nil
  def default, do: Process.get(@device)

  @spec put_default(t()) :: :ok
  def put_default(device) do
    Process.put(@device, device)
    :ok
  end

  @spec stream() :: reference() | nil
  def stream, do: with(:undefined <- :erlang.get(@stream), do: nil)

  @doc "Runs `fun` with these defaults."
  @spec scoped(t(), reference() | nil, (-> result)) :: result when result: term()
  def scoped(device, stream, fun) do
    previous = [{@device, Process.put(@device, device)}, {@stream, Process.put(@stream, stream)}]

    try do
      fun.()
    after
      for {key, value} <- previous, do: Process.put(key, value)
    end
  end
end
