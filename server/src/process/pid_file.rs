//! The file that holds the process id.

use std::path::Path;
use std::{fs, process};

/// A failure is only a warning: stock configurations name a folder that ordinary users cannot write to.
pub(super) fn write(path: &Path) {
    if let Err(error) = fs::write(path, contents()) {
        tracing::warn!("Cannot write the pid file {}: {error}", path.display());
    }
}

/// False if the file could not be written, or another server has written it since.
pub(super) fn is_ours(path: &Path) -> bool {
    fs::read_to_string(path).is_ok_and(|found| found == contents())
}

fn contents() -> String {
    format!("{}\n", process::id())
}
