//! What a connection has sent and we have not read yet, and the parser that turns it into requests.
//!
//! A request that is complete, well-formed and small is parsed in place, in one pass. Everything else
//! takes a resumable path, so that a request that arrives in many pieces is still read only once.
//! Invariant: memory follows the bytes that arrived, never a length that was announced.

use std::sync::Arc;

use super::SHARE_FROM_BYTES;
use super::request::{Request, Requests, Span};
use crate::number::parse_int;
use crate::words;

/// The longest inline command, or line that announces a length.
const MAX_LINE_BYTES: usize = 64 * 1024;
/// The largest request of a client that has yet to log in.
const MAX_ANONYMOUS_ARGS: i64 = 10;
const MAX_ANONYMOUS_BULK_BYTES: usize = 16 * 1024;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    #[error("ERR Protocol error: invalid multibulk length")]
    BadCount,
    #[error("ERR Protocol error: invalid bulk length")]
    BadLength,
    #[error("ERR Protocol error: expected '$', got '{}'", *.0 as char)]
    NotBulk(u8),
    #[error("ERR Protocol error: too big mbulk count string")]
    CountTooLong,
    #[error("ERR Protocol error: too big bulk count string")]
    LengthTooLong,
    #[error("ERR Protocol error: too big inline request")]
    InlineTooLong,
    #[error("ERR Protocol error: unbalanced quotes in request")]
    UnbalancedQuotes,
    #[error("ERR Protocol error: too big request")]
    RequestTooLong,
    #[error("ERR Protocol error: unauthenticated multibulk length")]
    AnonymousCount,
    #[error("ERR Protocol error: unauthenticated bulk length")]
    AnonymousLength,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub max_bulk_bytes: usize,
}

/// The stretch of an arena that holds a copy of the inbox's next bytes.
#[derive(Debug)]
pub struct Share {
    at: usize,
    end: usize,
    /// How far requests may be parsed in place, which checks no limits.
    trusted_end: usize,
}

impl Share {
    /// Holds its requests to the small limits of a client that has yet to log in.
    pub fn make_anonymous(&mut self) {
        self.trusted_end = 0;
    }

    /// Whether reading stopped because the share ran out, and not for lack of bytes.
    pub fn is_spent(&self) -> bool {
        self.at >= self.end
    }
}

#[derive(Debug, Default)]
pub struct Inbox {
    bytes: Vec<u8>,
    /// How many of `bytes` were read already.
    start: usize,
    partial: Option<Box<Partial>>,
}

/// A request whose first arguments were read.
#[derive(Debug, Default)]
struct Partial {
    args: Requests,
    missing_args: usize,
    large_bytes: usize,
    arriving: Option<LargeArg>,
}

#[derive(Debug)]
struct LargeArg {
    bytes: Vec<u8>,
    announced: usize,
}

impl LargeArg {
    /// Takes what belongs to this argument from the front of `input`, and returns how much that was.
    fn fill(&mut self, input: &[u8]) -> usize {
        let taken = input.len().min(self.announced - self.bytes.len());
        let arrived = self.bytes.len() + taken;
        if arrived > self.bytes.capacity() {
            // Large steps that end at the announced length copy little. The untouched part is not resident.
            let steps = std::iter::successors(Some(self.announced), |step| Some(step / 32));
            let capacity = steps.take_while(|&step| step >= arrived).last().unwrap_or(arrived);
            self.bytes.reserve_exact(capacity - self.bytes.len());
        }
        self.bytes.extend_from_slice(&input[..taken]);
        taken
    }
}

impl Inbox {
    pub fn push(&mut self, received: &[u8]) {
        self.push_announcing(received, |_| {});
    }

