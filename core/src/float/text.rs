//! Printing a double as Redis does: few digits, and an exponent only where Redis uses one.
//!
//! Invariant: the text reads back as the same double.

use arrayvec::ArrayVec;

/// Whole numbers up to this size print every digit.
const LARGEST_EXACT: u64 = 1 << 62;

/// A printed double.
pub struct FloatText(ArrayVec<u8, 32>);

impl FloatText {
    #[inline]
    pub fn new(number: f64) -> Self {
        let mut text = Self(ArrayVec::new());
        if number.is_sign_negative() && !number.is_nan() {
            text.push(b"-");
        }
        let magnitude = number.abs();
        let whole = magnitude as u64;
        if whole as f64 == magnitude && whole <= LARGEST_EXACT {
            text.push(itoa::Buffer::new().format(whole).as_bytes());
        } else if magnitude.is_finite() {
            text.push_rounded(magnitude);
        } else {
            text.push(if number.is_nan() { b"nan" } else { b"inf" });
        }
        text
    }

    /// Prints the fewest digits. Redis misses them for about one number in a thousand, and prints 17.
    fn push_rounded(&mut self, magnitude: f64) {
        const ZEROS: &[u8] = b"0000000";
        let (digits, scale) = significant_digits(zmij::Buffer::new().format_finite(magnitude));
        let point = digits.len() as i64 + scale;
        let exponent = point - 1;
        if (0..=7).contains(&scale) {
            self.push(&digits).push(&ZEROS[..scale as usize]);
        } else if scale > 0 || (scale <= -7 && exponent.abs() >= 4) {
            let (first, rest) = digits.split_at(1);
            self.push(first).push(if rest.is_empty() { b"" } else { b"." }).push(rest);
            self.push(if exponent < 0 { b"e" } else { b"e+" });
            self.push(itoa::Buffer::new().format(exponent).as_bytes());
        } else if point > 0 {
            let (whole, fraction) = digits.split_at(point as usize);
            self.push(whole).push(b".").push(fraction);
        } else {
            self.push(b"0.").push(&ZEROS[..-point as usize]).push(&digits);
        }
    }

    #[inline]
    fn push(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.try_extend_from_slice(bytes).expect("a double has at most 25 characters");
        self
    }
}

impl AsRef<[u8]> for FloatText {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// Splits a positive number into digits with no zero at either end, and their power of ten.
fn significant_digits(printed: &str) -> (ArrayVec<u8, 32>, i64) {
    let (significand, exponent) = printed.split_once('e').unwrap_or((printed, "0"));
    let (whole, fraction) = significand.split_once('.').unwrap_or((significand, ""));
    let mut scale = exponent.parse::<i64>().expect("an exponent") - fraction.len() as i64;
    let mut digits: ArrayVec<_, _> =
        whole.bytes().chain(fraction.bytes()).skip_while(|&digit| digit == b'0').collect();
    while digits.last() == Some(&b'0') {
        digits.pop();
        scale += 1;
    }
    (digits, scale)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::float::parse_float;
    use proptest::prelude::*;

    #[test]
    fn prints_what_redis_prints() {
        let texts = "0 -0 inf -inf -3 0.1 2.5 1000000000000000000 4611686018427387904 \
            4611686018427389000 1e+19 1.5e+21 123456789012345670000000 1.2345678901234568e+24 \
            1e+23 0.000001 1e-7 1.5e-6 0.000015 0.001234567 1.234567e-4 \
            1.234567890123e+5 5e-324";
        for text in texts.split(' ') {
            assert_eq!(str::from_utf8(FloatText::new(text.parse().unwrap()).as_ref()), Ok(text));
        }
    }

    proptest! {
        #[test]
        fn reads_back_the_same(number in prop_oneof![any::<f64>(), -1e6..1e6, 0.0..1e-3, 0.0..1e25]) {
            let read = parse_float(FloatText::new(number).as_ref());
            prop_assert_eq!(read.map(f64::to_bits), Some(number.to_bits()));
        }
    }
}
