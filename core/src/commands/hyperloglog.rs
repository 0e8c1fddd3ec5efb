//! HyperLogLog commands.

use super::effects::report_string;
use super::prelude::*;
use crate::collections::hyperloglog::{
    CACHE, REGISTERS, Sketch, SketchMut, cached_count, dense, sparse,
};
use crate::keyspace::Entry;

const MISSING: CommandError = CommandError::Fixed("ERR The specified key does not exist");
const NOT_SPARSE: CommandError = CommandError::Fixed("ERR HLL encoding is not sparse");

pub const FAMILY: Family = Family {
    group: "hyperloglog",
    acl: &[Category::HyperLogLog],
    commands: &[
        Command::new("pfadd", AtLeast(2), Run::Keyed(pfadd))
            .flags(&[Write, DenyOom, Fast])
            .keys(&[Keys::at(1, &[RW, Insert])])
            .syntax("key [element...]")
            .docs("2.8.9", "Shows elements to a HyperLogLog, and tells whether it changed."),
        Command::new("pfcount", AtLeast(2), Run::Keyed(pfcount))
            .flags(&[ReadOnly])
            .properties(&[Property::MayReplicate])
            .keys(&[Keys::from(1, &[RW, Read])])
            .syntax("key...")
            .docs("2.8.9", "Estimates how many different elements some HyperLogLogs have seen."),
        Command::new("pfmerge", AtLeast(2), Run::Keyed(pfmerge))
            .flags(&[Write, DenyOom])
            .keys(&[Keys::at(1, &[RW, Read, Insert]), Keys::from(2, &[RO, Read])])
            .syntax("destkey:key [sourcekey:key...]")
            .docs("2.8.9", "Adds to a HyperLogLog all that others have seen."),
        Command::new("pfdebug", Exactly(3), Run::Keyed(pfdebug))
            .flags(&[Write, DenyOom, Admin])
            .keys(&[Keys::at(2, &[RW, Read])])
            .syntax("subcommand key")
            .docs("2.8.9", "Looks inside a HyperLogLog: GETREG, DECODE, ENCODING or TODENSE."),
        Command::new("pfselftest", Exactly(1), Run::Keyed(pfselftest)).flags(&[Admin]).docs(
            "2.8.9",
            "Checks the registers and the estimates of HyperLogLogs on random input.",
        ),
    ],
};

/// Holds a HyperLogLog for writing, and tells whether it had to be created.
#[inline]
fn edit<'e>(
    db: &'e mut Keyspace,
    key: &'e [u8],
    event: Event,
) -> Result<(SketchMut<Entry<'e>>, bool)> {
    let max_sparse_bytes = db.settings().hll_sparse_max_bytes;
    let entry = db.edit(key, Kind::String, event)?;
    Ok(match entry.exists() {
        true => (SketchMut::open(entry, max_sparse_bytes)?, false),
        false => (SketchMut::create(entry, max_sparse_bytes), true),
    })
}

fn is_dense(sketch: &SketchMut<Entry>) -> bool {
    matches!(sketch.view(), Sketch::Dense(_))
}

/// Reports a sketch as the string that it is.
fn report_bytes(sketch: &mut SketchMut<Entry>) {
    let entry = &mut sketch.storage;
    let (key, bytes) = (entry.key(), entry.effects().is_some().then(|| entry.bytes().to_vec()));
    if let Some((effects, bytes)) = entry.effects().zip(bytes) {
        report_string(effects, key, Word::Bytes(&bytes), Ttl::Keep);
    }
}

/// Runs `change`, and reports the sketch if that made it dense. When that happens depends on the
/// configuration.
#[inline(always)]
fn noting_density<T>(
    sketch: &mut SketchMut<Entry>,
    change: impl FnOnce(&mut SketchMut<Entry>) -> Result<T>,
) -> Result<T> {
    let may_turn = sketch.storage.effects().is_some() && !is_dense(sketch);
    let result = change(sketch)?;
    if may_turn && is_dense(sketch) {
        report_bytes(sketch);
    }
    Ok(result)
}

/// Raises a blank `union` to the registers of all the keys, and tells whether any is dense.
fn merge_keys(db: &mut Keyspace, args: &Args, union: &mut dense::Registers) -> Result<bool> {
    let (mut any_dense, mut is_blank) = (false, true);
    for key in args.from(1) {
        let Some(value) = db.get_as(key, Kind::String)? else { continue };
        let sketch = Sketch::parse(value.bytes())?;
        match sketch {
            Sketch::Dense(registers) if is_blank => *union = *registers,
            _ => sketch.merge_into(union)?,
        }
        any_dense |= matches!(sketch, Sketch::Dense(_));
        is_blank = false;
    }
    Ok(any_dense)
}

