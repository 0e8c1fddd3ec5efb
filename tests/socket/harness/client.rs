//! A blocking client for RESP2 and RESP3. Every read and write has a time-out, so a hang fails its test.

use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::net::Shutdown;

use socket2::{SockAddr, Socket, Type};

use super::{PATIENCE, Value};

/// A command as clients send it: an array of bulk strings.
pub fn encode(command: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut bytes = format!("*{}\r\n", command.len()).into_bytes();
    for argument in command.iter().map(AsRef::as_ref) {
        bytes.extend_from_slice(format!("${}\r\n", argument.len()).as_bytes());
        bytes.extend_from_slice(argument);
        bytes.extend_from_slice(b"\r\n");
    }
    bytes
}

pub struct Client {
    stream: BufReader<Socket>,
}

impl Client {
    pub fn connect(address: impl Into<SockAddr>) -> io::Result<Self> {
        let address = address.into();
        let socket = Socket::new(address.domain(), Type::STREAM, None)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_write_timeout(Some(PATIENCE))?;
        if !address.is_unix() {
            socket.set_tcp_nodelay(true)?;
        }
        socket.connect(&address)?;
        Ok(Self { stream: BufReader::new(socket) })
    }

    pub fn try_send_bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.get_mut().write_all(bytes)
    }

    /// The next reply, or `None` if the server has closed the connection.
    pub fn try_read(&mut self) -> io::Result<Option<Value>> {
        match self.stream.fill_buf() {
            Ok([]) => Ok(None),
            Ok(_) => Value::read(&mut self.stream).map(Some),
            Err(error) if error.kind() == ErrorKind::ConnectionReset => Ok(None),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                Err(io::Error::other("no reply came in time"))
            }
            Err(error) => Err(error),
        }
    }

    #[track_caller]
    pub fn send_bytes(&mut self, bytes: &[u8]) {
        self.try_send_bytes(bytes).expect("the server takes the request");
    }

    #[track_caller]
    pub fn read(&mut self) -> Value {
        self.try_read().expect("the server replies").expect("the connection stays open")
    }

    #[track_caller]
    pub fn call(&mut self, command: &[impl AsRef<[u8]>]) -> Value {
        self.send_bytes(&encode(command));
        self.read()
    }

    /// Closes the sending half, and returns the replies that come before the server closes the other.
    pub fn finish(mut self) -> io::Result<Vec<Value>> {
        match self.stream.get_ref().shutdown(Shutdown::Write) {
            Err(error) if error.kind() != ErrorKind::NotConnected => Err(error),
            _ => std::iter::from_fn(|| self.try_read().transpose()).collect(),
        }
    }
}
