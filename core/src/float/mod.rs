//! Floating-point numbers as Redis reads and prints them.
//!
//! Redis reads with C's `strtod` and `strtold`, so hexadecimal and `inf` count as numbers. NaN,
//! surrounding spaces, and whatever overflows or underflows to zero do not.

mod long_double;
mod text;

pub use long_double::LongDouble;
pub use text::FloatText;

use rustc_apfloat::ieee::Double;
use rustc_apfloat::{Float, Round, Status};

/// Parses a double, as for a score. The result is never NaN.
#[inline]
pub fn parse_float(text: &[u8]) -> Option<f64> {
    let Ok(number) = fast_float2::parse::<f64, _>(text) else {
        return parse_hexadecimal::<Double>(text).map(|hex| f64::from_bits(hex.to_bits() as u64));
    };
    let mut significand = text.iter().take_while(|byte| !byte.eq_ignore_ascii_case(&b'e'));
    let is_in_range = if number == 0.0 {
        !significand.any(|byte| matches!(byte, b'1'..=b'9'))
    } else if number.is_infinite() {
        !significand.any(u8::is_ascii_digit)
    } else {
        !number.is_nan()
    };
    is_in_range.then_some(number)
}

#[cold]
fn parse_hexadecimal<F: Float>(text: &[u8]) -> Option<F> {
    let [b'0', b'x' | b'X', digits @ ..] = split_sign(text).1 else { return None };
    // C lets the exponent be left out, and the library does not.
    let has_exponent = digits.iter().any(|byte| byte.eq_ignore_ascii_case(&b'p'));
    parse_in_software(&[text, if has_exponent { b"" } else { b"p0" }].concat())
}

fn parse_in_software<F: Float>(text: &[u8]) -> Option<F> {
    let parsed = F::from_str_r(str::from_utf8(text).ok()?, Round::NearestTiesToEven).ok()?;
    let vanished = parsed.value.is_zero() && parsed.status != Status::OK;
    (parsed.value.is_finite() && !vanished).then_some(parsed.value)
}

/// Whether the number is negative, and the text after its sign.
fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [sign @ (b'-' | b'+'), rest @ ..] => (*sign == b'-', rest),
        _ => (false, text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_redis_reads() {
        let numbers = [
            ("+1", 1.0),
            ("1.", 1.0),
            ("-.5", -0.5),
            ("1E+5", 1e5),
            ("0e999", 0.0),
            ("5e-324", 5e-324),
            ("0x10", 16.0),
            ("-0X.8", -0.5),
            ("0x1p-2", 0.25),
            ("+inf", f64::INFINITY),
            ("-Infinity", f64::NEG_INFINITY),
        ];
        for (text, number) in numbers {
            assert_eq!(parse_float(text.as_bytes()), Some(number), "{text}");
        }
        let refused = "| 1|1 |.|1e|+-1|1_0|nan|infinit|1e400|1e-400|0x|0x.|0x1p|0x1p99999|1\0";
        for text in refused.split('|') {
            assert_eq!(parse_float(text.as_bytes()), None, "{text}");
        }
    }
}
