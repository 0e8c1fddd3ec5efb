//! Counts replies without building them, so that reading costs far less than serving.
//!
//! Invariant: the count and the verdict do not depend on how the input is split into reads.

use anyhow::{Result, bail};

/// Whether a nil, or an empty array at the end of a reply, means that the workload missed its data.
#[derive(Clone, Copy, PartialEq)]
pub enum Misses {
    Fail,
    Expected,
}

pub struct Scanner {
    misses: Misses,
    /// The start of a line whose end has not arrived.
    partial_line: Vec<u8>,
    /// What remains of a bulk string, with its CRLF.
    bulk_bytes: usize,
    /// The values that the current reply still owes, at any depth of nesting.
    values: usize,
}

impl Scanner {
    pub fn new(misses: Misses) -> Self {
        Self { misses, partial_line: Vec::new(), bulk_bytes: 0, values: 1 }
    }

    /// Returns the number of replies that end in `input`.
    pub fn scan(&mut self, mut input: &[u8]) -> Result<usize> {
        let mut replies = 0;
        while !input.is_empty() {
            if self.bulk_bytes == 0 {
                // Most lines are a few bytes long, too short for `memchr` to pay.
                let Some(end) = input.iter().position(|&byte| byte == b'\n') else {
                    self.partial_line.extend_from_slice(input);
                    break;
                };
                if self.partial_line.is_empty() {
                    self.read_line(&input[..end])?;
                } else {
                    let mut line = std::mem::take(&mut self.partial_line);
                    line.extend_from_slice(&input[..end]);
                    self.read_line(&line)?;
                }
                input = &input[end + 1..];
            }
            if self.bulk_bytes > input.len() {
                self.bulk_bytes -= input.len();
                break;
            }
            input = &input[std::mem::take(&mut self.bulk_bytes)..];
            self.values -= 1;
            if self.values == 0 {
                self.values = 1;
                replies += 1;
            }
        }
        Ok(replies)
    }

    #[inline(always)]
    fn read_line(&mut self, line: &[u8]) -> Result<()> {
        match line {
            [b'+' | b':', ..] => {}
            b"$-1\r" | b"*-1\r" => self.miss()?,
            b"*0\r" if self.values == 1 => self.miss()?,
            [b'$', digits @ .., b'\r'] => self.bulk_bytes = length(digits)? + 2,
            [b'*', digits @ .., b'\r'] => self.values += length(digits)?,
            _ => self.read_resp3_line(line)?,
        }
        Ok(())
    }

    /// Only the types that the rows get: a null, and the map that answers `HELLO`.
    #[cold]
    fn read_resp3_line(&mut self, line: &[u8]) -> Result<()> {
        match line {
            b"_\r" => self.miss()?,
            [b'%', digits @ .., b'\r'] => self.values += 2 * length(digits)?,
            _ => bail!("the server replied {}", line.trim_ascii_end().escape_ascii()),
        }
        Ok(())
    }

    fn miss(&self) -> Result<()> {
        if self.misses == Misses::Fail {
            bail!("the server found nothing where the data must exist");
        }
        Ok(())
    }
}

#[inline(always)]
fn length(digits: &[u8]) -> Result<usize> {
    if !(1..=10).contains(&digits.len()) || !digits.iter().all(u8::is_ascii_digit) {
        bail!("the server announced the length {}", digits.escape_ascii());
    }
    Ok(digits.iter().fold(0, |length, digit| length * 10 + usize::from(digit - b'0')))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(input: &str, read_size: usize, misses: Misses) -> Result<usize> {
        let mut scanner = Scanner::new(misses);
        input.as_bytes().chunks(read_size).map(|read| scanner.scan(read)).sum()
    }

    #[test]
    fn a_reply_counts_at_its_last_byte_however_it_is_split() {
        let replies = [
            "+OK\r\n",
            ":-12\r\n",
            "$0\r\n\r\n",
            "$11\r\n-ERR\r\n$-1\r\n\r\n",
            "$-1\r\n",
            "*-1\r\n",
            "*0\r\n",
            "%2\r\n+a\r\n_\r\n+b\r\n*0\r\n",
            "*3\r\n*2\r\n:1\r\n$1\r\na\r\n*0\r\n$-1\r\n",
        ];
        let input = replies.concat();
        let mut end = 0;
        for (before, reply) in replies.iter().enumerate() {
            end += reply.len();
            for size in 1..=end {
                assert_eq!(count(&input[..end - 1], size, Misses::Expected).unwrap(), before);
                assert_eq!(count(&input[..end], size, Misses::Expected).unwrap(), before + 1);
            }
        }
    }

    #[test]
    fn errors_misses_and_nonsense_fail() {
        for (input, message) in [
            ("+OK\r\n-ERR no\r\n", "replied -ERR no"),
            ("*2\r\n:1\r\n-OOM full\r\n", "replied -OOM full"),
            ("$-1\r\n", "found nothing"),
            ("_\r\n", "found nothing"),
            ("*0\r\n", "found nothing"),
            ("*2\r\n$1\r\na\r\n$-1\r\n", "found nothing"),
            ("$1x\r\n", "length 1x"),
            ("HTTP/1.1 400\r\n", "replied HTTP"),
        ] {
            for size in 1..=input.len() {
                let error = count(input, size, Misses::Fail).unwrap_err().to_string();
                assert!(error.contains(message), "{input:?}: {error}");
            }
        }
    }
}
