//! Starts servers, and reads what they use from `/proc`.
//!
//! Invariant: no server outlives the benchmark, however that ends.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Signal, set_parent_process_death_signal};
use rustix::thread::sched_setaffinity;
use tempfile::TempDir;

use crate::client::{Client, PATIENCE, wait_until};
use crate::cores::{Cpus, set_of};

/// A way to start a server, and its column in the report.
#[derive(Clone)]
pub struct Contender {
    pub name: &'static str,
    /// An absolute path, because the server starts in a folder of its own.
    pub program: PathBuf,
    pub args: Vec<String>,
    /// Whether it runs in cluster mode, as the owner of every slot.
    pub is_cluster: bool,
}

impl Contender {
    pub fn new(name: &'static str, program: PathBuf) -> Result<Self> {
        let program = fs::canonicalize(&program)
            .with_context(|| format!("cannot find {name} at {}", program.display()))?;
        Ok(Self { name, program, args: Vec::new(), is_cluster: false })
    }

    pub fn with(mut self, directive: &str, value: impl ToString) -> Self {
        self.args.extend([format!("--{directive}"), value.to_string()]);
        self
    }

    pub fn version(&self) -> Result<String> {
        let output = Command::new(&self.program).arg("--version").output()?;
        Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    }
}

pub struct Server {
    pub endpoint: Endpoint,
    command: Command,
    child: Child,
    folder: TempDir,
}

impl Server {
    /// Call it from the main thread: the kernel kills the server when the calling thread ends.
    pub fn start(contender: &Contender, cpus: Cpus) -> Result<Self> {
        let folder = TempDir::with_prefix("tutti-bench-")?;
        let log = File::create(folder.path().join("log"))?;
        let port = free_port()?;
        let mut command = Command::new(&contender.program);
        command
            .args(["--bind", "127.0.0.1", "--port", &port.to_string()])
            .args(["--save", "", "--appendonly", "no"])
            .arg("--unixsocket")
            .arg(folder.path().join("socket"))
            .args(&contender.args)
            .current_dir(&folder)
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log);
        if contender.is_cluster {
            // The default, 10,000 above the port, may be taken or out of range.
            command.args(["--cluster-enabled", "yes", "--cluster-port", &free_port()?.to_string()]);
        }
        confine(&mut command, cpus);
        let child = command.spawn().context("cannot start the server")?;
        let mut server =
            Self { endpoint: Endpoint { port, pid: Some(child.id()) }, command, child, folder };
        server.await_service()?;
        if contender.is_cluster {
            own_every_slot(&mut Client::connect_sleeping(port)?)?;
        }
        Ok(server)
    }

    /// Saves, ends the process, and times how long a new one takes to serve.
    pub fn restart(&mut self) -> Result<Duration> {
        Client::connect(self.endpoint.port)?.call("SAVE")?;
        self.child.kill()?;
        self.child.wait()?;
        // The kernel closes a ring's sockets some time after its process.
        thread::sleep(Duration::from_millis(200));
        let start = Instant::now();
        self.child = self.command.spawn()?;
        self.endpoint.pid = Some(self.child.id());
        self.await_service().map(|()| start.elapsed())
    }

    fn await_service(&mut self) -> Result<()> {
        let (start, port) = (Instant::now(), self.endpoint.port);
        while Client::connect(port).and_then(|mut client| client.call("PING").map(drop)).is_err() {
            self.check_alive()?;
            ensure!(start.elapsed() < PATIENCE, "the server does not answer PING");
            thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    }

    /// Fails with the end of the server's log if it has exited.
    pub fn check_alive(&mut self) -> Result<()> {
        let Some(status) = self.child.try_wait()? else { return Ok(()) };
        let log = fs::read(self.folder.path().join("log"))?;
        let tail = log[log.len().saturating_sub(400)..].trim_ascii();
        bail!("the server ended ({status}) after logging: {}", tail.escape_ascii())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // These fail only if it has already ended.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}

fn own_every_slot(node: &mut Client) -> Result<()> {
    node.call("CLUSTER ADDSLOTSRANGE 0 16383")?;
    wait_until("the cluster is up", || {
        Ok(String::from_utf8_lossy(node.call("CLUSTER INFO")?).contains("cluster_state:ok"))
    })
}

/// Pins every thread that the process will have, and ties its life to ours.
#[allow(unsafe_code)]
pub fn confine(command: &mut Command, cpus: Cpus) {
    let cores = cpus.as_deref().map(set_of);
    let in_child = move || {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        Ok(cores.map_or(Ok(()), |cores| sched_setaffinity(None, &cores))?)
    };
    // SAFETY: the closure makes two system calls and neither allocates nor locks, so it may run
    // between fork and exec.
    unsafe { command.pre_exec(in_child) };
}

/// A running server on loopback, whoever started it.
#[derive(Clone, Copy)]
pub struct Endpoint {
    pub port: u16,
    pub pid: Option<u32>,
}

impl Endpoint {
    /// The time that all its threads have spent on a core, in the kernel too.
    pub fn cpu_time(self) -> Result<Duration> {
        // The kernel brings a thread's count up to date when it goes to sleep.
        thread::sleep(Duration::from_millis(2));
        let mut nanos = 0;
        for task in fs::read_dir(self.proc_path("task")?)? {
            // A thread may have ended meanwhile.
            nanos += fs::read_to_string(task?.path().join("schedstat"))
                .map_or(Ok(0), |it| first_number(&it))?;
        }
        Ok(Duration::from_nanos(nanos))
    }

    pub fn start_cpu_clock(self) -> Result<CpuClock> {
        Ok(CpuClock { server: self, start: self.pid.map(|_| self.cpu_time()).transpose()? })
    }

    pub fn resident_bytes(self) -> Result<u64> {
        // Unlike the counter in `status`, this one is exact.
        let memory = fs::read_to_string(self.proc_path("smaps_rollup")?)?;
        Ok(first_number(memory.split_once("\nRss:").context("no Rss in smaps_rollup")?.1)? * 1024)
    }

    /// The most that was ever resident.
    pub fn peak_resident_bytes(self) -> Result<u64> {
        let status = fs::read_to_string(self.proc_path("status")?)?;
        Ok(first_number(status.split_once("\nVmHWM:").context("no VmHWM in status")?.1)? * 1024)
    }

    /// The memory of the process and its children together, counting what they share once.
    pub fn family_bytes(self) -> Result<u64> {
        let own = self.pid.context("this row needs --pid")?.to_string();
        let children = fs::read_to_string(self.proc_path(&format!("task/{own}/children"))?)?;
        let share = |pid: &str| {
            let memory = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
            first_number(memory.split_once("\nPss:")?.1).ok()
        };
        // A child may have ended meanwhile.
        Ok(children.split_whitespace().chain([&*own]).filter_map(share).sum::<u64>() * 1024)
    }

    fn proc_path(self, name: &str) -> Result<String> {
        Ok(format!("/proc/{}/{name}", self.pid.context("this row needs --pid")?))
    }
}

/// A server's CPU time from some moment on, if its process is known.
pub struct CpuClock {
    server: Endpoint,
    start: Option<Duration>,
}

impl CpuClock {
    pub fn seconds_per(&self, operations: usize) -> Result<Option<f64>> {
        let Some(start) = self.start else { return Ok(None) };
        Ok(Some(self.server.cpu_time()?.saturating_sub(start).as_secs_f64() / operations as f64))
    }
}

fn first_number(text: &str) -> Result<u64> {
    Ok(text.split_whitespace().next().unwrap_or_default().parse()?)
}
