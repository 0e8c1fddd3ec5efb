//! The Lua that rows send.
//!
//! Invariant: a script that refuses its job returns nil, which fails the row, so no row can time
//! an early exit.

pub fn body(name: &str) -> &'static str {
    match name {
        "codecs" => include_str!("codecs.lua"),
        "exchange" => include_str!("exchange.lua"),
        "library" => include_str!("library.lua"),
        "lock" => include_str!("lock.lua"),
        "sale" => include_str!("sale.lua"),
        "swap" => include_str!("swap.lua"),
        "unlock" => include_str!("unlock.lua"),
        _ => panic!("{name} should be a known script"),
    }
}

/// The name by which `EVALSHA` knows a script.
pub fn digest(name: &str) -> String {
    sha1_smol::Sha1::from(body(name)).digest().to_string()
}
