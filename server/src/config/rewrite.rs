//! `CONFIG REWRITE`: edits the file as little as it takes for a restart to come to the present settings.
//!
//! The file is loaded as a start would load it, with its includes, and only what differs is written. So lines
//! that are right keep their spelling and place, and included files are never touched.
//!
//! Invariant: a text replaces the file only after it was loaded and found to give these settings.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use tutti_core::words;

use super::Config;
use super::directive::{Access, Directive};
use super::reader::{ConfigError, Reader, raw_lines, read_text, significant};
use super::replace::replace_file;
use super::syntax::join;

/// Ours and Valkey's. One is written only where the file has it already, so that Redis can still read the file.
const UNKNOWN_TO_REDIS: &[&str] = &[
    "shards",
    "io-driver",
    "metrics-port",
    "active-defrag-cycle-us",
    "availability-zone",
    "cluster-announce-client-ipv4",
    "cluster-announce-client-ipv6",
    "cluster-announce-client-port",
    "cluster-announce-client-tls-port",
    "cluster-blacklist-ttl",
    "cluster-config-save-behavior",
    "cluster-databases",
    "cluster-manual-failover-timeout",
    "cluster-slot-migration-log-max-len",
    "commandlog-large-reply-max-len",
    "commandlog-large-request-max-len",
    "commandlog-reply-larger-than",
    "commandlog-request-larger-than",
    "debug-context",
    "dual-channel-replication-enabled",
    "enable-debug-assert",
    "extended-redis-compatibility",
    "hash-seed",
    "import-mode",
    "log-format",
    "log-timestamp-format",
    "mptcp",
    "rdb-version-check",
    "rdma-bind",
    "rdma-completion-vector",
    "rdma-port",
    "rdma-rx-size",
    "repl-mptcp",
    "slot-migration-max-failover-repl-bytes",
    "tls-auto-reload-interval",
    "unixsocketgroup",
];

/// The name under which a directive is added to a file that lacks it, if it ever is.
pub fn name_when_added(name: &[u8]) -> Option<&'static str> {
    Some(Directive::find(name)?.1.name()).filter(|name| !UNKNOWN_TO_REDIS.contains(name))
}

#[derive(Debug, thiserror::Error)]
pub enum RewriteError {
    #[error("ERR The server is running without a config file")]
    NoFile,
    #[error("ERR Rewriting config file: {0}")]
    Io(#[from] io::Error),
    #[error("ERR Rewriting config file: {0}")]
    Unreadable(#[from] ConfigError),
    #[error(
        "ERR Rewriting config file: {0} is also set where it cannot be overruled, such as an included file"
    )]
    Overruled(String),
}

/// The server's users, as far as the file is concerned.
pub trait DeclaredUsers {
    /// Given the words after `user` in each line that a start would read, the users that those get wrong: each
    /// with its right line, or with none if it is gone.
    fn corrections(&self, declared: &[&[Vec<u8>]]) -> Vec<(Vec<u8>, Option<Vec<u8>>)>;
}

/// What a line sets.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Directive(&'static str),
    User(Vec<u8>),
}

/// The lines that take the place of all those about a subject.
type Corrections = BTreeMap<Subject, Vec<u8>>;

#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// That of the subject's last line, or the end if it has none.
    Same,
    /// After every `include`.
    End,
}

impl Config {
    pub fn rewrite(&self, users: &dyn DeclaredUsers) -> Result<(), RewriteError> {
        let path = self.file.as_deref().ok_or(RewriteError::NoFile)?;
        let old = read_if_there(path)?;
        let mut text = old.clone().unwrap_or_default();
        let mut places = [Place::Same, Place::End].into_iter();
        loop {
            let loaded = Reader::reload(&text, path, &self.started_in)?;
            let place = places.next();
            let corrections = self.corrections(&loaded, &text, users, place);
            let Some(subject) = corrections.keys().next() else { break };
            let place = place.ok_or_else(|| RewriteError::Overruled(subject.describe()))?;
            text = corrected(&text, corrections, place);
        }
        if old.as_ref() != Some(&text) {
            replace_file(path, &text)?;
        }
        Ok(())
    }

