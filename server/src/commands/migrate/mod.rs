//! `MIGRATE`: moving keys to another server, in a step that holds their shards while it waits.
//!
//! Invariant: a key is deleted only after the target has confirmed it, in the database that was asked for.

mod links;

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

pub use links::Links;
use links::{Link, Target};
use tutti_core::command::Access::{self, Delete, Incomplete, RW, Read};
use tutti_core::command::{Begin, Keys};
use tutti_core::effect;
use tutti_core::event::Event;
use tutti_core::rdb::{Reader, payload};

use super::Action::Planned;
use super::prelude::*;
use crate::batch::{Job, Plan};
use crate::config::Config;
use crate::insight::ScriptNotes;
use crate::server::{Server, now};

const KEY: usize = 3;
const FIRST_OPTION: usize = 6;
const MOVED: &[Access] = &[RW, Read, Delete];

pub const FAMILY: Family = Family {
    group: "generic",
    acl: &[Category::Keyspace, Category::Dangerous],
    commands: &[Command::new("migrate", AtLeast(FIRST_OPTION), Planned(plan))
        .flags(&[Write])
        .keys(&[
            Keys::at(KEY, MOVED),
            Keys {
                begin: Begin::LastKeyword("KEYS", 2),
                ..Keys::from(0, &[RW, Read, Delete, Incomplete])
            },
        ])
        .key_finder(find_keys)
        .tips(&["nondeterministic_output"])
        .syntax(
            "host port:int key destination-db:int timeout:int [COPY] [REPLACE] \
             [AUTH password | AUTH2 username secret] [KEYS moved:key...]",
        )
        .docs("2.6.0", "Moves keys to another server, and waits until it has them.")],
};

const KEY_AND_KEYS: CommandError = CommandError::Fixed(
    "ERR When using MIGRATE KEYS option, the key argument must be set to the empty string",
);
const CANNOT_CONNECT: CommandError =
    CommandError::Fixed("IOERR error or timeout connecting to the client");

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(1);
/// Keys go in rounds of about this size, which bounds the memory of requests and unread replies.
const ROUND_KEYS: usize = 512;
const ROUND_BYTES: usize = 4 << 20;
/// The target's kind is unknown, so a payload whose version it refuses goes again in the next form.
const FORMS: [Reader; 3] = [Reader::Exact, Reader::Redis, Reader::Valkey];

struct Options {
    copies: bool,
    replaces: bool,
    /// The indexes of a password, or of a name and a password.
    credentials: Range<usize>,
    keys: Range<usize>,
}

impl Options {
    fn parse(args: &Args) -> Result<Self> {
        let mut options =
            Self { copies: false, replaces: false, credentials: 0..0, keys: KEY..KEY + 1 };
        let mut at = FIRST_OPTION;
        while at < args.len() {
            let has = |word, operands| args.is(at, word) && at + operands < args.len();
            if has("copy", 0) {
                options.copies = true;
            } else if has("replace", 0) {
                options.replaces = true;
            } else if has("auth", 1) {
                options.credentials = at + 1..at + 2;
            } else if has("auth2", 2) {
                options.credentials = at + 1..at + 3;
            } else if !has("keys", 0) {
                return Err(CommandError::Syntax);
            } else if args.bytes(KEY).is_empty() {
                return Ok(Self { keys: at + 1..args.len(), ..options });
            } else {
                return Err(KEY_AND_KEYS);
            }
            at = options.credentials.end.max(at + 1);
        }
        Ok(options)
    }
}

