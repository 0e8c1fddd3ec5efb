//! `DEBUG`: what test suites need in order to stage a situation. It is off unless configured.
//!
//! Redis declares it as one command without subcommands, so it has a table of its own.

use std::ops::RangeInclusive;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tutti_core::digest::Digest;
use tutti_core::event::Event;
use tutti_core::glob;
use tutti_core::keyspace::Ttl;
use tutti_core::store::Kind;

use super::ExclusiveHandler;
use super::prelude::*;
use crate::client::Client;
use crate::persistence::{self, Reload};
use crate::rules::Rules;

const NOT_ALLOWED: CommandError = CommandError::Fixed(
    "ERR DEBUG command not allowed. If the enable-debug-command option is set to \"local\", you can \
     run it from a local connection, otherwise you need to set this option in the configuration \
     file, and then restart the server.",
);
const UNKNOWN_TYPE: CommandError = CommandError::Fixed(
    "ERR Wrong protocol type name. Please use one of the following: \
     string|integer|double|bignum|null|array|set|map|attrib|push|verbatim|true|false",
);
const IN_TRANSACTION: CommandError =
    CommandError::Fixed("ERR The data cannot be reloaded inside a transaction");
const NEEDS_RESP3: CommandError = CommandError::Fixed("ERR RESP2 is not supported by this command");

pub const FAMILY: Family = Family {
    group: "server",
    acl: &[],
    commands: &[Command::new("debug", AtLeast(2), Exclusive(debug))
        .flags(FOR_ADMINS)
        .properties(&[IsForDebugging])
        .syntax("subcommand [arg...]")
        .docs("1.0.0", "Stages situations for tests, if enable-debug-command allows.")],
};

/// Each one's usage, how many arguments follow its name, its handler and its summary.
const SUBCOMMANDS: &[(&str, RangeInclusive<usize>, ExclusiveHandler, &str)] = &[
    ("DIGEST", 0..=0, digest, "Sums up all the data, to compare it with another server's."),
    ("DIGEST-VALUE [key...]", 0..=usize::MAX, digest_value, "Sums up each value and its deadline."),
    ("ERROR text", 1..=1, error, "Answers with this error."),
    ("LOADAOF", 0..=0, loadaof, "Replaces the data with what the log holds."),
    ("LOG text", 1..=1, log, "Writes a line to the log."),
    ("OBJECT key", 1..=1, object, "Tells how a value is stored and used."),
    ("POPULATE count [prefix [size]]", 1..=3, populate, "Adds numbered strings that are missing."),
    ("PROTOCOL type", 1..=1, protocol, "Answers with a sample of a type of reply."),
    ("RELOAD [NOSAVE]", 0..=1, reload, "Saves a snapshot, and replaces the data with it."),
    ("SET-ACTIVE-EXPIRE (0 | 1)", 1..=1, set_active_expire, "Stops or starts active expiry."),
    (
        "SET-DISABLE-DENY-SCRIPTS (0 | 1)",
        1..=1,
        admit_scripts,
        "Lets scripts use PROTOCOL and SLEEP.",
    ),
    ("SLEEP seconds", 1..=1, sleep, "Holds up the whole server."),
    ("STRINGMATCH-TEST", 0..=0, stringmatch_test, "Tries random patterns on random text."),
    (
        "WORKERS count",
        1..=1,
        workers,
        "Has so many workers serve connections, until their load changes that.",
    ),
    ("HELP", 0..=0, help, "Lists the subcommands."),
];

pub fn admit(rules: &Rules, client: &Client) -> Result {
    rules.config.enable_debug_command.allows(client.is_local()).then_some(()).ok_or(NOT_ALLOWED)
}

fn debug(call: &mut Call, db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    // A script's call comes by no router.
    admit(call.rules, call.client)?;
    let found = SUBCOMMANDS.iter().find(|(usage, lengths, ..)| {
        usage.split(' ').next().is_some_and(|name| args.is(1, name))
            && lengths.contains(&(args.len() - 2))
    });
    let (_, _, handler, _) =
        found.ok_or_else(|| CommandError::misused_subcommand("DEBUG", args.bytes(1)))?;
    handler(call, db, args, reply)
}

fn help(_: &mut Call, _: &mut Keyspace, _: &Args, reply: &mut Reply) -> Result {
    let entries = SUBCOMMANDS.iter().map(|&(usage, _, _, summary)| (usage.into(), summary));
    tutti_core::command::introspect::help_text("DEBUG", entries, reply);
    Ok(())
}

fn digest(_: &mut Call, db: &mut Keyspace, _: &Args, reply: &mut Reply) -> Result {
    reply.status(Digest::of_all(db).to_string());
    Ok(())
}

fn digest_value(_: &mut Call, db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    reply.array(args.len() - 2);
    for key in args.from(2) {
        let digest = db.peek(key).and_then(|value| Digest::of_value(value, db.now()));
        reply.status(digest.unwrap_or_default().to_string());
    }
    Ok(())
}

fn error(_: &mut Call, _: &mut Keyspace, args: &Args, _: &mut Reply) -> Result {
    Err(CommandError::Quoting(args.bytes(2).into()))
}

fn log(_: &mut Call, _: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    tracing::warn!("DEBUG LOG: {}", String::from_utf8_lossy(args.bytes(2)));
    reply.ok();
    Ok(())
}

fn loadaof(call: &mut Call, db: &mut Keyspace, _: &Args, reply: &mut Reply) -> Result {
    reload_from(call, db, Reload::Log).map(|()| reply.ok())
}

