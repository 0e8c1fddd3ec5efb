//! The patterns of `KEYS`: `*`, `?`, `[set]`, `[^set]`, ranges, and `\` before a literal byte.
//!
//! Every pattern is valid, and odd ones mean what they mean to Redis. Each element but `*` takes exactly one
//! byte, so only the latest `*` is ever retried: a match costs at most pattern × text steps, and no memory.

/// Whether the whole of `text` matches `pattern`.
pub fn matches(pattern: &[u8], text: &[u8]) -> bool {
    matches_folded(pattern, text, |byte| byte)
}

/// Like [`matches()`], with ASCII letters equal to their other case.
pub fn matches_ignoring_case(pattern: &[u8], text: &[u8]) -> bool {
    matches_folded(pattern, text, |byte| byte.to_ascii_lowercase())
}

fn matches_folded(mut pattern: &[u8], mut text: &[u8], fold: impl Fn(u8) -> u8 + Copy) -> bool {
    if text.is_empty() {
        // In Redis a lone `*` lists the empty key, and `**` does not.
        return matches!(pattern, b"" | b"*");
    }
    // The pattern after the latest `*`, and the text to try it on if the current attempt fails.
    let mut retry = None;
    while let [byte, text_after @ ..] = text {
        (pattern, text) = match pattern {
            [b'*'] => return true,
            [b'*', rest @ ..] => {
                retry = Some((rest, text_after));
                (rest, text)
            }
            _ => match (take_element(pattern, *byte, fold), retry) {
                (Some(rest), _) => (rest, text_after),
                (None, Some((rest, start @ [_, next_start @ ..]))) => {
                    retry = Some((rest, next_start));
                    (rest, start)
                }
                (None, _) => return false,
            },
        };
    }
    pattern.iter().all(|&byte| byte == b'*')
}

/// The elements of a pattern: a literal's byte, or `None` for a wildcard or a set.
pub fn literals(mut pattern: &[u8]) -> impl Iterator<Item = Option<u8>> {
    std::iter::from_fn(move || {
        let literal;
        (literal, pattern) = match pattern {
            [] => return None,
            [b'*' | b'?', rest @ ..] => (None, rest),
            [b'[', b'^', set @ ..] | [b'[', set @ ..] => (None, search_set(set, 0, |byte| byte).1),
            [b'\\', byte, rest @ ..] | [byte, rest @ ..] => (Some(*byte), rest),
        };
        Some(literal)
    })
}

/// The pattern after its first element, if that element accepts `byte`.
#[inline]
fn take_element(pattern: &[u8], byte: u8, fold: impl Fn(u8) -> u8) -> Option<&[u8]> {
    let (accepted, rest) = match pattern {
        [] => return None,
        [b'?', rest @ ..] => (true, rest),
        [b'[', b'^', set @ ..] => {
            let (found, rest) = search_set(set, byte, fold);
            (!found, rest)
        }
        [b'[', set @ ..] => search_set(set, byte, fold),
        [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (fold(*literal) == fold(byte), rest),
    };
    accepted.then_some(rest)
}

/// Whether the set holds `byte`, and the pattern after the set. An unclosed set runs to the pattern's end.
fn search_set(mut set: &[u8], byte: u8, fold: impl Fn(u8) -> u8) -> (bool, &[u8]) {
    let mut found = false;
    loop {
        let (is_member, rest) = match set {
            [] => return (found, set),
            [b']', rest @ ..] => return (found, rest),
            [b'\\', escaped, rest @ ..] => (*escaped == byte, rest),
            [first, b'-', last, rest @ ..] => {
                // Redis orders the ends of a range as signed bytes, before it folds their case.
                let mut ends = [*first, *last];
                ends.sort_by_key(|end| end.cast_signed());
                let [low, high] = ends.map(|end| fold(end).cast_signed());
                ((low..=high).contains(&fold(byte).cast_signed()), rest)
            }
            [member, rest @ ..] => (fold(*member) == fold(byte), rest),
        };
        found |= is_member;
        set = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(pattern: &str, accepted: &[&str], refused: &[&str]) {
        for text in accepted {
            assert!(matches(pattern.as_bytes(), text.as_bytes()), "{pattern} should match {text}");
        }
        for text in refused {
            assert!(
                !matches(pattern.as_bytes(), text.as_bytes()),
                "{pattern} should not match {text}"
            );
        }
    }

    #[test]
    fn wildcards() {
        check("user:*", &["user:", "user:1"], &["user", "a-user:1"]);
        check("*ab*c", &["abc", "aabcc", "xabxcxc"], &["ab", "abcx", "acb"]);
        check("a?c", &["abc", "a?c"], &["ac", "abbc"]);
        check("a**", &["a", "ab"], &["b"]);
    }

    #[test]
    fn only_a_lone_star_or_nothing_matches_empty_text() {
        check("*", &["", "a"], &[]);
        check("", &[""], &["a"]);
        check("**", &["a"], &[""]);
    }

    #[test]
    fn sets() {
        check("[abx-z]", &["a", "y"], &["c", "-", "ab"]);
        check("[^a-c]", &["d", "^"], &["b"]);
        check("[c-a]", &["b"], &["d"]);
        check(r"[\]]", &["]"], &[r"\"]);
        check("[!a]", &["!", "a"], &["b"]);
    }

    #[test]
    fn odd_patterns() {
        check("[]", &[], &["]", "[]"]);
        check("[^]", &["a"], &["ab"]);
        check("[ab", &["a", "b"], &["[ab"]);
        check("[a-]", &["]", "_", "a"], &["-"]);
        check(r"a\", &[r"a\"], &["a"]);
        check(r"\*", &["*"], &["a"]);
        assert!(matches(b"[\x01-\xff]", b"\x00") && !matches(b"[\x01-\xff]", b"a"));
    }

    #[test]
    fn case_is_ignored_on_request() {
        check("MAX[L-N]*", &[], &["maxmemory"]);
        assert!(matches_ignoring_case(b"MAX[L-N]*", b"maxmemory"));
    }

    #[test]
    fn many_stars_do_not_explode() {
        check(&("a*".repeat(100) + "b"), &[], &[&"a".repeat(10_000)]);
    }
}
