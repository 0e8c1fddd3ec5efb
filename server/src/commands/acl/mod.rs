//! Access control: the server's users, each connection's login, and the checks of what it sends.
//!
//! Invariant: users change only in an exclusive step. So a command that was allowed when it was routed is
//! still allowed when it runs, unless it waits in a transaction or blocks, and those are checked again.

mod changes;
mod checks;
mod declared;
mod file;
mod login;
mod setup;
mod subcommands;

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, RwLock, RwLockReadGuard};

pub use changes::reconfigure;
pub use checks::{Refusal, Requester};
pub use login::{Login, log_in, log_in_by_certificate};
pub use setup::{SetupError, set_up, warn_if_overruled};
pub use subcommands::FAMILY;
use tutti_core::acl::{Log, Users};

use crate::lock;

pub struct Acl {
    users: RwLock<Users>,
    /// Moves on with each change of the users, so that connections need not take their lock.
    epoch: AtomicU64,
    log: Mutex<Log>,
    /// The absolute path of the `aclfile`.
    file: Option<PathBuf>,
}

impl Acl {
    pub fn users(&self) -> RwLockReadGuard<'_, Users> {
        self.users.read().expect("a panic ends the process")
    }

    pub fn log(&self) -> MutexGuard<'_, Log> {
        lock(&self.log)
    }

    #[inline]
    fn epoch(&self) -> u64 {
        self.epoch.load(Ordering::Acquire)
    }

    /// Only an exclusive step may call this.
    fn change<T>(&self, change: impl FnOnce(&mut Users) -> T) -> T {
        let mut users = self.users.write().expect("a panic ends the process");
        self.epoch.fetch_add(1, Ordering::Release);
        change(&mut users)
    }
}
