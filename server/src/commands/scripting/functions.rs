//! `FCALL` and `FUNCTION`.

use std::collections::BTreeSet;
use std::time::Duration;

use tutti_core::glob;
use tutti_core::rdb::Reader;
use tutti_core::rdb::payload::{self, Payload};
use tutti_core::script::{Library, Program, ScriptKind};
use tutti_persistence::replay::{LibraryCommand, failure};

use super::super::prelude::*;
use super::catalog::Displace;
use super::{ANY_MASTER, Catalog, KEY_COUNT, Launch, Lookup, has_flush_mode, keys_of, runner};
use crate::batch::Plan;

const ENGINE: &str = "LUA";
/// How long a library's own code may hold up the server, as in Redis.
const LOAD_TIME_LIMIT: Duration = Duration::from_millis(500);

const BAD_KEY_COUNT: CommandError = CommandError::Fixed("ERR Bad number of keys provided");
const NO_LIBRARY: CommandError = CommandError::Fixed("ERR Library not found");
const NO_PATTERN: CommandError = CommandError::Fixed("ERR library name argument was not given");
const UNKNOWN_POLICY: CommandError = CommandError::Fixed(
    "ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.",
);
const UNKNOWN_MODE: CommandError =
    CommandError::Fixed("ERR FUNCTION FLUSH only supports SYNC|ASYNC option");

const BY_NAME: &str = "function numkeys:int [key...] [arg...]";

pub const FAMILY: Family = Family {
    group: "scripting",
    acl: &[Category::Scripting],
    commands: &[
        runner("fcall", fcall).syntax(BY_NAME).docs("7.0.0", "Runs a function as one atomic step."),
        runner("fcall_ro", fcall)
            .syntax(BY_NAME)
            .docs("7.0.0", "Runs a function that declares that it only reads."),
        Command::container("function").docs("7.0.0", "Manages libraries of functions."),
        Command::new("function|delete", Exactly(3), Exclusive(change))
            .flags(&[Write, NoScript])
            .tips(EVERY_MASTER)
            .syntax("library-name")
            .docs("7.0.0", "Removes a library with all its functions."),
        Command::new("function|dump", Exactly(2), Session(dump))
            .flags(&[NoScript])
            .docs("7.0.0", "Packs every library into bytes that FUNCTION RESTORE takes."),
        Command::new("function|flush", AtLeast(2), Exclusive(change))
            .flags(&[Write, NoScript])
            .tips(EVERY_MASTER)
            .syntax("[ASYNC | SYNC]")
            .docs("7.0.0", "Leaves the server without any library."),
        Command::new("function|kill", Exactly(2), Session(kill))
            .flags(&[NoScript, AllowBusy])
            .tips(ANY_MASTER)
            .docs("7.0.0", "Stops a slow function that has written nothing."),
        Command::new("function|list", AtLeast(2), Session(list))
            .flags(&[NoScript])
            .tips(&["nondeterministic_output_order"])
            .syntax("[LIBRARYNAME library-name-pattern] [WITHCODE]")
            .docs("7.0.0", "Describes libraries and their functions."),
        Command::new("function|load", AtLeast(3), Exclusive(change))
            .flags(&[Write, DenyOom, NoScript])
            .tips(EVERY_MASTER)
            .syntax("[REPLACE] function-code")
            .docs("7.0.0", "Adds a library, by running the code that registers its functions."),
        Command::new("function|restore", AtLeast(3), Exclusive(change))
            .flags(&[Write, DenyOom, NoScript])
            .tips(EVERY_MASTER)
            .syntax("serialized-value [FLUSH | APPEND | REPLACE]")
            .docs("7.0.0", "Adds all the libraries that FUNCTION DUMP returned, or none of them."),
        Command::new("function|stats", Exactly(2), Session(stats))
            .flags(&[NoScript, AllowBusy])
            .tips(REPORT_OF_EACH_MASTER)
            .docs("7.0.0", "Names the function that holds up the server, and counts the others."),
    ],
};

fn fcall(call: &mut Call, args: &Args) -> Result<Plan> {
    let launch = Launch::find(call.server, Lookup::Function, args.bytes(1))?;
    args.int(KEY_COUNT).map_err(|_| BAD_KEY_COUNT)?;
    launch.plan(call, args, keys_of(args)?)
}

/// Any subcommand that changes the libraries.
fn change(call: &mut Call, db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    match apply(&call.server.scripts, args, LOAD_TIME_LIMIT)? {
        Some(name) => reply.bulk(name),
        None => reply.ok(),
    }
    call.server.scripts.release_dropped();
    db.note_write(args);
    Ok(())
}

/// Returns the name of a library that it loaded.
fn apply(catalog: &Catalog, args: &Args, time_limit: Duration) -> Result<Option<String>> {
    match args.len() {
        3.. if args.is(1, "load") => return load(catalog, args, time_limit).map(Some),
        3.. if args.is(1, "restore") => restore(catalog, args, time_limit)?,
        3 if args.is(1, "delete") => delete(catalog, args)?,
        _ if args.is(1, "flush") => flush(catalog, args)?,
        _ => return Err(CommandError::Syntax),
    }
    Ok(None)
}

impl Catalog {
    /// Replaces the libraries with what saved commands make. Their code passed a time limit once, so it has none
    /// here. Nothing may run meanwhile.
    pub fn replay(&self, commands: &[LibraryCommand]) -> tutti_persistence::Result {
        self.flush_libraries();
        commands.iter().try_for_each(|LibraryCommand { request, path, offset }| {
            let applied = apply(self, &request.args(), Duration::MAX);
            applied.map(drop).map_err(|error| failure(path, *offset, &request.args(), &error))
        })
    }
}

