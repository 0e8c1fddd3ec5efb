//! Putting a master's snapshot in the place of the data. These are exclusive steps.
//!
//! Invariant: the log never goes on across the change. It is closed before, so until a rewrite has given the new data
//! a base, the folder holds the old data, whole.

use std::path::Path;
use std::sync::atomic::Ordering::Release;

use tutti_core::keyspace::Keyspace;
use tutti_persistence::rdb::Loaded;
use tutti_persistence::replay::LibraryCommand;

use super::foreground::{seize_folder, stop_log};
use super::{Attempt, Shards};
use crate::commands::scripting::Catalog;
use crate::server::Server;

/// Drops the data. Clients are told `LOADING`, and nothing is saved, until [`replace`] or [`end_replacing`].
pub fn begin_replacing(server: &Server, db: &mut Keyspace) {
    server.persistence.is_loading.store(true, Release);
    server.persistence.schedule().loading_since = db.now();
    drop(seize_folder(server, db));
    if server.rules().is_logging {
        stop_log(server, db);
    }
    db.clear();
}

pub fn replace(server: &Server, db: &mut Keyspace, shards: Shards, loaded: &Loaded) -> Attempt {
    let replayed = load_libraries(&server.scripts, loaded);
    if replayed.is_ok() {
        db.adopt_keys(shards.into_iter().flatten());
    }
    server.persistence.schedule().loaded_keys = loaded.keys as usize;
    end_replacing(server, db);
    replayed
}

/// Any thread may call this, for a catalog of its own.
pub fn load_libraries(catalog: &Catalog, loaded: &Loaded) -> Attempt {
    let origin = Path::new("the master's snapshot");
    let libraries: Vec<_> =
        loaded.libraries.iter().map(|it| LibraryCommand::load(it, origin)).collect();
    Ok(catalog.replay(&libraries)?)
}

pub fn end_replacing(server: &Server, db: &mut Keyspace) {
    crate::memory::reconsider(server, db, &server.rules().config);
    server.persistence.is_loading.store(false, Release);
}
