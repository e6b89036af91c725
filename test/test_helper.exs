# Tests that need Nx are in test/nx, which Mix leaves out where there is none.
unless Code.ensure_loaded?(Nx) do
  if System.get_env("TENREC_REQUIRE_NX") == "1",
    do: Mix.raise("TENREC_REQUIRE_NX=1, but Nx is not installed")

  ExUnit.after_suite(fn _ -> IO.puts("Nx is not installed, so the Nx suite did not run.") end)
end

if Code.ensure_loaded?(Nx) do
  Application.put_env(:nx, :default_backend, Tenrec.Test.Case.backend())
end

Application.put_env(:tenrec, :inspect_backend, false)
ExUnit.start()
