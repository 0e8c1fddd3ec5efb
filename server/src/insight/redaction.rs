//! A request as `SLOWLOG` and `MONITOR` may show it.
//!
//! It goes by the command's declared name and the places of arguments, so a request that is renamed,
//! malformed or refused gives away no more than a good one.

use tutti_core::resp::Args;

use crate::commands::Spec;
use crate::config::is_secret;

pub fn redacted<'a>(spec: &Spec, args: &Args<'a>) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let (name, args) = (spec.meta.name, *args);
    args.from(0).enumerate().map(move |(index, arg)| {
        let follows = |word, by| index >= by && args.is(index - by, word);
        let is_hidden = match name {
            "auth" => index >= 1,
            "hello" => follows("auth", 1) || follows("auth", 2),
            "migrate" => follows("auth", 1) || follows("auth2", 1) || follows("auth2", 2),
            "acl|setuser" | "acl|getuser" | "acl|deluser" => index >= 2,
            "config|set" => index >= 3 && is_secret(args.bytes(index - 1)),
            _ => false,
        };
        if is_hidden { b"(redacted)" } else { arg }
    })
}
