//! Tenrec's boundary with the BEAM: terms, resources and scheduling. No arithmetic.
//!
//! `Tenrec.Native` lists the functions. Each checks its arguments again, so no term crashes the VM.

mod alarm;
mod binary;
mod caller;
mod devices;
mod eager;
mod handle;
mod janitor;
mod memory;
mod pointer;
mod program;
mod recall;
mod resource;
mod seats;
mod signature;
mod table;
mod terms;
mod trials;
mod wire;

use rustler::{Env, Term};

fn load(env: Env, _: Term) -> bool {
    terms::load(env);
    table::load(env);
    resource::load(env) && janitor::start().and_then(|()| alarm::start()).is_ok()
}

rustler::init!("Elixir.Tenrec.Native", load = load);
