//! The manifest of the log of Redis 7 and later, and of Valkey: a line of pairs for each file.
//!
//! ```text
//! file appendonly.aof.2.base.rdb seq 2 type b
//! file appendonly.aof.2.incr.aof seq 2 type i
//! ```

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tutti_core::words;

use crate::error::{Error, Result};

const FOREIGN: &str = "it is no manifest of tutti or Redis";

/// The files that hold the data, in the order in which they apply.
pub fn files(manifest: &Path, text: &[u8]) -> Result<Vec<PathBuf>> {
    let (mut files, mut end) = (Vec::new(), 0);
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        let offset = end;
        end += line.len() as u64;
        if line.trim_ascii().first().is_none_or(|&first| first == b'#') {
            continue;
        }
        let words = words::split(line.trim_ascii()).unwrap_or_default();
        let (pairs, _) = words.as_chunks::<2>();
        let field = |name: &str| {
            pairs.iter().find(|[known, _]| known == name.as_bytes()).map(|[_, value]| &value[..])
        };
        let name = field("file").filter(|name| !name.contains(&b'/'));
        let path = name.map(|name| manifest.with_file_name(OsStr::from_bytes(name)));
        match (path, field("type")) {
            // The base, an increment, and history that waits to be removed.
            (Some(path), Some(b"b")) => files.insert(0, path),
            (Some(path), Some(b"i")) => files.push(path),
            (Some(_), Some(b"h")) => {}
            _ => return Err(Error::unusable(manifest, offset, FOREIGN)),
        }
    }
    if files.is_empty() {
        return Err(Error::unusable(manifest, 0, "the manifest names no file"));
    }
    Ok(files)
}
