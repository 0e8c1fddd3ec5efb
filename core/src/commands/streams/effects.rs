//! The effects of stream commands.
//!
//! When a consumer was last seen or active is no effect, as in Redis: a copy notes its own time.

use smallvec::SmallVec;

use super::*;
use crate::collections::stream::Trimmed;
use crate::keyspace::Reporter;

/// The options of an exact trim that takes the same entries off the front of a copy. Where an
/// approximate one stops depends on the nodes, which differ between servers.
pub fn trim_options(stream: &Stream, trimmed: &Trimmed) -> [Word<'static>; 2] {
    effect!["MAXLEN", (stream.log.len() + trimmed.gaps.len()) as i64]
}

pub fn report_trim(effects: &mut Reporter, key: &[u8], stream: &Stream, trimmed: &Trimmed) {
    effects.report(effect!["XTRIM", key].into_iter().chain(trim_options(stream, trimmed)));
    report_rest_of_trim(effects, key, stream, trimmed);
}

/// Reports what `DELREF` or `ACKED` did beyond [`trim_options`], since older servers have neither.
pub fn report_rest_of_trim(effects: &mut Reporter, key: &[u8], stream: &Stream, trimmed: &Trimmed) {
    let (Trimmed { released, gaps, .. }, log) = (trimmed, &stream.log);
    for (name, _) in stream.groups.iter().take_while(|_| !released.is_empty()) {
        let ids = released.iter().copied().map(Word::Id);
        effects.report_each(&effect!["XACK", key, name], ids, &[]);
    }
    let Some(&last_gap) = gaps.last() else { return };
    effects.report_each(&effect!["XDEL", key], gaps.iter().copied().map(Word::Id), &[]);
    if last_gap > log.max_deleted_id {
        // A trim does not count as a deletion. Only a repeated option sets this back to zero.
        let option = effect!["MAXDELETEDID", log.max_deleted_id];
        let options = std::iter::repeat_n(option, 1 + usize::from(log.max_deleted_id == Id::ZERO));
        effects.report(effect!["XSETID", key, log.last_id].into_iter().chain(options.flatten()));
    }
}

pub fn report_retention(effects: &mut Reporter, key: &[u8], retention: Retention) {
    let (seconds, tokens) = (i64::from(retention.seconds), i64::from(retention.tokens));
    effects.report(effect!["XCFGSET", key, "IDMP-DURATION", seconds, "IDMP-MAXSIZE", tokens]);
}

/// Follows the effect that creates a stream, whose copy takes its retention from another configuration.
pub fn report_unusual_retention(effects: &mut Reporter, key: &[u8], retention: Retention) {
    if retention != Retention::default_of(&Settings::default()) {
        report_retention(effects, key, retention);
    }
}

/// Lets `report` see the stream that a command changed.
#[inline(always)]
pub fn report_stream(db: &mut Keyspace, key: &[u8], report: impl FnOnce(&mut Reporter, &Stream)) {
    db.report_change(key, |mut effects, value| {
        report(&mut effects, value.and_then(|value| value.object()).expect("a stream was changed"));
    });
}

/// Reports those of `ids` that are gone from the pending lists of these groups, and from the stream.
pub fn report_deletions<'g>(
    effects: &mut Reporter,
    key: &[u8],
    groups: impl Iterator<Item = (&'g [u8], &'g Group)>,
    log: &Log,
    ids: impl Iterator<Item = Id> + Clone,
) {
    for (name, group) in groups {
        let settled = ids.clone().filter(|id| group.pending().get(id).is_none());
        effects.report_each(&effect!["XACK", key, name], settled.map(Word::Id), &[]);
    }
    let gone = ids.filter(|&id| log.get(id).is_none());
    effects.report_each(&effect!["XDEL", key], gone.map(Word::Id), &[]);
}

/// What a consumer did in its group.
#[derive(Default)]
pub struct Deeds {
    pub is_new: bool,
    /// The entries that it got, with their counts of deliveries. One without left the pending list.
    pub deliveries: SmallVec<[(Id, Option<i64>); 16]>,
    pub delivered_at: Millis,
    pub progress: Option<Progress>,
}

/// How a group's last delivered ID moved on.
pub enum Progress {
    Read { count: usize, last: Id, entries_read: Option<u64>, entries_added: u64 },
    Skipped { last: Id },
}

impl Deeds {
    #[inline(never)]
    pub fn report(&self, mut effects: Reporter, key: &[u8], group: &[u8], consumer: &[u8]) {
        if self.is_new {
            effects.report(effect!["XGROUP", "CREATECONSUMER", key, group, consumer]);
        }
        let claim = effect!["XCLAIM", key, group, consumer, 0];
        for alike in self.deliveries.chunk_by(|one, next| one.1 == next.1) {
            let (ids, at) = (alike.iter().map(|&(id, _)| Word::Id(id)), self.delivered_at);
            match alike[0].1 {
                Some(count) => {
                    let terms = effect!["TIME", at, "RETRYCOUNT", count, "FORCE", "JUSTID"];
                    effects.report_each(&claim, ids, &terms);
                }
                None => effects.report_each(&effect!["XACK", key, group], ids, &[]),
            }
        }
        match self.progress {
            None => {}
            // No entry has the ID zero, so nothing is claimed.
            Some(Progress::Skipped { last }) => {
                effects.report(claim.into_iter().chain(effect![Id::ZERO, "LASTID", last]));
            }
            Some(Progress::Read { count, last, entries_read, entries_added }) => {
                if entries_read <= Some(entries_added.min(i64::MAX as u64)) {
                    let read = entries_read.map_or(-1, |read| read as i64);
                    let setid = effect!["XGROUP", "SETID", key, group, last, "ENTRIESREAD", read];
                    effects.report(setid);
                } else {
                    // `SETID` would lower this count, which only `XSETID` can bring about.
                    let reader = effect!["XREADGROUP", "GROUP", group, consumer, "NOACK"];
                    let rest = effect!["COUNT", count as i64, "STREAMS", key, ">"];
                    effects.report(reader.into_iter().chain(rest));
                }
            }
        }
    }
}
