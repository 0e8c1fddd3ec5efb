//! Lua 5.1 source as tokens.
//!
//! Invariant: where the interpreter accepts a source and so does this, both agree on what is code and what
//! is a string or a comment. Anything unusual is refused instead of guessed at.

const KEYWORDS: &str = "and break do else elseif end false for function if in local nil not or \
                        repeat return then true until while";
/// Each comes before its own prefixes.
const SYMBOLS: &str = "( ) , [ ] ... .. . == = ~= <= >= < > { } ; : + - * / % ^ #";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    Name(&'a str),
    /// A keyword or a symbol.
    Fixed(&'a str),
    /// A string or a number, with the bytes that a command would get if they are plain to see.
    Literal(Option<&'a [u8]>),
}

pub fn tokenize(mut source: &[u8]) -> Option<Vec<Token<'_>>> {
    if source.starts_with(b"#!") {
        source = &source[memchr::memchr(b'\n', source)?..];
    }
    let mut tokens = Vec::new();
    loop {
        source = source.trim_ascii_start();
        let token;
        (token, source) = match source {
            [] => return Some(tokens),
            [b'-', b'-', comment @ ..] => {
                source = match long_bracket_level(comment) {
                    Some(level) => after_long_brackets(comment, level)?,
                    None => split_while(comment, |byte| !b"\r\n".contains(&byte)).1,
                };
                continue;
            }
            [quote @ (b'"' | b'\''), rest @ ..] => quoted(*quote, rest)?,
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => number(source)?,
            [first, ..] if is_in_name(*first) => word(source)?,
            _ => match long_bracket_level(source) {
                Some(level) => (Token::Literal(None), after_long_brackets(source, level)?),
                None => symbol(source)?,
            },
        };
        tokens.push(token);
    }
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

fn split_while(source: &[u8], belongs: impl Fn(u8) -> bool) -> (&[u8], &[u8]) {
    source.split_at(source.iter().take_while(|&&byte| belongs(byte)).count())
}

fn word(source: &[u8]) -> Option<(Token<'_>, &[u8])> {
    let (word, rest) = split_while(source, is_in_name);
    let word = str::from_utf8(word).ok()?;
    let is_keyword = KEYWORDS.split(' ').any(|keyword| keyword == word);
    Some((if is_keyword { Token::Fixed(word) } else { Token::Name(word) }, rest))
}

fn symbol(source: &[u8]) -> Option<(Token<'_>, &[u8])> {
    let symbol = SYMBOLS.split(' ').find(|symbol| source.starts_with(symbol.as_bytes()))?;
    Some((Token::Fixed(symbol), &source[symbol.len()..]))
}

/// `1e-5` comes out as a subtraction of unknown numbers, which is as good.
fn number(source: &[u8]) -> Option<(Token<'_>, &[u8])> {
    let (number, rest) = split_while(source, |byte| is_in_name(byte) || byte == b'.');
    let is_number = match number {
        [b'0', b'x' | b'X', digits @ ..] => digits.iter().all(u8::is_ascii_hexdigit),
        _ => number.iter().all(|byte| b"0123456789.eE".contains(byte)),
    };
    let is_plain = crate::number::parse_int(number).is_some_and(|number| number <= u32::MAX.into());
    is_number.then_some((Token::Literal(is_plain.then_some(number)), rest))
}

fn quoted(quote: u8, source: &[u8]) -> Option<(Token<'_>, &[u8])> {
    let (mut rest, mut is_plain) = (source, true);
    loop {
        rest = match rest {
            [] | [b'\r' | b'\n', ..] => return None,
            [b'\\', _, rest @ ..] => {
                is_plain = false;
                rest
            }
            [byte, after @ ..] if *byte == quote => {
                let text = &source[..source.len() - rest.len()];
                return Some((Token::Literal(is_plain.then_some(text)), after));
            }
            [_, rest @ ..] => rest,
        };
    }
}

/// The number of `=` in an opening `[==[`.
fn long_bracket_level(source: &[u8]) -> Option<usize> {
    let (equals, rest) = split_while(source.strip_prefix(b"[")?, |byte| byte == b'=');
    rest.starts_with(b"[").then_some(equals.len())
}

fn after_long_brackets(source: &[u8], level: usize) -> Option<&[u8]> {
    let closing = [b"]", &*b"=".repeat(level), b"]"].concat();
    Some(&source[memchr::memmem::find(source, &closing)? + closing.len()..])
}
