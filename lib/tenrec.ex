defmodule Tenrec do
  @moduledoc """
  An Nx backend and `defn` compiler with its own array engine, for the CPU and CUDA.

      config :nx, default_backend: Tenrec.Backend
      config :nx, default_defn_options: [compiler: Tenrec.Compiler]

  See `Tenrec.Backend` and `Tenrec.Compiler`, or `Tenrec.Array` for use without Nx. This module
  chooses devices and streams, and has the ops on tensors that Nx lacks.
  """

  import Tenrec.Optional

  alias Tenrec.Device

  @type device :: :cpu | {:cuda, non_neg_integer()}

  @typedoc "`:cuda` is the first GPU. `:auto` is that if there is one, else the CPU."
  @type device_option :: device() | :cuda | :auto

  @doc """
  Lists the devices that can be used.

      iex> hd(Tenrec.devices())
      :cpu
  """
  @spec devices() :: [device()]
  def devices, do: Device.available()

  @doc """
  Runs `fun` with `device` as the calling process's default: where arrays are made and compiled
  functions run when no `:device` option says otherwise.

      iex> Tenrec.with_device(:cpu, fn -> Tenrec.Array.info(Tenrec.Array.arange(0, 3)).device end)
      :cpu
  """
  @spec with_device(device_option(), (-> result)) :: result when result: term()
  def with_device(device, fun) when is_function(fun, 0),
    do: Device.scoped(Device.resolve!(device), Device.stream(), fun)

  @doc """
  Runs `fun` with the stream's device as the default, and the calling process's work for that
  device on `stream`.

      iex> stream = Tenrec.Stream.new(device: :cpu, threads: 1)
      iex> Tenrec.with_stream(stream, fn -> Tenrec.Array.sum(Tenrec.Array.arange(0, 5)) end)
      ...> |> Tenrec.Array.to_list()
      10
  """
  @spec with_stream(Tenrec.Stream.t(), (-> result)) :: result when result: term()
  def with_stream(%Tenrec.Stream{ref: ref, device: device}, fun) when is_function(fun, 0),
    do: Device.scoped(device, ref, fun)

  @doc """
  Waits for the work that is queued on the calling process's stream for `device`. Reading a result
  waits by itself, so this is only needed to time a GPU.

      iex> Tenrec.synchronize()
      :ok
  """
  @spec synchronize(device_option() | nil) :: :ok
  def synchronize(device \\ nil) do
    answer = Tenrec.Native.synchronize(Device.resolve!(device), Device.stream())
    Tenrec.Engine.ok!(answer, :synchronize)
  end

  with_nx do
    import Nx.Defn, only: [deftransform: 2]

    alias Tenrec.AlongAxis

    @doc """
    Writes `values` to the elements that `Nx.take_along_axis/3` would read along `:axis`
    (default 0). `values` broadcast to the shape of `indices`. Of duplicates, the last wins.

    Works on any backend, inside `defn` and under `grad`.

        iex> t = Nx.tensor([[1, 2, 3], [4, 5, 6]])
        iex> t |> Tenrec.put_along_axis(Nx.tensor([[2], [0]]), 0, axis: 1) |> Nx.to_list()
        [[1, 2, 0], [0, 5, 6]]
    """
    @spec put_along_axis(Nx.Tensor.t(), Nx.t(), Nx.t(), keyword()) :: Nx.Tensor.t()
    deftransform put_along_axis(tensor, indices, values, options \\ []) do
      AlongAxis.scatter(:put_along_axis, tensor, indices, values, options)
    end

    @doc """
    Like `put_along_axis/4`, but adds the values, those of duplicate indices too.

        iex> counts = Nx.tensor([0, 0, 0])
        iex> counts |> Tenrec.scatter_add_axis(Nx.tensor([2, 0, 2]), 1) |> Nx.to_list()
        [1, 0, 2]
    """
    @spec scatter_add_axis(Nx.Tensor.t(), Nx.t(), Nx.t(), keyword()) :: Nx.Tensor.t()
    deftransform scatter_add_axis(tensor, indices, values, options \\ []) do
      AlongAxis.scatter(:scatter_add_axis, tensor, indices, values, options)
    end

    @doc """
    Describes how a tensor of `Tenrec.Backend` lies in memory. See `Tenrec.Array.info/1`.

        iex> t = Nx.iota({2, 3}, backend: Tenrec.Backend)
        iex> Tenrec.info(Nx.transpose(t)).strides
        {1, 3}
    """
    @spec info(Nx.Tensor.t()) :: Tenrec.Array.info()
    def info(%{__struct__: Nx.Tensor, data: %{__struct__: Tenrec.Backend, ref: ref}}),
      do: Tenrec.Engine.ok!(Tenrec.Native.info(ref), :info)

    def info(other),
      do: raise(ArgumentError, "expected a tensor of Tenrec.Backend, got: #{inspect(other)}")
  end
end
