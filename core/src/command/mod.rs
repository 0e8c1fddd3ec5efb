//! How a command is declared. Arity checks, routing and `COMMAND` all read the one declaration.

pub mod introspect;
mod keys;
mod registry;

pub use keys::{Access, Begin, Find, KeyFinder, Keys};
pub use registry::{MAX_COMMANDS, Registry, Shape, Spec};

use crate::Result;
use crate::keyspace::Keyspace;
use crate::resp::{Args, Reply};

/// Parses, checks, changes and replies, in that order. An error replaces whatever it replied.
pub type Handler = fn(&mut Keyspace, &Args, &mut Reply) -> Result;

/// Does a split command's work for the key at an index of its arguments, or for the shards that are
/// lent. It replies with array elements only, and returns the number that [`Merge`] adds up.
pub type Piece = fn(&mut Keyspace, &Args, usize, &mut Reply) -> usize;

/// What a command needs of the engine.
#[derive(Clone, Copy)]
pub enum Run {
    /// The shards of its declared keys, all at once.
    Keyed(Handler),
    /// Every shard at once, because it touches keys that it does not declare.
    Everywhere(Handler),
    /// As `Everywhere` if the function says so of the arguments, and otherwise as `Keyed`.
    EverywhereIf(fn(&Args) -> bool, Handler),
    /// The shard of each key in turn. Its arguments are all groups that start with a key.
    EachKey(Piece, Merge),
    /// Each shard in turn.
    EachShard(Piece, Merge),
}

/// How the pieces of a split command make one reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Merge {
    Ok,
    Sum,
    /// An array of the elements that the pieces wrote and counted.
    Array,
}

impl Merge {
    /// Writes what goes before the pieces' own replies.
    #[inline]
    pub fn reply(self, total: usize, reply: &mut Reply) {
        match self {
            Self::Ok => reply.ok(),
            Self::Sum => reply.count(total),
            Self::Array => reply.array(total),
        }
    }
}

/// How many arguments a command takes, counting its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arity {
    Exactly(usize),
    AtLeast(usize),
}

impl Arity {
    #[inline]
    pub fn allows(self, len: usize) -> bool {
        match self {
            Self::Exactly(arity) => len == arity,
            Self::AtLeast(arity) => len >= arity,
        }
    }
}

/// Declares an enum whose variants Redis has words for, in the order in which it lists them.
macro_rules! named {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum $name {
            $($variant,)*
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }
        }
    };
}
pub(crate) use named;

named! {
    Flag {
        Write = "write",
        ReadOnly = "readonly",
        DenyOom = "denyoom",
        Admin = "admin",
        PubSub = "pubsub",
        NoScript = "noscript",
        Blocking = "blocking",
        Loading = "loading",
        Stale = "stale",
        SkipMonitor = "skip_monitor",
        SkipSlowlog = "skip_slowlog",
        Asking = "asking",
        Fast = "fast",
        NoAuth = "no_auth",
        NoMandatoryKeys = "no_mandatory_keys",
        NoAsyncLoading = "no_async_loading",
        NoMulti = "no_multi",
        AllowBusy = "allow_busy",
    }
}

named! {
    /// An ACL category.
    Category {
        Keyspace = "keyspace",
        Read = "read",
        Write = "write",
        Set = "set",
        SortedSet = "sortedset",
        List = "list",
        Hash = "hash",
        String = "string",
        Array = "array",
        Bitmap = "bitmap",
        HyperLogLog = "hyperloglog",
        Geo = "geo",
        Stream = "stream",
        Bloom = "bloom",
        PubSub = "pubsub",
        Admin = "admin",
        Fast = "fast",
        Slow = "slow",
        Blocking = "blocking",
        Dangerous = "dangerous",
        Connection = "connection",
        Transaction = "transaction",
        Scripting = "scripting",
    }
}

impl Category {
    /// The category of this name, in any letter case.
    pub fn named(name: &[u8]) -> Option<Self> {
        Self::ALL.iter().copied().find(|it| it.name().as_bytes().eq_ignore_ascii_case(name))
    }
}