    fn corrections(
        &self,
        loaded: &Config,
        text: &[u8],
        users: &dyn DeclaredUsers,
        place: Option<Place>,
    ) -> Corrections {
        let is_in_file =
            |name| raw_lines(text).any(|it| Subject::of(it) == Some(Subject::Directive(name)));
        let mut corrections = Corrections::new();
        for directive in Directive::all().filter(|it| it.access != Access::Statement) {
            let (name, value) = (directive.name(), directive.spell(self));
            // A node's own file says whom it follows.
            let is_kept_elsewhere = name == "replicaof" && self.cluster_enabled;
            if value != directive.spell(loaded)
                && !is_kept_elsewhere
                && (name_when_added(name.as_bytes()).is_some() || is_in_file(name))
            {
                corrections.insert(Subject::Directive(name), lines_of(directive, &value, place));
            }
        }
        let declared: Vec<_> = loaded.users.iter().map(|user| user.words.as_slice()).collect();
        for (name, line) in users.corrections(&declared) {
            let line = line.map(|line| quoted_line(line.split(|&byte| byte == b' ')));
            corrections.insert(Subject::User(name), line.unwrap_or_default());
        }
        corrections
    }
}

impl Subject {
    fn of(line: &[u8]) -> Option<Self> {
        let mut words = words::split(significant(line)?).ok()?.into_iter();
        match Directive::find(&words.next()?)?.1.name() {
            "user" => words.next().map(Self::User),
            name => Some(Self::Directive(name)),
        }
    }

    fn describe(&self) -> String {
        match self {
            Self::Directive(name) => (*name).into(),
            Self::User(name) => format!("user '{}'", name.escape_ascii()),
        }
    }
}

/// Like Redis, this writes a new file if the old one is gone.
fn read_if_there(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match path.metadata() {
        Ok(metadata) if metadata.is_file() => read_text(File::open(path)?).map(Some),
        Ok(_) => Err(io::Error::other("it is not a regular file")),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

fn lines_of(directive: &Directive, value: &[u8], place: Option<Place>) -> Vec<u8> {
    let name = directive.name();
    let line =
        |values: &[&[u8]]| quoted_line([name.as_bytes()].into_iter().chain(values.iter().copied()));
    let words: Vec<_> = value.split(|&byte| byte == b' ').collect();
    match name {
        "replicaof" if value.is_empty() => line(&[b"no", b"one"]),
        // Its lines add up, so those of an included file have to be cleared.
        "save" if place == Some(Place::End) && !value.is_empty() => {
            [line(&[b""]), line(&words)].concat()
        }
        "client-output-buffer-limit" => words.chunks(4).flat_map(line).collect(),
        _ if directive.syntax.takes_many_words() => line(&words),
        _ => line(&[value]),
    }
}

fn quoted_line<'a>(words: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    (join(words.map(words::quoted), " ") + "\n").into()
}

fn corrected(text: &[u8], mut corrections: Corrections, place: Place) -> Vec<u8> {
    let lines: Vec<_> = raw_lines(text).map(|line| (line, Subject::of(line))).collect();
    let last_lines: BTreeMap<_, _> =
        lines.iter().enumerate().map(|(number, (_, subject))| (subject, number)).collect();
    let mut new = Vec::new();
    for (number, (line, subject)) in lines.iter().enumerate() {
        match subject.as_ref().filter(|subject| corrections.contains_key(subject)) {
            None => new.extend_from_slice(line),
            Some(wrong) if place == Place::Same && last_lines[subject] == number => {
                new.extend(corrections.remove(wrong).unwrap_or_default());
            }
            Some(_) => {}
        }
    }
    if new.last().is_some_and(|&byte| byte != b'\n') {
        new.push(b'\n');
    }
    new.extend(corrections.into_values().flatten());
    new
}
