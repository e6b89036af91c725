defmodule Tenrec.Optional do
  @moduledoc false

  @doc "Leaves the block out where Nx is not installed. A plain `if` would still expand it."
  @spec with_nx(keyword()) :: Macro.t()
  defmacro with_nx(do: block), do: if(Code.ensure_loaded?(Nx), do: block)
end
