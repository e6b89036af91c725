//! Running folds.

use tenrec_core::Result;
use tenrec_core::expr::Fold;

use crate::Call;
use crate::launch::{Launch, Params};
use crate::operand::Operand;
use crate::source::{Folding, Setting, Source, Template};
use crate::space::Team;

const THREADS: usize = Template::Scan.threads();
/// Elements that a thread takes in each round.
const ITEMS: usize = 4;
/// Bounds on the rounds of a chunk. The upper one bounds the rounding error of a float sum.
const FEWEST_ROUNDS: usize = 8;
const MOST_ROUNDS: usize = 256;
/// With this many lines side by side, a thread for each reads whole sectors.
const SIDE_BY_SIDE: usize = 8;

pub fn run(call: &Call, fold: Fold, x: &Operand, out: &Operand) -> Result<()> {
    let &[outer, length, inner] = x.shape() else { unreachable!("a scan is of rank 3") };
    let team = Team::along(if inner >= SIDE_BY_SIDE { 1 } else { length.div_ceil(ITEMS) }, THREADS);
    let line_rounds = length.div_ceil(ITEMS * team.size);
    let filling = call.capacity().div_ceil(outer * inner * team.size);
    let rounds = line_rounds.div_ceil(filling).clamp(FEWEST_ROUNDS, MOST_ROUNDS).min(line_rounds);
    let chunks = line_rounds.div_ceil(rounds);

    let pass = |outputs: [Option<&Operand>; 3]| {
        let mut params = Params::default();
        params.word(x.address());
        outputs
            .iter()
            .fold(&mut params, |params, operand| params.word(operand.map_or(0, Operand::address)));
        params
            .counts(x.shape())
            .strides(&x.layout.strides)
            .counts(&[chunks, rounds * ITEMS * team.size])
            .team(team);
        let source =
            Source::new(Template::Scan).with("FOLD", Setting::Fold(Folding::Values(fold, x.dtype)));
        let grid = [team.blocks(outer * chunks * inner, THREADS), 1];
        call.queue(Launch { source: source.number("ITEMS", ITEMS), grid, params })
    };
    if chunks == 1 {
        return pass([Some(out), None, None]);
    }
    let per_chunk = || call.scratch(x.dtype, &[outer, chunks, inner]);
    let (totals, carries) = (per_chunk()?, per_chunk()?);
    pass([None, Some(&totals), None])?;
    run(call, fold, &totals, &carries)?;
    pass([Some(out), None, Some(&carries)])
}
