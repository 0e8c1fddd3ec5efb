//! A server process for one test: in a folder of its own, on a loopback port of its own, killed when dropped.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::{env, thread};

use rustix::process::Pid;
use socket2::{Domain, Socket, Type};
use tempfile::{NamedTempFile, TempDir};

use super::{Client, Value, child, wait_until};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Program {
    Tutti {
        shards: usize,
    },
    Redis,
    #[cfg(feature = "reference")]
    Valkey,
    /// Redis 7.0, the oldest that tutti replicates with.
    #[cfg(feature = "reference")]
    Redis7,
}

impl Program {
    /// tutti, unless `TUTTI_TEST_SERVER=redis` asks to check the tests themselves against real Redis.
    pub fn under_test(shards: usize) -> Self {
        match env::var("TUTTI_TEST_SERVER").as_deref() {
            Err(_) | Ok("tutti") => Self::Tutti { shards },
            Ok("redis") => Self::Redis,
            Ok(other) => panic!("TUTTI_TEST_SERVER must be `tutti` or `redis`, not `{other}`"),
        }
    }

    pub fn path(self) -> PathBuf {
        match self {
            Self::Tutti { .. } => env::var_os("TUTTI_BINARY")
                .map_or_else(|| env!("CARGO_BIN_EXE_tutti-server").into(), PathBuf::from),
            Self::Redis => redis_tool("redis-server"),
            #[cfg(feature = "reference")]
            Self::Valkey => reference_tool("valkey", "valkey-server"),
            #[cfg(feature = "reference")]
            Self::Redis7 => reference_tool("redis-7", "redis-server"),
        }
    }

    fn default_options(self) -> Vec<(&'static str, String)> {
        match self {
            Self::Tutti { shards } => vec![
                ("--save", String::new()),
                ("--shards", shards.to_string()),
                ("--io-driver", env::var("TUTTI_IO_DRIVER").unwrap_or_else(|_| "auto".into())),
            ],
            _ => vec![("--save", String::new())],
        }
    }
}

/// The path of one of real Redis's programs, where `tests/references` installs them.
pub fn redis_tool(name: &str) -> PathBuf {
    reference_tool("redis", name)
}

fn reference_tool(server: &str, name: &str) -> PathBuf {
    let default = || env::home_dir().expect("HOME or TUTTI_CACHE is set").join(".cache/tutti");
    let path = env::var_os("TUTTI_CACHE")
        .map_or_else(default, PathBuf::from)
        .join(format!("{server}/bin/{name}"));
    assert!(path.exists(), "{} is missing: run tests/references", path.display());
    path
}

/// A loopback port, bound with `SO_REUSEADDR` but not listening: the kernel gives it to nobody who asks for a
/// free one, yet a server can listen on it. So there is no moment at which another test could take it.
pub struct Port(Socket);

impl Port {
    pub fn reserve() -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.set_reuse_address(true).unwrap();
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into()).unwrap();
        Self(socket)
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap().as_socket().unwrap()
    }

    pub fn number(&self) -> String {
        self.address().port().to_string()
    }
}

/// A working directory that can outlive a server. It is removed with its last clone.
#[derive(Clone)]
pub struct Folder(Arc<TempDir>);

impl Folder {
    pub fn new() -> Self {
        Self(Arc::new(TempDir::with_prefix("tutti-test-").unwrap()))
    }
}

impl Deref for Folder {
    type Target = Path;

    fn deref(&self) -> &Path {
        self.0.path()
    }
}

impl AsRef<Path> for Folder {
    fn as_ref(&self) -> &Path {
        self
    }
}

pub struct Server {
    process: Child,
    log: NamedTempFile,
    folder: Folder,
    port: Port,
}

impl Server {
    /// Starts the program under test, with `args` such as `["--maxclients", "2"]`, and waits until it serves.
    pub fn start(shards: usize, args: &[&str]) -> Self {
        Self::start_in(&Folder::new(), shards, args)
    }

    /// The same, among the files that a test or another server has put in `folder`.
    pub fn start_in(folder: &Folder, shards: usize, args: &[&str]) -> Self {
        Self::spawn_in(folder, Program::under_test(shards), args, |_| {}).ready()
    }

    /// Ends the server as `kill -9` does, unless it has exited, and starts another in its folder.
    pub fn restart(self, shards: usize, args: &[&str]) -> Self {
        Self::start_in(&self.kill(), shards, args)
    }

    /// Ends the server as `kill -9` does, unless it has exited, and keeps its folder.
    pub fn kill(self) -> Folder {
        self.folder.clone()
    }

    /// Starts `program` without waiting for it. It lives no longer than the calling thread.
    pub fn spawn(program: Program, args: &[&str], prepare: impl FnOnce(&mut Command)) -> Self {
        Self::spawn_in(&Folder::new(), program, args, prepare)
    }

    pub fn spawn_in(
        folder: &Folder,
        program: Program,
        args: &[&str],
        prepare: impl FnOnce(&mut Command),
    ) -> Self {
        let port = Port::reserve();
        let log = NamedTempFile::with_prefix("tutti-test-log-").unwrap();
        let process = launch((folder, &port, &log), program, args, prepare);
        Self { process, log, folder: folder.clone(), port }
    }

    /// Ends the server as `kill -9` does, unless it has exited. Its port stays reserved.
    pub fn crash(&mut self) {
        // These fail only if the process is gone already.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }

    /// The same, and starts `program` in its folder and on its port, where other servers look for it.
    pub fn relaunch(mut self, program: Program, args: &[&str]) -> Self {
        self.crash();
        self.process = launch((&self.folder, &self.port, &self.log), program, args, |_| {});
        self.ready()
    }

    /// Waits until the server answers, and has let go of the connection that asked.
    pub fn ready(mut self) -> Self {
        wait_until("the server answers", || {
            if let Some(status) = self.process.try_wait().unwrap() {
                panic!("the server ended before it served: {status}");
            }
            Client::connect(self.address()).is_ok_and(|mut probe| {
                let loading = matches!(probe.call(&["PING"]), Value::Error(text) if text.starts_with(b"LOADING"));
                probe.finish().is_ok() && !loading
            })
        });
        self
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    #[track_caller]
    pub fn client(&self) -> Client {
        Client::connect(self.address()).expect("the server accepts connections")
    }

    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.process)
    }

    /// The server's working directory.
    pub fn folder(&self) -> &Folder {
        &self.folder
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        wait_until("the server exits", || self.process.try_wait().unwrap().is_some());
        self.process.wait().unwrap()
    }

    /// All that the server has written to its standard output and error.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into_owned()
    }
}

fn launch(
    (folder, port, log): (&Folder, &Port, &NamedTempFile),
    program: Program,
    args: &[&str],
    prepare: impl FnOnce(&mut Command),
) -> Child {
    let output = || log.as_file().try_clone().unwrap();
    let mut command = Command::new(program.path());
    command.current_dir(folder).args(args);
    command.stdin(Stdio::null()).stdout(output()).stderr(output());
    let address = [("--bind", "127.0.0.1".into()), ("--port", port.number())];
    for (option, value) in address.into_iter().chain(program.default_options()) {
        if !args.contains(&option) {
            command.args([option, &value]);
        }
    }
    child::die_with_this_thread(&mut command);
    prepare(&mut command);
    command.spawn().unwrap()
}

impl Drop for Server {
    fn drop(&mut self) {
        self.crash();
        if thread::panicking() {
            eprintln!("--- log of the server at {} ---\n{}", self.address(), self.log());
        }
    }
}
