//! Redis Cluster, as state machines. The server moves their bytes and keeps their time.

mod routes;

pub use routes::{Endpoint, Owner, Routes};
