defmodule Tenrec.Cache do
  @moduledoc false

  # Compiled functions, bounded in number and in bytes. The least recently used go first.
  # Callers read and write the table themselves, so no key or program crosses a mailbox.

  use Agent

  alias Tenrec.Reloads

  @default_size 256
  @max_bytes 512 * 1024 * 1024

  @spec start_link(term()) :: Agent.on_start()
  def start_link(_options) do
    Agent.start_link(fn ->
      :ets.new(__MODULE__, [:named_table, :public, read_concurrency: true])
    end)
  end

  @doc """
  The value made for `key` since code was last reloaded. If there is none, `make` returns it with
  its size in bytes.
  """
  @spec fetch(term(), (-> {value, non_neg_integer()})) :: value when value: term()
  def fetch(key, make) do
    generation = Reloads.generation()

    case :ets.lookup_element(__MODULE__, key, 2, nil) do
      {last_used, _bytes, {^generation, value}} ->
        touch(last_used)
        value

      _missing_or_stale ->
        {size, {value, bytes}} = {size!(), make.()}
        # The modules that `make` loaded must be seen before they can be replaced.
        _ = Reloads.generation()
        # A closure that captures a model can outweigh its program.
        bytes = bytes + :erlang.external_size(key)
        :ets.insert(__MODULE__, {key, {touch(:atomics.new(1, [])), bytes, {generation, value}}})
        evict(size)
        value
    end
  end

  @spec clear() :: :ok
  def clear do
    true = :ets.delete_all_objects(__MODULE__)
    :ok
  end

  defp touch(last_used) do
    :atomics.put(last_used, 1, System.unique_integer([:monotonic]))
    last_used
  end

  defp evict(size) do
    __MODULE__
    |> :ets.match({:_, {:"$1", :"$2", :_}})
    |> Enum.sort_by(fn [last_used, _] -> :atomics.get(last_used, 1) end, :desc)
    |> Enum.reduce({0, 0}, fn [last_used, bytes], {count, total} ->
      if count >= size or (count > 0 and total + bytes > @max_bytes) do
        :ets.match_delete(__MODULE__, {:_, {last_used, :_, :_}})
        {count, total}
      else
        {count + 1, total + bytes}
      end
    end)
  end

  defp size! do
    case Application.get_env(:tenrec, :cache_size, @default_size) do
      size when is_integer(size) and size >= 0 ->
        size

      other ->
        raise ArgumentError,
              "expected :cache_size to be a non-negative integer, got: #{inspect(other)}"
    end
  end
end
