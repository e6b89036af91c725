defmodule Tenrec.Test.Fuzzer do
  @moduledoc """
  Calls the NIFs directly with valid, damaged and senseless ops, graphs and terms.

  A trial depends only on its seed. Every answer must be a result or a clean error, and a trial
  that runs long is killed and must then stop.
  """

  import Tenrec.Test.Fuzzer.Terms

  alias Tenrec.{Memory, Native}
  alias Tenrec.Test.Fuzzer.{Calls, Graphs}
  alias Tenrec.Test.Safety

  @limit 256 * 1024 * 1024
  @patience 2000
  # `panic` is meant to, and the last two would misdirect the alarm.
  @unfuzzed [:module_info, :__info__, :panic, :set_alarm, :watch_scheduler]

  @doc "Runs a trial for each seed. Returns how often each kind of answer came, and the faults."
  @spec run(Enumerable.t()) :: {%{atom() => pos_integer()}, [{integer(), term()}]}
  def run(seeds) do
    Enum.reduce(seeds, {%{}, []}, fn seed, {counts, faults} ->
      :ok = Memory.set_limit(@limit, device: :cpu)

      case isolated(seed) do
        {:answers, more} -> {Map.merge(counts, more, fn _, a, b -> a + b end), faults}
        fault -> {counts, [{seed, fault} | faults]}
      end
    end)
  after
    Memory.set_limit(:default, device: :cpu)
  end

  defp isolated(seed) do
    {pid, monitor} = spawn_monitor(fn -> exit({:answers, trial(seed)}) end)

    receive do
      {:DOWN, ^monitor, _, _, outcome} -> outcome
    after
      @patience ->
        Process.exit(pid, :kill)
        Process.demonitor(monitor, [:flush])
        if Safety.eventually(&Safety.idle?/0), do: {:answers, %{killed: 1}}, else: :unstoppable
    end
  end

  @doc "One trial, in the calling process. Exits with the call if the engine panics."
  @spec trial(integer()) :: %{atom() => pos_integer()}
  def trial(seed) do
    :rand.seed(:exsss, seed)

    case rem(seed, 5) do
      n when n < 2 -> ops(12)
      n when n < 4 -> graph()
      4 -> terms()
    end

    Process.delete(:answers) || %{}
  end

  defp ops(count) do
    {type, shape} = {type(), shape()}

    Enum.reduce(1..count, [{Calls.source(type, shape), type, shape}], fn _, values ->
      case work(:run, [sometimes_damaged(Calls.any(values)), nil, stream()]) do
        {_bytes, handles} -> Enum.flat_map(handles, &read/1) ++ values
        _error -> values
      end
    end)
  end

  defp graph do
    {calls, results, args} = Graphs.any()

    for call <- [[calls, results], damage([calls, results]), [damage(calls), results]],
        match?([_, _], call),
        {_bytes, program} <- [native(:compile, call)] do
      native(:explain, [program])
      finish(work(:start, [program, sometimes_damaged(args), [], nil, stream()]), 200)

      with {_bytes, donated} <- work(:run, [args, nil, nil]),
           do: finish(work(:start, [program, {:tuple, [], donated}, donated, nil, nil]), 200)
    end
  end

  defp stream, do: if(one_in?(8), do: native(:new_stream, [:cpu, pick(1..3), false]))

  defp finish({:done, {_bytes, handles}, _counters}, _steps), do: Enum.each(handles, &read/1)
  defp finish({:error, _, _, _}, _steps), do: :ok
  defp finish(paused, 0), do: native(:abandon, [elem(paused, 1)])
  defp finish({:paused, run}, steps), do: finish(work(:resume, [run, nil]), div(steps, 4))

  defp finish({:callback, run, _id, {_bytes, handles}}, steps) do
    answer = {:tuple, [], handles}
    finish(work(:resume, [run, if(one_in?(20), do: damage(answer), else: answer)]), steps - 1)
  end

  # Every function gets resources of each kind, live or spent, among other terms.
  defp terms do
    {calls, results, args} = Graphs.any()
    {_, program} = native(:compile, [[{:callback, [0, []], []}], {:tuple, [], []}])
    {:callback, run, _, _} = work(:start, [program, {:tuple, [], []}, [], nil, nil])
    {_, [handle]} = work(:run, [{:iota, [type(), [4, 4], nil], []}, nil, nil])
    stream = native(:new_stream, [:cpu, pick(1..3), flag()])
    known = [calls, results, args, program, run, handle, [handle], stream, :cpu, nil, nil, []]
    argument = fn -> if one_in?(3), do: junk(), else: pick(known) end
    functions = Enum.sort(Keyword.drop(Native.module_info(:exports), @unfuzzed))

    for {name, arity} <- functions ++ functions, name != :set_limit or one_in?(20) do
      native(name, times(arity, argument))
      if name == :set_limit, do: Memory.set_limit(@limit, device: :cpu)
    end
  end

  defp sometimes_damaged(term),
    do: if(one_in?(3), do: sometimes_damaged(damage(term)), else: term)

  # Reads every element, so that a view that leaves its buffer shows.
  defp read(handle) do
    {{_, bits} = type, shape, _device} = native(:describe, [handle])
    %{shape: ^shape} = native(:info, [handle])
    size = div(Tuple.product(shape) * bits + 7, 8)
    with {_, binary} <- work(:to_binary, [handle, nil]), do: ^size = byte_size(binary)
    if tuple_size(shape) <= 12, do: [{handle, type, Tuple.to_list(shape)}], else: []
  end

  defp work(name, args) do
    with elsewhere when elsewhere in [:aside, :heavy] <- native(name, args),
         :heavy <- native(:"#{name}_aside", args),
         do: native(:"#{name}_dirty", args)
  end

  defp native(name, args) do
    answer = apply(Native, name, args)

    case answer do
      {:error, :panic, _, message} -> exit({:panic, message, name, args})
      {:error, kind, _, <<_, _::binary>>} -> count(kind)
      _ -> count(name)
    end

    answer
  end

  defp count(key),
    do: Process.put(:answers, Map.update(Process.get(:answers, %{}), key, 1, &(&1 + 1)))
end
