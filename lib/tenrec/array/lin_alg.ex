defmodule Tenrec.Array.LinAlg do
  @moduledoc "Products, Fourier transforms, solvers and decompositions of `Tenrec.Array`s."

  alias Tenrec.Array
  alias Tenrec.Array.{Call, Type}

  @doc """
  Multiplies matrices, batched over leading axes, which broadcast. A vector is a row on the
  left and a column on the right.

      iex> a = Array.from_list([[1, 2], [3, 4]])
      iex> a |> LinAlg.matmul(Array.from_list([1, 1])) |> Array.to_list()
      [3, 7]
  """
  @spec matmul(Array.t(), Array.t()) :: Array.t()
  def matmul(%Array{} = a, %Array{} = b),
    do: product(a, b, tuple_size(a.shape), tuple_size(b.shape))

  defp product(a, b, left, right) when left == 0 or right == 0,
    do:
      raise(
        ArgumentError,
        "matmul: cannot multiply shapes #{inspect(a.shape)} and #{inspect(b.shape)}"
      )

  defp product(a, b, left, right) when left == 1 or right <= 2 do
    attributes = [Call.common_type([a, b]), [-1], [], [max(right - 2, 0)], []]
    Call.run(:dot, attributes, [a, b], :matmul)
  end

  defp product(a, b, _left, _right) do
    [{a_batch, a_matrix}, {b_batch, b_matrix}] =
      for x <- [a, b], do: Enum.split(Tuple.to_list(x.shape), -2)

    batch =
      Tuple.to_list(Array.broadcast_shapes([List.to_tuple(a_batch), List.to_tuple(b_batch)]))

    axes = Enum.to_list(0..(length(batch) - 1))

    operands = [
      {:broadcast, [batch ++ a_matrix, nil], [a]},
      {:broadcast, [batch ++ b_matrix, nil], [b]}
    ]

    Call.run(:dot, [Call.common_type([a, b]), [-1], axes, [-2], axes], operands, :matmul)
  end

  @doc """
  Convolves `{batch, channel, space...}` with `{filter, channel, space...}`, without flipping
  the kernel. `:strides`, `:dilations` and `:padding` (`{low, high}`) have an entry for each
  spatial axis; `:groups` splits the channels.

      iex> signal = Array.from_list([[[1, 2, 4]]])
      iex> signal |> LinAlg.conv(Array.from_list([[[-1, 1]]])) |> Array.to_list()
      [[[1.0, 2.0]]]
  """
  @spec conv(Array.t(), Array.t(), keyword()) :: Array.t()
  def conv(%Array{} = array, %Array{} = kernel, options \\ []) do
    axes = Enum.to_list(0..(tuple_size(array.shape) - 1)//1)
    every = &List.duplicate(&1, max(length(axes) - 2, 0))

    options =
      Keyword.validate!(options,
        strides: every.(1),
        dilations: every.(1),
        padding: every.({0, 0}),
        groups: 1
      )

    settings = Enum.map([:strides, :padding, :dilations, :groups], &options[&1])
    type = Type.floating(Call.common_type([array, kernel]))
    Call.run(:conv, [type | settings] ++ [1, axes, axes, axes], [array, kernel])
  end

  @doc """
  The discrete Fourier transform along `:axis` (default -1), cut or padded to `:length`.

      iex> Array.from_list([1, 3]) |> LinAlg.fft() |> Array.real() |> Array.to_list()
      [4.0, -2.0]
  """
  @spec fft(Array.t(), keyword()) :: Array.t()
  def fft(%Array{} = array, options \\ []), do: transform(:fft, array, options)

  @doc """
  The inverse of `fft/2`.

      iex> Array.from_list([4, -2]) |> LinAlg.ifft() |> Array.real() |> Array.to_list()
      [1.0, 3.0]
  """
  @spec ifft(Array.t(), keyword()) :: Array.t()
  def ifft(%Array{} = array, options \\ []), do: transform(:ifft, array, options)

  @doc """
  The real signal of `length` samples whose `fft/2` starts with the last axis of `spectrum`.

      iex> Array.from_list([4, -2]) |> LinAlg.irfft(2) |> Array.to_list()
      [1.0, 3.0]
  """
  @spec irfft(Array.t(), pos_integer()) :: Array.t()
  def irfft(%Array{type: type} = spectrum, length),
    do: Call.run(:irfft, [-1, length, Type.real(Type.complex(type))], [spectrum])

  @doc """
  Solves `a x = b`. Like the decompositions, it is batched over leading axes.

      iex> Array.from_list([[2, 0], [0, 4]]) |> LinAlg.solve(Array.from_list([2, 2])) |> Array.to_list()
      [1.0, 0.5]
  """
  @spec solve(Array.t(), Array.t()) :: Array.t()
  def solve(a, b), do: Call.run(:solve, [Type.floating(Call.common_type([a, b]))], [a, b])

  @doc """
  Solves `a x = b`, reading only the lower triangle of `a`, or the upper with `lower: false`.

      iex> a = Array.from_list([[2, 9], [1, 1]])
      iex> a |> LinAlg.triangular_solve(Array.from_list([2, 3])) |> Array.to_list()
      [1.0, 2.0]
  """
  @spec triangular_solve(Array.t(), Array.t(), keyword()) :: Array.t()
  def triangular_solve(a, b, options \\ []) do
    [lower: lower] = Keyword.validate!(options, lower: true)
    type = Type.floating(Call.common_type([a, b]))
    Call.run(:triangular_solve, [type, lower, true, false, false], [a, b])
  end

  @doc """
  The lower Cholesky factor.

      iex> Array.from_list([[4, 2], [2, 2]]) |> LinAlg.cholesky() |> Array.to_list()
      [[2.0, 0.0], [1.0, 1.0]]
  """
  @spec cholesky(Array.t()) :: Array.t()
  def cholesky(%Array{} = a), do: elem(factorize(:cholesky, a, false), 0)

  @doc """
  The determinant.

      iex> Array.from_list([[2, 1], [0, 4]]) |> LinAlg.determinant() |> Array.to_list()
      8.0
  """
  @spec determinant(Array.t()) :: Array.t()
  def determinant(%Array{} = a), do: elem(factorize(:determinant, a, false), 0)

  @doc """
  `{q, r}`. With `complete: true`, `q` is square.

      iex> {q, r} = LinAlg.qr(Array.from_list([[3], [4]]))
      iex> {Array.shape(q), Array.shape(r)}
      {{2, 1}, {1, 1}}
  """
  @spec qr(Array.t(), keyword()) :: {Array.t(), Array.t()}
  def qr(%Array{} = a, options \\ []),
    do: factorize(:qr, a, Keyword.validate!(options, complete: false)[:complete])

  @doc """
  `{p, l, u}`, whose product is `a`.

      iex> {_p, _l, u} = LinAlg.lu(Array.from_list([[1, 2], [2, 2]]))
      iex> Array.to_list(u)
      [[2.0, 2.0], [0.0, 1.0]]
  """
  @spec lu(Array.t()) :: {Array.t(), Array.t(), Array.t()}
  def lu(%Array{} = a), do: factorize(:lu, a, false)

  @doc """
  `{values, vectors}` of a Hermitian matrix, largest magnitude first.

      iex> {values, _vectors} = LinAlg.eigh(Array.from_list([[1, 0], [0, 2]]))
      iex> Array.to_list(values)
      [2.0, 1.0]
  """
  @spec eigh(Array.t()) :: {Array.t(), Array.t()}
  def eigh(%Array{} = a), do: factorize(:eigh, a, false)

  @doc """
  `{u, s, vt}`. With `complete: true`, `u` and `vt` are square.

      iex> {_u, s, _vt} = LinAlg.svd(Array.from_list([[1, 0], [0, -2]]))
      iex> Array.to_list(s)
      [2.0, 1.0]
  """
  @spec svd(Array.t(), keyword()) :: {Array.t(), Array.t(), Array.t()}
  def svd(%Array{} = a, options \\ []),
    do: factorize(:svd, a, Keyword.validate!(options, complete: false)[:complete])

  defp transform(op, array, options) do
    options = Keyword.validate!(options, [:length, axis: -1])
    # The engine refuses an axis that has no size.
    length = options[:length] || Enum.at(Tuple.to_list(array.shape), options[:axis], 1)
    Call.run(op, [options[:axis], length, Type.complex(array.type)], [array])
  end

  defp factorize(op, a, complete?) do
    type = Type.floating(a.type)

    types =
      case op do
        :qr -> [type, type]
        :lu -> [type, type, type]
        :eigh -> [Type.real(type), type]
        :svd -> [type, Type.real(type), type]
        _single -> [type]
      end

    List.to_tuple(Call.run_all(op, [complete?, type, types], [a]))
  end
end