fn pfadd(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let (mut sketch, mut changed) = edit(db, args.bytes(1), Event::PfAdd)?;
    noting_density(&mut sketch, |sketch| {
        for element in args.from(2) {
            let added = sketch.add(element);
            // Redis keeps the elements that it added before it met a corruption, and tells nobody.
            if added.is_err() && changed {
                sketch.storage.unchanged();
                sketch.storage.also(Event::Bookkeeping);
                report_bytes(sketch);
            }
            changed |= added?;
        }
        Ok(())
    })?;
    reply.flag(changed);
    Ok(())
}

fn count_union(db: &mut Keyspace, args: &Args) -> Result<i64> {
    let mut union = dense::ZEROS;
    merge_keys(db, args, &mut union)?;
    Sketch::Dense(&union).count()
}

fn pfcount(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let count = if args.len() > 2 {
        count_union(db, args)?
    } else {
        let value = db.get_as(args.bytes(1), Kind::String)?;
        match value.map_or(Ok(Some(0)), |value| cached_count(value.bytes()))? {
            Some(count) => count,
            // The cache is part of the value, which only a replica's master may change.
            None if db.restraints().keeps_lapsed => count_union(db, args)?,
            None => {
                let count = edit(db, args.bytes(1), Event::Unannounced)?.0.refresh_count()?;
                if let Some(mut effects) = db.effects() {
                    let cache = count.to_le_bytes();
                    effects.report(effect!["SETRANGE", args.bytes(1), CACHE.start as i64, &cache]);
                }
                count
            }
        }
    };
    reply.int(count);
    Ok(())
}

fn pfmerge(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let mut union = dense::ZEROS;
    let any_dense = merge_keys(db, args, &mut union)?;
    let (mut destination, _) = edit(db, args.bytes(1), Event::PfAdd)?;
    noting_density(&mut destination, |destination| {
        if any_dense {
            destination.make_dense()?;
        }
        destination.raise_all(&union)
    })?;
    reply.ok();
    Ok(())
}

fn pfdebug(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    db.peek(args.bytes(2)).ok_or(MISSING)?;
    let (mut sketch, _) = edit(db, args.bytes(2), Event::Bookkeeping)?;
    match &args.bytes(1).to_ascii_lowercase()[..] {
        b"getreg" => {
            noting_density(&mut sketch, |sketch| sketch.make_dense())?;
            let mut registers = dense::ZEROS;
            sketch.view().merge_into(&mut registers)?;
            reply.array(REGISTERS);
            (0..REGISTERS).for_each(|index| reply.count(dense::get(&registers, index).into()));
        }
        b"decode" => {
            let Sketch::Sparse(runs) = sketch.view() else { return Err(NOT_SPARSE) };
            reply.bulk(sparse::runs(runs).map(|run| run.to_string()).collect::<Vec<_>>().join(" "));
        }
        b"encoding" => reply.status(if is_dense(&sketch) { "dense" } else { "sparse" }),
        b"todense" => reply.flag(noting_density(&mut sketch, |sketch| sketch.make_dense())?),
        _ => {
            let pieces = [b"ERR Unknown PFDEBUG subcommand '", args.bytes(1), b"'"];
            return Err(CommandError::quoting(&pieces));
        }
    }
    Ok(())
}

fn pfselftest(db: &mut Keyspace, _: &Args, reply: &mut Reply) -> Result {
    let check = |holds: bool, fault: &str| match holds {
        true => Ok(()),
        false => Err(CommandError::formatted(format_args!("TESTFAILED {fault}"))),
    };
    let mut rng = db.rng();
    let values: Vec<_> = (0..REGISTERS).map(|_| rng.u8(..=dense::MAX_VALUE)).collect();
    let mut registers: dense::Registers = [u8::MAX; _];
    (0..REGISTERS).for_each(|index| dense::set(&mut registers, index, values[index]));
    check((0..REGISTERS).all(|at| dense::get(&registers, at) == values[at]), "a register changed")?;

    let mut sketches = [3000, 0].map(|max_sparse| SketchMut::create(Vec::new(), max_sparse));
    for added in 1..=1 << 17 {
        let element = rng.u64(..).to_le_bytes();
        sketches.iter_mut().try_for_each(|sketch| sketch.add(&element).map(drop))?;
        if usize::is_power_of_two(added) {
            let [sparse, dense] = [sketches[0].view().count()?, sketches[1].view().count()?];
            check(sparse == dense, "the sparse and the dense count differ")?;
            // Eight standard errors, and a few collisions, which matter while the count is small.
            check(added.abs_diff(dense as usize) <= added / 15 + 4, "an estimate is too far off")?;
        }
    }
    reply.ok();
    Ok(())
}