fn find_keys(args: &Args, visit: &mut dyn FnMut(usize, &'static [Access])) {
    let options = Options::parse(args).into_iter().filter(|_| args.len() >= FIRST_OPTION);
    options.flat_map(|options| options.keys).for_each(|index| visit(index, MOVED));
}

fn plan(call: &mut Call, _: &Args) -> Result<Plan> {
    Ok(Plan {
        growth_bytes: 0,
        job: Arc::new(Migrate(call.server)),
        reaches_everywhere: false,
        may_write: true,
    })
}

struct Migrate(&'static Server);

impl Job for Migrate {
    fn run(
        &self,
        db: &mut Keyspace,
        args: &Args,
        reply: &mut Reply,
        _: &mut ScriptNotes,
    ) -> Result {
        let (Self(server), options) = (self, Options::parse(args)?);
        let (millis, database) = (u64::try_from(args.int(5)?).ok(), args.int(4)?);
        let timeout = millis.filter(|&it| it > 0).map_or(DEFAULT_TIMEOUT, Duration::from_millis);
        let named = options.keys.clone().map(|index| args.bytes(index));
        let keys: Vec<_> = named.filter(|key| db.get(key).is_some()).collect();
        if keys.is_empty() {
            reply.status("NOKEY");
            return Ok(());
        }
        let config = &server.rules().config;
        let target = Target {
            host: String::from_utf8_lossy(args.bytes(1)).into(),
            port: args.int(2).ok().and_then(|port| port.try_into().ok()).ok_or(CANNOT_CONNECT)?,
            uses_tls: config.tls_cluster,
            is_authenticated: !options.credentials.is_empty(),
        };
        let mut transfer =
            Transfer { args, options, config, database, moved: Vec::new(), refusal: None };
        let mut cached = server.migration_links.take(&target, timeout);
        let outcome = loop {
            let was_cached = cached.is_some();
            let link = cached.take().map_or_else(|| Link::open(&target, config, timeout), Ok);
            let mut link = link.map_err(|_| CANNOT_CONNECT)?;
            match transfer.send_all(&mut link, db, &keys) {
                Ok(()) => {
                    server.migration_links.keep(target, link);
                    break transfer.refusal.take().map_or(Ok(()), Err);
                }
                // The target may have closed it while it was idle.
                Err(broken) if was_cached && !broken.has_timed_out && !transfer.has_answers() => {}
                Err(Broken { doing, .. }) => {
                    let message = format!("IOERR error or timeout {doing} to target instance");
                    break Err(CommandError::formatted(message));
                }
            }
        };
        for key in transfer.moved.into_iter().filter(|_| !transfer.options.copies) {
            if db.entry(key, Event::Del).remove()
                && let Some(mut effects) = db.effects()
            {
                effects.report(effect!["DEL", key]);
            }
        }
        outcome.map(|()| reply.ok())
    }
}

/// A link that failed.
struct Broken {
    doing: &'static str,
    has_timed_out: bool,
}

impl Broken {
    fn at(doing: &'static str) -> impl Fn(io::Error) -> Self {
        move |error| Self { doing, has_timed_out: error.kind() == ErrorKind::TimedOut }
    }
}

struct Transfer<'a> {
    args: &'a Args<'a>,
    options: Options,
    config: &'a Config,
    database: i64,
    /// The keys that the target has confirmed.
    moved: Vec<&'a [u8]>,
    /// Its first error.
    refusal: Option<CommandError>,
}

impl<'a> Transfer<'a> {
    fn has_answers(&self) -> bool {
        !self.moved.is_empty() || self.refusal.is_some()
    }

    fn send_all(
        &mut self,
        link: &mut Link,
        db: &Keyspace,
        keys: &[&'a [u8]],
    ) -> Result<(), Broken> {
        if !self.enter(link)? {
            return Ok(());
        }
        let mut left = keys.to_vec();
        for reader in FORMS {
            let may_retry =
                |why: &[u8]| reader != Reader::Valkey && *why == *payload::UNSEALED.message();
            let mut keys = std::mem::take(&mut left).into_iter().peekable();
            while keys.peek().is_some() {
                let (mut requests, mut round) = (Reply::default(), Vec::new());
                while round.len() < ROUND_KEYS
                    && requests.mark() < ROUND_BYTES
                    && let Some(key) = keys.next()
                {
                    self.write_restore(&mut requests, db, key, reader);
                    round.push(key);
                }
                link.outbound.send(&requests.rope.to_vec()).map_err(Broken::at("writing"))?;
                for key in round {
                    match answer(link)? {
                        Ok(()) => self.moved.push(key),
                        Err(why) if may_retry(&why) => left.push(key),
                        Err(why) => self.refuse(&why),
                    }
                }
            }
        }
        Ok(())
    }

    /// Logs in and selects the database, and tells whether the target let it. No key is sent before
    /// that is known, as it would land in another database.
    fn enter(&mut self, link: &mut Link) -> Result<bool, Broken> {
        let credentials = self.options.credentials.clone().map(|index| self.args.bytes(index));
        let login: Vec<_> = [&b"AUTH"[..]].into_iter().chain(credentials).collect();
        let select = [b"SELECT", self.args.bytes(4)];
        let needed = [(&login[..], login.len() > 1), (&select, link.database != self.database)];
        for (words, _) in needed.into_iter().filter(|(_, is_needed)| *is_needed) {
            link.outbound.send_command(words).map_err(Broken::at("writing"))?;
            if let Err(why) = answer(link)? {
                self.refuse(&why);
                return Ok(false);
            }
        }
        link.database = self.database;
        Ok(true)
    }

    fn write_restore(&self, requests: &mut Reply, db: &Keyspace, key: &[u8], reader: Reader) {
        let value = db.peek(key).expect("its shard is held, and the batch's time stands still");
        requests.array(4 + usize::from(self.options.replaces));
        requests.bulk(if self.config.cluster_enabled { "RESTORE-ASKING" } else { "RESTORE" });
        requests.bulk(key);
        requests.bulk_int(value.deadline().map_or(0, |deadline| (deadline - now()).max(1)));
        requests.bulk(payload::seal(db.settings(), reader, |out| out.value(None, value)));
        if self.options.replaces {
            requests.bulk("REPLACE");
        }
    }

    fn refuse(&mut self, why: &[u8]) {
        let pieces = [b"ERR Target instance replied with error: ", why];
        self.refusal.get_or_insert_with(|| CommandError::quoting(&pieces));
    }
}

/// The next reply: `OK`, or the text of an error. Any other comes from no server that has the key.
fn answer(link: &mut Link) -> Result<Result<(), Vec<u8>>, Broken> {
    match &link.outbound.line().map_err(Broken::at("reading"))?[..] {
        b"+OK" => Ok(Ok(())),
        [b'-', why @ ..] => Ok(Err(why.to_vec())),
        _ => Err(Broken::at("reading")(ErrorKind::InvalidData.into())),
    }
}
