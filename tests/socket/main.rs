//! Tests through a real socket.
