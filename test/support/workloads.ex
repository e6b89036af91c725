defmodule Tenrec.Test.Workloads do
  @moduledoc "The work that the safety tests count and the stress script times."

  import Tenrec.Optional

  with_nx do
    import Nx.Defn

    alias Tenrec.Test.Case

    @type mode :: :eager | :compiled

    @doc "The function as it is, or compiled."
    @spec in_mode(function(), mode(), keyword()) :: function()
    def in_mode(fun, mode, options \\ [])
    def in_mode(fun, :eager, _options), do: fun
    def in_mode(fun, :compiled, options), do: jit(fun, options ++ Case.compiler())

    @doc "A dense f32 vector of that many MiB."
    @spec megabytes(pos_integer()) :: Nx.Tensor.t()
    def megabytes(count), do: Nx.iota({count * 262_144}, type: :f32)

    @doc "Ways to make a 16 MB temporary from `x`. Each returns what its loop would keep."
    @spec temporaries(mode()) :: [{String.t(), (Nx.Tensor.t() -> term())}]
    def temporaries(mode) do
      next = in_mode(&Nx.add(&1, 1), mode)
      corner = in_mode(&Nx.slice(Nx.cumulative_sum(&1), [7], [2]), mode)

      [
        {"tensors", &Nx.size(next.(&1))},
        {"binaries", &byte_size(Nx.to_binary(next.(&1)))},
        {"tensors that survive collections", &survive(next.(&1))},
        {"kept slices", &Nx.slice(next.(&1), [7], [2])},
        {"kept slices of a result", corner},
        {"tensors from another process", &Nx.to_number(Nx.sum(elsewhere(next, &1)))}
      ]
    end

    defp survive(tensor) do
      for _ <- 1..2, do: :erlang.garbage_collect(self(), type: :minor)
      Nx.size(tensor)
    end

    defp elsewhere(fun, x), do: Task.await(Task.async(fn -> fun.(x) end), :infinity)

    @doc "Functions and their arguments. All but the sort and the s32 matmul would run for hours."
    @spec long(atom()) :: {function(), [Nx.Tensor.t()]}
    def long(:matmul), do: long({:matmul, :f32})

    def long({:matmul, type}) do
      depth = if type == :s32, do: 2 ** 15, else: 2 ** 28
      tall = Nx.broadcast(Nx.iota({2048}, type: type), {depth, 2048})
      {&Nx.dot(&1, [0], &2, [0]), [tall, tall]}
    end

    def long(:conv) do
      shapes = [{1, 1, 2500, 2500}, {4, 1, 1500, 1500}]
      {&Nx.conv/2, Enum.map(shapes, &Nx.iota(&1, type: :f32))}
    end

    def long(:sort), do: {&Nx.argsort/1, [Nx.sin(megabytes(128))]}
    def long(:while), do: {&endless/1, [megabytes(4)]}

    @spec endless(Nx.Tensor.t()) :: Nx.Tensor.t()
    defn endless(x) do
      while x, x[0] >= 0 do
        x + 1
      end
    end

    @spec count_to(Nx.Tensor.t()) :: Nx.Tensor.t()
    defn count_to(n) do
      {total, _} =
        while {total = 0, n}, n > 0 do
          {total + n, n - 1}
        end

      total
    end

    @doc "Slices, gathers from and sums more than 2^31 bytes. Returns what it got and expected."
    @spec beyond_32_bits(mode()) :: {list(), list()}
    def beyond_32_bits(mode) do
      # The rows' length is prime, so an offset that wraps finds another value.
      {rows, row} = {div(2 ** 31, 251) + 1000, Nx.iota({251}, type: :u8)}
      size = rows * 251
      x = row |> Nx.broadcast({rows, 251}) |> Nx.reshape({size})
      places = [0, 2 ** 31 - 1, 2 ** 31, size - 1]

      read = fn x, start, at ->
        {Nx.slice(x, [start], [3]), Nx.take(x, at), Nx.gather(x, Nx.new_axis(at, 1)), Nx.sum(x)}
      end

      results = in_mode(read, mode).(x, Nx.s64(2 ** 31 + 5), Nx.s64(places))
      got = results |> Tuple.to_list() |> Enum.map(&Nx.to_flat_list/1)
      :ok = Nx.backend_deallocate(x)

      [slice, taken] =
        for at <- [(2 ** 31 + 5)..(2 ** 31 + 7), places], do: Enum.map(at, &rem(&1, 251))

      {got, [slice, taken, taken, [rem(rows * Enum.sum(0..250), 2 ** 32)]]}
    end
  end
end
