//! What a batch leaves for the log, for replicas and for the cluster: its effects, put in order as it retires.

use std::ops::Range;

use tutti_core::Millis;
use tutti_core::keyspace::{Effects, Targets};
use tutti_core::replication::Stretch;
use tutti_core::resp::Rope;

use super::{Batch, KEEP_BYTES};
use crate::cluster;
use crate::server::now;

/// Between running and retiring.
#[derive(Default)]
pub(super) struct Record {
    logged: Option<(Millis, Rope)>,
    streamed: Option<Stretch>,
    messages: Option<Rope>,
}

/// What a batch's replies wait for.
#[derive(Clone, Copy, Default)]
pub struct Gate {
    /// The last record of the log that the batch can have seen the writes of.
    pub record: u64,
    /// Whether that is the batch's own.
    pub is_own: bool,
    /// Where its part of the stream ends, if it has one.
    pub offset: Option<u64>,
}

impl Batch {
    /// Notes steps that are atomic together, unless they are part of a transaction.
    #[inline]
    pub(super) fn note_whole(&mut self, steps: Range<usize>) {
        if self.rules.settings.reports_effects && self.transaction_start == usize::MAX {
            self.wholes.push(steps);
        }
    }

    /// Has the batch pass on the bytes of the master's commands that it has, which leave this database selected.
    pub fn forward(&mut self, bytes: Vec<u8>, db: u32) {
        self.record.streamed =
            Some(Stretch { bytes: bytes.into(), first_db: None, last_db: Some(db) });
    }

    /// Gathers the effects of lanes that have all run.
    pub(super) fn compose_record(&mut self) {
        let (mut used, joint) = (Vec::new(), self.joint_lane());
        for lane in self.parts.iter().copied().chain([joint]) {
            let effects = &mut self.lanes[lane].output().notices.effects;
            if !effects.is_empty() {
                used.push((lane, std::mem::take(effects)));
            }
        }
        if used.is_empty() {
            return;
        }
        let wholes = if self.is_alone { &[const { 0..usize::MAX }; 1][..] } else { &self.wholes };
        let lanes: Vec<_> = used.iter().map(|(_, effects)| effects).collect();
        let stitch = |target| Effects::stitch(&lanes, wholes, target);
        if self.rules.is_logging {
            self.record.logged = stitch(Targets::LOG).map(|stretch| (now(), stretch.bytes));
        }
        if self.rules.has_stream() {
            self.record.streamed = stitch(Targets::REPLICAS);
        }
        if self.rules.routes.is_some() {
            self.record.messages = stitch(Targets::CLUSTER).map(|stretch| stretch.bytes);
        }
        for (lane, mut effects) in used {
            effects.clear(KEEP_BYTES);
            self.lanes[lane].output().notices.effects = effects;
        }
    }

    /// Batches must call this in their order.
    pub(super) fn append_record(&mut self) {
        let (log, Record { logged, streamed, messages }) =
            (&self.server.persistence.log, std::mem::take(&mut self.record));
        let is_own = logged.is_some();
        let record = logged
            .map_or_else(|| log.last(), |(time, payload)| log.append(self.home, time, payload));
        let offset = streamed.map(|stretch| self.server.replication.append(stretch));
        messages.into_iter().for_each(|messages| cluster::forward(self.server, messages));
        self.gate = Gate { record, is_own, offset };
    }
}
