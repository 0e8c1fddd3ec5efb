//! `CONFIG GET` and `CONFIG SET`. A change makes a new [`Config`], so a failed one leaves nothing half done.

use std::collections::HashSet;
use std::fmt::Display;

use tutti_core::glob;

use super::directive::{Access, Directive};
use super::{Config, name_when_added};

/// Why `CONFIG SET` failed. It displays as the error reply, on one line.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum SetError {
    #[error("ERR Unknown option or number of arguments for CONFIG SET - '{name}'")]
    Unknown { name: String },
    #[error("ERR CONFIG SET failed (possibly related to argument '{name}') - {reason}")]
    Refused { name: String, reason: String },
}

impl SetError {
    pub fn refused(name: impl AsRef<[u8]>, reason: impl Display) -> Self {
        Self::Refused { name: one_line(name.as_ref()), reason: reason.to_string() }
    }

    /// The error for a client that may not change a directive that [`is_protected`].
    pub fn protected(name: &[u8]) -> Self {
        Self::refused(name, "can't set protected config")
    }
}

fn one_line(text: &[u8]) -> String {
    String::from_utf8_lossy(text).replace(['\r', '\n'], " ")
}

/// Whether changing this directive needs `enable-protected-configs`.
pub fn is_protected(name: &[u8]) -> bool {
    find(name).is_some_and(|(_, directive)| directive.access == Access::Protected)
}

/// Whether a directive's value is kept out of `SLOWLOG`.
pub fn is_secret(name: &[u8]) -> bool {
    const SECRETS: &[&str] = &[
        "requirepass",
        "masteruser",
        "masterauth",
        "tls-key-file-pass",
        "tls-client-key-file-pass",
    ];
    find(name).is_some_and(|(_, directive)| SECRETS.contains(&directive.name()))
}

fn find(name: &[u8]) -> Option<(&'static str, &'static Directive)> {
    Directive::find(name).filter(|(_, directive)| directive.access != Access::Statement)
}

impl Config {
    /// The names and values that match any of `patterns`, each once. An alias is a name of its own.
    pub fn get(&self, patterns: &[&[u8]]) -> Vec<(String, Vec<u8>)> {
        let mut seen = HashSet::new();
        let mut found = Vec::new();
        for pattern in patterns {
            if pattern.iter().any(|byte| b"*?[".contains(byte)) {
                for (name, directive) in Directive::by_name() {
                    let is_listed = !matches!(directive.access, Access::Hidden | Access::Statement);
                    if is_listed
                        && glob::matches_ignoring_case(pattern, name.as_bytes())
                        && seen.insert(name)
                    {
                        found.push((name.to_owned(), directive.read(self)));
                    }
                }
            } else if let Some((name, directive)) = find(pattern)
                && seen.insert(name)
            {
                // Redis answers in the client's own spelling.
                found.push((one_line(pattern), directive.read(self)));
            }
        }
        found
    }

    /// These settings with all of `pairs` applied. The caller checks [`is_protected`] first.
    pub fn with(&self, pairs: &[(&[u8], &[u8])]) -> Result<Self, SetError> {
        // Redis complains about any name before it looks at a value.
        let mut changes: Vec<(&str, &Directive, &[u8])> = Vec::new();
        for &(given, value) in pairs {
            let (name, directive) =
                find(given).ok_or_else(|| SetError::Unknown { name: one_line(given) })?;
            // Tools that write back all they read know to skip only the immutable directives of Redis.
            let is_harmless = || name_when_added(given).is_none() && directive.read(self) == value;
            if directive.access == Access::AtStart && !is_harmless() {
                return Err(SetError::refused(given, "can't set immutable config"));
            }
            if changes.iter().any(|(earlier, ..)| *earlier == name) {
                return Err(SetError::refused(given, "duplicate parameter"));
            }
            changes.push((name, directive, value));
        }

        let mut changed = self.clone();
        for (name, directive, value) in changes {
            let outcome = directive
                .write(&mut changed, value)
                .and_then(|()| directive.check_promise(&changed));
            outcome.map_err(|reason| SetError::refused(name, reason))?;
        }
        if changed.dir != self.dir {
            let folder = changed.dir.canonicalize().ok().filter(|path| path.is_dir());
            changed.dir =
                folder.ok_or_else(|| SetError::refused("dir", "No such file or directory"))?;
        }
        Ok(changed)
    }
}
