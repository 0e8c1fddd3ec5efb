//! The server: workers, I/O drivers, connections, routing and configuration.

pub mod config;
pub mod listen;
pub mod process;
