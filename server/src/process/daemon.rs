//! Goes into the background, for `daemonize`.

#![allow(unsafe_code)]

use std::io;

/// Returns in a child with a session of its own and its standard streams on `/dev/null`; the parent exits with
/// success. Only the calling thread lives on, so this must come before any other starts.
pub(super) fn daemonize() -> io::Result<()> {
    let (keep_working_folder, keep_streams) = (1, 0);
    // SAFETY: `daemon` takes no pointers. The one caller, `prepare`, runs while the process has a single thread,
    // so the fork leaves no lock held by a thread that is gone.
    match unsafe { libc::daemon(keep_working_folder, keep_streams) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
