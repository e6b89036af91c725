defmodule Tenrec.DoctorTest do
  use ExUnit.Case

  import ExUnit.CaptureIO

  alias Mix.Tasks.Tenrec.Doctor

  test "reports the machine and tries every device" do
    report = capture_io(fn -> Doctor.run([]) end)

    assert report =~ ~r/^SIMD +(portable|neon|avx2|avx512)$/m
    assert report =~ ~r/^Threads +[1-9]\d*$/m
    assert report =~ if(Code.ensure_loaded?(Nx), do: ~r/^Nx +\d/m, else: ~r/^Nx +not installed/m)

    for library <- ~w(driver NVRTC cuBLAS),
        do: assert(report =~ ~r/^CUDA #{library} +(\d+\.\d+$|.* was not found; install it)/m)

    for device <- Tenrec.devices(),
        do: assert(report =~ ~r/^#{Regex.escape(inspect(device))} +works$/m)
  end
end
