defmodule Tenrec.Memory do
  @moduledoc """
  The native memory behind arrays, which `:erlang.memory/0` does not count.

  An array is freed when the last process that holds it collects garbage, and making arrays
  triggers those collections. Freed buffers are cached for reuse, and given back to the system
  after a few idle seconds.
  """

  alias Tenrec.{Device, Engine, Native}

  @typedoc "Bytes in arrays now, the most there were, bytes cached for reuse, and the limit."
  @type stats :: %{
          active: non_neg_integer(),
          peak: non_neg_integer(),
          cached: non_neg_integer(),
          limit: non_neg_integer()
        }

  @doc """
  Returns the accounts of the CPU and of each GPU that has been used.

      iex> %{cpu: %{active: active, peak: peak, cached: _, limit: _}} = Tenrec.Memory.stats()
      iex> active <= peak
      true
  """
  @spec stats() :: %{Tenrec.device() => stats()}
  def stats, do: Map.new(Engine.ok!(Native.memory_stats(), :stats))

  @doc """
  Gives all cached buffers back to the system.

      iex> Tenrec.Memory.clear_cache()
      :ok
  """
  @spec clear_cache() :: :ok
  def clear_cache, do: Engine.ok!(Native.tidy(true), :clear_cache)

  @doc """
  Starts measuring each device's peak again from what is active now.

      iex> Tenrec.Memory.reset_peak()
      :ok
  """
  @spec reset_peak() :: :ok
  def reset_peak, do: Engine.ok!(Native.reset_peak(), :reset_peak)

  @doc """
  Limits the active bytes of the `:device`. An op that would pass the limit raises
  `Tenrec.OutOfMemoryError`. For the CPU, `:default` is what the machine or its cgroup has,
  and for a GPU all its memory.

      iex> Tenrec.Memory.set_limit(:default, device: :cpu)
      :ok
  """
  @spec set_limit(non_neg_integer() | :default, keyword()) :: :ok
  def set_limit(limit, options \\ []) do
    unless limit == :default or (is_integer(limit) and limit >= 0) do
      raise ArgumentError, "expected a limit in bytes or :default, got: #{inspect(limit)}"
    end

    bytes = if limit != :default, do: limit
    Engine.ok!(Native.set_limit(Device.from_options!(options), bytes), :set_limit)
  end
end
