//! Counting entries, and reading those between two IDs.

use super::*;

pub const FAMILY: Family = family(&[
    Command::new("xlen", Exactly(2), Run::Keyed(xlen))
        .flags(&[ReadOnly, Fast])
        .keys(&[Keys::at(1, &[RO])])
        .syntax("key")
        .docs("5.0.0", "Counts a stream's entries."),
    Command::new("xrange", AtLeast(4), Run::Keyed(xrange))
        .flags(&[ReadOnly])
        .keys(&[Keys::at(1, &[RO, Read])])
        .syntax("key start end [COUNT count:int]")
        .docs("5.0.0", "Reads the entries between two IDs, oldest first."),
    Command::new("xrevrange", AtLeast(4), Run::Keyed(xrevrange))
        .flags(&[ReadOnly])
        .keys(&[Keys::at(1, &[RO, Read])])
        .syntax("key end start [COUNT count:int]")
        .docs("5.0.0", "Reads the entries between two IDs, newest first."),
]);

fn xlen(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    reply.count(get_stream(db, args.bytes(1))?.map_or(0, |stream| stream.log.len()));
    Ok(())
}

fn xrange(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let (start, end) = ids::interval(args.bytes(2), args.bytes(3))?.into_inner();
    reply_range(db, args, reply, |log| log.ascending(start).take_while(move |at| at.id <= end))
}

fn xrevrange(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let (start, end) = ids::interval(args.bytes(3), args.bytes(2))?.into_inner();
    reply_range(db, args, reply, |log| log.descending(end).take_while(move |at| at.id >= start))
}

fn reply_range<'d, Entries: Iterator<Item = StreamEntry<'d>>>(
    db: &'d mut Keyspace,
    args: &Args,
    reply: &mut Reply,
    range: impl FnOnce(&'d Log) -> Entries,
) -> Result {
    let mut count = i64::MAX;
    for index in (4..args.len()).step_by(2) {
        if !args.is_option(index, "count", 1) {
            return Err(CommandError::Syntax);
        }
        count = args.int(index + 1)?;
    }
    match get_stream(db, args.bytes(1))? {
        None => reply.array(0),
        Some(_) if count <= 0 => reply.null_array(),
        Some(stream) => _ = reply_each(reply, range(&stream.log).take(count as usize), reply_entry),
    }
    Ok(())
}
