defmodule Tenrec.Test.Packages do
  @moduledoc """
  Reaches optional packages, whether they are Mix dependencies or installed on Erlang's code path.

  Mix prunes the code path to the applications that the project declares, so an installed
  package has to be put back before its modules can be used.
  """

  @doc "Tells whether `app` can be loaded."
  @spec installed?(atom()) :: boolean()
  def installed?(app) do
    :code.where_is_file(~c"#{app}.app") != :non_existing or
      Enum.any?(library_folders(), &holds?(&1, app))
  end

  @doc "Puts `apps` and their dependencies on the code path and starts them."
  @spec load!([atom()]) :: :ok
  def load!(apps) do
    if reason = missing(apps), do: raise(reason)

    for app <- apps, is_nil(Application.spec(app)), do: Mix.ensure_application!(app)
    {:ok, _started} = Application.ensure_all_started(apps)
    :ok
  end

  @doc "Names those of `apps` that are not installed, or returns `false`. Fits ExUnit's `:skip` tag."
  @spec missing([atom()]) :: String.t() | false
  def missing(apps) do
    case Enum.reject(apps, &installed?/1) do
      [] -> false
      absent -> "not installed: #{Enum.join(absent, ", ")}"
    end
  end

  defp library_folders do
    [:code.lib_dir() | String.split(System.get_env("ERL_LIBS", ""), ":", trim: true)]
  end

  defp holds?(folder, app) do
    Path.wildcard(Path.join(folder, "{#{app},#{app}-*}/ebin/#{app}.app")) != []
  end
end
