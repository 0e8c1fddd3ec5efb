//! One `redis.call` of a script, and whether the command's key specifications put keys only where it has
//! members of `KEYS`.

use crate::command::{Begin, Find, Keys, Registry, Run, Spec};
use crate::number::parse_int;

/// `PUBLISH` has no key specification, but its channel routes like a key.
const CHANNEL: &[Keys] = &[Keys::at(1, &[])];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Operand {
    Key,
    Literal(Box<[u8]>),
    /// The member of `ARGV` at this position, from 1.
    Argument(usize),
    Unknown,
}

impl Operand {
    /// Only names and counts are worth keeping.
    pub const MAX_LITERAL_BYTES: usize = 32;
}

/// What a last argument that can expand adds to those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tail {
    Nothing,
    /// One unknown value.
    One,
    /// Any number of members of `KEYS`.
    Keys,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site {
    /// From the command's name on.
    pub operands: Box<[Operand]>,
    pub tail: Tail,
}

impl Site {
    /// Whether the verdict can differ from call to call. Only a command's name is read from `ARGV`.
    pub fn depends_on_arguments(&self) -> bool {
        matches!(self.operands[..], [Operand::Argument(_), ..])
    }

    pub fn keeps_to_keys<'a, R: Copy>(
        &self,
        argument: impl Fn(usize) -> Option<&'a [u8]>,
        registry: &Registry<R>,
        as_data: impl Fn(R) -> Option<Run>,
    ) -> bool {
        let name = match self.operands.first() {
            Some(Operand::Argument(position)) => argument(*position),
            _ => self.literal(0),
        };
        let Some(spec) = name.and_then(|name| self.command(name, registry)) else { return false };
        let keys = match (spec.run.and_then(as_data), spec.meta.name) {
            (Some(Run::Keyed(_)), "publish") => CHANNEL,
            (Some(Run::Keyed(_) | Run::EachKey(..)), _) => {
                if let Some(index) = spec.only_key {
                    return self.is_key_or_absent(index);
                }
                if spec.meta.key_finder.is_some() {
                    return false;
                }
                spec.meta.keys
            }
            (_, "time") => &[],
            _ => return false,
        };
        keys.iter().all(|keys| self.covers(keys))
    }

    fn command<'r, R: Copy>(&self, name: &[u8], registry: &'r Registry<R>) -> Option<&'r Spec<R>> {
        let spec = registry.get(name)?;
        if spec.subcommands.is_empty() { Some(spec) } else { spec.subcommand(self.literal(1)?) }
    }

    fn literal(&self, index: usize) -> Option<&[u8]> {
        let Operand::Literal(bytes) = self.operands.get(index)? else { return None };
        Some(bytes)
    }

    /// How many arguments there are, if that is certain.
    fn len(&self) -> Option<usize> {
        match self.tail {
            Tail::Nothing => Some(self.operands.len()),
            Tail::One => Some(self.operands.len() + 1),
            Tail::Keys | Tail::Unknown => None,
        }
    }

    fn is_key_or_absent(&self, index: usize) -> bool {
        match self.operands.get(index) {
            Some(operand) => *operand == Operand::Key,
            None => self.tail == Tail::Keys || self.len().is_some_and(|len| index >= len),
        }
    }

    /// Whether every index at which `keys` could find a key has one.
    fn covers(&self, keys: &Keys) -> bool {
        let Begin::Index(start) = keys.begin else { return false };
        let (first, end, step) = match keys.find {
            Find::Range { last: last @ 0.., step, .. } => {
                (start, Some(start + last as usize + 1), step)
            }
            Find::Range { last, step, .. } => {
                (start, self.len().map(|len| len.saturating_add_signed(last + 1)), step)
            }
            Find::Counted { step } => {
                let count = self.literal(start).and_then(parse_int);
                let span = count.and_then(|count| usize::try_from(count).ok()?.checked_mul(step));
                (start + 1, span.and_then(|span| span.checked_add(start + 1)), step)
            }
            Find::Unknown => return false,
        };
        // The first index that lies in the tail stands for all the others there.
        let horizon = self.operands.len().max(first) + step;
        (first..end.unwrap_or(horizon).min(horizon))
            .step_by(step)
            .all(|index| self.is_key_or_absent(index))
    }
}
