defmodule Tenrec.Scheduled do
  @moduledoc false

  # The NIFs that compute, each on the kind of scheduler that its work calls for. One that finds
  # the work too long does none of it, and answers with where to try next.

  alias Tenrec.Native

  for {name, arity} <- [resume: 2, run: 3, start: 5, to_binary: 2] do
    args = Macro.generate_arguments(arity, __MODULE__)
    call = &quote(do: Native.unquote(:"#{name}#{&1}")(unquote_splicing(args)))

    @spec unquote(name)(unquote_splicing(List.duplicate(quote(do: term()), arity))) :: term()
    def unquote(name)(unquote_splicing(args)) do
      case unquote(call.("")) do
        :aside -> with :heavy <- unquote(call.("_aside")), do: unquote(call.("_dirty"))
        :heavy -> unquote(call.("_dirty"))
        answer -> answer
      end
    end
  end
end
