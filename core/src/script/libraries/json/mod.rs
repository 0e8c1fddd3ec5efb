//! `cjson`: its table and its settings.
//!
//! It is no JSON library's dialect: strings are bytes, numbers are what C reads and prints, and scripts
//! see its error messages. The global's settings last for one run. Those of a `cjson.new()` are in a table
//! that its functions share as their upvalue.

mod decode;
mod encode;

use std::ops::RangeInclusive;

use super::{export, set_field, set_name_and_version, short_text};
use crate::script::stack::{Index, Results, Stack, Type};

const OWN_SETTINGS: Index = Stack::upvalue(1);
/// Marks, in its metatable, a table that is an array even when empty.
const ARRAY_MARK: &str = "__is_cjson_array";

const SWITCH: &[&str] = &["off", "on"];
const SWITCH_OR_NULL: &[&str] = &["off", "on", "null"];

#[derive(Clone, Copy)]
enum Setting {
    SparseAsObject,
    SparseRatio,
    SparseSafeLen,
    EncodeDepth,
    DecodeDepth,
    Precision,
    /// Has no effect that a script could see.
    KeepBuffer,
    EncodeInvalid,
    DecodeInvalid,
    MarkArrays,
}

/// By [`Setting`]. A choice is the index of its word.
#[derive(Clone, Copy)]
pub struct Settings([i32; 10]);

impl Default for Settings {
    fn default() -> Self {
        Self([0, 2, 10, 1000, 1000, 14, 1, 0, 1, 0])
    }
}

impl Settings {
    fn get(&self, setting: Setting) -> i32 {
        self.0[setting as usize]
    }

    fn load(stack: Stack) -> Self {
        if stack.type_of(OWN_SETTINGS) == Type::Nil {
            return stack.with_run(|run| run.json_settings);
        }
        Self(std::array::from_fn(|index| {
            stack.push_item(OWN_SETTINGS, index as i32 + 1);
            let value = stack.number(-1) as i32;
            stack.pop(1);
            value
        }))
    }

    fn store(self, stack: Stack) {
        if stack.type_of(OWN_SETTINGS) == Type::Nil {
            return stack.with_run(|run| run.json_settings = self);
        }
        stack.push_copy(OWN_SETTINGS);
        self.fill_table(stack);
        stack.pop(1);
    }

    fn fill_table(self, stack: Stack) {
        for (position, value) in (1..).zip(self.0) {
            stack.push_number(value.into());
            stack.set_item(position);
        }
    }
}

/// What a setting may be.
enum Domain {
    Words(&'static [&'static str]),
    Numbers(RangeInclusive<i32>),
}

pub fn open(stack: Stack) -> Results {
    stack.push_nil();
    push_library(stack)
}

fn new(stack: Stack) -> Results {
    stack.push_table(0, 0);
    Settings::default().fill_table(stack);
    push_library(stack)
}

/// Pushes a `cjson` whose own settings, or nil, are on top.
fn push_library(stack: Stack) -> Results {
    use {Domain::*, Setting::*};
    fn method(stack: Stack, name: &str, body: impl Fn(Stack) -> Results + Copy) {
        set_field(stack, name, || {
            stack.push_copy(-3);
            stack.push_native(body, 1);
        });
    }
    stack.push_table(0, 0);
    method(stack, "encode", |stack| encode::encode(stack, settings_for_one_argument(stack)));
    method(stack, "decode", |stack| decode::decode(stack, settings_for_one_argument(stack)));
    method(stack, "encode_sparse_array", |stack| {
        let count = || Numbers(0..=i32::MAX);
        configure(
            stack,
            &[(SparseAsObject, Words(SWITCH)), (SparseRatio, count()), (SparseSafeLen, count())],
        )
    });
    method(stack, "encode_max_depth", |stack| {
        configure(stack, &[(EncodeDepth, Numbers(1..=i32::MAX))])
    });
    method(stack, "decode_max_depth", |stack| {
        configure(stack, &[(DecodeDepth, Numbers(1..=i32::MAX))])
    });
    method(stack, "encode_number_precision", |stack| {
        configure(stack, &[(Precision, Numbers(1..=14))])
    });
    method(stack, "encode_keep_buffer", |stack| configure(stack, &[(KeepBuffer, Words(SWITCH))]));
    method(stack, "encode_invalid_numbers", |stack| {
        configure(stack, &[(EncodeInvalid, Words(SWITCH_OR_NULL))])
    });
    method(stack, "decode_invalid_numbers", |stack| {
        configure(stack, &[(DecodeInvalid, Words(SWITCH))])
    });
    method(stack, "decode_array_with_array_mt", |stack| {
        configure(stack, &[(MarkArrays, Words(SWITCH))])
    });
    export(stack, "new", new);
    set_field(stack, "null", || stack.push_null());
    set_name_and_version(stack, "cjson", "2.1.0");
    1
}

fn settings_for_one_argument(stack: Stack) -> Settings {
    if stack.top() != 1 {
        stack.raise_bad_argument(1, c"expected 1 argument");
    }
    Settings::load(stack)
}

/// Changes each setting whose argument is not nil, and returns them all.
fn configure(stack: Stack, parameters: &[(Setting, Domain)]) -> Results {
    let count = parameters.len() as i32;
    if stack.top() > count {
        stack.raise_bad_argument(count + 1, c"found too many arguments");
    }
    stack.set_top(count);
    let mut settings = Settings::load(stack);
    for (index, (setting, domain)) in (1..).zip(parameters) {
        if stack.type_of(index) != Type::Nil {
            settings.0[*setting as usize] = domain.parse(stack, index);
            settings.store(stack);
        }
        match (domain, settings.get(*setting)) {
            (Domain::Numbers(_), number) => stack.push_number(number.into()),
            (Domain::Words(_), switch @ 0..=1) => stack.push_bool(switch == 1),
            (Domain::Words(words), choice) => stack.push_bytes(words[choice as usize].as_bytes()),
        }
    }
    count
}

impl Domain {
    fn parse(&self, stack: Stack, index: Index) -> i32 {
        match self {
            Self::Words(_) if stack.type_of(index) == Type::Boolean => stack.is_true(index).into(),
            Self::Words(words) => {
                let given = stack.bytes_argument(index);
                match words.iter().position(|word| word.as_bytes() == given) {
                    Some(choice) => choice as i32,
                    None => stack.raise_bad_argument_of(index, &[b"invalid option '", given, b"'"]),
                }
            }
            Self::Numbers(range) => {
                let (number, min, max) = (stack.int_argument(index), range.start(), range.end());
                if !range.contains(&number) {
                    // Redis blames the first argument, whichever it was.
                    let why = short_text(format_args!("expected integer between {min} and {max}"));
                    stack.raise_bad_argument_of(1, &[why.as_bytes()]);
                }
                number
            }
        }
    }
}
