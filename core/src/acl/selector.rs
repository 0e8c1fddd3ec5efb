//! A selector: commands, and the keys and channels that they may name. One selector must allow all of a request.

use indexmap::{IndexMap, IndexSet};

use super::Denial;
use super::commands::Commands;
use super::rule::{Fault, Vocabulary, is_one_word};
use crate::command::{Access, Channels, Flag, Spec};
use crate::glob;
use crate::resp::Args;

bitflags::bitflags! {
    /// A command that only asks after a key, as `EXISTS` does, needs neither.
    #[derive(Clone, Copy, Debug, PartialEq)]
    struct Rights: u8 {
        const READ = 1;
        const WRITE = 2;
    }
}

impl Rights {
    #[inline]
    fn needed_for(access: &[Access]) -> Self {
        let needed = |access: &Access| match access {
            Access::Read => Self::READ,
            Access::Update | Access::Insert | Access::Delete => Self::WRITE,
            _ => Self::empty(),
        };
        access.iter().map(needed).collect()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Selector {
    commands: Commands,
    /// None allows every key.
    keys: Option<IndexMap<Vec<u8>, Rights>>,
    /// None allows every channel.
    channels: Option<IndexSet<Vec<u8>>>,
}

impl Selector {
    pub fn new(opens_channels: bool) -> Self {
        Self {
            commands: Commands::new(false),
            keys: Some(IndexMap::new()),
            channels: (!opens_channels).then(IndexSet::new),
        }
    }

    pub fn unrestricted() -> Self {
        Self { commands: Commands::new(true), keys: None, channels: None }
    }

    /// Reads what stands between a selector's parentheses.
    pub fn parse<R: Copy>(rules: &[u8], vocabulary: &Vocabulary<R>) -> Result<Self, Fault> {
        let mut selector = Self::new(vocabulary.opens_channels);
        for rule in rules.split(|&byte| byte == b' ').filter(|rule| !rule.is_empty()) {
            // It would end the selector when that is read back.
            if rule.ends_with(b")") {
                return Err(Fault::Syntax);
            }
            selector.apply(rule, vocabulary)?;
        }
        Ok(selector)
    }

    pub fn apply<R: Copy>(&mut self, rule: &[u8], vocabulary: &Vocabulary<R>) -> Result<(), Fault> {
        match &rule.to_ascii_lowercase()[..] {
            b"allkeys" | b"~*" => self.keys = None,
            b"resetkeys" => self.keys = Some(IndexMap::new()),
            b"allchannels" | b"&*" => self.channels = None,
            b"resetchannels" => self.channels = Some(IndexSet::new()),
            b"allcommands" => self.commands = Commands::new(true),
            b"nocommands" => self.commands = Commands::new(false),
            [b'+', name @ ..] => self.commands.change(name, true, vocabulary.registry)?,
            [b'-', name @ ..] => self.commands.change(name, false, vocabulary.registry)?,
            [b'~' | b'%', ..] => {
                let keys = self.keys.as_mut().ok_or(Fault::KeyAfterAll)?;
                let (rights, pattern) = parse_key_rule(rule).ok_or(Fault::Syntax)?;
                *keys.entry(pattern.to_vec()).or_insert(rights) |= rights;
            }
            [b'&', ..] => {
                let channels = self.channels.as_mut().ok_or(Fault::ChannelAfterAll)?;
                if !is_one_word(rule) {
                    return Err(Fault::Syntax);
                }
                channels.insert(rule[1..].to_vec());
            }
            _ => return Err(Fault::Syntax),
        }
        Ok(())
    }

    pub fn is_unrestricted(&self) -> bool {
        self.commands.allows_all() && self.keys.is_none() && self.channels.is_none()
    }

    #[inline]
    pub fn check<R>(&self, spec: &Spec<R>, args: &Args) -> Result<(), Denial> {
        if !self.commands.allows(spec.id, args) && !spec.has(Flag::NoAuth) {
            return Err(Denial::Command);
        }
        if let Some(patterns) = &self.keys {
            let mut denied = None;
            spec.meta.for_each_key(args, |index, access| {
                let (key, needed) = (args.bytes(index), Rights::needed_for(access));
                let allows = |(pattern, rights): (&Vec<u8>, &Rights)| {
                    rights.contains(needed) && glob::matches(pattern, key)
                };
                if !patterns.iter().any(allows) && !access.contains(&Access::NotKey) {
                    denied.get_or_insert(Denial::Key(index));
                }
            });
            denied.map_or(Ok(()), Err)?;
        }
        let (mut indexes, are_patterns) = match spec.meta.channels {
            Channels::None => return Ok(()),
            Channels::First => (1..2, false),
            Channels::All => (1..args.len(), false),
            Channels::Patterns => (1..args.len(), true),
        };
        let denied = indexes.find(|&index| !self.allows_channel(args.bytes(index), are_patterns));
        denied.map_or(Ok(()), |index| Err(Denial::Channel(index)))
    }

    /// A pattern must be one of the selector's own, letter for letter.
    pub fn allows_channel(&self, name: &[u8], is_pattern: bool) -> bool {
        self.channels.as_ref().is_none_or(|patterns| match is_pattern {
            true => patterns.contains(name),
            false => patterns.iter().any(|pattern| glob::matches(pattern, name)),
        })
    }

    pub fn reads_every_key(&self) -> bool {
        self.keys.as_ref().is_none_or(|patterns| {
            patterns.get(&b"*"[..]).is_some_and(|rights| rights.contains(Rights::READ))
        })
    }

    /// Its rules for commands, for keys and for channels.
    pub fn parts(&self) -> [Vec<u8>; 3] {
        let spell_key = |(pattern, rights): (&Vec<u8>, &Rights)| match *rights {
            Rights::READ => [b"%R~", &pattern[..]].concat(),
            Rights::WRITE => [b"%W~", &pattern[..]].concat(),
            _ => [b"~", &pattern[..]].concat(),
        };
        let spell_channel = |pattern: &Vec<u8>| [b"&", &pattern[..]].concat();
        // Other patterns add nothing to `~*`, and could not be read back after it.
        let is_partial = |keys: &&IndexMap<Vec<u8>, _>| keys.get(&b"*"[..]) != Some(&Rights::all());
        let keys =
            self.keys.as_ref().filter(is_partial).map(|keys| keys.iter().map(spell_key).collect());
        let channels = self.channels.as_ref().map(|all| all.iter().map(spell_channel).collect());
        let joined =
            |rules: Option<Vec<_>>, all: &[u8]| rules.map_or(all.into(), |it| it.join(&b' '));
        [self.commands.describe(), joined(keys, b"~*"), joined(channels, b"&*")]
    }

    /// The rules that make it, whatever channels a new selector has.
    pub fn describe(&self) -> Vec<u8> {
        let [commands, keys, channels] = self.parts();
        let reset = if self.channels.is_some() { b"resetchannels".into() } else { Vec::new() };
        let mut parts = vec![keys, reset, channels, commands];
        parts.retain(|part| !part.is_empty());
        parts.join(&b' ')
    }
}

/// Reads `~pattern`, or `%` with `R`, `W` or both before that.
fn parse_key_rule(rule: &[u8]) -> Option<(Rights, &[u8])> {
    let mut halves = rule.splitn(2, |&byte| byte == b'~');
    let rights = match &halves.next()?.to_ascii_uppercase()[..] {
        b"%R" => Rights::READ,
        b"%W" => Rights::WRITE,
        b"" | b"%RW" | b"%WR" => Rights::all(),
        _ => return None,
    };
    is_one_word(rule).then(|| (rights, halves.next().unwrap_or_default()))
}
