//! `LCS`: the longest common subsequence of two strings.
//!
//! The classic table holds the length for each pair of prefixes. Along a row that length grows by 0
//! or 1, so here a cell is one bit, and an addition works out 64 of them at once.

use std::ops::Range;

use crate::commands::prelude::*;

pub const FAMILY: Family = super::family(&[Command::new("lcs", AtLeast(3), Run::Keyed(lcs))
    .flags(&[ReadOnly])
    .keys(&[Keys::range(1, 1, 1, &[RO, Read])])
    .syntax("key key [LEN] [IDX] [MINMATCHLEN length:int] [WITHMATCHLEN]")
    .docs("7.0.0", "Finds the most bytes that two strings share in the same order.")]);

const NOT_STRINGS: CommandError =
    CommandError::Fixed("ERR The specified keys must contain string values");
const LEN_WITH_IDX: CommandError =
    CommandError::Fixed("ERR If you want both the length and indexes, please just use IDX.");
const TOO_LARGE: CommandError = CommandError::Fixed(
    "ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len",
);

/// What a cell costs Redis. Refusing the same inputs bounds the time as well as the memory.
const REDIS_CELL_BYTES: u128 = 4;

#[derive(Default)]
struct Options {
    wants_len: bool,
    wants_runs: bool,
    wants_run_lens: bool,
    shortest_run: usize,
}

impl Options {
    fn parse(args: &Args) -> Result<Self> {
        let (mut options, mut indexes) = (Self::default(), 3..args.len());
        while let Some(index) = indexes.next() {
            if args.is(index, "len") {
                options.wants_len = true;
            } else if args.is(index, "idx") {
                options.wants_runs = true;
            } else if args.is(index, "withmatchlen") {
                options.wants_run_lens = true;
            } else if args.is(index, "minmatchlen")
                && let Some(length) = indexes.next()
            {
                options.shortest_run = args.int(length)?.max(0) as usize;
            } else {
                return Err(CommandError::Syntax);
            }
        }
        if options.wants_len && options.wants_runs { Err(LEN_WITH_IDX) } else { Ok(options) }
    }
}

fn lcs(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let limit = db.settings().proto_max_bulk_len;
    // Redis looks both keys up before it minds what they hold.
    args.from(1).take(2).for_each(|key| _ = db.get(key));
    let values = [1, 2].map(|index| db.peek(args.bytes(index)));
    if values.iter().flatten().any(|value| value.kind() != Kind::String) {
        return Err(NOT_STRINGS);
    }
    let [left, right] = [0, 1].map(|place| values[place].map_or(&[][..], |value| value.bytes()));
    let options = Options::parse(args)?;
    if (left.len() as u128 + 1) * (right.len() as u128 + 1) * REDIS_CELL_BYTES > limit as u128 {
        return Err(TOO_LARGE);
    }

    let runs = common_runs(left, right);
    let len = runs.iter().map(|(run, _)| run.len()).sum();
    if options.wants_runs {
        reply.map(2);
        reply.bulk("matches");
        reply_with_runs(&runs, &options, reply);
        reply.bulk("len");
        reply.count(len);
    } else if options.wants_len {
        reply.count(len);
    } else {
        let bytes = runs.into_iter().rev().flat_map(|(run, _)| &left[run]);
        reply.bulk(bytes.copied().collect::<Vec<_>>());
    }
    Ok(())
}

/// Where the same bytes lie in the left string and in the right one.
type CommonRun = (Range<usize>, Range<usize>);

fn reply_with_runs(runs: &[CommonRun], options: &Options, reply: &mut Reply) {
    let shown = runs.iter().filter(|(run, _)| run.len() >= options.shortest_run);
    reply.array(shown.clone().count());
    for (left, right) in shown {
        reply.array(2 + usize::from(options.wants_run_lens));
        for run in [left, right] {
            reply.array(2);
            reply.count(run.start);
            reply.count(run.end - 1);
        }
        if options.wants_run_lens {
            reply.count(left.len());
        }
    }
}

/// The runs of a longest common subsequence, last first. Among equals, it is the one that Redis picks.
fn common_runs(left: &[u8], right: &[u8]) -> Vec<CommonRun> {
    let table = Table::new(left, right);
    let (mut runs, mut row, mut column) = (Vec::new(), left.len(), right.len());
    while row > 0 && column > 0 {
        let pairs = left[..row].iter().rev().zip(right[..column].iter().rev());
        match pairs.take_while(|(left, right)| left == right).count() {
            0 if table.grows_at(row - 1, column - 1) => row -= 1,
            0 => column -= 1,
            len => {
                runs.push((row - len..row, column - len..column));
                (row, column) = (row - len, column - len);
            }
        }
    }
    runs
}

/// A row for each byte of the left string, and in it a bit for each byte of the right one. The bit
/// is clear where taking in that byte makes the common subsequence longer.
struct Table {
    words: Vec<u64>,
    row_words: usize,
}

impl Table {
    fn new(left: &[u8], right: &[u8]) -> Self {
        let row_words = right.len().div_ceil(64);
        // Where each byte occurs on the right. Only bytes of the left get a mask, so that the masks
        // never outweigh the table.
        let (mut mask_starts, mut masks) = ([None; 256], Vec::new());
        for &byte in left {
            mask_starts[usize::from(byte)].get_or_insert_with(|| {
                masks.resize(masks.len() + row_words, 0u64);
                masks.len() - row_words
            });
        }
        for (column, &byte) in right.iter().enumerate() {
            if let Some(start) = mask_starts[usize::from(byte)] {
                masks[start + column / 64] |= 1 << (column % 64);
            }
        }

        let mut words = Vec::with_capacity(left.len() * row_words);
        let mut row = vec![u64::MAX; row_words];
        for start in left.iter().filter_map(|&byte| mask_starts[usize::from(byte)]) {
            let mut carry = false;
            for (word, mask) in row.iter_mut().zip(&masks[start..]) {
                let sum;
                (sum, carry) = word.carrying_add(*word & mask, carry);
                *word = sum | (*word & !mask);
            }
            words.extend_from_slice(&row);
        }
        Self { words, row_words }
    }

    fn grows_at(&self, row: usize, column: usize) -> bool {
        self.words[row * self.row_words + column / 64] & (1 << (column % 64)) == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn length_by_the_classic_table(left: &[u8], right: &[u8]) -> usize {
        let mut row = vec![0; right.len() + 1];
        for byte in left {
            let above = row.clone();
            for (column, other) in right.iter().enumerate() {
                let diagonal = above[column] + usize::from(byte == other);
                row[column + 1] = diagonal.max(above[column + 1]).max(row[column]);
            }
        }
        row[right.len()]
    }

    proptest! {
        #[test]
        fn the_runs_are_common_in_order_and_longest(left in "[a-d]{0,150}", right in "[b-f]{0,200}") {
            let (left, right) = (left.as_bytes(), right.as_bytes());
            let (mut len, mut limits) = (0, (left.len(), right.len()));
            for (on_left, on_right) in common_runs(left, right) {
                prop_assert!(on_left.end <= limits.0 && on_right.end <= limits.1);
                (len, limits) = (len + on_left.len(), (on_left.start, on_right.start));
                prop_assert_eq!(&left[on_left], &right[on_right]);
            }
            prop_assert_eq!(len, length_by_the_classic_table(left, right));
        }
    }
}