    /// Tells `will_grow_to` of a new capacity before it is allocated.
    #[inline]
    pub fn push_announcing(&mut self, mut received: &[u8], will_grow_to: impl FnOnce(usize)) {
        if self.start == self.bytes.len() {
            self.bytes.clear();
            self.start = 0;
            if let Some(arg) = self.partial.as_mut().and_then(|partial| partial.arriving.as_mut()) {
                received = &received[arg.fill(received)..];
            }
        } else if self.start > self.bytes.len() / 2 {
            self.bytes.drain(..self.start);
            self.start = 0;
        }
        let needed = self.bytes.len() + received.len();
        if needed > self.bytes.capacity() {
            // More of a large input is likely to follow at once.
            let least = if received.len() >= SHARE_FROM_BYTES { 4 * SHARE_FROM_BYTES } else { 0 };
            let capacity = needed.max(least).next_power_of_two();
            will_grow_to(capacity);
            self.bytes.reserve_exact(capacity - self.bytes.len());
        }
        self.bytes.extend_from_slice(received);
    }

    /// If the next request has a large argument that is still arriving, reads up to that, so that the rest of it goes
    /// straight to where it stays. Only for a client that has logged in, and has no request held over.
    #[cold]
    pub fn anticipate(&mut self, limits: Limits) {
        let unread = &self.bytes[self.start..];
        let Err(Unparsed::At(header)) = parse_in_place(unread, 0, &mut Vec::new()) else { return };
        let line = unread[header..]
            .strip_prefix(b"$")
            .and_then(|rest| rest.split(|&byte| byte == b'\r').next());
        let is_arriving =
            |len: i64| (unread.len()..=limits.max_bulk_bytes).contains(&(len as usize));
        if self.partial.is_none() && header > 0 && line.and_then(parse_int).is_some_and(is_arriving)
        {
            let outcome = self.resume(&mut Requests::default(), limits, false);
            assert!(matches!(outcome, Ok(None)), "it is sound so far, and not whole");
        }
    }

    /// The bytes that the parser has not looked at.
    pub fn unread(&self) -> usize {
        self.bytes.len() - self.start
    }

    /// All the bytes that wait to become requests.
    pub fn buffered(&self) -> usize {
        let partial = self.partial.as_ref().map_or(0, |partial| {
            let arriving = partial.arriving.as_ref().map_or(0, |arg| arg.bytes.len());
            let spans = size_of_val(&partial.args.spans[..]);
            partial.args.size() + spans + partial.large_bytes + arriving
        });
        self.unread() + partial
    }

    pub fn capacity(&self) -> usize {
        self.bytes.capacity()
    }

    /// Gives back the memory of an inbox that has nothing to read.
    pub fn release(&mut self) {
        if self.unread() == 0 {
            (self.bytes, self.start) = (Vec::new(), 0);
        }
    }

    /// Copies up to `max_bytes` into `arena`, for [`Self::next`] to parse there.
    pub fn share(&self, arena: &mut Requests, max_bytes: usize) -> Share {
        let at = arena.bytes.len();
        arena.bytes.extend_from_slice(&self.bytes[self.start..][..self.unread().min(max_bytes)]);
        Share { at, end: arena.bytes.len(), trusted_end: arena.bytes.len() }
    }

    /// Reads the next request that starts within `share`.
    #[inline(always)]
    pub fn next(
        &mut self,
        share: &mut Share,
        arena: &mut Requests,
        limits: Limits,
    ) -> Result<Option<Request>, ProtocolError> {
        if share.is_spent() {
            return Ok(None);
        }
        if self.partial.is_none() {
            let first_span = arena.spans.len();
            let parsed =
                parse_in_place(&arena.bytes[..share.trusted_end], share.at, &mut arena.spans);
            if let Some(end) =
                parsed.map_or_else(|why| self.parse_across_end(why, share, arena, first_span), Some)
            {
                self.start += end - share.at;
                share.at = end;
                return Ok(Some(arena.request_from(first_span)));
            }
        }
        let before = self.start;
        let request = self.resume(arena, limits, share.trusted_end < share.end);
        share.at += self.start - before;
        request
    }

