//! `INFO`. It is exclusive, so its numbers describe one moment.
//!
//! Invariant: every value is true. A field of Redis's that nothing here measures is left out.

mod activity;
mod commands;
mod identity;
mod key_sizes;
mod persistence;
mod replication;
mod resources;
mod shards;

use std::fmt::{Display, Write as _};
use std::path::Path;

use tutti_core::Millis;

use super::prelude::*;
use crate::client::{self, Client, ClientId};
use crate::rules::Rules;
use crate::server::Server;

pub const FAMILY: Family = Family {
    group: "server",
    acl: &[Category::Dangerous],
    commands: &[Command::new("info", AtLeast(1), Exclusive(info))
        .flags(&[Loading, Stale])
        .tips(REPORT_OF_EACH_MASTER)
        .syntax("[section...]")
        .docs("1.0.0", "Reports the state and the totals of the server.")],
};

enum Section {
    OfServer(fn(&View, &mut Report)),
    /// It needs every shard.
    OfShards(fn(&View, &Keyspace, &mut Report)),
}

const SECTIONS: &[(&str, Section)] = &[
    ("Server", Section::OfServer(identity::server)),
    ("Clients", Section::OfShards(activity::clients)),
    ("Memory", Section::OfShards(resources::memory)),
    ("Persistence", Section::OfShards(persistence::section)),
    ("Threads", Section::OfServer(activity::threads)),
    ("Stats", Section::OfShards(activity::stats)),
    ("Replication", Section::OfServer(replication::section)),
    ("CPU", Section::OfServer(activity::cpu)),
    ("Hotkeys", Section::OfServer(commands::hotkeys)),
    ("Modules", Section::OfServer(|_, _| {})),
    ("Commandstats", Section::OfServer(commands::calls)),
    ("Errorstats", Section::OfServer(commands::errors)),
    ("Latencystats", Section::OfServer(commands::percentiles)),
    ("Cluster", Section::OfServer(identity::cluster)),
    ("Shards", Section::OfShards(shards::shards)),
    ("Keyspace", Section::OfShards(shards::keyspace)),
];

/// The sections that `default` leaves out.
const LONG_SECTIONS: [&str; 2] = ["Commandstats", "Latencystats"];

/// The server at one moment, as a client or the metrics port sees it.
pub struct View<'a> {
    pub server: &'static Server,
    pub rules: &'a Rules,
    pub now: Millis,
    /// The client that asks, whose session is locked.
    pub asker: Option<(ClientId, &'a client::Session)>,
}

impl<'a> View<'a> {
    pub fn of(call: &'a Call) -> Self {
        Self {
            server: call.server,
            rules: call.rules,
            now: call.now,
            asker: Some((call.client.id, &*call.session)),
        }
    }

    /// The text of the sections that are wanted. Without the shards, those that need them are left out.
    pub fn report(&self, db: Option<&Keyspace>, is_wanted: impl Fn(&str) -> bool) -> String {
        let mut report = Report::default();
        for (title, section) in SECTIONS.iter().filter(|(title, _)| is_wanted(title)) {
            report.heading(title);
            match (section, db) {
                (Section::OfServer(write), _) => write(self, &mut report),
                (Section::OfShards(write), Some(db)) => write(self, db, &mut report),
                (Section::OfShards(_), None) => {}
            }
        }
        report.0
    }

    pub fn with_session<T>(&self, client: &Client, look: impl FnOnce(&client::Session) -> T) -> T {
        match self.asker {
            Some((id, session)) if id == client.id => look(session),
            _ => look(&client.session()),
        }
    }
}

#[derive(Default)]
struct Report(String);

impl Report {
    fn heading(&mut self, title: &str) {
        let gap = if self.0.is_empty() { "" } else { "\r\n" };
        self.0.extend([gap, "# ", title, "\r\n"]);
    }

    fn field(&mut self, name: impl Display, value: impl Display) {
        write!(self.0, "{name}:{value}\r\n").expect("a string takes any text");
    }

    fn flag(&mut self, name: &str, is_set: bool) {
        self.field(name, u8::from(is_set));
    }

    fn hundredths(&mut self, name: impl Display, number: f64) {
        self.field(name, format_args!("{number:.2}"));
    }

    /// A value that the operator chose, which must not pass for another line.
    fn text(&mut self, name: impl Display, text: &str) {
        self.field(name, text.replace(['\r', '\n'], " "));
    }

    fn path(&mut self, name: &str, path: Option<&Path>) {
        self.text(name, &path.map(Path::to_string_lossy).unwrap_or_default());
    }
}

fn info(call: &mut Call, db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let names = |name: &str| (1..args.len()).any(|index| args.is(index, name));
    let (wants_all, wants_default) =
        (names("all") || names("everything"), args.len() == 1 || names("default"));
    let view = View::of(call);
    let mut report = Report(view.report(Some(db), |title| {
        wants_all || names(title) || (wants_default && !LONG_SECTIONS.contains(&title))
    }));
    if names("keysizes") {
        key_sizes::section(db, &mut report);
    }
    reply.text(report.0);
    Ok(())
}
