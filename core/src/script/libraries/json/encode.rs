//! `cjson.encode`.

use super::{ARRAY_MARK, Setting, Settings};
use crate::script::libraries::{Output, has_room, positions, raise, short_text};
use crate::script::stack::{Index, Results, Stack, Type};

pub fn encode(stack: Stack, settings: Settings) -> Results {
    Output::push(stack, |output| Encoder { stack, settings, output }.value(0))
}

struct Encoder<'a, 'o, 'r> {
    stack: Stack,
    settings: Settings,
    output: &'a mut Output<'o, 'r>,
}

impl Encoder<'_, '_, '_> {
    #[cold]
    fn refuse(&self, index: Index, why: &str) -> ! {
        raise(self.stack, format_args!("Cannot serialise {}: {why}", self.stack.type_name(index)))
    }

    /// Pops a value.
    fn value(&mut self, depth: i32) {
        let stack = self.stack;
        match stack.type_of(-1) {
            Type::String => self.string(-1),
            Type::Number => self.number(-1),
            Type::Boolean => self.output.write(if stack.is_true(-1) { b"true" } else { b"false" }),
            Type::Table => self.table(depth + 1),
            Type::Other if !stack.is_null(-1) => self.refuse(-1, "type not supported"),
            Type::Nil | Type::Other => self.output.write(b"null"),
        }
        stack.pop(1);
    }

    fn table(&mut self, depth: i32) {
        let stack = self.stack;
        if depth > self.settings.get(Setting::EncodeDepth) || !has_room(stack, 3) {
            raise(stack, format_args!("Cannot serialise, excessive nesting ({depth})"));
        }
        if let Some(len) = self.marked_len().or_else(|| self.array_len()) {
            self.output.write(b"[");
            for position in 1..=len {
                if position > 1 {
                    self.output.write(b",");
                }
                stack.push_item(-1, position);
                self.value(depth);
            }
            return self.output.write(b"]");
        }
        self.output.write(b"{");
        let mut is_first = true;
        stack.push_nil();
        while stack.next(-2) {
            if !std::mem::take(&mut is_first) {
                self.output.write(b",");
            }
            self.key();
            self.value(depth);
        }
        self.output.write(b"}");
    }

    fn marked_len(&self) -> Option<i32> {
        let stack = self.stack;
        if !stack.push_metatable(-1) {
            return None;
        }
        stack.push_bytes(ARRAY_MARK.as_bytes());
        stack.get(-2);
        let is_marked = stack.is_true(-1);
        stack.pop(2);
        is_marked.then(|| stack.len(-1) as i32)
    }

    fn array_len(&self) -> Option<i32> {
        let (count, len) = positions(self.stack).filter(|&(count, _)| count > 0)?;
        let ratio = self.settings.get(Setting::SparseRatio);
        let is_sparse = ratio > 0
            && len > count.saturating_mul(ratio)
            && len > self.settings.get(Setting::SparseSafeLen);
        if is_sparse && self.settings.get(Setting::SparseAsObject) == 0 {
            self.refuse(-1, "excessively sparse array");
        }
        (!is_sparse).then_some(len)
    }

    fn key(&mut self) {
        match self.stack.type_of(-2) {
            Type::String => self.string(-2),
            Type::Number => {
                self.output.write(b"\"");
                self.number(-2);
                self.output.write(b"\"");
            }
            _ => self.refuse(-2, "table key must be a number or string"),
        }
        self.output.write(b":");
    }

    fn string(&mut self, index: Index) {
        let mut rest = self.stack.bytes(index).unwrap_or_default();
        self.output.write(b"\"");
        while let Some(plain) = rest.iter().position(|&byte| ESCAPES[usize::from(byte)] != 0) {
            let byte = usize::from(rest[plain]);
            self.output.write(&rest[..plain]);
            self.output.write(&[b'\\', ESCAPES[byte]]);
            if ESCAPES[byte] == b'u' {
                let digit = |nibble: usize| b"0123456789abcdef"[nibble];
                self.output.write(&[b'0', b'0', digit(byte >> 4), digit(byte & 15)]);
            }
            rest = &rest[plain + 1..];
        }
        self.output.write(rest);
        self.output.write(b"\"");
    }

    fn number(&mut self, index: Index) {
        let (number, precision) = (self.stack.number(index), self.settings.get(Setting::Precision));
        if number.is_finite() {
            return write_rounded(number, precision, self.output);
        }
        let text: &[u8] = match self.settings.get(Setting::EncodeInvalid) {
            0 => self.refuse(index, "must not be NaN or Inf"),
            1 if number.is_nan() => b"nan",
            1 if number < 0.0 => b"-inf",
            1 => b"inf",
            _ => b"null",
        };
        self.output.write(text);
    }
}

/// For each byte, the letter of its escape, or zero if it stands for itself.
const ESCAPES: [u8; 256] = {
    let mut escapes = [0; 256];
    escapes.split_at_mut(32).0.copy_from_slice(b"uuuuuuuubtnufruuuuuuuuuuuuuuuuuu");
    escapes[b'"' as usize] = b'"';
    escapes[b'/' as usize] = b'/';
    escapes[b'\\' as usize] = b'\\';
    escapes[0x7f] = b'u';
    escapes
};

/// C's `%.*g`.
fn write_rounded(number: f64, precision: i32, output: &mut Output) {
    if number.is_sign_negative() {
        output.write(b"-");
    }
    let (magnitude, whole) = (number.abs(), number.abs() as u64);
    if whole as f64 == magnitude && whole < 10u64.pow(precision as u32) {
        return output.write(itoa::Buffer::new().format(whole).as_bytes());
    }
    let scientific = short_text(format_args!("{magnitude:.*e}", precision as usize - 1));
    let (significand, exponent) = scientific.split_once('e').expect("it has an exponent");
    let exponent: i32 = exponent.parse().expect("an exponent is an integer");
    let significand = significand.trim_end_matches(['0', '.']);
    let (first, rest) = (&significand[..1], significand.get(2..).unwrap_or_default());
    let places = exponent.unsigned_abs() as usize;
    let text = if !(-4..precision).contains(&exponent) {
        short_text(format_args!("{significand}e{exponent:+03}"))
    } else if exponent < 0 {
        short_text(format_args!("0.{first:0>places$}{rest}"))
    } else if rest.len() <= places {
        short_text(format_args!("{first}{rest:0<places$}"))
    } else {
        short_text(format_args!("{first}{}.{}", &rest[..places], &rest[places..]))
    };
    output.write(text.as_bytes());
}
