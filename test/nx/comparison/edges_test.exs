Code.require_file("../support/oracle.exs", __DIR__)

defmodule Tenrec.Comparison.EdgesTest do
  @moduledoc "The cases that BinaryBackend gets wrong or refuses, held to values worked out apart."

  use Tenrec.Test.Case, async: true

  import Nx.Defn
  import Tenrec.Test.Draw

  alias Tenrec.Test.Oracle

  @pi :math.pi()

  defp assert_both(fun, args, expected, options \\ []) do
    assert_same(apply(fun, args), expected, options)
    assert_same(compiled(fun, args, cache: false), expected, options)
  end

  defp tensor(numbers, type),
    do: numbers |> Nx.tensor(type: type, backend: Nx.BinaryBackend) |> Nx.backend_copy(backend())

  # Each op at -Inf, -2, 0, 2 and Inf, as C99's annex F has it. A finite result elsewhere is `nil`.
  @unary [
    exp: [0, nil, 1, nil, :infinity],
    expm1: [-1, nil, 0, nil, :infinity],
    sigmoid: [0, nil, 0.5, nil, 1],
    log: [:nan, :nan, :neg_infinity, nil, :infinity],
    log1p: [:nan, :nan, 0, nil, :infinity],
    sqrt: [:nan, :nan, 0, nil, :infinity],
    rsqrt: [:nan, :nan, :infinity, nil, 0],
    cbrt: [:neg_infinity, nil, 0, nil, :infinity],
    sin: [:nan, nil, 0, nil, :nan],
    cos: [:nan, nil, 1, nil, :nan],
    tan: [:nan, nil, 0, nil, :nan],
    asin: [:nan, :nan, 0, :nan, :nan],
    acos: [:nan, :nan, @pi / 2, :nan, :nan],
    atan: [-@pi / 2, nil, 0, nil, @pi / 2],
    sinh: [:neg_infinity, nil, 0, nil, :infinity],
    cosh: [:infinity, nil, 1, nil, :infinity],
    tanh: [-1, nil, 0, nil, 1],
    asinh: [:neg_infinity, nil, 0, nil, :infinity],
    acosh: [:nan, :nan, :nan, nil, :infinity],
    atanh: [:nan, :nan, 0, :nan, :nan],
    erf: [-1, nil, 0, nil, 1],
    erfc: [2, nil, 1, nil, 0],
    erf_inv: [:nan, :nan, 0, :nan, :nan],
    abs: [:infinity, 2, 0, 2, :infinity],
    negate: [:infinity, 2, 0, -2, :neg_infinity],
    sign: [-1, -1, 0, 1, 1],
    floor: [:neg_infinity, -2, 0, 2, :infinity],
    ceil: [:neg_infinity, -2, 0, 2, :infinity],
    round: [:neg_infinity, -2, 0, 2, :infinity]
  ]

  @binary [
    add: [{:infinity, :neg_infinity, :nan}, {:infinity, 1, :infinity}],
    subtract: [{:infinity, :infinity, :nan}, {1, :infinity, :neg_infinity}],
    multiply: [{:infinity, 0, :nan}, {:infinity, -2, :neg_infinity}, {:nan, 0, :nan}],
    divide: [
      {0, 0, :nan},
      {1, -0.0, :neg_infinity},
      {:infinity, :infinity, :nan},
      {1, :infinity, 0}
    ],
    remainder: [{1, 0, :nan}, {:infinity, 2, :nan}, {-3, :infinity, -3}, {:nan, 1, :nan}],
    pow:
      [{-2, 0.5, :nan}, {-2, 3, -8}, {:nan, 0, 1}, {1, :nan, 1}, {0, -1, :infinity}, {0, 0, 1}] ++
        [
          {-0.0, -1, :neg_infinity},
          {-1, :infinity, 1},
          {0.5, :infinity, 0},
          {:neg_infinity, 0.5, :infinity}
        ],
    atan2: [{0, -0.0, @pi}, {-0.0, -1, -@pi}, {:infinity, :infinity, @pi / 4}, {:nan, 1, :nan}]
  ]

  for type <- floats() -- [{:f8_e4m3fn, 8}] do
    @type_ type

    test "special values of #{Nx.Type.to_string(type)} follow IEEE 754" do
      for {op, results} <- @unary do
        pairs = Enum.zip([:nan, :neg_infinity, -2, 0, 2, :infinity], [:nan | results])
        assert_rows(op, for({x, y} <- pairs, y, do: {x, y}), @type_)
      end

      for {op, rows} <- @binary, do: assert_rows(op, rows, @type_)
    end
  end

  # Repeated, so that both a vector loop and its tail see each row.
  defp assert_rows(op, rows, type) do
    columns =
      rows
      |> List.duplicate(19)
      |> Enum.concat()
      |> Enum.map(&Tuple.to_list/1)
      |> Enum.zip_with(& &1)

    {expected, args} = List.pop_at(columns, -1)
    expected = {type, {length(expected)}, Enum.map(expected, &convert(&1, type))}

    assert_both(
      Function.capture(Nx, op, length(args)),
      Enum.map(args, &tensor(&1, type)),
      expected
    )
  end

  test "narrowing rounds once, to even, at every scale" do
    seeded(:narrowing, 2, fn ->
      # Halfway between neighbours of some type, and a hair to either side.
      numbers =
        many(600, fn ->
          pick([-1, 1]) * (1 + pick(0..15) / 2 ** pick([4, 8, 11, 24]) + pick(-1..1) / 2 ** 40) *
            2.0 ** pick(-26..17)
        end)

      for type <- floats() do
        there_and_back = &(&1 |> Nx.as_type(type) |> Nx.as_type(:f64))
        expected = {:f64, {600}, Enum.map(numbers, &convert(&1, type))}
        assert_both(there_and_back, [Nx.f64(numbers)], expected, tolerance: 0)
      end
    end)
  end

  test "floats saturate to every integer type" do
    numbers = [-1.0e30, -300.7, -1.5, -0.5, 1.9, 300.7, 2.0 ** 31, 2.0 ** 63, 2.0 ** 64]

    for from <- [:f32, :f64], to <- integers(), x = Nx.tensor(numbers, type: from) do
      assert_both(&Nx.as_type(&1, to), [x], {to, {9}, Enum.map(numbers, &convert(&1, to))})
    end
  end

  test "bits are counted within the width of types narrower than a byte" do
    for {_, bits} = type <- [s: 2, u: 2, s: 4, u: 4] do
      patterns = Enum.to_list(0..(2 ** bits - 1))
      x = Oracle.store(Nx.tensor(patterns, backend: Nx.BinaryBackend), type)
      digits = Enum.map(patterns, &if(&1 == 0, do: [], else: Integer.digits(&1, 2)))
      expect = fn count -> {type, x.shape, Enum.map(digits, &convert(count.(&1), type))} end
      assert_both(&Nx.population_count/1, [x], expect.(&Enum.sum/1))
      assert_both(&Nx.count_leading_zeros/1, [x], expect.(&(bits - length(&1))))
    end
  end

  test "complex truth, sign and acos" do
    z = Nx.tensor([Complex.new(3, -4), Complex.new(0, 0), Complex.new(-2, 0)])
    assert_both(&Nx.stack([Nx.all(&1), Nx.any(&1), Nx.any(&1[1])]), [z], Nx.u8([0, 1, 0]))
    assert_both(&Nx.sign/1, [z], Nx.tensor([Complex.new(0.6, -0.8), 0, -1]))

    z = Nx.tensor(for re <- [-2, 0.5], im <- [-1, 1], do: Complex.new(re, im))
    assert_both(&Nx.acos/1, [z], on_binary_backend(&Nx.subtract(@pi / 2, Nx.asin(&1)), [z]))
  end

  test "clip compares a u64 with signed bounds exactly" do
    args = [Nx.u64([2 ** 64 - 1, 1]), Nx.s8(-1), Nx.s8(3)]
    assert_both(&Nx.clip/3, args, Nx.s64([3, 1]))
  end

  test "erf_inv has the precision of f64" do
    numbers = [-2.5, -0.3, 1.0e-9, 0.7, 1.9]
    assert_both(&Nx.erf_inv/1, [Nx.f64(Enum.map(numbers, &:math.erf/1))], {:f64, {5}, numbers})
  end

  test "FFTs along any axis, and of length one" do
    x = Nx.sin(Nx.iota({3, 2, 4, 1}))
    swap = &Nx.transpose(&1, axes: [3, 1, 2, 0])
    assert_both(&Nx.fft(&1, axis: 0), [x], on_binary_backend(&swap.(Nx.fft(swap.(&1))), [x]))
    assert_both(&Nx.ifft/1, [x], Nx.as_type(x, :c64))
  end

  test "vectorized updates of whole rows go where they do one at a time" do
    {x, updates} = {Nx.iota({2, 3, 4}), Nx.iota({2, 2, 3}) |> Nx.multiply(100)}
    at = Nx.tensor([[[3], [0]], [[1], [1]]])

    for op <- [:indexed_add, :indexed_put] do
      update = &apply(Nx, op, [&1, &2, &3, [axes: [1]]])
      expected = Nx.stack(for i <- 0..1, do: on_binary_backend(update, [x[i], at[i], updates[i]]))

      assert_both(
        update,
        Enum.map([x, at, updates], &Nx.vectorize(&1, :v)),
        Nx.vectorize(expected, :v)
      )
    end
  end

  test "argmax of a whole vectorized tensor, keeping its axes" do
    x = Nx.vectorize(Nx.tensor([[[1, 2], [9, 0]], [[1, 7], [3, 0]]]), :v)
    assert_both(&Nx.argmax(&1, keep_axis: true), [x], Nx.vectorize(Nx.tensor([[[2]], [[1]]]), :v))
  end

  test "padding never wins a window's scatter" do
    scatter = &Nx.window_scatter_max(&1, &2, 0, {2}, padding: [{1, 1}], strides: [2])

    assert_both(
      scatter,
      [Nx.tensor([-1, -3, -2, -4]), Nx.tensor([1, 2, 3])],
      Nx.tensor([1, 0, 2, 3])
    )
  end

  test "reducers that cannot be traced see each element in BinaryBackend's order" do
    digits = fn x, acc ->
      Nx.tensor(rem(Nx.to_number(Nx.to_tensor(acc)) * 10 + Nx.to_number(Nx.to_tensor(x)), 9973))
    end

    for fold <- [
          &Nx.reduce(&1, 1, digits),
          &Nx.reduce(&1, 1, [axes: [2, 0], keep_axes: true], digits),
          &Nx.reduce(Nx.vectorize(&1, :v), 1, [axes: [0]], digits),
          &Nx.window_reduce(
            &1,
            1,
            {2, 1, 2},
            [padding: :same, window_dilations: [1, 1, 2]],
            digits
          )
        ] do
      x = Nx.transpose(Nx.iota({4, 3, 2}))
      assert_same(fold.(x), on_binary_backend(fold, [x]))
    end
  end

  test "a window's reducer may be written for bare numbers" do
    for reducer <- [&max/2, &min/2, &(&1 + 2 * &2)], x = Nx.tensor([[3, -1, 4], [1, 5, -9]]) do
      fold = &Nx.window_reduce(&1, 0, {2, 2}, [padding: :same], reducer)
      assert_same(fold.(x), on_binary_backend(fold, [x]))
    end
  end

  test "padding with a wider value widens the tensor" do
    assert_both(&Nx.pad(&1, 1.5, [{1, 0, 0}]), [Nx.u8([7])], Nx.tensor([1.5, 7]))
  end

  defnp scaled_thrice(x, scale) do
    {x, _, _} = while({x, scale, i = 0}, i < 3, do: {x * scale, scale, i + 1})
    Nx.sum(x)
  end

  test "the gradient of a loop over f64" do
    gradient = fn x, scale -> grad(x, &scaled_thrice(&1, scale)) end
    assert_same(compiled(gradient, [Nx.f64([1, 2]), Nx.f64([2, 3])]), {:f32, {2}, [8, 27]})
  end
end