fn reload(call: &mut Call, db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let source = match args.len() {
        2 => Reload::NewSnapshot,
        _ if args.is(2, "nosave") => Reload::OldSnapshot,
        _ => return Err(CommandError::Syntax),
    };
    reload_from(call, db, source).map(|()| reply.ok())
}

fn reload_from(call: &Call, db: &mut Keyspace, source: Reload) -> Result {
    if call.session.is_executing {
        Err(IN_TRANSACTION)
    } else {
        persistence::reload(call.server, db, source)
    }
}

fn object(_: &mut Call, db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let value = db.stored(args.bytes(2)).ok_or(CommandError::NoSuchKey)?;
    let (at, usage) = (value.key().as_ptr(), value.usage());
    let encoding = tutti_core::commands::encoding(value);
    let mut line = format!("Value at:{at:p} refcount:1 encoding:{encoding} lru:{usage}");
    let idle_seconds = db.usage_clock().idle_seconds(usage);
    line.extend(idle_seconds.map(|seconds| format!(" lru_seconds_idle:{seconds}")));
    reply.status(line);
    Ok(())
}

fn populate(_: &mut Call, db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let amount = |index| {
        let number = args.int(index).ok().and_then(|number| usize::try_from(number).ok());
        number.ok_or(CommandError::NotPositive)
    };
    let (count, prefix) = (amount(2)?, args.get(3).unwrap_or(b"key"));
    let size = if args.len() > 4 { amount(4)? } else { 0 };
    let max_size = db.settings().proto_max_bulk_len;
    if size > max_size {
        return Err(CommandError::NotBetween(0, max_size as i64));
    }
    for number in 0..count {
        let suffix = format!(":{number}");
        let [key, mut value] = [prefix, b"value"].map(|stem| [stem, suffix.as_bytes()].concat());
        let mut entry = db.overwrite(&key, Kind::String, Event::Set);
        if !entry.exists() {
            value.resize(if size > 0 { size } else { value.len() }, 0);
            if let Some(mut effects) = entry.effects() {
                effects.report(tutti_core::effect!["SET", &key, &value]);
            }
            entry.put(value, Ttl::Clear);
        }
    }
    reply.ok();
    Ok(())
}

fn protocol(_: &mut Call, _: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    const BIG_NUMBER: &str = "1234567999999999999999999999999999999";
    match &args.bytes(2).to_ascii_lowercase()[..] {
        b"string" => reply.bulk("Hello World"),
        b"integer" => reply.int(12345),
        b"double" => reply.printed_double(b"3.141"),
        b"bignum" if reply.is_resp3() => reply.encoded(format!("({BIG_NUMBER}\r\n").as_bytes()),
        b"bignum" => reply.bulk(BIG_NUMBER),
        b"null" => reply.null(),
        name @ (b"array" | b"set") => {
            if name == b"set" {
                reply.set(3)
            } else {
                reply.array(3)
            }
            (0..3).for_each(|number| reply.int(number));
        }
        b"map" => {
            reply.map(3);
            for number in 0..3 {
                reply.int(number);
                reply.bool(number == 1);
            }
        }
        b"attrib" => {
            if reply.is_resp3() {
                reply.encoded(b"|1\r\n$14\r\nkey-popularity\r\n*2\r\n$7\r\nkey:123\r\n:90\r\n");
            }
            reply.bulk("Some real reply following the attribute");
        }
        b"push" if reply.is_resp3() => {
            reply.bulk("Some real reply following the push reply");
            reply.encoded(b">2\r\n$16\r\nserver-cpu-usage\r\n:42\r\n");
        }
        b"push" => return Err(NEEDS_RESP3),
        b"verbatim" => reply.text("This is a verbatim\nstring"),
        b"true" => reply.bool(true),
        b"false" => reply.bool(false),
        _ => return Err(UNKNOWN_TYPE),
    }
    Ok(())
}

fn admit_scripts(call: &mut Call, _: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    call.server.scripts.allows_debug.store(args.int(2)? != 0, Ordering::Relaxed);
    reply.ok();
    Ok(())
}

/// Here and in `SLEEP`, Redis takes what is not a number for zero.
fn set_active_expire(call: &mut Call, _: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let expires_actively = args.int(2).is_ok_and(|number| number != 0);
    call.server.set_rules(Rules { expires_actively, ..call.rules.clone() });
    reply.ok();
    Ok(())
}

fn workers(call: &mut Call, _: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    call.server.crew.set_serving(args.int_in(2, 1..=call.server.workers.len() as i64)? as usize);
    reply.ok();
    Ok(())
}

fn sleep(_: &mut Call, _: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let seconds = args.float(2).unwrap_or_default();
    std::thread::sleep(Duration::try_from_secs_f64(seconds).unwrap_or_default());
    reply.ok();
    Ok(())
}

/// A fault in the matcher would end the process, so to answer at all is to pass.
fn stringmatch_test(_: &mut Call, db: &mut Keyspace, _: &Args, reply: &mut Reply) -> Result {
    const ALPHABET: &[u8] = b"ab*?[]^-\\\0\xff";
    let mut rng = db.rng();
    let mut draw = || -> Vec<u8> {
        (0..rng.usize(..16)).map(|_| ALPHABET[rng.usize(..ALPHABET.len())]).collect()
    };
    for _ in 0..100_000 {
        std::hint::black_box(glob::matches(&draw(), &draw()));
    }
    reply.status("Apparently Redis did not crash: test passed");
    Ok(())
}
