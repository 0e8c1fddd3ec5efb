//! Cluster mode: this node's [`Member`], shared by the bus's thread and the `CLUSTER` commands.
//!
//! The member decides, and an exclusive step then **enacts** its duties: routes, a master, a hold on writes. The bus
//! only asks for that step, so it answers pings however busy the shards are.
//!
//! Invariant: whoever takes the file's text from the member holds the file's lock until it is on disk, and the bus
//! takes its actions under that lock. So nothing is sent that a crash could make this node forget.

mod bus;
mod channel;
mod file;
mod names;
pub mod requests;
pub mod routing;
mod settings;

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Instant;

pub use bus::start;
pub use file::FileError;
use file::NodesFile;
use rustls::ServerConfig;
pub use settings::bus_port;
use socket2::Socket;
use tutti_core::Millis;
use tutti_core::cluster::{self, Duties, LinkId, Member, NodeId, Progress};
use tutti_core::keyspace::Keyspace;
use tutti_core::resp::Rope;
use tutti_core::slot::Slot;

use crate::config::{Address, Config};
use crate::replication::{self, LinkState};
use crate::server::{Server, now};
use crate::{lock, process};

pub struct Cluster {
    /// Taken before `state`.
    file: Mutex<NodesFile>,
    state: Mutex<State>,
    mail: Mutex<Vec<Mail>>,
    waker: OnceLock<mio::Waker>,
    /// The time of day at the start. The member's clock runs on from it, and is not set with the system's.
    origin: (Millis, Instant),
    /// Links that were closed for `cluster-link-sendbuf-limit`.
    pub overflows: AtomicU64,
}

pub struct State {
    pub member: Member,
    /// The bytes that waited to be sent at the last tick, for each link that had any.
    pub backlogs: HashMap<LinkId, usize>,
    /// The master whose data this replica has, and when it last heard from it.
    synced: Option<(NodeId, Millis)>,
    enacted_revision: Option<u64>,
    held_until: Option<Millis>,
    /// An exclusive step is on its way.
    is_step_pending: bool,
}

/// What other threads have for the bus.
enum Mail {
    Accepted(Socket, Option<Arc<ServerConfig>>),
    /// `PUBLISH` and `SPUBLISH` commands.
    Published(Rope),
}

impl Cluster {
    /// Reads or creates this node's file, and brings `config` in line with it. None outside cluster mode.
    pub fn open(config: &mut Config) -> Result<Option<Self>, FileError> {
        if !config.cluster_enabled {
            return Ok(None);
        } else if config.replicaof.is_some() {
            return Err(FileError::ReplicaOf);
        }
        let (file, saved) = NodesFile::open(config)?;
        let mut member = Member::new(now(), settings::of(config), process::random_seed(), saved);
        member.unsaved_file().map(|text| file.write(&text)).transpose()?;
        let (topology, myself) = (member.topology(), member.topology().myself());
        tracing::info!("This is node {} of a cluster of {}", myself.id, topology.nodes().len());
        config.databases = 1;
        config.replicaof = myself.master().map(|id| master_address(&topology[id].address, config));
        Ok(Some(Self {
            file: Mutex::new(file),
            state: Mutex::new(State {
                member,
                backlogs: HashMap::new(),
                synced: None,
                enacted_revision: None,
                held_until: None,
                is_step_pending: false,
            }),
            mail: Mutex::default(),
            waker: OnceLock::new(),
            origin: (now(), Instant::now()),
            overflows: 0.into(),
        }))
    }

    pub fn now(&self) -> Millis {
        self.origin.0 + self.origin.1.elapsed().as_millis() as Millis
    }

