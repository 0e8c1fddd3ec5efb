//! Tests that talk to the server's binary through a real socket. `docs/testing.md` is the guide.

#[cfg(feature = "reference")]
mod differential;
mod harness;
mod protocol;
mod transcripts;
