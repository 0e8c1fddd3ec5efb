//! Counting calls and errors in plain memory, for one batch or one lane.

use std::collections::BTreeMap;

use crate::commands::Spec;

/// Scripts can make up codes, so there is a limit to how many are told apart, and to their length.
const MAX_CODES: usize = 128;
const MAX_CODE_BYTES: usize = 32;

#[derive(Clone, Copy, Default)]
pub struct Count {
    pub calls: u64,
    /// The steps of those calls beyond the first of each.
    pub further_steps: u64,
    pub failed: u64,
    pub rejected: u64,
    is_listed: bool,
}

#[derive(Default)]
pub struct Tally {
    /// By command.
    counts: Vec<Count>,
    /// The commands that have a count.
    listed: Vec<&'static Spec>,
    pub errors: Errors,
}

impl Tally {
    #[inline(always)]
    pub fn of(&mut self, spec: &'static Spec) -> &mut Count {
        if !self.counts.get(spec.id).is_some_and(|count| count.is_listed) {
            self.list(spec);
        }
        &mut self.counts[spec.id]
    }

    /// Counts another call of a command that has one.
    #[inline(always)]
    pub fn repeat(&mut self, spec: &Spec) {
        self.counts[spec.id].calls += 1;
    }

    /// In bytes.
    pub fn capacity(&self) -> usize {
        self.counts.capacity() * size_of::<Count>()
    }

    #[cold]
    fn list(&mut self, spec: &'static Spec) {
        self.counts.resize(self.counts.len().max(spec.id + 1), Count::default());
        self.counts[spec.id].is_listed = true;
        self.listed.push(spec);
    }

    #[inline]
    pub fn pop(&mut self) -> Option<(&'static Spec, Count)> {
        let spec = self.listed.pop()?;
        Some((spec, std::mem::take(&mut self.counts[spec.id])))
    }
}

/// Error replies, by their first word.
#[derive(Default)]
pub struct Errors {
    pub total: u64,
    pub by_code: BTreeMap<Box<[u8]>, u64>,
}

impl Errors {
    pub fn count(&mut self, message: &[u8]) {
        let head = &message[..message.len().min(MAX_CODE_BYTES)];
        let code = head.iter().position(|&byte| byte == b' ').map(|end| &head[..end]);
        // A code becomes part of a field's name, which must not pass for anything else.
        let is_word = |code: &&[u8]| {
            !code.is_empty() && code.iter().all(|&it| it.is_ascii_alphanumeric() || it == b'_')
        };
        self.total += 1;
        self.count_code(code.filter(is_word).unwrap_or(b"ERR"), 1);
    }

    pub fn add(&mut self, other: &Self) {
        self.total += other.total;
        other.by_code.iter().for_each(|(code, count)| self.count_code(code, *count));
    }

    fn count_code(&mut self, code: &[u8], count: u64) {
        if let Some(known) = self.by_code.get_mut(code) {
            *known += count;
        } else if self.by_code.len() < MAX_CODES {
            self.by_code.insert(code.into(), count);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_codes_count_as_err_and_made_up_ones_are_bounded() {
        let mut errors = Errors::default();
        for message in ["ERR x", "oneword", " x", "A:b\r\n x", "NOSCRIPT x y"] {
            errors.count(message.as_bytes());
        }
        assert_eq!(errors.by_code, [(b"ERR"[..].into(), 4), (b"NOSCRIPT"[..].into(), 1)].into());
        (0..1000).for_each(|code| errors.count(format!("{code} x").as_bytes()));
        assert_eq!((errors.total, errors.by_code.len()), (1005, MAX_CODES));
    }
}