    /// The state, with the member told how replication stands. The bus waits meanwhile.
    pub fn state(&self, server: &Server) -> MutexGuard<'_, State> {
        let mut state = lock(&self.state);
        state.observe(server);
        state
    }

    /// Changes the member, and has the change on disk and in force before it returns. Only an exclusive step may
    /// call this.
    pub fn change<T>(
        &'static self,
        server: &'static Server,
        db: &mut Keyspace,
        change: impl FnOnce(&mut Member, Millis) -> T,
    ) -> T {
        let result = change(&mut self.state(server).member, self.now());
        let file = lock(&self.file);
        let unsaved = lock(&self.state).member.unsaved_file();
        unsaved.inspect(|text| file.keep(server, text));
        drop(file);
        self.enact(server, db);
        self.wake();
        result
    }

    /// Writes the file, changed or not.
    pub fn save(&self) -> Result<(), FileError> {
        let file = lock(&self.file);
        let text = lock(&self.state).member.file();
        file.write(&text)
    }

    /// Takes a connection to the bus port.
    pub fn accept(&self, socket: Socket, tls: Option<Arc<ServerConfig>>) {
        self.post(Mail::Accepted(socket, tls));
    }

    pub fn reset_totals(&self) {
        lock(&self.state).member.reset_traffic();
        self.overflows.store(0, Relaxed);
    }

    fn post(&self, letter: Mail) {
        let mut mail = lock(&self.mail);
        mail.push(letter);
        if mail.len() == 1 {
            self.wake();
        }
    }

    fn wake(&self) {
        self.waker.get().map(mio::Waker::wake).transpose().expect("an eventfd has room");
    }

    /// Asks for an exclusive step, if the member's duties are not those in force.
    fn request_step(&'static self, server: &'static Server) {
        let mut state = lock(&self.state);
        let is_due = state.enacted_revision != Some(state.member.duties_revision());
        if is_due && !state.is_step_pending && !server.persistence.is_loading() {
            state.is_step_pending = true;
            drop(state);
            server.exclusively(move |db| {
                lock(&self.state).is_step_pending = false;
                self.enact(server, db);
            });
        }
    }

    fn enact(&'static self, server: &'static Server, db: &mut Keyspace) {
        // The keys of lost slots could not be deleted yet.
        if server.persistence.is_loading() {
            return;
        }
        let mut state = lock(&self.state);
        let Duties { routes, master, hold_writes_until, lost } = state.member.duties(self.now());
        state.enacted_revision = Some(state.member.duties_revision());
        let was_held_until = std::mem::replace(&mut state.held_until, hold_writes_until);
        drop(state);

        let rules = server.rules();
        if rules.routes.as_deref() != Some(&routes) {
            routing::adopt(server, db, routes);
        }
        routing::drop_slots(db, lost.iter());
        let master = master.map(|address| master_address(&address, &rules.config));
        if master != rules.config.replicaof {
            replication::set_master(server, master);
        }
        if hold_writes_until != was_held_until {
            let time_of_day = hold_writes_until.map_or(0, |until| now() + (until - self.now()));
            replication::hold_writes(server, time_of_day);
            // The offset is final only when this step's own effects are in the stream.
            hold_writes_until.inspect(|&until| {
                server.exclusively(move |_| {
                    self.state(server).member.writes_are_held(self.now(), until);
                    self.wake();
                })
            });
        }
    }
}

impl State {
    fn observe(&mut self, server: &Server) {
        let offset = server.replication.news().offset as i64;
        let topology = self.member.topology();
        let Some(master) = topology.myself().master() else {
            self.synced = None;
            return self.member.observe(Progress { offset, silence: None });
        };
        // Until the duties are enacted, the link may still be that to another master.
        let wanted = master_address(&topology[master].address, &server.rules().config);
        let standing = server.replication.link().filter(|link| link.master == wanted);
        let standing = standing.map(|link| link.standing()).unwrap_or_default();
        let heard_at = standing.changed_at.map(|changed_at| match standing.state {
            LinkState::Up => changed_at.max(standing.heard_at),
            _ => changed_at,
        });
        self.synced = heard_at.map(|at| (master, at)).or(self.synced).filter(|it| it.0 == master);
        // What is not this master's data must win no election, and attract no reads.
        let progress = self.synced.map(|(_, at)| Progress { offset, silence: Some(now() - at) });
        self.member.observe(progress.unwrap_or_default());
    }
}

fn master_address(address: &cluster::Address, config: &Config) -> Address {
    Address { host: address.host.clone(), port: address.client_port(config.tls_replication) }
}

/// Takes up this node's duties in the step that ends the first load.
pub fn begin(server: &'static Server, db: &mut Keyspace) {
    let Some(cluster) = &server.cluster else { return };
    cluster.enact(server, db);
    let slots_with_keys = Slot::all().filter(|&slot| db.count_keys_in_slot(slot) > 0).collect();
    cluster.change(server, db, |member, _| member.account_for(&slots_with_keys));
}

/// Follows a `CONFIG SET`, in its step.
pub fn reconfigure(server: &'static Server, db: &mut Keyspace) {
    let Some(cluster) = &server.cluster else { return };
    let settings = settings::of(&server.rules().config);
    cluster.change(server, db, |member, _| member.configure(settings));
}

/// Passes a batch's `PUBLISH` and `SPUBLISH` commands on to the other nodes. Batches call this in their order.
pub fn forward(server: &Server, commands: Rope) {
    server.cluster.as_ref().expect("only a node forwards").post(Mail::Published(commands));
}

/// As `INFO` and `HELLO` name it.
pub fn mode(config: &Config) -> &'static str {
    if config.cluster_enabled { "cluster" } else { "standalone" }
}
