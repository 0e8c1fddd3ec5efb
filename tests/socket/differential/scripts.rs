//! Scripts, both those that provably keep to their keys and those that need every shard.

use super::Family;
use super::compare::Comparison::Exact;

pub const FAMILY: Family = Family {
    name: "scripts",
    pools: &[
        ("call", "redis.call redis.pcall"),
        ("reads", "get strlen type exists llen scard zcard hlen"),
        ("writes", "set append incrby rpush sadd zscore hget lindex getset setnx"),
        ("number", "0 -0.0 1 -7 0.1 1.5e3 2^53 2^62 -2^63 1e-7 1e100 1/0 6963200000000000"),
        ("many", "mget del exists"),
        ("resp", "2 3"),
        (
            "lua",
            r#"nil true false 1 -2.7 1e30 'a' ARGV KEYS "ARGV[1]" "tonumber(ARGV[1])"
               "redis.error_reply(ARGV[1])" "redis.status_reply(ARGV[1])" "redis.sha1hex(ARGV[1])""#,
        ),
    ],
    templates: &[
        (Exact, r#"(EVAL|EVAL_RO) "return "{call}"(ARGV[1], KEYS[1])" 1 {key} {reads}"#),
        (Exact, r#"(EVAL|EVAL_RO) "return "{call}"(unpack(ARGV))" 0 {writes} {key} {value}"#),
        (Exact, r#"EVAL "return "{call}"('"{writes}"', KEYS[1], ARGV[1])" 1 {key} {value}"#),
        (Exact, r#"EVAL "return "{call}"('"{writes}"', KEYS[1], "{number}")" 1 {key}"#),
        (Exact, r#"EVAL "return "{call}"('"{many}"', unpack(KEYS))" (0|1|2|3) {key}..."#),
        (Exact, r#"EVAL "return "{call}"('rename', KEYS[1], ARGV[1])" 1 {key} {key}"#),
        (Exact, r#"EVAL "return "{call}"('rpoplpush', KEYS[1], KEYS[2])" 2 {key} {key}"#),
        (
            Exact,
            r#"EVAL "redis.setresp("{resp}") redis.call('zincrby', KEYS[1], ARGV[1], 'm') return redis.call('zrange', KEYS[1], 0, -1, 'withscores')" 1 {key} (1|-2.5|inf|x)"#,
        ),
        (
            Exact,
            r#"EVAL "redis.call('select', ARGV[2]) return redis.call('append', KEYS[1], ARGV[1])" 1 {key} {value} {db}"#,
        ),
        (Exact, r#"EVAL "redis.setresp("{resp}") return "{lua} 1 {key} {value}"#),
        (Exact, r#"EVAL "return {"{lua}", {"{lua}"}, "{lua}"}" 1 {key} {value}"#),
    ],
};
