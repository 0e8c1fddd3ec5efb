//! Keyspace notifications: the channels that an event is published on, and what each of them is told.

use super::{Notices, Scope};
use crate::event::{Arrival, Event, EventClass};

impl Notices {
    #[inline]
    pub(crate) fn wants_events(&self) -> bool {
        !self.classes.is_empty()
    }

    /// Publishes a keyspace event, if its class is asked for.
    #[inline]
    pub(crate) fn event(&mut self, db: usize, key: &[u8], event: Event) {
        if self.wants_events() {
            self.publish(db, key, event);
        }
    }

    /// Names fields that the next event is about.
    #[inline]
    pub(crate) fn note_subkeys<'k>(&mut self, subkeys: impl IntoIterator<Item = &'k [u8]>) {
        if self.classes.intersects(EventClass::SUBKEY_CHANNELS) {
            self.subkeys.extend(subkeys.into_iter().map(Box::from));
        }
    }

    /// Publishes the event of a write, with those that tell what the key was before.
    pub(crate) fn publish_write(&mut self, db: usize, key: &[u8], event: Event, arrival: Arrival) {
        let subkeys = std::mem::take(&mut self.subkeys);
        let events: &[_] = match arrival {
            Arrival::New => &[Event::New, event],
            Arrival::Over { is_other_kind } if event.stores_whole_value() => match is_other_kind {
                true => &[Event::Overwritten, Event::TypeChanged, event],
                false => &[Event::Overwritten, event],
            },
            Arrival::Over { is_other_kind } if event.brings_whole_key() => match is_other_kind {
                true => &[event, Event::Overwritten, Event::TypeChanged],
                false => &[event, Event::Overwritten],
            },
            Arrival::Over { .. } | Arrival::Told => &[event],
        };
        events.iter().for_each(|&event| self.publish(db, key, event));
        if !subkeys.is_empty() && self.classes.intersects(event.class()) {
            self.publish_subkeys(db, key, event.name().as_bytes(), &subkeys);
        }
    }

    #[inline(never)]
    fn publish(&mut self, db: usize, key: &[u8], event: Event) {
        if self.classes.intersects(event.class()) {
            let name = event.name().as_bytes();
            self.send(EventClass::BY_KEY, "keyspace", db, &[key], &[name]);
            self.send(EventClass::BY_EVENT, "keyevent", db, &[name], &[key]);
        }
    }

    fn publish_subkeys(&mut self, db: usize, key: &[u8], name: &[u8], subkeys: &[Box<[u8]>]) {
        let with_length = |text: &[u8]| [text.len().to_string().as_bytes(), b":", text].concat();
        let list = subkeys.iter().map(|subkey| with_length(subkey)).collect::<Vec<_>>().join(&b',');
        self.send(EventClass::SUBKEYS_BY_KEY, "subkeyspace", db, &[key], &[name, b"|", &list]);
        let payload = [&with_length(key)[..], b"|", &list];
        self.send(EventClass::SUBKEYS_BY_EVENT, "subkeyevent", db, &[name], &payload);
        // A newline ends the key in these channels' names.
        if !key.contains(&b'\n') {
            for subkey in subkeys {
                let topic = [key, b"\n", subkey];
                self.send(EventClass::BY_SUBKEY, "subkeyspaceitem", db, &topic, &[name]);
            }
        }
        let topic = [name, b"|", key];
        self.send(EventClass::SUBKEYS_BY_BOTH, "subkeyspaceevent", db, &topic, &[&list]);
    }

    /// Sends to `__family@db__:topic`, if that family of channels is asked for.
    fn send(
        &mut self,
        class: EventClass,
        family: &str,
        db: usize,
        topic: &[&[u8]],
        payload: &[&[u8]],
    ) {
        if !self.classes.contains(class) {
            return;
        }
        let (mut text, mut number) = (std::mem::take(&mut self.scratch), itoa::Buffer::new());
        text.clear();
        for piece in ["__", family, "@", number.format(db), "__:"] {
            text.extend_from_slice(piece.as_bytes());
        }
        topic.iter().for_each(|piece| text.extend_from_slice(piece));
        let channel_len = text.len();
        payload.iter().for_each(|piece| text.extend_from_slice(piece));
        self.message(Scope::Channel, &text[..channel_len], &text[channel_len..]);
        self.scratch = text;
    }
}
