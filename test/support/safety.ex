defmodule Tenrec.Test.Safety do
  @moduledoc "Watches the node's memory and schedulers."

  alias Tenrec.Memory
  alias Tenrec.Test.Case

  @dirty for {name, arity} <- [run: 3, start: 5, to_binary: 2],
             place <- [:aside, :dirty],
             do: {:"#{name}_#{place}", arity}

  @doc "Whether `condition` comes to hold. The wait is long only so that a failure ends."
  @spec eventually((-> as_boolean(term())), non_neg_integer()) :: boolean()
  def eventually(condition, tries \\ 15_000) do
    cond do
      condition.() -> true
      tries == 0 -> false
      true -> Process.sleep(1) == :ok and eventually(condition, tries - 1)
    end
  end

  @doc "How many processes are on the dirty CPU and IO schedulers, or waiting for them."
  @spec dirty_tasks() :: [non_neg_integer()]
  def dirty_tasks, do: Enum.take(:erlang.statistics(:active_tasks_all), -2)

  @spec idle?() :: boolean()
  def idle?, do: dirty_tasks() == [0, 0]

  @doc "The accounts of the device under test."
  @spec memory() :: Memory.stats()
  def memory, do: Map.fetch!(Memory.stats(), Case.device())

  @doc "Frees all garbage and cached buffers, restarts the peak, and returns the active bytes."
  @spec baseline() :: non_neg_integer()
  def baseline do
    Enum.each(Process.list(), &:erlang.garbage_collect/1)
    :erlang.yield()
    :ok = Memory.clear_cache()
    :ok = Memory.reset_peak()
    memory().active
  end

  @doc "Runs `fun` in a process with 64 MB of live heap, which the VM would seldom collect."
  @spec with_large_heap((-> result)) :: result when result: term()
  def with_large_heap(fun) do
    Task.await(
      Task.async(fn ->
        Process.put(:state, Enum.to_list(1..4_000_000))
        :erlang.garbage_collect()
        fun.()
      end),
      :infinity
    )
  end

  @doc "Starts `fun` in a process, and returns once that process is on a dirty CPU scheduler."
  @spec start_busy((-> term())) :: pid()
  def start_busy(fun) do
    pid = spawn(fun)

    busy? = fn ->
      match?(
        {_, {Tenrec.Native, name, _}} when name in [:run_dirty, :start_dirty, :resume_dirty],
        Process.info(pid, :current_function)
      )
    end

    true = eventually(busy?)
    pid
  end

  @doc "Whether applying `fun` to `arg`, once it is compiled, leaves the normal schedulers."
  @spec dirty?((term() -> term()), term()) :: boolean()
  def dirty?(fun, arg) do
    fun.(arg)
    functions = for {name, arity} <- @dirty, do: {Tenrec.Native, name, arity}
    session = :trace.session_create(:dirty_calls, self(), [])
    for function <- functions, do: 1 = :trace.function(session, function, true, [:call_count])
    fun.(arg)
    counts = Enum.map(functions, &:trace.info(session, &1, :call_count))
    true = :trace.session_destroy(session)
    Enum.any?(counts, &(&1 != {:call_count, 0}))
  end
end
