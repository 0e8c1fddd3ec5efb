//! The types of the settings that are more than a number, a switch or a path.

use std::fmt;

/// Declares enums whose variants each have a keyword, listed in the order of Redis's error messages.
macro_rules! keywords {
    ($($(#[$doc:meta])* $name:ident { $($variant:ident = $keyword:literal),+ $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum $name { $($variant),+ }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.pad(match self { $(Self::$variant => $keyword),+ })
            }
        }
    )*};
}

keywords! {
    /// What moves the workers' bytes.
    IoDriver { Auto = "auto", IoUring = "io_uring", Epoll = "epoll", Glommio = "glommio" }

    /// How much is logged, from most to least.
    LogLevel { Debug = "debug", Verbose = "verbose", Notice = "notice", Warning = "warning", Nothing = "nothing" }

    /// Which clients may do something dangerous.
    Permission { No = "no", Yes = "yes", Local = "local" }

    /// The channels that a new user may use.
    ChannelDefault { All = "allchannels", None = "resetchannels" }

    /// Whether a TLS client must show a certificate.
    ClientCertificates { No = "no", Yes = "yes", Optional = "optional" }

    /// The field of a client's certificate that names its user.
    CertificateUser { CommonName = "CN", Off = "off" }

    /// The service manager to tell that the server is ready.
    Supervisor { No = "no", Systemd = "systemd", Auto = "auto" }

    /// What a replica does when a command of its master's fails.
    OnFailedEffect { Ignore = "ignore", Panic = "panic", PanicOnReplicas = "panic-on-replicas" }

    /// How clients are told where a node is.
    PreferredEndpoint { Ip = "ip", Hostname = "hostname", Unknown = "unknown-endpoint" }

    /// Whether a node stops when it cannot write its file.
    SaveBehavior { Sync = "sync", BestEffort = "best-effort" }

    /// When the log is synced.
    AppendFsync { Everysec = "everysec", Always = "always", No = "no" }

    /// Which keys are evicted first.
    MaxmemoryPolicy {
        VolatileLru = "volatile-lru",
        VolatileLfu = "volatile-lfu",
        VolatileRandom = "volatile-random",
        VolatileTtl = "volatile-ttl",
        VolatileLrm = "volatile-lrm",
        AllkeysLru = "allkeys-lru",
        AllkeysLfu = "allkeys-lfu",
        AllkeysRandom = "allkeys-random",
        AllkeysLrm = "allkeys-lrm",
        Noeviction = "noeviction",
    }
}

impl Permission {
    /// Whether a client may; a local one is on loopback or a Unix socket.
    pub fn allows(self, client_is_local: bool) -> bool {
        self == Self::Yes || (self == Self::Local && client_is_local)
    }
}

impl MaxmemoryPolicy {
    /// Whether keys are ranked by their last write.
    pub fn is_lrm(self) -> bool {
        matches!(self, Self::VolatileLrm | Self::AllkeysLrm)
    }

    /// Whether keys are ranked by any record of their use.
    pub fn goes_by_usage(self) -> bool {
        !matches!(
            self,
            Self::VolatileRandom | Self::VolatileTtl | Self::AllkeysRandom | Self::Noeviction
        )
    }

    /// Whether keys are ranked by how often they are used, rather than how lately.
    pub fn is_lfu(self) -> bool {
        matches!(self, Self::VolatileLfu | Self::AllkeysLfu)
    }
}

/// Text that `Debug` does not show.
#[derive(Clone, PartialEq)]
pub struct Secret(pub Vec<u8>);

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("(redacted)")
    }
}

impl From<Vec<u8>> for Secret {
    fn from(text: Vec<u8>) -> Self {
        Self(text)
    }
}

impl From<Secret> for Vec<u8> {
    fn from(secret: Secret) -> Self {
        secret.0
    }
}

/// A line of a directive that adds to its earlier ones, and that only the table of commands can check.
#[derive(Clone, PartialEq)]
pub struct Statement {
    /// Those after the directive's name. They may be secrets.
    pub words: Vec<Vec<u8>>,
    pub place: String,
}

impl fmt::Debug for Statement {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.place)
    }
}

/// Where another server listens.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl Address {
    pub fn is(&self, other: &Self) -> bool {
        self.host.eq_ignore_ascii_case(&other.host) && self.port == other.port
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.host, self.port)
    }
}

/// Whether text can be a name or an address, and so cannot pass for another field or line where it is shown.
pub fn is_host(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b".:-_%".contains(&byte);
    (1..256).contains(&text.len()) && text.bytes().all(is_allowed)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SaveRule {
    pub seconds: u64,
    pub changes: u64,
}

/// `maxmemory-clients`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ClientsLimit {
    Bytes(usize),
    /// Of `maxmemory`.
    Percent(usize),
}

/// The limits on unsent replies, for each class of client.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct OutputLimits {
    pub normal: OutputLimit,
    pub replica: OutputLimit,
    pub pubsub: OutputLimit,
}

/// A client is closed at `hard_bytes`, or after `soft_seconds` at `soft_bytes`. Zero bytes is no limit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct OutputLimit {
    pub hard_bytes: usize,
    pub soft_bytes: usize,
    pub soft_seconds: u64,
}