/// What the server must know of a command beyond its flags. `COMMAND` does not print these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Property {
    /// It is no write, and yet may have effects that must reach replicas.
    MayReplicate,
    /// It blocks only if it is given `BLOCK`.
    BlocksOnRequest,
    /// It runs at once, even in a transaction.
    NeverQueued,
    /// It runs the transaction, so refusing it discards that.
    RunsTransaction,
    /// It uses no keys, and leaves the connection and the server as they were.
    ChangesNothing,
    /// It decides whether replies are sent, its own included.
    SetsReplyMode,
    /// It fails while writes are refused, to tell so.
    ReportsRefusal,
    /// It runs only where `enable-debug-command` allows.
    IsForDebugging,
    /// It may make as many bytes, or for a bitmap bits, as a number among its arguments says.
    GrowsByNumber,
    /// It may make as much as other keys hold. This one follows from its keys.
    GrowsByKeys,
}

/// Which arguments are channels that a user must be allowed. Leaving one is always allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channels {
    None,
    First,
    All,
    /// All of them, as patterns.
    Patterns,
}

/// Names the first of a request's options that reads keys by a pattern.
pub type OptionFinder = fn(&Args) -> Option<&'static str>;

/// A command's declaration. `R` says how it runs; the server has kinds of its own.
#[derive(Clone, Copy)]
pub struct Command<R = Run> {
    pub meta: Meta,
    /// None for a command that is nothing but its subcommands.
    pub run: Option<R>,
}

#[derive(Clone, Copy)]
pub struct Meta {
    /// In lower case. A subcommand's is `container|subcommand`.
    pub name: &'static str,
    pub arity: Arity,
    pub flags: &'static [Flag],
    pub properties: &'static [Property],
    /// Its categories beyond those that its flags imply, if they are not its family's.
    pub acl: Option<&'static [Category]>,
    pub keys: &'static [Keys],
    /// Finds the keys where `keys` can only approximate them.
    pub key_finder: Option<KeyFinder>,
    pub pattern_option: Option<OptionFinder>,
    pub channels: Channels,
    pub tips: &'static [&'static str],
    /// The Redis version that introduced it.
    pub since: &'static str,
    /// Its arguments: `key count:int [NX | XX] [LIMIT offset:int count:int] (field value)...`.
    /// Capitals are keywords, `[]` is optional, `()` groups, `|` is a choice and `...` repeats.
    /// The types are `int`, `float`, `pattern`, `time` and `key`, which an argument named `key` has already.
    pub syntax: &'static str,
    pub summary: &'static str,
}

impl<R: Copy> Command<R> {
    pub const fn new(name: &'static str, arity: Arity, run: R) -> Self {
        let mut command = Self::container(name);
        (command.meta.arity, command.run) = (arity, Some(run));
        command
    }

    /// A command that only has subcommands. Its `HELP` is made from their declarations.
    pub const fn container(name: &'static str) -> Self {
        let meta = Meta {
            name,
            arity: Arity::AtLeast(2),
            flags: &[],
            properties: &[],
            acl: None,
            keys: &[],
            key_finder: None,
            pattern_option: None,
            channels: Channels::None,
            tips: &[],
            since: "",
            syntax: "",
            summary: "",
        };
        Self { meta, run: None }
    }

    pub const fn flags(mut self, flags: &'static [Flag]) -> Self {
        self.meta.flags = flags;
        self
    }

    pub const fn properties(mut self, properties: &'static [Property]) -> Self {
        self.meta.properties = properties;
        self
    }

    pub const fn acl(mut self, categories: &'static [Category]) -> Self {
        self.meta.acl = Some(categories);
        self
    }

    pub const fn keys(mut self, keys: &'static [Keys]) -> Self {
        self.meta.keys = keys;
        self
    }

    pub const fn key_finder(mut self, finder: KeyFinder) -> Self {
        self.meta.key_finder = Some(finder);
        self
    }

    pub const fn pattern_option(mut self, finder: OptionFinder) -> Self {
        self.meta.pattern_option = Some(finder);
        self
    }

    pub const fn channels(mut self, channels: Channels) -> Self {
        self.meta.channels = channels;
        self
    }

    pub const fn tips(mut self, tips: &'static [&'static str]) -> Self {
        self.meta.tips = tips;
        self
    }

    pub const fn syntax(mut self, syntax: &'static str) -> Self {
        self.meta.syntax = syntax;
        self
    }

    pub const fn docs(mut self, since: &'static str, summary: &'static str) -> Self {
        (self.meta.since, self.meta.summary) = (since, summary);
        self
    }
}

/// Commands that are documented together.
pub struct Family<R: 'static = Run> {
    /// The group that `COMMAND DOCS` names.
    pub group: &'static str,
    pub acl: &'static [Category],
    pub commands: &'static [Command<R>],
}
