//! One plain connection, for loading data and for probing. It encodes as it goes, and never sleeps.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::rows::Data;
use crate::scanner::{Misses, Scanner};
use crate::template::Template;

/// How long a server may stay silent before its row fails.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub const LOAD_PIPELINE_BYTES: usize = 64 * 1024;

/// Opens a non-blocking connection on loopback.
pub fn connect(port: u16) -> Result<TcpStream> {
    let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port))
        .with_context(|| format!("cannot connect to port {port}"))?;
    socket.set_nodelay(true)?;
    socket.set_nonblocking(true)?;
    Ok(socket)
}

pub fn wait_until(what: &str, mut condition: impl FnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !condition()? {
        ensure!(start.elapsed() < 4 * PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

pub struct Client {
    socket: TcpStream,
    scanner: Scanner,
    replies_owed: usize,
    received: Vec<u8>,
}

impl Client {
    pub fn connect(port: u16) -> Result<Self> {
        let scanner = Scanner::new(Misses::Fail);
        Ok(Self { socket: connect(port)?, scanner, replies_owed: 0, received: Vec::new() })
    }

    /// For where no round trip is timed: it expects misses, and sleeps while it waits.
    pub fn connect_sleeping(port: u16) -> Result<Self> {
        let client = Self { scanner: Scanner::new(Misses::Expected), ..Self::connect(port)? };
        client.socket.set_nonblocking(false)?;
        client.socket.set_read_timeout(Some(PATIENCE))?;
        client.socket.set_write_timeout(Some(PATIENCE))?;
        Ok(client)
    }

    /// Returns the reply as it was on the wire.
    pub fn call(&mut self, command: &str) -> Result<&[u8]> {
        let mut request = Vec::new();
        Template::in_order(command, 1).encode_operation(&mut request);
        self.exchange(&request, 1)
    }

    /// Sends commands that are encoded already, and returns their replies as they were on the wire.
    pub fn exchange(&mut self, pipeline: &[u8], commands: usize) -> Result<&[u8]> {
        self.send(pipeline, commands)?;
        self.receive_until_owed(0)
    }

    pub fn info(&mut self, section: &str, field: &str) -> Result<String> {
        let report = String::from_utf8_lossy(self.call(&format!("INFO {section}"))?);
        let value = report.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        Ok(value.with_context(|| format!("INFO has no {field}"))?.to_owned())
    }

    pub fn number(&mut self, section: &str, field: &str) -> Result<u64> {
        Ok(self.info(section, field)?.parse()?)
    }

    /// Waits for a message that no command asked for.
    pub fn receive_push(&mut self) -> Result<&[u8]> {
        self.replies_owed += 1;
        self.receive_until_owed(0)
    }

    pub fn into_socket(self) -> TcpStream {
        self.socket
    }

    pub fn load(&mut self, data: &Data) -> Result<()> {
        for &(times, operation) in data.fill {
            let mut template = Template::in_order(operation, data.size);
            self.repeat(&mut template, times, LOAD_PIPELINE_BYTES, || Ok(()))
                .with_context(|| format!("cannot load {operation}"))?;
        }
        Ok(())
    }

    /// Sends an operation many times, and calls `meanwhile` after sending each pipeline.
    pub fn repeat(
        &mut self,
        template: &mut Template,
        mut times: usize,
        pipeline_bytes: usize,
        mut meanwhile: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        let mut pipeline = Vec::new();
        while times > 0 {
            pipeline.clear();
            let mut commands = 0;
            while times > 0 && pipeline.len() < pipeline_bytes {
                template.encode_operation(&mut pipeline);
                commands += template.commands();
                times -= 1;
            }
            self.send(&pipeline, commands)?;
            meanwhile()?;
            // The server works on this pipeline while the next one is encoded.
            self.receive_until_owed(commands)?;
        }
        self.receive_until_owed(0).map(drop)
    }

    fn send(&mut self, mut pipeline: &[u8], commands: usize) -> Result<()> {
        self.replies_owed += commands;
        while !pipeline.is_empty() {
            pipeline = &pipeline[transfer(|| self.socket.write(pipeline))?..];
        }
        Ok(())
    }

    fn receive_until_owed(&mut self, replies: usize) -> Result<&[u8]> {
        let mut buffer = [0; 4096];
        self.received.clear();
        while self.replies_owed > replies {
            let length = transfer(|| self.socket.read(&mut buffer))?;
            let arrived = self.scanner.scan(&buffer[..length])?;
            self.replies_owed = self.replies_owed.saturating_sub(arrived);
            self.received.extend_from_slice(&buffer[..length]);
        }
        Ok(&self.received)
    }
}

/// Retries a read or a write until it moves some bytes.
fn transfer(mut attempt: impl FnMut() -> io::Result<usize>) -> Result<usize> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => std::thread::yield_now(),
            Ok(0) => bail!("the server closed a connection"),
            moved => return Ok(moved?),
        }
        ensure!(start.elapsed() < PATIENCE, "the server stopped replying");
    }
}
