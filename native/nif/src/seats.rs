//! Lets short work, and the work of streams, pass the long ops that hold the dirty CPU schedulers.
//!
//! Such work runs on the dirty IO schedulers, of which the VM has ten. Seats are few, so that
//! files and sockets are always left some.

use std::mem::discriminant;
use std::sync::{Mutex, MutexGuard, PoisonError};

const BRIEF_SEATS: usize = 3;
const STREAM_SEATS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Brief,
    /// The stream at this address. Each has one seat at most, so none can keep out the others.
    Stream(usize),
    /// On a dirty CPU scheduler. These are only counted.
    Long,
}

/// Given up on drop.
pub struct Seat(Role);

fn taken() -> MutexGuard<'static, Vec<Role>> {
    static TAKEN: Mutex<Vec<Role>> = Mutex::new(Vec::new());
    TAKEN.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn long_work_is_running() -> bool {
    taken().contains(&Role::Long)
}

impl Seat {
    pub fn take(role: Role) -> Option<Self> {
        let mut taken = taken();
        let alike =
            taken.iter().filter(|other| discriminant(*other) == discriminant(&role)).count();
        let is_free = match role {
            Role::Brief => alike < BRIEF_SEATS,
            Role::Stream(_) => alike < STREAM_SEATS && !taken.contains(&role),
            Role::Long => true,
        };
        is_free.then(|| {
            taken.push(role);
            Self(role)
        })
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut taken = taken();
        if let Some(i) = taken.iter().position(|&role| role == self.0) {
            taken.swap_remove(i);
        }
    }
}
