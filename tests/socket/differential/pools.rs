//! The arguments that templates draw from, chosen to sit on the edges where servers tend to differ.
//!
//! Invariant: every deadline here is long past or far off, so no reply depends on how fast the test runs.

/// A name, and words as a transcript spells them. Repeating a word raises its share.
pub type Pool = (&'static str, &'static str);

pub const COMMON: &[Pool] = &[
    // Few enough to collide. They spread over the shards, but for the two that share a tag.
    ("key", r#"k0 k1 k2 k3 k4 k5 {tag}a {tag}b "" "k\x00\xff\r\n""#),
    ("db", "0 1 1 9 15 16 -1 x"),
    (
        "value",
        r#"a b c hello "two words" "" 0 1 -1 10 007 +5 -0 " 1" 1.5 3.0e3 9223372036854775807 -9223372036854775808
        9223372036854775808 "\x00" "\xff\xfe\r\n" "é" "x"*44 "x"*45 "y"*64 "y"*65 "z"*300 "w"*9000"#,
    ),
    ("member", r#"a b c d e f g h 0 1 2 -1 70000 5000000000 01 1.0 "" "\x00\xff" "m"*64 "m"*65"#),
    (
        "int",
        r#"0 1 1 2 3 5 10 -1 -1 -2 -10 255 2147483647 2147483648 -2147483649 4294967296 9223372036854775807
        -9223372036854775807 -9223372036854775808 9223372036854775808 "" x 1.0 +1 01 -0 " 1" "1 ""#,
    ),
    // Safe as a count or an offset: none builds a huge value or reply.
    ("small", r#"0 0 1 1 1 2 2 3 4 5 7 10 100 -1 -1 -2 -3 -5 -100 x """#),
    (
        "float",
        r#"0 1 2 3 -1 -0 0.5 1.5 -2.25 0.1 .5 5. +3 1e3 1E-3 1e17 1e308 -1e308 1e-320 1e400 9007199254740993
        inf +inf -inf infinity nan 0x10 "" x 1x " 1" "1 ""#,
    ),
    ("pattern", r#"* * k* ? k? *a k[0-2] k[^1] [a-c] \* "" k["#),
    // Relative deadlines differ by the moment they are set, so compare only absolute ones (`GT`, `LT`).
    (
        "seconds",
        "100000 100000 200000 300000 0 -1 9223372036854775807 9223372036854775 -9223372036854775808 1.5 x",
    ),
    (
        "millis",
        "100000000 100000000 200000000 300000000 0 -1 9223372036854775807 -9223372036854775808 1.5 x",
    ),
    (
        "unix-seconds",
        "33000000000 33000000000 34000000000 35000000000 1 0 -1 9223372036854775807 x",
    ),
    ("unix-millis", "33000000000000 33000000000499 34000000000500 35000000000000 1 0 -1 x"),
];
