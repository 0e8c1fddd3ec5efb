//! `cjson.decode`. As in C, a NUL ends the text.

use super::{ARRAY_MARK, Setting, Settings};
use crate::float::parse_float;
use crate::script::conversion::until_nul;
use crate::script::libraries::{has_room, raise, set_field};
use crate::script::stack::{Results, Stack};

pub fn decode(stack: Stack, settings: Settings) -> Results {
    let text = stack.bytes_argument(1);
    if let [0, _, ..] | [_, 0, ..] = text {
        stack.raise_here(&[b"JSON parser does not support UTF-16 or UTF-32"]);
    }
    stack.with_run(|run| {
        let (text, unescaped) = (until_nul(text), &mut run.buffers.scratch);
        let mut decoder = Decoder { stack, settings, text, unescaped, start: 0, next: 0 };
        let token = decoder.token();
        decoder.value(token, 0);
        decoder.expect(Token::End, "the end");
    });
    1
}

/// Reading a scalar pushes it.
#[derive(Clone, Copy, PartialEq)]
enum Token {
    String,
    Number,
    Boolean,
    Null,
    Punctuation(u8),
    End,
    Invalid(&'static str),
}

impl Token {
    fn name(self) -> &'static str {
        match self {
            Self::String => "T_STRING",
            Self::Number => "T_NUMBER",
            Self::Boolean => "T_BOOLEAN",
            Self::Null => "T_NULL",
            Self::Punctuation(b'{') => "T_OBJ_BEGIN",
            Self::Punctuation(b'}') => "T_OBJ_END",
            Self::Punctuation(b'[') => "T_ARR_BEGIN",
            Self::Punctuation(b']') => "T_ARR_END",
            Self::Punctuation(b':') => "T_COLON",
            Self::Punctuation(_) => "T_COMMA",
            Self::End => "T_END",
            Self::Invalid(why) => why,
        }
    }
}

struct Decoder<'a> {
    stack: Stack,
    settings: Settings,
    text: &'a [u8],
    unescaped: &'a mut Vec<u8>,
    /// Where the latest token, or the fault in it, lies.
    start: usize,
    next: usize,
}

