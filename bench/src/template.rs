//! The notation in which rows spell their requests, and its encoding as RESP.
//!
//! An *operation* is one or more commands separated by `;`. Their words may hold:
//!
//! | Notation | Becomes |
//! |---|---|
//! | `{i}` | The next index of the data set, in 12 digits, so that `key:{i}` is 16 bytes |
//! | `{=}` | The same index again |
//! | `{z}` | An index drawn by Zipf's law |
//! | `{n}` | A random number below the size of the data set |
//! | `{16B}` | 16 bytes |
//! | `{lock.lua}`, `{lock.sha}` | The body of `scripts/lock.lua`, and its digest |
//! | `3*f{k},v` | `f0 v f1 v f2 v` |
//!
//! Invariant: seeds are fixed, so every server gets the same data.

use fastrand::Rng;

use crate::scripts;
use crate::zipf::Zipf;

const INDEX_DIGITS: usize = 12;

enum Piece {
    Text(Vec<u8>),
    NextIndex,
    SameIndex,
    PopularIndex,
    Number,
}

type Word = Vec<Piece>;

pub struct Template {
    commands: Vec<Vec<Word>>,
    indexes: Vec<usize>,
    drawn: usize,
    index: usize,
    rng: Rng,
    zipf: Option<Zipf>,
    word: Vec<u8>,
}

impl Template {
    /// Walks the indexes `0..size` upward, again and again.
    pub fn in_order(operation: &str, size: usize) -> Self {
        let commands = operation.split(';').map(parse_command).collect();
        let indexes = (0..size).collect();
        let rng = Rng::with_seed(1);
        Self { commands, indexes, drawn: 0, index: 0, rng, zipf: None, word: Vec::new() }
    }

    /// Walks them in a random order, which is unrelated to where loading put their records.
    pub fn shuffled(operation: &str, size: usize) -> Self {
        let mut template = Self::in_order(operation, size);
        template.rng.shuffle(&mut template.indexes);
        template
    }

    pub fn commands(&self) -> usize {
        self.commands.len()
    }

    /// How many operations it takes to touch the whole data set.
    pub fn operations_to_cover(&self) -> usize {
        let pieces = || self.commands.iter().flatten().flatten();
        if pieces().all(|piece| matches!(piece, Piece::Text(_))) {
            return 1;
        }
        let draws = pieces().filter(|piece| matches!(piece, Piece::NextIndex)).count();
        self.indexes.len().div_ceil(draws.max(1))
    }

    pub fn encode_operation(&mut self, out: &mut Vec<u8>) {
        (0..self.commands()).for_each(|command| self.encode_command(command, out));
    }

    pub fn encode_command(&mut self, command: usize, out: &mut Vec<u8>) {
        let mut digits = itoa::Buffer::new();
        let words = &self.commands[command];
        header(b'*', words.len(), out);
        for pieces in words {
            self.word.clear();
            for piece in pieces {
                if let Piece::NextIndex = piece {
                    self.index = self.indexes[self.drawn % self.indexes.len()];
                    self.drawn += 1;
                } else if let Piece::PopularIndex = piece {
                    let zipf = self.zipf.get_or_insert_with(|| Zipf::new(self.indexes.len()));
                    self.index = self.indexes[zipf.draw(&mut self.rng)];
                }
                let text = match piece {
                    Piece::Text(text) => text,
                    Piece::Number => digits.format(self.rng.usize(..self.indexes.len())).as_bytes(),
                    Piece::NextIndex | Piece::SameIndex | Piece::PopularIndex => {
                        let index = digits.format(self.index);
                        self.word.resize(self.word.len() + INDEX_DIGITS - index.len(), b'0');
                        index.as_bytes()
                    }
                };
                self.word.extend_from_slice(text);
            }
            header(b'$', self.word.len(), out);
            out.extend_from_slice(&self.word);
            out.extend_from_slice(b"\r\n");
        }
    }
}

fn header(kind: u8, length: usize, out: &mut Vec<u8>) {
    out.push(kind);
    out.extend_from_slice(itoa::Buffer::new().format(length).as_bytes());
    out.extend_from_slice(b"\r\n");
}

fn parse_command(command: &str) -> Vec<Word> {
    let mut words = Vec::new();
    for token in command.split_whitespace() {
        let repeated = token.split_once('*').and_then(|(n, rest)| Some((n.parse().ok()?, rest)));
        let (times, group) = repeated.unwrap_or((1, token));
        for k in 0..times {
            words.extend(group.replace("{k}", &k.to_string()).split(',').map(parse_word));
        }
    }
    words
}

fn parse_word(word: &str) -> Word {
    let piece = |(position, part): (usize, &str)| match part {
        text if position % 2 == 0 => Piece::Text(text.into()),
        "i" => Piece::NextIndex,
        "=" => Piece::SameIndex,
        "z" => Piece::PopularIndex,
        "n" => Piece::Number,
        file if file.ends_with(".lua") => {
            Piece::Text(scripts::body(file.trim_end_matches(".lua")).into())
        }
        file if file.ends_with(".sha") => {
            Piece::Text(scripts::digest(file.trim_end_matches(".sha")).into())
        }
        size => {
            let bytes = size.strip_suffix('B').and_then(|bytes| bytes.parse().ok());
            let bytes = bytes.unwrap_or_else(|| panic!("{word} should hold known placeholders"));
            Piece::Text((b'a'..=b'z').cycle().take(bytes).collect())
        }
    };
    word.split(['{', '}']).enumerate().filter(|(_, part)| !part.is_empty()).map(piece).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encode(mut template: Template) -> String {
        let mut out = Vec::new();
        (0..template.operations_to_cover()).for_each(|_| template.encode_operation(&mut out));
        String::from_utf8(out).unwrap().replace("\r\n", " ")
    }

    #[test]
    fn placeholders_expand() {
        assert_eq!(
            encode(Template::in_order("A k:{i} 2*f{k},{3B}; B {i} {=} 1-*", 2)),
            "*6 $1 A $14 k:000000000000 $2 f0 $3 abc $2 f1 $3 abc \
             *4 $1 B $12 000000000001 $12 000000000001 $3 1-* "
        );
    }

    #[test]
    fn the_most_popular_of_a_thousand_keys_is_drawn_an_eighth_of_the_time() {
        let encoded = encode(Template::in_order("GET {z}", 1000));
        assert!((100..160).contains(&encoded.matches("000000000000").count()));
    }

    #[test]
    fn a_shuffled_pass_touches_every_key_once() {
        let encoded = encode(Template::shuffled("MGET 10*key:{i}", 1000));
        let keys = encoded.split(' ').filter_map(|word| word.strip_prefix("key:"));
        let mut indexes: Vec<usize> = keys.map(|index| index.parse().unwrap()).collect();
        assert!(!indexes.is_sorted());
        indexes.sort_unstable();
        assert!(indexes.into_iter().eq(0..1000));
    }
}