    /// Parses a request whose last argument the end of the share cuts, by copying the rest of that.
    #[cold]
    fn parse_across_end(
        &self,
        why: Unparsed,
        share: &Share,
        arena: &mut Requests,
        first_span: usize,
    ) -> Option<usize> {
        if let Unparsed::Until(end) = why
            && arena.bytes.len() == share.trusted_end
            && let Some(rest) = self.bytes[self.start..].get(share.end - share.at..end - share.at)
        {
            arena.bytes.extend_from_slice(rest);
            return Some(end);
        }
        arena.spans.truncate(first_span);
        None
    }

    #[inline(never)]
    fn resume(
        &mut self,
        arena: &mut Requests,
        limits: Limits,
        is_anonymous: bool,
    ) -> Result<Option<Request>, ProtocolError> {
        let mut partial = loop {
            if let Some(partial) = self.partial.take() {
                break partial;
            }
            match self.bytes.get(self.start) {
                None => return Ok(None),
                Some(b'*') => {
                    let Some(line) = self.header(ProtocolError::CountTooLong)? else {
                        return Ok(None);
                    };
                    let count = parse_int(&line[1..]).filter(|&count| count <= i32::MAX.into());
                    let count = count.ok_or(ProtocolError::BadCount)?;
                    if is_anonymous && count > MAX_ANONYMOUS_ARGS {
                        return Err(ProtocolError::AnonymousCount);
                    }
                    self.start += line.len() + 2;
                    if count > 0 {
                        break Box::new(Partial {
                            missing_args: count as usize,
                            ..Partial::default()
                        });
                    }
                }
                Some(_) => {
                    let Some(words) = self.inline()? else { return Ok(None) };
                    if !words.is_empty() {
                        let first_span = arena.spans.len();
                        words.iter().for_each(|word| arena.push_arg(word));
                        return Ok(Some(arena.request_from(first_span)));
                    }
                }
            }
        };
        while partial.missing_args > 0 {
            if !self.read_arg(&mut partial, limits, is_anonymous)? {
                self.partial = Some(partial);
                return Ok(None);
            }
            partial.missing_args -= 1;
        }
        Ok(Some(arena.push(&partial.args.args(partial.args.request_from(0)))))
    }

    /// Reads as much of one argument as has arrived, and tells whether that was all of it.
    fn read_arg(
        &mut self,
        partial: &mut Partial,
        limits: Limits,
        is_anonymous: bool,
    ) -> Result<bool, ProtocolError> {
        let mut arg = match partial.arriving.take() {
            Some(arg) => arg,
            None => {
                let Some(line) = self.header(ProtocolError::LengthTooLong)? else {
                    return Ok(false);
                };
                let Some(digits) = line.strip_prefix(b"$") else {
                    return Err(ProtocolError::NotBulk(self.bytes[self.start]));
                };
                let len = parse_int(digits).and_then(|len| usize::try_from(len).ok());
                let len = len
                    .filter(|&len| len <= limits.max_bulk_bytes)
                    .ok_or(ProtocolError::BadLength)?;
                if is_anonymous && len > MAX_ANONYMOUS_BULK_BYTES {
                    return Err(ProtocolError::AnonymousLength);
                }
                let body = self.start + line.len() + 2;
                if len < SHARE_FROM_BYTES {
                    let Some(with_end) = self.bytes.get(body..body + len + 2) else {
                        return Ok(false);
                    };
                    if partial.args.size() + len > Requests::MAX_BYTES {
                        return Err(ProtocolError::RequestTooLong);
                    }
                    partial.args.push_arg(&with_end[..len]);
                    self.start = body + len + 2;
                    return Ok(true);
                }
                self.start = body;
                LargeArg { bytes: Vec::new(), announced: len }
            }
        };
        self.start += arg.fill(&self.bytes[self.start..]);
        if arg.bytes.len() < arg.announced || self.unread() < 2 {
            partial.arriving = Some(arg);
            return Ok(false);
        }
        self.start += 2;
        partial.large_bytes += arg.announced;
        partial.args.push_large(Arc::new(arg.bytes));
        Ok(true)
    }

