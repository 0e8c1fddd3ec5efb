//! What a transcript expects of a reply: the part of a line after its arrow.
//!
//! Invariant: a reply, as `Value` shows it, parses to a pattern that matches that reply.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use memchr::memmem;

use crate::harness::Value;
use crate::harness::words::Scanner;

/// What `$name` patterns have captured, for later commands to use.
pub type Variables = HashMap<String, Vec<u8>>;

pub enum Pattern {
    Any,
    OneOf(Vec<Pattern>),
    Capture(String),
    Exactly(Value),
    Int(RangeInclusive<i64>),
    /// Anything may stand between one piece and the next.
    Text {
        sign: &'static str,
        pieces: Vec<Vec<u8>>,
    },
    /// With `more`, the reply may have items beyond these.
    Aggregate {
        open: &'static str,
        order: Order,
        items: Vec<Pattern>,
        more: bool,
    },
}

#[derive(Clone, Copy)]
pub enum Order {
    Fixed,
    /// Any order of groups of this many items.
    Free(usize),
}

const GAP: &str = "...";
const WORD_ENDS: [&str; 3] = ["]", "}", GAP];

/// How each aggregate is spelled, the kind of reply that it matches, and in what order.
const AGGREGATES: [(&str, &str, Order); 6] = [
    ("[", "[", Order::Fixed),
    ("unordered[", "[", Order::Free(1)),
    ("pairs[", "[", Order::Free(2)),
    ("~[", "~[", Order::Free(1)),
    (">[", ">[", Order::Fixed),
    ("{", "{", Order::Free(2)),
];

impl Pattern {
    pub fn parse(text: &str) -> Result<Self, String> {
        for sign in ["+", "-"] {
            if let Some(line) = text.strip_prefix(sign).filter(|line| !line.starts_with('"')) {
                let pieces = line
                    .strip_suffix(GAP)
                    .map_or_else(|| vec![line.into()], |head| vec![head.into(), vec![]]);
                return Ok(Self::Text { sign, pieces });
            }
        }
        let mut scanner = Scanner(text);
        let pattern = Self::scan(&mut scanner)?;
        if scanner.more() { Err(format!("unexpected `{}`", scanner.0)) } else { Ok(pattern) }
    }

    fn scan(scanner: &mut Scanner) -> Result<Self, String> {
        if let Some(&(_, open, order)) =
            AGGREGATES.iter().find(|(spelling, ..)| scanner.eat(spelling))
        {
            let (items, more) = Self::scan_items(scanner, if open == "{" { "}" } else { "]" })?;
            return Ok(Self::Aggregate { open, order, items, more });
        }
        if scanner.eat("one-of[") {
            return Ok(Self::OneOf(Self::scan_items(scanner, "]")?.0));
        }
        if let Some(sign) = ["+", "-", "=", ",", "("].into_iter().find(|sign| scanner.eat(sign)) {
            return Self::scan_text(scanner, sign);
        }
        if scanner.0.starts_with('"') || scanner.0.starts_with(GAP) {
            return Self::scan_text(scanner, "");
        }
        Ok(match scanner.take_while(|c| !" ]}".contains(c)) {
            "*" => Self::Any,
            "nil" => Self::Exactly(Value::Nil),
            "nil-array" => Self::Exactly(Value::NilArray),
            "null" => Self::Exactly(Value::Null),
            "#t" => Self::Exactly(Value::Bool(true)),
            "#f" => Self::Exactly(Value::Bool(false)),
            word if word.starts_with(':') => Self::Int(parse_range(&word[1..])?),
            word if word.starts_with('$') => Self::Capture(word[1..].into()),
            word => return Err(format!("`{word}` is not a reply; a string needs quotes")),
        })
    }

    fn scan_items(scanner: &mut Scanner, close: &str) -> Result<(Vec<Self>, bool), String> {
        let mut items = Vec::new();
        while scanner.more() {
            let more = scanner.eat(&format!("**{close}"));
            if more || scanner.eat(close) {
                return Ok((items, more));
            }
            items.push(Self::scan(scanner)?);
        }
        Err(format!("`{close}` is missing"))
    }

    fn scan_text(scanner: &mut Scanner, sign: &'static str) -> Result<Self, String> {
        let mut pieces = vec![scanner.word(&WORD_ENDS)?];
        while scanner.eat(GAP) {
            pieces.push(scanner.word(&WORD_ENDS)?);
        }
        Ok(Self::Text { sign, pieces })
    }

