//! The wire protocol: however requests are cut up or malformed, and however slowly replies are read.

use crate::harness::{Server, Value, encode};

#[test]
fn a_half_closed_connection_gets_its_replies() {
    let server = Server::start(4, &[]);
    let mut client = server.client();
    client.send_bytes(&encode(&["SET", "k", "v"]));
    assert_eq!(client.finish().unwrap(), [Value::ok()]);
}
