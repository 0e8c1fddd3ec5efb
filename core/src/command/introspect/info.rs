//! `COMMAND INFO`: what clients and proxies need to know to route a command.

use super::{requested, status_set, text_field};
use crate::Result;
use crate::command::{Access, Arity, Begin, Find, Flag, Keys, Registry, Spec};
use crate::resp::{Args, Reply};

/// `COMMAND` on its own.
pub fn all<R: Copy>(registry: &Registry<R>, _: &Args, reply: &mut Reply) -> Result {
    describe_all(registry.specs(), reply);
    Ok(())
}

/// `COMMAND INFO`
pub fn info<R: Copy>(registry: &Registry<R>, args: &Args, reply: &mut Reply) -> Result {
    let specs = requested(registry, args);
    reply.array(specs.len());
    for spec in specs {
        match spec {
            Some(spec) => describe(spec, reply),
            None => reply.null(),
        }
    }
    Ok(())
}

fn describe_all<R>(specs: &[Spec<R>], reply: &mut Reply) {
    // Redis sends no subcommands as a set, and some as an array.
    if specs.is_empty() {
        reply.set(0)
    } else {
        reply.array(specs.len())
    }
    specs.iter().for_each(|spec| describe(spec, reply));
}

fn describe<R>(spec: &Spec<R>, reply: &mut Reply) {
    let meta = &spec.meta;
    let range = KeyRange::of(meta.keys);
    reply.array(10);
    reply.bulk(meta.name);
    reply.int(match meta.arity {
        Arity::Exactly(len) => len as i64,
        Arity::AtLeast(len) => -(len as i64),
    });
    let flags = Flag::ALL.iter().flat_map(|&flag| {
        let movable = (flag == Flag::AllowBusy && range.is_partial).then_some("movablekeys");
        movable.into_iter().chain(spec.has(flag).then_some(flag.name()))
    });
    status_set(flags, reply);
    [range.first, range.last, range.step].into_iter().for_each(|number| reply.int(number));
    status_set(spec.categories.iter().map(|category| format!("@{}", category.name())), reply);
    reply.set(meta.tips.len());
    meta.tips.iter().for_each(|tip| reply.bulk(tip));
    reply.set(meta.keys.len());
    meta.keys.iter().for_each(|keys| describe_keys(keys, reply));
    describe_all(&spec.subcommands, reply);
}

/// The first key, last key and step, which is all that clients from before key specifications read.
#[derive(Default)]
struct KeyRange {
    first: i64,
    /// Counted from the end if negative.
    last: i64,
    step: i64,
    /// Whether there are keys that it leaves out.
    is_partial: bool,
}

impl KeyRange {
    fn of(specs: &[Keys]) -> Self {
        let mut range = Self::default();
        for keys in specs {
            range.is_partial |= !range.extend(keys) || keys.access.contains(&Access::Incomplete);
        }
        range
    }

    /// Takes in `keys` if they start the range or continue it.
    fn extend(&mut self, keys: &Keys) -> bool {
        let (Begin::Index(first), Find::Range { last, step, .. }) = (keys.begin, keys.find) else {
            return false;
        };
        let (first, last, step) = (first as i64, last as i64, step as i64);
        if self.first == 0 {
            (self.first, self.step) = (first, step);
        } else if first != self.last + 1 || step != 1 {
            return false;
        }
        self.last = if last < 0 { last } else { first + last };
        true
    }
}

fn describe_keys(keys: &Keys, reply: &mut Reply) {
    reply.map(3);
    reply.bulk("flags");
    describe_access(keys.access, reply);
    reply.bulk("begin_search");
    match keys.begin {
        Begin::Index(index) => search_step("index", None, &[("index", index as i64)], reply),
        Begin::Keyword(word, from) => {
            search_step("keyword", Some(word), &[("startfrom", from as i64)], reply);
        }
        Begin::LastKeyword(word, from_end) => {
            search_step("keyword", Some(word), &[("startfrom", -(from_end as i64))], reply);
        }
        Begin::Unknown => search_step("unknown", None, &[], reply),
    }
    reply.bulk("find_keys");
    match keys.find {
        Find::Range { last, step, limit } => {
            let spec =
                [("lastkey", last as i64), ("keystep", step as i64), ("limit", limit as i64)];
            search_step("range", None, &spec, reply);
        }
        Find::Counted { step } => {
            let spec = [("keynumidx", 0), ("firstkey", 1), ("keystep", step as i64)];
            search_step("keynum", None, &spec, reply);
        }
        Find::Unknown => search_step("unknown", None, &[], reply),
    }
}

pub(super) fn describe_access(access: &[Access], reply: &mut Reply) {
    let in_order = Access::ALL.iter().filter(|flag| access.contains(flag));
    status_set(in_order.map(|flag| flag.name()), reply);
}

fn search_step(kind: &str, keyword: Option<&str>, numbers: &[(&str, i64)], reply: &mut Reply) {
    reply.map(2);
    text_field("type", kind, reply);
    reply.bulk("spec");
    reply.map(usize::from(keyword.is_some()) + numbers.len());
    if let Some(keyword) = keyword {
        text_field("keyword", &keyword.to_ascii_uppercase(), reply);
    }
    for &(name, number) in numbers {
        reply.bulk(name);
        reply.int(number);
    }
}
