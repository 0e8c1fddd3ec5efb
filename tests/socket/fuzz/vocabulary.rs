//! The words that an argument draws from, by its name or its type in `COMMAND DOCS`.

use std::collections::HashMap;

use fastrand::Rng;

use super::pick;
use crate::harness::words::Scanner;

/// The names that share a pool, its ordinary words, and those on an edge. A name may start with its
/// command or its group.
#[rustfmt::skip]
const POOLS: &[(&str, &str, &str)] = &[
    ("string", "a a b b c 1 2",
        r#""" 0 -1 01 1.5 70000 9223372036854775807 -9223372036854775808 "\x00\xff\r\n" "a b" "x"*65 "y"*300
        "z"*9000 "w"*17000 "HYLL\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x80\x7f\xff""#),
    ("integer unix-time cursor", "0 1 1 2 2 3 5 10 100 -1 -2",
        "7 8 63 64 127 128 255 256 699 700 701 -700 32768 65535 65536 2147483647 2147483648 -2147483648 -2147483649
        4294967295 4294967296 33000000000 33000000000000 70368744177663 281474976710655 9007199254740993
        9223372036854775 -9223372036854775 4611686018427387903 4611686018427387904 -4611686018427387904
        9223372036854775806 9223372036854775807 9223372036854775807 -9223372036854775807 -9223372036854775808
        -9223372036854775808 18446744073709551615"),
    ("double", "0 1 2 0.5 0.01 -1 100",
        "-0 inf -inf nan 1e308 -1e308 1.7976931348623157e308 5e-324 1e-300 0.9999999999999999 180 -180 85.05112878
        -85.05112878 20000 1e15 9223372036854775 9223372036854775807 1e4932 1e-4950 0x1p-1074"),
    ("min max", "0 1 2 -1 (1 700 -inf +inf", "( (inf (-inf nan -0 -701 1e308 9223372036854775807 -9223372036854775808"),
    ("lex", "- + [a (b [1 (m5", r#"( [ a "[\xff" "[z"*200"#),
    ("sorted-set:start sorted-set:stop", "0 0 1 2 -1 -1 -2", "700 -701 (1 inf - + [a 9223372036854775807 -9223372036854775808"),
    ("group", "a a a a b", r#""" "y"*300"#),
    ("threshold", "0 1 2 100 699", "-1 1-2 9223372036854775807 18446744073709551615-18446744073709551615"),
    ("xadd:id", "* * 800-* 801-1", "0-0 0-* 18446744073709551615-* 18446744073709551615-18446744073709551615"),
    ("xreadgroup:id", "> > 0 1-1", "$ + 18446744073709551615-18446744073709551615"),
    ("id lastid last-id max-deleted-id stream:start stream:end", "0 1 2 1-1 1-1 1-2 2-0 2-1 3-1 100-1 900",
        "* > $ $ - - + + 0-0 0-1 0-* 1-* (0-0 (1-1 (- (+ 700-1 9223372036854775807 9223372036854775808-0 18446744073709551615
        18446744073709551615-* 1-18446744073709551615 18446744073709551615-18446744073709551614
        18446744073709551615-18446744073709551615 (18446744073709551615-18446744073709551615"),
    ("bitmap:type", "u8 i8 u1 i5 i64 u63", "u0 i0 i1 u64 i65 u i-1 u4294967297"),
    ("bitmap:offset", "0 1 7 70 #0 #1", "159999 8388544 8388607 8388608 #131071 #-1 -1 #144115188075855872 9223372036854775807"),
    ("bit", "0 1", "2 -1"),
    ("pattern by-pattern get-pattern", "* a* ? # *->a nosort", r#""" [ [^ [a- "\\" *-> [z-a] "*a"*200 "\x00*""#),
    ("hyperloglog:subcommand", "GETREG DECODE ENCODING TODENSE", "SIMD"),
    ("generic:type", "string list set zset hash stream", "MBbloom--"),
    ("digest", "0123456789abcdef", "0 0123456789abcdeg"),
    ("protover", "2 3", "0 4 9223372036854775807"),
    ("client-id", "2 5 10 20 50", "0 -1 9223372036854775807"),
    ("username", "a b", r#""" "a b" "\x00""#),
    ("rule password", "on on nopass >a +@all +@all ~* ~* &* allkeys",
        r#"off reset resetkeys resetchannels clearselectors nocommands <a # !a -@write +get -set +select|0 +config|get
        -client|id +| ~a* %R~* %W~list % %~ &a ( ) () "(+get ~a)" "(+@all" "~*)" "((" +@"#),
    ("command command-name", "get set eval sort xread zunionstore lmpop msetex georadius client", "config|get | a"),
    ("section category event", "all everything memory commandstats keyspace read command", r#""""#),
    ("script", r#""return 1" "return redis.call('get', KEYS[1])" "return redis.pcall(unpack(ARGV))""#,
        r##""" "#!" "#!lua" "#!lua flags=no-writes\nreturn {KEYS, ARGV}" "#!lua flags=,\n" "\x1bLua" "error()""##),
    ("sha1", "e0e1f9fabfc9d4800c877a703b823ac0578ff8db", r#""f"*40 "\xff"*40"#),
    ("function-code", r##""#!lua name=a\nredis.register_function('a', function(keys) return keys end)"
        "#!lua name=b\nlocal n = 0 redis.register_function('b', function() n = n + 1 return n end)""##,
        r##""#!lua name=" "#!lua name=a\n" "#!lua name=c\nredis.register_function{}" "#!lua name=c\nerror{}""##),
    ("setting", "0 1 2 yes no allkeys-lfu allkeys-lru volatile-ttl allkeys-random always KEA 4mb",
        r#""" -1 -5 64 10000 86400 2147483647 -2147483648 9223372036854775807 18446744073709551615 100% "1 1"
        "9223372036854775807 2147483647" "0 100" debug KEAmno "pubsub 1 1 9223372036854775807""#),
];

type Words = Vec<Vec<u8>>;

pub struct Vocabulary(HashMap<&'static str, [Words; 2]>);

impl Vocabulary {
    pub fn new() -> Self {
        let pools = POOLS.iter().flat_map(|&(names, ordinary, extreme)| {
            names.split(' ').map(move |name| (name, [ordinary, extreme].map(words)))
        });
        Self(pools.collect())
    }

    /// A word from the pool of the first name that has one, on an edge in `boldness` cases of ten.
    pub fn draw(&self, names: &[&str], boldness: u8, rng: &mut Rng) -> Vec<u8> {
        let pool = names.iter().find_map(|name| self.0.get(name)).unwrap_or(&self.0["string"]);
        pick(&pool[usize::from(rng.u8(..10) < boldness)], rng).clone()
    }

    pub fn draw_any(&self, rng: &mut Rng) -> Vec<u8> {
        self.draw(&Vec::from_iter(pick(POOLS, rng).0.split(' ')), 5, rng)
    }
}

fn words(text: &str) -> Words {
    let mut scanner = Scanner(text);
    std::iter::from_fn(|| scanner.more().then(|| scanner.word(&["\n"]).unwrap())).collect()
}
