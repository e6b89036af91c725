Code.require_file("model_helper.exs", __DIR__)

defmodule Tenrec.Models.SignalTest do
  use Tenrec.Test.ModelCase, needs: [:nx_signal]

  for mode <- [:eager, :compiled] do
    @tag mode: mode
    test "#{mode} stft gives NumPy's spectrum" do
      %{"length" => length, "hop" => hop} = expected = fixture("stft")

      {spectrum, _times, _frequencies} =
        NxSignal.stft(Nx.tensor(expected["signal"]), NxSignal.Windows.hann(length),
          overlap_length: length - hop,
          fft_length: length
        )

      assert_near(Nx.real(spectrum), expected["real"], 1.0e-4)
      assert_near(Nx.imag(spectrum), expected["imag"], 1.0e-4)
    end
  end
end