    pub fn matches(&self, reply: &Value, variables: &mut Variables) -> bool {
        match self {
            Self::Any => true,
            Self::OneOf(choices) => choices.iter().any(|choice| choice.matches(reply, variables)),
            Self::Exactly(value) => reply == value,
            Self::Int(range) => matches!(reply, Value::Int(int) if range.contains(int)),
            Self::Capture(name) => {
                let captured = match reply {
                    Value::Int(int) => int.to_string().into_bytes(),
                    Value::Bulk(text) => text.clone(),
                    _ => return false,
                };
                *variables.entry(name.clone()).or_insert_with(|| captured.clone()) == captured
            }
            Self::Text { sign, pieces } => reply
                .as_text()
                .is_some_and(|(actual, text)| actual == *sign && text_matches(pieces, text)),
            Self::Aggregate { open, order, items, more } => {
                reply.as_aggregate().is_some_and(|(actual, values)| {
                    let fits = actual == *open
                        && (values.len() == items.len() || *more && values.len() > items.len());
                    fits && match *order {
                        Order::Fixed => all_match(items, values, variables),
                        Order::Free(width) => match_in_any_order(items, values, width, variables),
                    }
                })
            }
        }
    }
}

fn parse_range(text: &str) -> Result<RangeInclusive<i64>, String> {
    let parse = |digits: &str| {
        digits.parse().map_err(|_| format!("`:{text}` is not an integer or a range"))
    };
    let bound = |digits: &str, open| if digits.is_empty() { Ok(open) } else { parse(digits) };
    Ok(match text.split_once("..") {
        Some((low, high)) => bound(low, i64::MIN)?..=bound(high, i64::MAX)?,
        None => parse(text)?..=parse(text)?,
    })
}

fn text_matches(pieces: &[Vec<u8>], text: &[u8]) -> bool {
    let [first, middle @ .., last] = pieces else { return pieces[0] == text };
    let inner =
        text.strip_prefix(first.as_slice()).and_then(|rest| rest.strip_suffix(last.as_slice()));
    let after = |rest: &'_ [u8], piece: &[u8]| memmem::find(rest, piece).map(|at| at + piece.len());
    inner
        .and_then(|inner| {
            middle.iter().try_fold(inner, |rest, piece| Some(&rest[after(rest, piece)?..]))
        })
        .is_some()
}

fn all_match(patterns: &[Pattern], values: &[Value], variables: &mut Variables) -> bool {
    patterns.iter().zip(values).all(|(pattern, value)| pattern.matches(value, variables))
}

/// Each group of patterns takes the first free group of values that it matches, so wildcards belong last.
fn match_in_any_order(
    patterns: &[Pattern],
    values: &[Value],
    width: usize,
    variables: &mut Variables,
) -> bool {
    let mut free: Vec<_> = values.chunks(width).collect();
    patterns.chunks(width).all(|group| {
        free.iter()
            .position(|values| all_match(group, values, variables))
            .map(|at| free.remove(at))
            .is_some()
    })
}

#[test]
fn patterns_match_only_what_they_describe() {
    // A pattern, a reply that it matches, and one that it does not. `|` stands for CRLF.
    let cases = [
        ("+OK", "+OK|", "$2|OK|"),
        ("-ERR no such...", "-ERR no such key|", "-ERR no|"),
        (r#""a"*3"\x21""#, "$4|aaa!|", "$3|aa!|"),
        (r#"..."b"..."c"..."#, "$4|abcd|", "$4|acbd|"),
        (r#"="txt:"..."#, "=5|txt:a|", "$5|txt:a|"),
        (":-1", ":-1|", ":1|"),
        (":1..100", ":100|", ":101|"),
        (",1.5", ",1.5|", ",1.50|"),
        ("nil", "$-1|", "*-1|"),
        ("nil-array", "*-1|", "_|"),
        ("[:1 [*]]", "*2|:1|*1|_|", "*2|:1|*0|"),
        ("[:1 :2]", "*2|:1|:2|", "*2|:2|:1|"),
        ("[:1]", "*1|:1|", "*2|:1|:2|"),
        ("[:1 **]", "*2|:1|:2|", "*0|"),
        ("[$id $id]", "*2|:7|:7|", "*2|:7|:8|"),
        ("unordered[:1 :1 :2]", "*3|:2|:1|:1|", "*3|:2|:2|:1|"),
        ("pairs[:1 :2 :3 :4]", "*4|:3|:4|:1|:2|", "*4|:1|:4|:3|:2|"),
        ("~[:1 :2]", "~2|:2|:1|", "*2|:1|:2|"),
        ("{+a #t **}", "%2|+b|#f|+a|#t|", "%2|+b|#t|+a|#f|"),
        ("one-of[:1 null]", "_|", ":2|"),
    ];
    let reply = |wire: &str| Value::read(&mut wire.replace('|', "\r\n").as_bytes()).unwrap();
    let matches = |pattern: &str, reply: &Value| {
        Pattern::parse(pattern).unwrap().matches(reply, &mut Variables::new())
    };
    for (pattern, good, bad) in cases {
        assert!(matches(pattern, &reply(good)), "{pattern} should match {good}");
        assert!(!matches(pattern, &reply(bad)), "{pattern} should not match {bad}");
        assert!(
            matches(&reply(good).to_string(), &reply(good)),
            "{good} should match its own notation"
        );
    }
}
