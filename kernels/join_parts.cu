// Finishes a reduction that was made in parts. A team takes one result.

typedef FOLD Fold;

struct Params {
  const Fold::State* states;  // [parts, results]
  Fold::Result* out;
  i64 parts, results;
  Team team;
};

INLINE void run(const Params& p) {
  i64 number = p.team.number();
  Fold::State state = Fold::identity();
  for (i64 part = p.team.member(); part < p.parts && number < p.results; part += p.team.size()) {
    state = Fold::join(state, p.states[part * p.results + number]);
  }
  state = p.team.fold<Fold>(state);
  if (number < p.results && p.team.member() == 0) p.out[number] = Fold::result(state);
}
