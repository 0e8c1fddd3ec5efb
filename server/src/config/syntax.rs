//! The general kinds of value: how each is parsed, read back and described.
//!
//! Complaints that `CONFIG SET` can give are in Redis's words. None repeats the value, which may be a secret.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use tutti_core::number::parse_int;

/// Why a value is not accepted.
pub type Invalid = Cow<'static, str>;

pub trait Syntax {
    type Value;

    /// Whether a file may give the value as several words.
    const MANY_WORDS: bool = false;

    fn parse(&self, text: &[u8]) -> Result<Self::Value, Invalid>;

    /// Parses `text` as a change to the current value. Most kinds just replace it.
    fn amend(&self, _current: &Self::Value, text: &[u8]) -> Result<Self::Value, Invalid> {
        self.parse(text)
    }

    /// The text that `CONFIG GET` gives.
    fn show(&self, value: &Self::Value) -> Vec<u8>;

    /// A text that parses to this very value, for the few kinds whose `show` leaves something out.
    fn spell(&self, value: &Self::Value) -> Vec<u8> {
        self.show(value)
    }

    /// The accepted values, for the reference.
    fn describe(&self) -> String;
}

/// A [`Syntax`] with its value's type erased, so that one table can hold them all.
pub trait AnySyntax {
    fn normalize(&self, text: &[u8]) -> Result<Vec<u8>, Invalid>;
    fn takes_many_words(&self) -> bool;
    fn accepted_values(&self) -> String;
}

impl<S: Syntax> AnySyntax for S {
    fn normalize(&self, text: &[u8]) -> Result<Vec<u8>, Invalid> {
        Ok(self.show(&self.parse(text)?))
    }

    fn takes_many_words(&self) -> bool {
        S::MANY_WORDS
    }

    fn accepted_values(&self) -> String {
        self.describe()
    }
}

pub fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

pub fn join(items: impl IntoIterator<Item: Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

pub fn path(text: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(text))
}

fn path_text(path: &Path) -> Vec<u8> {
    path.as_os_str().as_bytes().to_vec()
}

pub struct YesNo;

impl Syntax for YesNo {
    type Value = bool;

    fn parse(&self, text: &[u8]) -> Result<bool, Invalid> {
        match text.to_ascii_lowercase().as_slice() {
            b"yes" => Ok(true),
            b"no" => Ok(false),
            _ => Err("argument must be 'yes' or 'no'".into()),
        }
    }

    fn show(&self, value: &bool) -> Vec<u8> {
        if *value { "yes" } else { "no" }.into()
    }

    fn describe(&self) -> String {
        "yes, no".into()
    }
}

/// An integer between two bounds, both included, with no plus sign or leading zero.
pub struct Int(pub i128, pub i128);

impl Int {
    fn check(&self, value: i128) -> Result<i128, Invalid> {
        let Self(min, max) = *self;
        if (min..=max).contains(&value) {
            Ok(value)
        } else {
            Err(format!("argument must be between {min} and {max} inclusive").into())
        }
    }
}

impl Syntax for Int {
    type Value = i128;

    fn parse(&self, text: &[u8]) -> Result<i128, Invalid> {
        self.check(parse_int(text).ok_or("argument couldn't be parsed into an integer")?.into())
    }

    fn show(&self, value: &i128) -> Vec<u8> {
        value.to_string().into()
    }

    fn describe(&self) -> String {
        let bound = |value: i128| match value {
            0x7fff_ffff.. => format!("2^{}-1", value.count_ones()),
            _ => value.to_string(),
        };
        format!("{} to {}", bound(self.0), bound(self.1))
    }
}

/// A size between two bounds, with an optional unit: `k` is 1000 and `kb` 1024, and so on for `m` and `g`.
pub struct Bytes(pub i128, pub i128);

impl Syntax for Bytes {
    type Value = i128;

    fn parse(&self, text: &[u8]) -> Result<i128, Invalid> {
        const NOT_A_SIZE: &str = "argument must be a memory value";
        let range = Int(self.0, self.1);
        if self.0 < 0 && text.starts_with(b"-") {
            return range.parse(text);
        }
        let (digits, unit) =
            text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
        let unit: i128 = match unit.to_ascii_lowercase().as_slice() {
            b"" | b"b" => 1,
            b"k" => 1_000,
            b"m" => 1_000_000,
            b"g" => 1_000_000_000,
            b"kb" => 1 << 10,
            b"mb" => 1 << 20,
            b"gb" => 1 << 30,
            _ => return Err(NOT_A_SIZE.into()),
        };
        let count: u64 = match digits {
            [] => 0,
            _ => String::from_utf8_lossy(digits).parse().map_err(|_| NOT_A_SIZE)?,
        };
        range.check(i128::from(count) * unit)
    }

    fn show(&self, value: &i128) -> Vec<u8> {
        value.to_string().into()
    }

    fn describe(&self) -> String {
        if self.0 == 0 { "size".into() } else { format!("size from {}", self.0) }
    }
}

