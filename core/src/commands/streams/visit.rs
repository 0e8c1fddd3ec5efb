//! A consumer at work in its group. What it does to the pending list is noted, to become effects.

use super::effects::Deeds;
use super::*;
use crate::collections::stream::Name;

pub struct Visit<'g> {
    pub group: &'g mut Group,
    pub consumer: Name,
    is_new: bool,
    pub now: Millis,
    /// None if nobody wants effects.
    pub deeds: Option<&'g mut Deeds>,
}

impl<'g> Visit<'g> {
    pub fn new(
        group: &'g mut Group,
        consumer: &[u8],
        now: Millis,
        mut deeds: Option<&'g mut Deeds>,
    ) -> Self {
        let (consumer, is_new) = group.greet(consumer, now);
        if let Some(deeds) = &mut deeds {
            (deeds.is_new, deeds.delivered_at) = (is_new, now);
        }
        Self { group, consumer, is_new, now, deeds }
    }

    /// Makes an entry pending for the consumer. All those of one visit have the same time.
    #[inline]
    pub fn deliver(&mut self, id: Id, at: Millis, count: i64) {
        self.group.assign(id, Some(&self.consumer), at, count);
        if let Some(deeds) = &mut self.deeds {
            deeds.deliveries.push((id, Some(count)));
            deeds.delivered_at = at;
        }
    }

    /// Takes an entry off the pending list, and tells whether it was there.
    pub fn drop_pending(&mut self, id: Id) -> bool {
        let was_pending = self.group.acknowledge(id);
        if was_pending && let Some(deeds) = &mut self.deeds {
            deeds.deliveries.push((id, None));
        }
        was_pending
    }

    pub fn note_activity(&mut self) {
        self.group.note_activity(&self.consumer, self.now);
    }

    pub fn outcome(&self, is_changed: bool) -> Outcome {
        match self.is_new {
            true => Outcome::Changed(Event::XGroupCreateConsumer),
            false => Outcome::quiet(is_changed),
        }
    }
}

/// Runs a consumer's visit to the stream of `key`, and reports what it did there.
#[inline]
pub fn reporting_deeds(
    db: &mut Keyspace,
    [key, group, consumer]: [&[u8]; 3],
    visit: impl FnOnce(&mut Keyspace, Option<&mut Deeds>) -> Result,
) -> Result {
    let mut deeds = db.effects().map(|_| Deeds::default());
    visit(db, deeds.as_mut())?;
    if let Some(deeds) = &deeds
        && let Some(effects) = db.effects()
    {
        deeds.report(effects, key, group, consumer);
    }
    Ok(())
}