impl Decoder<'_> {
    #[cold]
    fn refuse(&self, expected: &str, found: Token) -> ! {
        let (found, at) = (found.name(), self.start + 1);
        raise(self.stack, format_args!("Expected {expected} but found {found} at character {at}"))
    }

    fn expect(&mut self, expected: Token, name: &str) {
        let token = self.token();
        if token != expected {
            self.refuse(name, token);
        }
    }

    /// Leaves the value that starts with `token` on top.
    fn value(&mut self, token: Token, depth: i32) {
        match token {
            Token::String | Token::Number | Token::Boolean | Token::Null => {}
            Token::Punctuation(b'{') => self.object(depth + 1),
            Token::Punctuation(b'[') => self.array(depth + 1),
            _ => self.refuse("value", token),
        }
    }

    fn push_table(&self, depth: i32) {
        if depth > self.settings.get(Setting::DecodeDepth) || !has_room(self.stack, 4) {
            let at = self.next;
            raise(
                self.stack,
                format_args!("Found too many nested data structures ({depth}) at character {at}"),
            );
        }
        self.stack.push_table(0, 0);
    }

    /// Calls `member` with the first token of each, up to `closing`.
    fn members(&mut self, closing: u8, expected: &str, mut member: impl FnMut(&mut Self, Token)) {
        let mut token = self.token();
        if token == Token::Punctuation(closing) {
            return;
        }
        loop {
            member(self, token);
            token = match self.token() {
                Token::Punctuation(b',') => self.token(),
                Token::Punctuation(byte) if byte == closing => return,
                other => self.refuse(expected, other),
            };
        }
    }

    fn object(&mut self, depth: i32) {
        self.push_table(depth);
        self.members(b'}', "comma or object end", |decoder, key| {
            if key != Token::String {
                decoder.refuse("object key string", key);
            }
            decoder.expect(Token::Punctuation(b':'), "colon");
            let token = decoder.token();
            decoder.value(token, depth);
            decoder.stack.set(-3);
        });
    }

    fn array(&mut self, depth: i32) {
        let (stack, mut position) = (self.stack, 0);
        self.push_table(depth);
        if self.settings.get(Setting::MarkArrays) == 1 {
            stack.push_table(0, 1);
            set_field(stack, ARRAY_MARK, || stack.push_bool(true));
            stack.set_metatable(-2);
        }
        self.members(b']', "comma or array end", |decoder, token| {
            decoder.value(token, depth);
            position += 1;
            stack.set_item(position);
        });
    }

    fn token(&mut self) -> Token {
        while let Some(b' ' | b'\t' | b'\n' | b'\r') = self.text.get(self.next) {
            self.next += 1;
        }
        self.start = self.next;
        let (token, len) = match self.text[self.start..] {
            [] => (Token::End, 0),
            [byte @ (b'{' | b'}' | b'[' | b']' | b':' | b','), ..] => (Token::Punctuation(byte), 1),
            [b'"', ..] => return self.string(),
            [b't', b'r', b'u', b'e', ..] => {
                self.stack.push_bool(true);
                (Token::Boolean, 4)
            }
            [b'f', b'a', b'l', b's', b'e', ..] => {
                self.stack.push_bool(false);
                (Token::Boolean, 5)
            }
            [b'n', b'u', b'l', b'l', ..] => {
                self.stack.push_null();
                (Token::Null, 4)
            }
            _ => self.number(),
        };
        self.next += len;
        token
    }

    fn number(&self) -> (Token, usize) {
        let text = &self.text[self.start..];
        let is_lenient = self.settings.get(Setting::DecodeInvalid) == 1;
        let is_allowed = match text {
            [b'-', unsigned @ ..] | unsigned @ [b'0'..=b'9', ..] => {
                let is_odd = matches!(unsigned, [b'0', b'x' | b'X' | b'0'..=b'9', ..]);
                is_lenient || !(is_odd || starts_with_named_number(unsigned))
            }
            _ if is_lenient && (text[0] == b'+' || starts_with_named_number(text)) => true,
            _ => return (Token::Invalid("invalid token"), 0),
        };
        let parsed = || hexadecimal(text).or_else(|| fast_float2::parse_partial(text).ok());
        let Some((number, len)) = is_allowed.then(parsed).flatten() else {
            return (Token::Invalid("invalid number"), 0);
        };
        self.stack.push_number(number);
        (Token::Number, len)
    }

    fn string(&mut self) -> Token {
        let mut rest = &self.text[self.start + 1..];
        self.unescaped.clear();
        let why = loop {
            let Some(plain_len) = memchr::memchr2(b'"', b'\\', rest) else {
                rest = &[];
                break "unexpected end of string";
            };
            let plain;
            (plain, rest) = rest.split_at(plain_len);
            if rest[0] == b'\\' || !self.unescaped.is_empty() {
                self.unescaped.extend_from_slice(plain);
            }
            if rest[0] == b'"' {
                self.stack.push_bytes(if self.unescaped.is_empty() {
                    plain
                } else {
                    self.unescaped
                });
                self.next = self.text.len() - rest.len() + 1;
                return Token::String;
            }
            let (character, len) = match unescape(rest) {
                Ok(unescaped) => unescaped,
                Err(why) => break why,
            };
            self.unescaped.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            rest = &rest[len..];
        };
        self.start = self.text.len() - rest.len();
        Token::Invalid(why)
    }
}

fn starts_with_named_number(text: &[u8]) -> bool {
    text.get(..3)
        .is_some_and(|word| word.eq_ignore_ascii_case(b"inf") || word.eq_ignore_ascii_case(b"nan"))
}

/// The number that starts the text, and its length.
fn hexadecimal(text: &[u8]) -> Option<(f64, usize)> {
    let ([b'-' | b'+', b'0', b'x' | b'X', ..] | [b'0', b'x' | b'X', ..]) = text else {
        return None;
    };
    let len = text
        .iter()
        .take_while(|byte| byte.is_ascii_hexdigit() || b"xXpP.+-".contains(byte))
        .count();
    Some((parse_float(&text[..len])?, len))
}

/// The character of the escape that starts the text, and the escape's length.
fn unescape(text: &[u8]) -> Result<(char, usize), &'static str> {
    let character = match text.get(1) {
        Some(&byte @ (b'"' | b'\\' | b'/')) => byte.into(),
        Some(b'b') => '\x08',
        Some(b'f') => '\x0c',
        Some(b'n') => '\n',
        Some(b'r') => '\r',
        Some(b't') => '\t',
        Some(b'u') => {
            let units = text.chunks_exact(6).map_while(|escape| {
                let mut digits = escape.strip_prefix(b"\\u")?.iter();
                digits.try_fold(0, |unit, &digit| {
                    Some(unit << 4 | char::from(digit).to_digit(16)? as u16)
                })
            });
            let character = char::decode_utf16(units).next().and_then(Result::ok);
            let character = character.ok_or("invalid unicode escape code")?;
            return Ok((character, 6 * character.len_utf16()));
        }
        _ => return Err("invalid escape code"),
    };
    Ok((character, 2))
}
