//! What single directives ask of a value beyond its kind: lists of [`Words`], and conditions for `Checked`.

use std::net::Ipv4Addr;
use std::path::PathBuf;

use tutti_core::cluster;

use super::syntax::{Int, Invalid, OneOf, Syntax, Words, join};
use super::values::IoDriver;

pub const ANY_WORDS: Words = Words { form: "words", normalize: |words| Ok(words.join(" ")) };

pub const OOM_SCORES: Words = Words {
    form: "three of -2000 to 2000",
    normalize: |words| {
        const OUT_OF_RANGE: &str =
            "Invalid oom-score-adj-values, elements must be between -2000 and 2000.";
        let is_score = |word: &&str| Int(-2000, 2000).parse(word.as_bytes()).is_ok();
        match words {
            [_, _, _] if words.iter().all(is_score) => Ok(words.join(" ")),
            [_, _, _] => Err(OUT_OF_RANGE.into()),
            _ => Err("wrong number of arguments".into()),
        }
    },
};

pub const PERCENTILES: Words = Words {
    form: "numbers from 0 to 100",
    normalize: |words| {
        let percentiles = words.iter().map(|word| match word.parse::<f64>() {
            Ok(percentile @ 0.0..=100.0) => Ok(percentile),
            Ok(_) => {
                Err("latency-tracking-info-percentiles parameters should sit between [0.0,100.0]")
            }
            Err(_) => Err("Invalid latency-tracking-info-percentiles parameters"),
        });
        Ok(join(percentiles.collect::<Result<Vec<_>, _>>()?, " "))
    },
};

pub const SHUTDOWN_OPTIONS: Words = Words {
    form: "default, or any of save, nosave, now, force",
    normalize: |words| {
        let chosen = flags(&["default", "save", "nosave", "now", "force"], words)?;
        if chosen.starts_with(&["save", "nosave"]) {
            return Err("shutdown options SAVE and NOSAVE can't be used simultaneously".into());
        }
        Ok(chosen.join(" "))
    },
};

pub const SLOT_STATS: Words = Words {
    form: "no, or any of yes, cpu, net, mem",
    normalize: |words| Ok(flags(&["no", "yes", "cpu", "net", "mem"], words)?.join(" ")),
};

/// The keywords among `words`, once each and in the order of `known`, whose first stands for none.
fn flags(known: &'static [&'static str], words: &[&str]) -> Result<Vec<&'static str>, Invalid> {
    let words = if words.is_empty() { &[""] } else { words };
    let given: Vec<_> =
        words.iter().map(|word| OneOf(known).parse(word.as_bytes())).collect::<Result<_, _>>()?;
    let chosen: Vec<_> = known[1..].iter().copied().filter(|flag| given.contains(flag)).collect();
    Ok(if chosen.is_empty() { vec![known[0]] } else { chosen })
}

pub fn built_in(driver: IoDriver) -> Result<IoDriver, &'static str> {
    let is_built_in = driver != IoDriver::Glommio || cfg!(feature = "glommio");
    is_built_in.then_some(driver).ok_or("this build lacks glommio; build with `--features glommio`")
}

pub fn slice_size(size: i128) -> Result<i128, &'static str> {
    (size.count_ones() == 1).then_some(size).ok_or("array-slice-size must be a power of two")
}

pub fn host_name(name: Vec<u8>) -> Result<Vec<u8>, &'static str> {
    if name.len() > 255 {
        return Err("Hostnames must be less than 256 characters");
    }
    let is_valid = name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(byte));
    is_valid
        .then_some(name)
        .ok_or("Hostnames may only contain alphanumeric characters, hyphens or dots")
}

pub fn node_host(host: Vec<u8>) -> Result<Vec<u8>, &'static str> {
    cluster::is_host(&host)
        .then_some(host)
        .ok_or("argument must be an address, or a host name of at most 45 characters")
}

pub fn node_name(name: Vec<u8>) -> Result<Vec<u8>, &'static str> {
    let is_valid = cluster::is_label(&name) && str::from_utf8(&name).is_ok();
    is_valid.then_some(name).ok_or("Announced human node name contained invalid character")
}

pub fn ipv4(text: Vec<u8>) -> Result<Vec<u8>, &'static str> {
    let is_valid = text.is_empty() || String::from_utf8_lossy(&text).parse::<Ipv4Addr>().is_ok();
    is_valid.then_some(text).ok_or("Invalid IPv4 address")
}

pub fn some_path(path: Option<PathBuf>) -> Result<Option<PathBuf>, &'static str> {
    path.map(Some).ok_or("argument must name a file")
}
