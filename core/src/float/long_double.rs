//! The 80-bit numbers that Redis adds in `INCRBYFLOAT` and its kin on x86-64.
//!
//! They are done in software, so that every CPU stores the same digits. The library is exact but
//! slow at converting, so numbers of everyday size are read and printed with integer arithmetic.

use std::io::Write;
use std::ops::Neg;

use rustc_apfloat::Float;
use rustc_apfloat::ieee::X87DoubleExtended as X87;

use super::{parse_float, parse_hexadecimal, parse_in_software, split_sign};
use crate::{CommandError, Result};

const NOT_FINITE: CommandError = CommandError::Fixed("ERR increment would produce NaN or Infinity");

/// Redis reads no longer text as a number.
const MAX_TEXT_BYTES: usize = 5119;
/// The decimal places that a result keeps.
const PLACES: usize = 17;

/// Invariant: it is never NaN.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct LongDouble(X87);

impl LongDouble {
    pub const ZERO: Self = Self(X87::ZERO);

    pub fn largest() -> Self {
        Self(X87::largest())
    }

    pub fn parse(text: &[u8]) -> Option<Self> {
        if text.len() > MAX_TEXT_BYTES {
            return None;
        }
        parse_plain(text).or_else(|| parse_unusual(text)).map(Self)
    }

    pub fn is_finite(self) -> bool {
        self.0.is_finite()
    }

    /// The sum, which must be finite.
    pub fn plus(self, step: Self) -> Result<Self> {
        let sum = Self((self.0 + step.0).value);
        if sum.is_finite() { Ok(sum) } else { Err(NOT_FINITE) }
    }

    /// Prints a finite number to 17 decimal places, with no exponent and no trailing zeros.
    pub fn to_text(self) -> Vec<u8> {
        let mut text = Vec::with_capacity(48);
        let Some((whole, fraction)) = self.to_fixed_point() else {
            // At this width and precision, the library prints every digit.
            write!(text, "{:MAX_TEXT_BYTES$.MAX_TEXT_BYTES$}", self.0).expect("a Vec takes it all");
            return text;
        };
        if self.0.is_negative() && (whole, fraction) != (0, 0) {
            text.push(b'-');
        }
        let mut buffer = itoa::Buffer::new();
        text.extend_from_slice(buffer.format(whole).as_bytes());
        if fraction != 0 {
            let digits = buffer.format(fraction);
            text.push(b'.');
            text.resize(text.len() + PLACES - digits.len(), b'0');
            text.extend_from_slice(digits.trim_end_matches('0').as_bytes());
        }
        text
    }

    /// The whole part of the magnitude, if it fits, and its decimal places, rounded to even.
    fn to_fixed_point(self) -> Option<(u128, u64)> {
        const ONE: u128 = 10u128.pow(PLACES as u32);
        let bits = self.0.abs().to_bits();
        let significand = u128::from(bits as u64);
        match (bits >> 64) as i32 - X87::MAX_EXP - 63 {
            65.. => None,
            shift @ 0.. => Some((significand << shift, 0)),
            ..-127 => Some((0, 0)),
            shift => {
                let (shift, below_one) = (-shift, (1 << -shift) - 1);
                let (whole, scaled) = (significand >> shift, (significand & below_one) * ONE);
                let is_odd = (scaled >> shift) & 1;
                let fraction = (scaled + below_one / 2 + is_odd) >> shift;
                Some(if fraction == ONE { (whole + 1, 0) } else { (whole, fraction as u64) })
            }
        }
    }
}

impl Neg for LongDouble {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

/// Reads up to 38 digits, with at most 26 of them after a point.
fn parse_plain(text: &[u8]) -> Option<X87> {
    let (negative, text) = split_sign(text);
    let mut parts = text.splitn(2, |&byte| byte == b'.');
    let (whole, fraction) = (parts.next()?, parts.next().unwrap_or_default());
    if !(1..=38).contains(&(whole.len() + fraction.len())) || fraction.len() > 26 {
        return None;
    }
    let digits = whole.iter().chain(fraction).try_fold(0u128, |number, byte| {
        byte.is_ascii_digit().then(|| number * 10 + u128::from(byte - b'0'))
    })?;
    // 10ⁿ is 5ⁿ·2ⁿ, and 5²⁶ has 61 bits. So the quotient has at least three bits more than are
    // kept, and noting a remainder in the last of them makes it round as the exact one does.
    let (shift, places) = ((digits | 1).leading_zeros(), fraction.len() as u32);
    let (dividend, divisor) = (digits << shift, u128::from(5u64.pow(places)));
    let quotient = (dividend / divisor) | u128::from(dividend % divisor != 0);
    let magnitude = X87::from_u128(quotient).value.scalbn(-((shift + places) as i32));
    Some(if negative { -magnitude } else { magnitude })
}

#[cold]
fn parse_unusual(text: &[u8]) -> Option<X87> {
    match parse_float(text) {
        Some(f64::INFINITY) => Some(X87::INFINITY),
        Some(f64::NEG_INFINITY) => Some(-X87::INFINITY),
        // The library takes some text that C does not, such as `1e`.
        _ if fast_float2::parse::<f64, _>(text).is_ok() => parse_in_software(text),
        _ => parse_hexadecimal(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn sum(left: &str, right: &str) -> Option<String> {
        let [left, right] = [left, right].map(|text| LongDouble::parse(text.as_bytes()));
        String::from_utf8(left?.plus(right?).ok()?.to_text()).ok()
    }

    #[test]
    fn adds_as_redis_does() {
        let cases = [
            ("0.1", "0.2", "0.3"),
            ("123456.7890123", "0", "123456.78901230000000311"),
            ("12345678901234567e8", "0", "1234567890123456699957248"),
            ("-1e-400", "0", "0"),
            ("0x10", "-16.05", "-0.05"),
            ("0.999999999999999999", "0", "1"),
            ("0x1p130", "0", "1361129467683753853853498429727072845824"),
        ];
        for (left, right, expected) in cases {
            assert_eq!(sum(left, right).as_deref(), Some(expected));
        }
        for refused in ["", ".", "1e", " 1", "nan", "inf", "1e5000", "1e-5000"] {
            assert_eq!(sum(refused, "1"), None, "{refused}");
        }
    }

    proptest! {
        #[test]
        fn the_short_way_reads_as_the_library_does(text in "-?[0-9]{1,12}\\.[0-9]{0,26}|[0-9]{1,38}") {
            prop_assert_eq!(parse_plain(text.as_bytes()), parse_in_software(text.as_bytes()));
        }

        #[test]
        fn prints_a_double_as_the_standard_library_does(significand in 0u64..1 << 53, power in -130..200) {
            let number = LongDouble::parse(format!("{significand:#x}p{power}").as_bytes()).unwrap();
            let expected = format!("{:.17}", significand as f64 * 2f64.powi(power));
            prop_assert_eq!(number.to_text(), expected.trim_end_matches('0').trim_end_matches('.').as_bytes());
        }
    }
}
