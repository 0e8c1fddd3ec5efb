//! The settings, all declared in `table`.
//!
//! Invariant: a [`Config`] that was read or changed here promises nothing that the server does not do.

mod checks;
mod directive;
#[cfg(test)]
mod fuzz;
mod invocation;
mod reader;
mod reference;
mod replace;
mod rewrite;
mod runtime;
mod special;
mod syntax;
mod table;
#[cfg(test)]
mod tests;
mod values;

use std::num::NonZero;
use std::thread;

pub use invocation::{Invocation, Tool};
pub use reader::{ConfigError, MAX_FILE_BYTES, read_text, significant_lines};
pub use replace::replace_file;
pub use rewrite::{DeclaredUsers, name_when_added};
pub use runtime::{SetError, is_protected, is_secret};
pub use table::Config;
pub use values::{
    Address, AppendFsync, CertificateUser, ChannelDefault, ClientCertificates, ClientsLimit,
    IoDriver, LogLevel, MaxmemoryPolicy, OnFailedEffect, OutputLimit, OutputLimits, Permission,
    PreferredEndpoint, SaveBehavior, SaveRule, Statement, Supervisor, is_host,
};

impl Config {
    /// Turns `shards auto` into a number.
    fn resolve(mut self) -> Self {
        if self.shards == special::AUTO_SHARDS {
            let cpus = NonZero::new(self.server_cpulist.len())
                .or_else(|| thread::available_parallelism().ok());
            self.shards = cpus.map_or(1, NonZero::get).min(special::MAX_SHARDS);
        }
        self
    }
}

impl Default for Config {
    fn default() -> Self {
        Self::declared().resolve()
    }
}