/// Permission bits, in octal.
pub struct FileMode;

impl Syntax for FileMode {
    type Value = u32;

    fn parse(&self, text: &[u8]) -> Result<u32, Invalid> {
        let mode = u32::from_str_radix(&String::from_utf8_lossy(text), 8).ok();
        let mode = mode.filter(|&mode| mode <= 0o777);
        Ok(mode.ok_or("argument must be an octal mode from 0 to 777")?)
    }

    fn show(&self, mode: &u32) -> Vec<u8> {
        format!("{mode:o}").into()
    }

    fn describe(&self) -> String {
        "0 to 777, octal".into()
    }
}

/// One of some keywords, in any letter case.
pub struct OneOf<T: 'static>(pub &'static [T]);

impl<T: Copy + Display> Syntax for OneOf<T> {
    type Value = T;

    fn parse(&self, text: &[u8]) -> Result<T, Invalid> {
        let found =
            self.0.iter().copied().find(|choice| self.show(choice).eq_ignore_ascii_case(text));
        found.ok_or_else(|| {
            format!("argument(s) must be one of the following: {}", self.describe()).into()
        })
    }

    fn show(&self, choice: &T) -> Vec<u8> {
        choice.to_string().into()
    }

    fn describe(&self) -> String {
        join(self.0, ", ")
    }
}

/// Any bytes.
pub struct Text;

impl Syntax for Text {
    type Value = Vec<u8>;

    fn parse(&self, text: &[u8]) -> Result<Vec<u8>, Invalid> {
        Ok(text.to_vec())
    }

    fn show(&self, text: &Vec<u8>) -> Vec<u8> {
        text.clone()
    }

    fn describe(&self) -> String {
        "text".into()
    }
}

/// Several words, which a function checks and rewrites as they should read back.
pub struct Words {
    pub form: &'static str,
    pub normalize: fn(&[&str]) -> Result<String, Invalid>,
}

impl Syntax for Words {
    type Value = String;
    const MANY_WORDS: bool = true;

    fn parse(&self, text: &[u8]) -> Result<String, Invalid> {
        let text = String::from_utf8_lossy(text);
        (self.normalize)(&text.split_ascii_whitespace().collect::<Vec<_>>())
    }

    fn show(&self, text: &String) -> Vec<u8> {
        text.clone().into()
    }

    fn describe(&self) -> String {
        self.form.into()
    }
}

/// Another syntax, with one more condition on its values.
pub struct Checked<S: Syntax>(pub S, pub fn(S::Value) -> Result<S::Value, &'static str>);

impl<S: Syntax> Syntax for Checked<S> {
    type Value = S::Value;
    const MANY_WORDS: bool = S::MANY_WORDS;

    fn parse(&self, text: &[u8]) -> Result<S::Value, Invalid> {
        Ok(self.1(self.0.parse(text)?)?)
    }

    fn show(&self, value: &S::Value) -> Vec<u8> {
        self.0.show(value)
    }

    fn describe(&self) -> String {
        self.0.describe()
    }
}

/// A path, or the empty text for none.
pub struct OptionalPath;

impl Syntax for OptionalPath {
    type Value = Option<PathBuf>;

    fn parse(&self, text: &[u8]) -> Result<Self::Value, Invalid> {
        Ok((!text.is_empty()).then(|| path(text).into()))
    }

    fn show(&self, path: &Self::Value) -> Vec<u8> {
        path.as_deref().map(path_text).unwrap_or_default()
    }

    fn describe(&self) -> String {
        "path".into()
    }
}

/// A working folder. As with `cd`, a relative path starts from the current value.
pub struct Folder;

impl Syntax for Folder {
    type Value = PathBuf;

    fn parse(&self, text: &[u8]) -> Result<PathBuf, Invalid> {
        Ok(OptionalPath.parse(text)?.ok_or("No such file or directory")?)
    }

    fn amend(&self, current: &PathBuf, text: &[u8]) -> Result<PathBuf, Invalid> {
        Ok(current.join(self.parse(text)?).components().collect())
    }

    fn show(&self, folder: &PathBuf) -> Vec<u8> {
        path_text(folder)
    }

    fn describe(&self) -> String {
        OptionalPath.describe()
    }
}

/// A name inside the working folder, for the directive of the given name.
pub struct FileName(pub &'static str);

impl Syntax for FileName {
    type Value = PathBuf;

    fn parse(&self, text: &[u8]) -> Result<PathBuf, Invalid> {
        if text.is_empty() {
            Err(format!("{} can't be empty", self.0).into())
        } else if matches!(text, b"." | b"..") || text.iter().any(|byte| b"/\\\0".contains(byte)) {
            Err(format!("{} can't be a path, just a filename", self.0).into())
        } else {
            Ok(path(text).into())
        }
    }

    fn show(&self, name: &PathBuf) -> Vec<u8> {
        path_text(name)
    }

    fn describe(&self) -> String {
        "file name".into()
    }
}
