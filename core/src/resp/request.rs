//! Parsed requests. Many lie in one arena, so that a command allocates nothing.

use std::ops::RangeInclusive;

use super::SharedBytes;
use crate::float::parse_float;
use crate::number::parse_int;
use crate::{CommandError, Result};

/// Where an argument lies: a range of the arena's bytes, or one of its large arguments.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub start: u32,
    pub len: u32,
}

impl Span {
    /// A `start` past any arena, which makes `len` an index of the large arguments.
    const LARGE: u32 = u32::MAX;
}

/// One request of an arena.
#[derive(Clone, Copy, Debug, Default)]
pub struct Request {
    first_span: u32,
    len: u32,
}

/// An arena of requests. Its owner keeps it under [`Requests::MAX_BYTES`] before it adds to it.
#[derive(Debug, Default)]
pub struct Requests {
    pub(super) bytes: Vec<u8>,
    pub(super) spans: Vec<Span>,
    large: Vec<SharedBytes>,
}

impl Requests {
    /// The most that the small arguments of one request may add up to. Twice this fits an offset.
    pub const MAX_BYTES: usize = (1 << 31) - 1;

    #[inline]
    pub fn args(&self, request: Request) -> Args<'_> {
        let spans = &self.spans[request.first_span as usize..][..request.len as usize];
        Args { bytes: &self.bytes, spans, large: &self.large }
    }

    /// The bytes held, leaving out large arguments.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn argument_count(&self) -> usize {
        self.spans.len()
    }

    /// The memory that the arena itself holds.
    pub fn capacity(&self) -> usize {
        self.bytes.capacity() + self.spans.capacity() * size_of::<Span>()
    }

    /// Empties the arena, keeping about `keep_bytes` of its memory.
    pub fn clear(&mut self, keep_bytes: usize) {
        self.bytes.clear();
        self.bytes.shrink_to(keep_bytes);
        self.spans.clear();
        self.spans.shrink_to(keep_bytes / size_of::<Span>());
        self.large.clear();
    }

    /// Copies a request of another arena into this one.
    #[inline]
    pub fn push(&mut self, args: &Args) -> Request {
        let first_span = self.spans.len();
        (0..args.len()).for_each(|index| self.push_from(args, index));
        self.request_from(first_span)
    }

    fn push_from(&mut self, args: &Args, index: usize) {
        match args.shared(index) {
            Some(shared) => self.push_large(shared.clone()),
            None => self.push_arg(args.bytes(index)),
        }
    }

    #[inline]
    pub(crate) fn push_arg(&mut self, arg: &[u8]) {
        self.spans.push(Span { start: self.bytes.len() as u32, len: arg.len() as u32 });
        self.bytes.extend_from_slice(arg);
    }

    pub(super) fn push_large(&mut self, arg: SharedBytes) {
        self.spans.push(Span { start: Span::LARGE, len: self.large.len() as u32 });
        self.large.push(arg);
    }

    /// The request made of the arguments from `first_span` on.
    #[inline]
    pub(crate) fn request_from(&self, first_span: usize) -> Request {
        Request { first_span: first_span as u32, len: (self.spans.len() - first_span) as u32 }
    }
}

/// A request that outlives the arena that it came in.
#[derive(Debug, Default)]
pub struct OwnedRequest(Requests);

impl OwnedRequest {
    pub fn new(args: &Args) -> Self {
        Self::replacing(args, &[])
    }

    /// A copy of `args` with other bytes at some indexes, which must ascend.
    pub fn replacing(args: &Args, replacements: &[(usize, Vec<u8>)]) -> Self {
        let mut arena = Requests::default();
        let mut replacements = replacements.iter().peekable();
        for index in 0..args.len() {
            match replacements.next_if(|(at, _)| *at == index) {
                Some((_, bytes)) => arena.push_arg(bytes),
                None => arena.push_from(args, index),
            }
        }
        Self(arena)
    }

    pub fn args(&self) -> Args<'_> {
        self.0.args(self.0.request_from(0))
    }
}

impl<T: AsRef<[u8]>> FromIterator<T> for OwnedRequest {
    fn from_iter<I: IntoIterator<Item = T>>(args: I) -> Self {
        let mut arena = Requests::default();
        args.into_iter().for_each(|arg| arena.push_arg(arg.as_ref()));
        Self(arena)
    }
}

/// A command's arguments, with its name at index 0. Indexing past the end panics: arity is checked first.
#[derive(Clone, Copy)]
pub struct Args<'a> {
    bytes: &'a [u8],
    spans: &'a [Span],
    large: &'a [SharedBytes],
}

impl<'a> Args<'a> {
    #[inline]
    #[expect(clippy::len_without_is_empty, reason = "a request always has a name")]
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    #[inline]
    pub fn bytes(&self, index: usize) -> &'a [u8] {
        let Span { start, len } = self.spans[index];
        let (start, len) = (start as usize, len as usize);
        self.bytes.get(start..start + len).unwrap_or_else(|| &self.large[len])
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&'a [u8]> {
        (index < self.len()).then(|| self.bytes(index))
    }

    /// The argument, if it is large enough to have an allocation of its own.
    #[inline]
    pub fn shared(&self, index: usize) -> Option<&'a SharedBytes> {
        let span = self.spans[index];
        (span.start == Span::LARGE).then(|| &self.large[span.len as usize])
    }

    /// The arguments from `first` on.
    #[inline]
    pub fn from(
        &self,
        first: usize,
    ) -> impl ExactSizeIterator<Item = &'a [u8]> + DoubleEndedIterator + Clone + use<'a> {
        let args = *self;
        (first..self.len()).map(move |index| args.bytes(index))
    }

    /// Whether there is an argument at `index` and it is `keyword`, in any letter case.
    #[inline]
    pub fn is(&self, index: usize, keyword: &str) -> bool {
        self.get(index).is_some_and(|arg| arg.eq_ignore_ascii_case(keyword.as_bytes()))
    }

    #[inline]
    pub fn int(&self, index: usize) -> Result<i64> {
        match parse_int(self.bytes(index)) {
            Some(number) => Ok(number),
            None => Err(CommandError::NotAnInteger),
        }
    }

    #[inline]
    pub fn float(&self, index: usize) -> Result<f64> {
        parse_float(self.bytes(index)).ok_or(CommandError::NotAFloat)
    }

    pub fn int_in(&self, index: usize, range: RangeInclusive<i64>) -> Result<i64> {
        let number = self.int(index)?;
        if !range.contains(&number) {
            return Err(CommandError::NotBetween(*range.start(), *range.end()));
        }
        Ok(number)
    }
}
