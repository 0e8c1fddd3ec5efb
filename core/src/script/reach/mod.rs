//! The proof that a call of a script touches only its `KEYS`, and so needs only their shards.
//!
//! A source is analysed once, when it is loaded: `tokens` and `syntax` parse it, and `flow` lists its calls
//! of commands. Each `site` is then held against the command table when a call is routed, because a
//! command's name may come from `ARGV`.
//!
//! Invariant: the proof is sound. Whatever it does not understand is not proven, which costs only speed.

mod flow;
mod site;
mod syntax;
#[cfg(test)]
mod tests;
mod tokens;

use std::sync::OnceLock;

use crate::command::{Registry, Run};
use crate::resp::Args;
use site::Site;

/// The index of the first key in `EVAL`, `EVALSHA` and `FCALL`.
const FIRST_KEY: usize = 3;
/// Bounds the work of routing a call.
const MAX_VARYING_SITES: usize = 16;

/// What a script or a function can touch. By default, anything.
#[derive(Clone, Debug, Default)]
pub struct Reach(Option<Calls>);

#[derive(Clone, Debug)]
struct Calls {
    min_keys: usize,
    /// The sites that name their command, and their verdict from the first routing on.
    fixed: Vec<Site>,
    fixed_verdict: OnceLock<bool>,
    varying: Vec<Site>,
}

impl Reach {
    /// The source may start with a shebang line.
    pub fn of_script(source: &[u8]) -> Self {
        Self(syntax::parse(source).and_then(|chunk| Calls::of(flow::of_script(&chunk)?)))
    }

    pub fn of_function(library_source: &[u8], function_name: &[u8]) -> Self {
        let chunk = syntax::parse(library_source);
        Self(chunk.and_then(|chunk| Calls::of(flow::of_function(&chunk, function_name)?)))
    }

    /// Whether the analysis followed all of it. It then changes no global, nor `redis`, `KEYS` or `ARGV`.
    pub fn is_known(&self) -> bool {
        self.0.is_some()
    }

    /// Whether `call`, an `EVAL` or the like with `key_count` keys, touches no other key or channel, and
    /// nothing of the server's but its clock.
    ///
    /// `as_data` says how a command runs if it is one of the keyspace's. It and `registry` must give the
    /// same answers each time.
    #[inline]
    pub fn keeps_to_keys<R: Copy>(
        &self,
        call: &Args,
        key_count: usize,
        registry: &Registry<R>,
        as_data: impl Fn(R) -> Option<Run>,
    ) -> bool {
        let Some(calls) = &self.0 else { return false };
        let argument = |position: usize| {
            call.get(position.checked_sub(1)?.checked_add(FIRST_KEY + key_count)?)
        };
        let all_keep = |sites: &[Site]| {
            sites.iter().all(|site| site.keeps_to_keys(argument, registry, &as_data))
        };
        key_count >= calls.min_keys
            && *calls.fixed_verdict.get_or_init(|| all_keep(&calls.fixed))
            && all_keep(&calls.varying)
    }
}

impl Calls {
    fn of(mut body: flow::Body) -> Option<Self> {
        body.sites.sort_unstable();
        body.sites.dedup();
        let (varying, fixed): (Vec<_>, _) =
            body.sites.into_iter().partition(Site::depends_on_arguments);
        let (min_keys, fixed_verdict) = (body.min_keys, OnceLock::new());
        (varying.len() <= MAX_VARYING_SITES).then_some(Self {
            min_keys,
            fixed,
            fixed_verdict,
            varying,
        })
    }
}