fn load(catalog: &Catalog, args: &Args, time_limit: Duration) -> Result<String> {
    let last = args.len() - 1;
    if let Some(index) = (2..last).find(|&index| !args.is(index, "replace")) {
        return Err(CommandError::quoting(&[b"ERR Unknown option given: ", args.bytes(index)]));
    }
    let (source, may_replace) = (args.bytes(last), last > 2);
    let name = Library::name_in(source)?;
    if !may_replace && catalog.has_library(&name) {
        return Err(name_taken(&name));
    }
    catalog.add_libraries(vec![catalog.compile(source, time_limit)?], Displace::Namesakes)?;
    Ok(name)
}

fn name_taken(name: &str) -> CommandError {
    CommandError::formatted(format_args!("ERR Library '{name}' already exists"))
}

fn dump(call: &mut Call, _: &Args, reply: &mut Reply) -> Result {
    let libraries = call.server.scripts.libraries();
    reply.bulk(payload::seal(&call.rules.settings, Reader::Exact, |out| {
        libraries.iter().for_each(|library| out.library(&library.source));
    }));
    Ok(())
}

fn restore(catalog: &Catalog, args: &Args, time_limit: Duration) -> Result {
    let appends = args.len() == 3 || args.is(3, "append");
    let displace = match args.len() {
        5.. => return Err(CommandError::misused_subcommand("FUNCTION", args.bytes(1))),
        _ if appends || args.is(3, "replace") => Displace::Namesakes,
        _ if args.is(3, "flush") => Displace::All,
        _ => return Err(UNKNOWN_POLICY),
    };
    let (mut names, mut libraries) = (BTreeSet::new(), Vec::new());
    for source in Payload::open(args.bytes(2))?.libraries()? {
        if let Some(name) = names.replace(Library::name_in(&source)?) {
            return Err(name_taken(&name));
        }
        libraries.push(catalog.compile(&source, time_limit)?);
    }
    if appends && let Some(name) = names.iter().find(|name| catalog.has_library(name)) {
        return Err(CommandError::formatted(format_args!("ERR Library {name} already exists")));
    }
    catalog.add_libraries(libraries, displace)
}

fn delete(catalog: &Catalog, args: &Args) -> Result {
    if !catalog.delete_library(&String::from_utf8_lossy(args.bytes(2))) {
        return Err(NO_LIBRARY);
    }
    Ok(())
}

fn flush(catalog: &Catalog, args: &Args) -> Result {
    if args.len() > 3 {
        return Err(CommandError::misused_subcommand("FUNCTION", args.bytes(1)));
    }
    if !has_flush_mode(args) {
        return Err(UNKNOWN_MODE);
    }
    catalog.flush_libraries();
    Ok(())
}

fn kill(call: &mut Call, _: &Args, reply: &mut Reply) -> Result {
    call.server.slow_scripts.kill(ScriptKind::Function).map(|()| reply.ok())
}

fn list(call: &mut Call, args: &Args, reply: &mut Reply) -> Result {
    let (mut with_code, mut pattern) = (false, None);
    let mut options = args.from(2);
    while let Some(option) = options.next() {
        if !with_code && option.eq_ignore_ascii_case(b"withcode") {
            with_code = true;
        } else if pattern.is_none() && option.eq_ignore_ascii_case(b"libraryname") {
            pattern = Some(options.next().ok_or(NO_PATTERN)?);
        } else {
            return Err(CommandError::quoting(&[b"ERR Unknown argument ", option]));
        }
    }
    let mut libraries = call.server.scripts.libraries();
    let pattern = pattern.unwrap_or(b"*");
    libraries.retain(|library| glob::matches_ignoring_case(pattern, library.name.as_bytes()));
    reply.array(libraries.len());
    for Library { name, source, functions } in libraries.iter().map(|library| &**library) {
        reply.map(3 + usize::from(with_code));
        ["library_name", name, "engine", ENGINE, "functions"].iter().for_each(|it| reply.bulk(it));
        reply.array(functions.len());
        functions.iter().for_each(|function| describe(function, reply));
        if with_code {
            reply.bulk("library_code");
            reply.bulk(source);
        }
    }
    Ok(())
}

fn describe(function: &Program, reply: &mut Reply) {
    reply.map(3);
    ["name", &function.name, "description"].iter().for_each(|word| reply.bulk(word));
    reply.bulk_or_null(function.description.as_ref());
    reply.bulk("flags");
    let flags = function.flags.unwrap_or_default();
    reply.set(flags.names().count());
    flags.names().for_each(|name| reply.status(name));
}

fn stats(call: &mut Call, _: &Args, reply: &mut Reply) -> Result {
    let (slow_scripts, census) = (&call.server.slow_scripts, call.server.scripts.census());
    reply.map(2);
    reply.bulk("running_script");
    match slow_scripts.first() {
        None => reply.null(),
        Some(slow) if slow.kind == ScriptKind::Script => return Err(slow_scripts.busy_error()),
        Some(slow) => {
            reply.map(3);
            [&b"name"[..], &slow.request[1], b"command"].iter().for_each(|word| reply.bulk(word));
            reply.bulks(&slow.request);
            reply.bulk("duration_ms");
            reply.count(slow.since.elapsed().as_millis() as usize);
        }
    }
    reply.bulk("engines");
    reply.map(1);
    reply.bulk(ENGINE);
    reply.map(2);
    reply.bulk("libraries_count");
    reply.count(census.libraries);
    reply.bulk("functions_count");
    reply.count(census.functions);
    Ok(())
}
