//! The server: workers, I/O drivers, connections, routing and configuration.
