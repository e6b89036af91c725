defmodule Tenrec.Telemetry do
  @moduledoc """
  The `:telemetry` events that Tenrec emits. Single eager ops emit only a fallback.

  | Event | Measurements | Metadata |
  |---|---|---|
  | `[:tenrec, :cache, :miss]` | `:count` | `:key` |
  | `[:tenrec, :compile]` | `:trace_duration`, `:duration`, `:bytes` | `:key` |
  | `[:tenrec, :run]` | `:duration`, `:kernels`, `:bytes_copied` | `:key` |
  | `[:tenrec, :transfer]` | `:bytes` | `:from`, `:to` |
  | `[:tenrec, :cpu_fallback]` | `:bytes` | `:op` |
  | `[:tenrec, :memory, :collect]` | `:active`, `:freed` | `:reason` |

  Durations are in native time units, and a compile's `:duration` leaves out tracing. `:key` is
  the compiled function as `{module, name, arity}`. A transfer is a copy to another device, a
  GPU's array read as a binary, or a copy from the CPU to another backend, whose module is `:to`.
  A collection is a full garbage collection of the calling process,
  for the reason `:growth` or `:out_of_memory`. A fallback is an FFT or a decomposition of a
  GPU's arrays, which runs on the CPU; `:bytes` counts its operands and results.
  """

  @doc false
  @spec execute([atom()], map(), map()) :: :ok
  if Code.ensure_loaded?(:telemetry) do
    def execute(event, measurements, metadata),
      do: :telemetry.execute([:tenrec | event], measurements, metadata)
  else
    def execute(_event, _measurements, _metadata), do: :ok
  end

  @doc false
  @spec fallbacks([{atom(), non_neg_integer()}]) :: :ok
  def fallbacks(ops),
    do: Enum.each(ops, fn {op, bytes} -> execute([:cpu_fallback], %{bytes: bytes}, %{op: op}) end)

  @doc false
  @spec transfer(Tenrec.device(), Tenrec.device() | module(), non_neg_integer()) :: :ok
  def transfer(from, to, bytes), do: execute([:transfer], %{bytes: bytes}, %{from: from, to: to})
end
