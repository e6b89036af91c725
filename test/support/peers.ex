defmodule Tenrec.Test.Peers do
  @moduledoc """
  Starts nodes that end with the test, and that listen on loopback if at all.

  This module also stands in for their port mapper, so no daemon is left behind: a node's name
  holds its port.
  """

  @loopback {127, 0, 0, 1}

  @doc "A node with Tenrec on its code path and these environment variables. It listens nowhere."
  @spec alone(%{String.t() => String.t()}) :: pid()
  def alone(env) do
    env = for {name, value} <- env, do: {to_charlist(name), to_charlist(value)}
    elem(start(%{env: env}, []), 0)
  end

  @doc "Nodes that are connected to each other, with Nx and Tenrec started."
  @spec cluster(pos_integer()) :: [{pid(), node()}]
  def cluster(count) do
    cookie = Base.encode16(:rand.bytes(16))

    args =
      ~w(-start_epmd false -epmd_module #{__MODULE__} -setcookie #{cookie}) ++
        ~w(-kernel inet_dist_use_interface {127,0,0,1} -connect_all false)

    named = fn -> %{name: ~c"n#{free_port()}", host: ~c"127.0.0.1", longnames: true} end
    peers = for _ <- 1..count, do: start(named.(), args)

    for {peer, _} <- peers do
      {:ok, _} = call(peer, Application, :ensure_all_started, [[:nx, :tenrec]])
      for {_, node} <- peers, do: true = call(peer, Node, :connect, [node])
    end

    peers
  end

  @spec call(pid(), module(), atom(), list()) :: term()
  def call(peer, module, function, args), do: :peer.call(peer, module, function, args, :infinity)

  @doc "Evaluates Elixir source on the node, which does not have the tests' own modules."
  @spec eval(pid(), String.t(), keyword()) :: term()
  def eval(peer, source, binding \\ []),
    do: elem(call(peer, Code, :eval_string, [source, binding]), 0)

  defp start(options, args) do
    args = Enum.map(args, &to_charlist/1) ++ [~c"-pa" | :code.get_path()]
    settings = %{connection: :standard_io, args: args, wait_boot: 120_000}
    {:ok, peer, node} = :peer.start_link(Map.merge(options, settings))
    {:ok, _} = call(peer, :application, :ensure_all_started, [:logger])
    :ok = call(peer, :logger, :set_primary_config, [:level, :error])
    {peer, node}
  end

  defp free_port do
    {:ok, socket} = :gen_tcp.listen(0, ip: @loopback)
    {:ok, port} = :inet.port(socket)
    :ok = :gen_tcp.close(socket)
    port
  end

  @spec start_link() :: :ignore
  def start_link, do: :ignore

  @spec register_node(term(), term(), term()) :: {:ok, -1}
  def register_node(_name, _port, _driver), do: {:ok, -1}

  @spec listen_port_please(atom() | charlist(), term()) :: {:ok, :inet.port_number()}
  def listen_port_please(name, _host), do: {:ok, port(name)}

  @spec address_please(charlist(), term(), term()) :: {:ok, tuple(), :inet.port_number(), 6}
  def address_please(name, _host, _family), do: {:ok, @loopback, port(name), 6}

  defp port(name), do: name |> to_string() |> String.trim_leading("n") |> String.to_integer()
end
