%{
  configs: [
    %{
      name: "default",
      strict: true,
      files: %{included: ~w(mix.exs .ci/*.exs bench/ bin/ examples/ lib/ test/)}
    }
  ]
}