    /// The next line, without its end. Like Redis, we take any byte after the CR for the LF.
    fn header(&self, too_long: ProtocolError) -> Result<Option<&[u8]>, ProtocolError> {
        Ok(self.line(b'\r', too_long)?.filter(|line| line.len() + 2 <= self.unread()))
    }

    fn inline(&mut self) -> Result<Option<Vec<Vec<u8>>>, ProtocolError> {
        let Some(line) = self.line(b'\n', ProtocolError::InlineTooLong)? else { return Ok(None) };
        let words = words::split(line.strip_suffix(b"\r").unwrap_or(line));
        self.start += line.len() + 1;
        words.map(Some).map_err(|_| ProtocolError::UnbalancedQuotes)
    }

    fn line(&self, end: u8, too_long: ProtocolError) -> Result<Option<&[u8]>, ProtocolError> {
        let searched = &self.bytes[self.start..][..self.unread().min(MAX_LINE_BYTES + 1)];
        match memchr::memchr(end, searched) {
            Some(len) => Ok(Some(&searched[..len])),
            None if searched.len() > MAX_LINE_BYTES => Err(too_long),
            None => Ok(None),
        }
    }
}

#[derive(Clone, Copy)]
enum Unparsed {
    /// The header here is cut off, malformed or announces much.
    At(usize),
    /// All is well, but the input ends before this.
    Until(usize),
}

/// Parses the request at `at` if it is complete, well-formed and small, and returns where it ends.
#[inline(always)]
fn parse_in_place(input: &[u8], at: usize, spans: &mut Vec<Span>) -> Result<usize, Unparsed> {
    let (count @ 1.., mut at) = short_header(input, at, b'*').ok_or(Unparsed::At(at))? else {
        return Err(Unparsed::At(at));
    };
    for _ in 0..count {
        let (len, start) =
            short_header(input, at, b'$').ok_or(Unparsed::At(at.min(input.len())))?;
        spans.push(Span { start: start as u32, len: len as u32 });
        at = start + len + 2;
    }
    if at <= input.len() { Ok(at) } else { Err(Unparsed::Until(at)) }
}

