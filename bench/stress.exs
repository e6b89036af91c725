# Times what test/tenrec/safety can only count, and measures resident memory. Linux only.
#
#     MIX_ENV=test elixir --erl "+MMmcs 0" -S mix run bench/stress.exs [CHECK ...] [--minutes N]
#
# With no CHECK, runs all but the soak, which lasts --minutes (10). Exits with 1 if a bound is missed.

Code.ensure_loaded?(Tenrec.Test.Workloads) || raise "the stress script needs MIX_ENV=test"
for file <- ~w(probe memory latency soak), do: Code.require_file("stress/#{file}.exs", __DIR__)

{options, names} = OptionParser.parse!(System.argv(), strict: [minutes: :integer])
Nx.global_default_backend(Tenrec.Test.Case.backend())

checks = [
  {"memory", &Stress.Memory.loops/0},
  {"scaling", &Stress.Memory.scaling/0},
  {"large", &Stress.Memory.large/0},
  {"ticker", &Stress.Latency.ticker/0},
  {"holds", &Stress.Latency.holds/0},
  {"cancel", &Stress.Latency.cancel/0},
  {"idle", &Stress.Latency.idle/0},
  {"telemetry", &Stress.Latency.telemetry/0},
  {"soak", fn -> Stress.Soak.run(Keyword.get(options, :minutes, 10)) end}
]

known = Enum.map(checks, &elem(&1, 0))
names -- known == [] || raise "the checks are #{Enum.join(known, ", ")}"
chosen = if names == [], do: known -- ["soak"], else: names

IO.puts("| Check | Measured | Bound |\n|---|---|---|")
held = for {name, check} <- checks, name in chosen, row <- List.flatten(check.()), do: row
if not Enum.all?(held), do: System.halt(1)
