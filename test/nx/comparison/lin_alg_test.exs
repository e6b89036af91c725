Code.require_file("../support/oracle.exs", __DIR__)

defmodule Tenrec.Comparison.LinAlgTest do
  use Tenrec.Test.Case, async: true

  import Tenrec.Test.{Draw, Oracle}

  alias Nx.Defn.Composite
  alias Nx.LinAlg

  @moduletag timeout: :infinity

  @types [f: 32, f: 64, c: 64, c: 128, s: 32]

  for op <- ~w(cholesky solve triangular_solve determinant invert lu qr)a do
    test "#{op} agrees with BinaryBackend" do
      for type <- @types do
        seeded({unquote(op), type}, 3, fn ->
          {fun, inputs} = draw(unquote(op), type, pick([[], [], [2], [2, 1]]), pick(2..4))
          tolerance = if type in [f: 64, c: 128], do: 1.0e-7, else: 1.0e-4
          assert {:compared, _} = compare(fun, inputs, tolerance: tolerance, vectorize: false)
        end)
      end
    end
  end

  # BinaryBackend's eigh and SVD stop at a loose tolerance, so these are held to their definitions.
  for mode <- [:eager, :compiled] do
    test "eigh diagonalises, #{mode}" do
      for type <- @types do
        seeded({:eigh, type}, 4, fn ->
          a = matrices(type, pick([2, 3, 5, 19]), nil, &hermitian(&1, 0))
          {values, vectors} = run(unquote(mode), &LinAlg.eigh/1, a)
          assert_orthonormal(vectors)
          assert_descending(Nx.abs(values))
          assert_near(product(scale_columns(vectors, values), LinAlg.adjoint(vectors)), a)
        end)
      end
    end

    test "QR factors matrices of any shape, #{mode}" do
      for type <- @types do
        seeded({:qr_factors, type}, 4, fn ->
          [m, n] = many(2, fn -> pick([2, 3, 5, 19]) end)
          {a, mode} = {matrices(type, m, n, & &1), pick([:reduced, :complete])}
          {q, r} = run(unquote(mode), &LinAlg.qr(&1, mode: mode), a)
          assert_orthonormal(q)
          assert_same(r, Nx.triu(r), tolerance: 0)
          assert_near(product(q, r), a)
        end)
      end
    end

    # Nx's gradient computes QR again in its own way, so any other signs would make it wrong.
    test "the gradient of QR's product is all ones, #{mode}" do
      total = fn a ->
        {q, r} = LinAlg.qr(a)
        Nx.real(Nx.sum(Nx.dot(q, r)))
      end

      for type <- [f: 32, f: 64, c: 64],
          rows <- [
            [[1, 2], [3, 4]],
            [[2, -2, 18], [2, 1, 0], [1, 2, 0]],
            [[0, -1, 0], [1, 0, 0], [0, 0, 1]],
            [[0, 0, 2], [-1, 0, 0], [0, 3, 0]],
            [[-2, 1, 1], [1.0e-6, -1, 1], [0, 1.0e-7, 3]],
            [[3, 4], [4, -3], [0, 0]]
          ] do
        a = Nx.tensor(rows, type: type)
        gradient = run(unquote(mode), &Nx.Defn.grad(&1, total), a)
        assert_same(gradient, Nx.broadcast(Nx.tensor(1, type: type), a), tolerance: 1.0e-4)
      end
    end

    test "QR of many rows has BinaryBackend's signs, #{mode}" do
      for type <- [f: 64, c: 128] do
        seeded({:qr_signs, type}, 1, fn ->
          a = matrices(type, 27, 7, & &1)
          {expected, _} = a |> Nx.backend_copy(Nx.BinaryBackend) |> LinAlg.qr(mode: :complete)
          {q, _} = run(unquote(mode), &LinAlg.qr(&1, mode: :complete), a)
          assert_same(q, expected, tolerance: 1.0e-5)
        end)
      end
    end

    test "SVD factors, #{mode}" do
      for type <- [f: 32, f: 64, s: 32] do
        seeded({:svd, type}, 6, fn ->
          [m, n] = many(2, fn -> pick([2, 3, 5, 19]) end)
          {a, full?} = {matrices(type, m, n, & &1), coin()}
          {u, s, vt} = run(unquote(mode), &LinAlg.svd(&1, full_matrices?: full?), a)
          Enum.each([u, LinAlg.adjoint(vt)], &assert_orthonormal/1)
          assert_descending(s)
          u = Nx.slice_along_axis(u, 0, min(m, n), axis: -1)

          assert_near(
            product(scale_columns(u, s), Nx.slice_along_axis(vt, 0, min(m, n), axis: -2)),
            a
          )
        end)
      end
    end

    test "vectorized matrices are a batch, #{mode}" do
      seeded(:vectorized, 1, fn ->
        rows = many(3, fn -> List.flatten(hermitian(square({:f, 32}, 4, 4), 30)) end)
        batch = rows |> Nx.tensor() |> Nx.reshape({3, 4, 4})

        solvers = [
          &LinAlg.solve(&1, &1[0]),
          &LinAlg.triangular_solve(&1, &1),
          &LinAlg.matrix_power(&1, -2)
        ]

        for fun <-
              solvers ++
                Enum.map(
                  ~w(cholesky determinant invert lu qr eigh svd pinv)a,
                  &Function.capture(LinAlg, &1, 1)
                ),
            results = run(unquote(mode), fun, Nx.vectorize(batch, :v)),
            i <- 0..2 do
          assert_same(
            Composite.traverse(results, &Nx.devectorize(&1, keep_names: false)[i]),
            fun.(batch[i])
          )
        end
      end)
    end
  end

  test "the pseudo-inverse of a rounded matrix of low rank ignores the rounding" do
    for type <- [f: 32, f: 64] do
      seeded({:low_rank, type}, 8, fn ->
        [m, n, rank] = [pick(4..30), pick(4..30), pick(1..3)]
        factor = &Nx.tensor(square(type, &1, &2), type: type)
        a = factor.(m, rank) |> Nx.dot(factor.(rank, n)) |> Nx.multiply(1.0e8)
        projection = Nx.dot(LinAlg.pinv(a), a)
        assert_in_delta projection |> Nx.take_diagonal() |> Nx.sum() |> Nx.to_number(), rank, 0.01
      end)
    end
  end

  test "singular values that are small by scale alone are kept" do
    {_u, s, _vt} = LinAlg.svd(Nx.tensor([[3.0, 4.0e-9], [4.0, -3.0e-9]]))
    assert_same(Nx.multiply(s, Nx.tensor([1, 1.0e9])), {:f32, {2}, [5, 5]})
  end

  test "cholesky refuses a singular or indefinite matrix" do
    for rows <- [[[2, 2], [2, 2]], [[1, 2], [2, 1]], [[0, 1], [1, 5]], [[-1, 0], [0, 1]]] do
      assert_raise ArgumentError, ~r/positive definite/, fn ->
        LinAlg.cholesky(Nx.tensor(rows))
      end
    end
  end

  test "cholesky and eigh read the lower triangle" do
    for fun <- [&LinAlg.cholesky/1, &LinAlg.eigh/1],
        do: assert_same(fun.(Nx.tensor([[4, 9], [1, 3]])), fun.(Nx.tensor([[4, 1], [1, 3]])))
  end

  test "a compiled solver that fails says which it is" do
    assert_raise ArgumentError, "solve: can't solve for singular matrix", fn ->
      compiled(&LinAlg.solve(&1, &1), [Nx.tensor([[1, 2], [2, 4]])])
    end
  end

  defp draw(:cholesky, type, batch, n),
    do: {&LinAlg.cholesky(hd(&1)), [listed(type, batch, n, n, &hermitian(&1, 12 * n))]}

  defp draw(op, type, batch, n) when op in [:determinant, :invert, :lu],
    do: {&apply(LinAlg, op, &1), [listed(type, batch, n, n, &Enum.shuffle(dominant(&1, 8 * n)))]}

  defp draw(:qr, type, batch, n) do
    mode = pick([:reduced, :complete])
    rows = n + pick(0..2)

    {&LinAlg.qr(hd(&1), mode: mode),
     [listed(type, batch, rows, n, &Enum.reverse(dominant(&1, 9)))]}
  end

  defp draw(:solve, type, batch, n) do
    b = input(pick([type, {:f, 32}]), List.to_tuple(batch ++ pick([[n], [n, n]])), :small)

    {&apply(LinAlg, :solve, &1),
     [listed(type, batch, n, n, &Enum.shuffle(dominant(&1, 8 * n))), b]}
  end

  defp draw(:triangular_solve, type, batch, n) do
    options = [lower: coin(), left_side: coin(), transform_a: pick([:none, :transpose])]
    sides = if options[:left_side], do: [n, 3], else: [3, n]
    b = input(type, List.to_tuple(batch ++ pick([[n], sides])), :small)
    triangle = if options[:lower], do: &Nx.tril/1, else: &Nx.triu/1

    {fn [a, b] -> LinAlg.triangular_solve(triangle.(a), b, options) end,
     [listed(type, batch, n, n, &dominant(&1, 8 * n)), b]}
  end

  defp square(type, m, n), do: many(m, fn -> many(n, fn -> number(type, :small) end) end)

  defp listed(type, batch, m, n, shaper) do
    numbers = many(Enum.product(batch), fn -> shaper.(square(type, m, n)) end)
    input(type, List.to_tuple(batch ++ [m, n]), List.flatten(numbers))
  end

  defp matrices(type, m, n, shaper) do
    %{shape: shape, numbers: numbers} = listed(type, pick([[], [3], [2, 2]]), m, n || m, shaper)
    numbers |> Nx.tensor(type: type) |> Nx.reshape(shape)
  end

  defp dominant(rows, weight) do
    for {row, i} <- Enum.with_index(rows),
        do: List.update_at(row, i, &Complex.add(&1, weight + i))
  end

  defp hermitian(rows, weight) do
    mirror = &Complex.add(&1, if(is_number(&2), do: &2, else: Complex.conjugate(&2)))

    rows
    |> Enum.zip_with(Enum.zip_with(rows, & &1), &Enum.zip_with(&1, &2, mirror))
    |> dominant(weight)
  end

  defp run(:eager, fun, a), do: fun.(a)
  defp run(:compiled, fun, a), do: compiled(fun, [a])

  defp product(a, b) do
    batch = Enum.drop(Nx.axes(a), -2)
    on_binary_backend(&Nx.dot(&1, [-1], batch, &2, [-2], batch), [a, b])
  end

  defp scale_columns(matrix, scales), do: Nx.multiply(matrix, Nx.new_axis(scales, -2))

  defp assert_near(actual, expected) do
    tolerance = if actual.type in [f: 64, c: 128], do: 1.0e-11, else: 5.0e-5
    assert_same(actual, Nx.as_type(expected, actual.type), tolerance: tolerance)
  end

  defp assert_orthonormal(columns) do
    gram = product(LinAlg.adjoint(columns), columns)
    assert_near(gram, Nx.eye(gram.shape))
  end

  defp assert_descending(values) do
    for row <- Enum.chunk_every(Nx.to_flat_list(values), Nx.axis_size(values, -1)),
        [a, b] <- Enum.chunk_every(row, 2, 1, :discard),
        do: assert(a >= b * (1 - 1.0e-5))
  end
end
