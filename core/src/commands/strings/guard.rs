//! The conditions on a string's present value under which `SET` and `DELEX` go ahead.

use crate::commands::prelude::*;

const BAD_DIGEST: CommandError =
    CommandError::Fixed("ERR must be exactly 16 hexadecimal characters");

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Guard {
    Equal,
    Unequal,
    DigestEqual,
    DigestUnequal,
}

impl Guard {
    pub fn at(args: &Args, index: usize) -> Option<Self> {
        let guards = [
            ("ifeq", Self::Equal),
            ("ifne", Self::Unequal),
            ("ifdeq", Self::DigestEqual),
            ("ifdne", Self::DigestUnequal),
        ];
        args.one_of(index, &guards)
    }

    /// A missing string equals nothing, and Redis does not look at the operand then.
    pub fn admits(self, string: Option<&[u8]>, operand: &[u8]) -> Result<bool> {
        let is_equal = match (self, string) {
            (_, None) => false,
            (Self::Equal | Self::Unequal, Some(string)) => string == operand,
            _ if operand.len() != 16 => return Err(BAD_DIGEST),
            (_, Some(string)) => digest_of(string).eq_ignore_ascii_case(operand),
        };
        Ok(is_equal == matches!(self, Self::Equal | Self::DigestEqual))
    }
}

/// The string's 64-bit XXH3 hash, in hexadecimal.
pub fn digest_of(string: &[u8]) -> [u8; 16] {
    let (hash, mut digits) = (xxhash_rust::xxh3::xxh3_64(string), [0; 16]);
    hex::encode_to_slice(hash.to_be_bytes(), &mut digits).expect("a byte takes two digits");
    digits
}
