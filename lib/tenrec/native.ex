defmodule Tenrec.Native do
  @moduledoc false

  # The functions of `native/nif`. They answer failures with `{:error, kind, op, message}`.
  # `Tenrec.Scheduled` chooses among those that come in threes.

  @on_load :load
  @compile {:autoload, false}

  @functions [
    abandon: 1,
    active_bytes: 0,
    compile: 2,
    deallocate: 1,
    describe: 1,
    devices: 0,
    explain: 1,
    from_pointer: 4,
    info: 1,
    memory_stats: 0,
    new_stream: 3,
    number: 3,
    open_device: 1,
    panic: 1,
    reset_peak: 0,
    resume: 2,
    resume_aside: 2,
    resume_dirty: 2,
    run: 3,
    run_again: 5,
    run_aside: 3,
    run_dirty: 3,
    set_alarm: 0,
    set_limit: 2,
    start: 5,
    start_aside: 5,
    start_dirty: 5,
    synchronize: 2,
    survey: 0,
    tidy: 1,
    to_binary: 2,
    to_binary_aside: 2,
    to_binary_dirty: 2,
    to_pointer: 1,
    transfer: 2,
    watch_scheduler: 1
  ]

  defp load do
    :tenrec |> Application.app_dir("priv/tenrec") |> to_charlist() |> :erlang.load_nif(0)
  end

  for {name, arity} <- @functions do
    @spec unquote(name)(unquote_splicing(List.duplicate(quote(do: term()), arity))) :: term()
    def unquote(name)(unquote_splicing(List.duplicate(Macro.var(:_, nil), arity))),
      do: :erlang.nif_error(:not_loaded)
  end
end