/// Reads `marker`, a number below [`SHARE_FROM_BYTES`] and the line's end. Returns the number and what follows.
#[inline(always)]
fn short_header(input: &[u8], at: usize, marker: u8) -> Option<(usize, usize)> {
    let &[first, lead @ b'0'..=b'9', ref rest @ ..] = input.get(at..)?.first_chunk::<7>()? else {
        return None;
    };
    if first != marker {
        return None;
    }
    let mut number = usize::from(lead - b'0');
    for (index, &byte) in rest.iter().enumerate() {
        match byte {
            b'\r' => {
                return (index < 4 || number < SHARE_FROM_BYTES)
                    .then_some((number, at + index + 4));
            }
            b'0'..=b'9' if lead != b'0' => number = number * 10 + usize::from(byte - b'0'),
            _ => return None,
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::{Index, select};
    use proptest::test_runner::RngSeed;

    type Parsed = (Vec<Vec<Vec<u8>>>, Option<ProtocolError>);

    fn parse<'a>(pieces: impl IntoIterator<Item = &'a [u8]>, share_bytes: usize) -> Parsed {
        let (mut inbox, mut requests) = (Inbox::default(), Vec::new());
        for piece in pieces {
            inbox.push(piece);
            inbox.anticipate(Limits { max_bulk_bytes: 1 << 29 });
            loop {
                let mut arena = Requests::default();
                let mut share = inbox.share(&mut arena, share_bytes);
                loop {
                    match inbox.next(&mut share, &mut arena, Limits { max_bulk_bytes: 1 << 29 }) {
                        Ok(Some(request)) => {
                            requests.push(arena.args(request).from(0).map(Vec::from).collect());
                        }
                        Ok(None) => break,
                        Err(error) => return (requests, Some(error)),
                    }
                }
                if !share.is_spent() || inbox.unread() == 0 {
                    break;
                }
            }
        }
        (requests, None)
    }

    fn encode(requests: &[Vec<Vec<u8>>]) -> Vec<u8> {
        let mut wire = Vec::new();
        for request in requests {
            wire.extend(format!("*{}\r\n", request.len()).bytes());
            for arg in request {
                wire.extend([format!("${}\r\n", arg.len()).as_bytes(), arg, b"\r\n"].concat());
            }
        }
        wire
    }

    #[test]
    fn a_split_at_any_byte_changes_nothing() {
        let wire = b"*2\r\n$3\r\nGET\r\n$0\r\n\r\n\r\n*0\r\n*-1\r\nSET 'a b' c\n*1\r\n$4\r\nPING\r\n*1\r\n$01\r\n";
        let whole = parse([&wire[..]], 1024);
        assert_eq!((whole.0.len(), &whole.1), (3, &Some(ProtocolError::BadLength)));
        for at in 1..wire.len() {
            assert_eq!(parse([&wire[..at], &wire[at..]], 1024), whole);
            assert_eq!(parse([&wire[..]], at), whole);
        }
    }

    #[test]
    fn an_announced_length_reserves_nothing() {
        let (mut inbox, mut arena) = (Inbox::default(), Requests::default());
        inbox.push(b"*2000000000\r\n$500000000\r\nabc");
        let mut share = inbox.share(&mut arena, 1024);
        let request = inbox.next(&mut share, &mut arena, Limits { max_bulk_bytes: 1 << 29 });
        assert!(matches!(request, Ok(None)));
        let partial = inbox.partial.unwrap();
        assert!(partial.args.spans.capacity() + partial.arriving.unwrap().bytes.capacity() < 100);
    }

    proptest! {
        #[test]
        fn requests_survive_any_chunking(
            lens in vec(vec(prop_oneof![9 => 0..120usize, 1 => 9990..40_000usize], 1..5), 1..8),
            chunk in 1..20_000usize,
            share in 1..20_000usize,
        ) {
            let arg = |len: usize| b"\r\n$*1".iter().copied().cycle().take(len).collect();
            let requests: Vec<Vec<Vec<u8>>> = lens.into_iter().map(|lens| lens.into_iter().map(arg).collect()).collect();
            prop_assert!(parse(encode(&requests).chunks(chunk), share) == (requests, None));
        }

        #[test]
        fn both_paths_agree_on_noise(wire in "([*$][-0-2]{1,2}\r\n|[ab\r\n]){0,20}") {
            prop_assert_eq!(parse([wire.as_bytes()], 1024), parse(wire.as_bytes().chunks(1), 1024));
        }
    }

    /// What damage puts into a request.
    #[rustfmt::skip]
    const SCRAPS: &[&str] = &[
        "", "*", "$", "\r", "\n", "\r\n", "-", "0", "9", "\0", "\"", "'", "\\x", " ", "16384", "65536", "536870912",
        "2147483647", "9223372036854775807", "-9223372036854775808",
    ];

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn damaged_requests_read_the_same_however_they_arrive(
            lens in vec(vec(prop_oneof![30 => 0..12usize, 1 => 16_380..16_390usize], 0..4), 1..6),
            damage in vec((any::<Index>(), 0..3usize, select(SCRAPS)), 0..4),
            chunk in 1..40usize,
            share in 1..100usize,
        ) {
            let requests: Vec<Vec<_>> = lens.iter().map(|lens| lens.iter().map(|&len| vec![b'1'; len]).collect()).collect();
            let mut wire = encode(&requests);
            for (at, removed, scrap) in damage {
                let at = at.index(wire.len() + 1);
                wire.splice(at..wire.len().min(at + removed), scrap.bytes());
            }
            prop_assert!(parse([&wire[..]], usize::MAX) == parse(wire.chunks(chunk), share));
        }
    }
}
