//! All commands, by name.

use std::ops::RangeFrom;

use super::{Access, Arity, Begin, Category, Command, Family, Find, Flag, Keys, Meta, Property};
use crate::resp::Args;
use crate::{CommandError, Result};

/// How much of a client's text an error quotes.
const QUOTED_BYTES: usize = 128;
const TABLE_BITS: u32 = 11;
/// The most commands and subcommands in a registry.
pub const MAX_COMMANDS: usize = 768;

/// A declaration, with what follows from it worked out once.
pub struct Spec<R> {
    /// Tells it from the others of its registry, and is below [`MAX_COMMANDS`].
    pub id: usize,
    pub meta: Meta,
    pub run: Option<R>,
    pub group: &'static str,
    pub categories: Vec<Category>,
    pub subcommands: Vec<Spec<R>>,
    /// The index of its key, if it always has exactly one.
    pub only_key: Option<usize>,
    flags: u32,
    properties: u32,
    /// The name that requests call it by, which `rename-command` can change.
    called: &'static [u8],
    is_told_by_fold: bool,
}

impl<R> Spec<R> {
    fn new(
        id: usize,
        meta: Meta,
        run: Option<R>,
        group: &'static str,
        family_acl: &[Category],
    ) -> Self {
        assert!(id < MAX_COMMANDS, "a user's rules have a bit for every command");
        let declared = meta.acl.unwrap_or(if run.is_some() { family_acl } else { &[] });
        let implied = stores_result(&meta).then_some(&Property::GrowsByKeys);
        let properties = meta.properties.iter().chain(implied);
        Self {
            categories: categories_of(&meta, declared),
            only_key: only_key_of(&meta),
            flags: meta.flags.iter().map(|&flag| 1 << flag as u32).sum(),
            properties: properties.map(|&property| 1 << property as u32).sum(),
            called: meta.name.as_bytes(),
            is_told_by_fold: is_told_by_fold(meta.name.as_bytes()),
            id,
            subcommands: Vec::new(),
            meta,
            run,
            group,
        }
    }

    #[inline]
    pub fn has(&self, flag: Flag) -> bool {
        self.flags & 1 << flag as u32 != 0
    }

    #[inline]
    pub fn is(&self, property: Property) -> bool {
        self.properties & 1 << property as u32 != 0
    }

    /// Whether a request of this command may block.
    #[inline]
    pub fn may_block(&self, args: &Args) -> bool {
        self.has(Flag::Blocking)
            && (!self.is(Property::BlocksOnRequest)
                || (1..args.len()).any(|at| args.is(at, "BLOCK")))
    }

    pub fn with_subcommands(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(&self.subcommands)
    }

    /// Its name without its container's.
    pub fn short_name(&self) -> &'static str {
        self.meta.name.rsplit('|').next().unwrap_or_default()
    }

    pub fn subcommand(&self, name: &[u8]) -> Option<&Self> {
        let prefix = self.meta.name.len() + 1;
        self.subcommands
            .iter()
            .find(|sub| sub.meta.name.as_bytes()[prefix..].eq_ignore_ascii_case(name))
    }
}

/// Those that are declared, and those that its flags imply.
fn categories_of(meta: &Meta, declared: &[Category]) -> Vec<Category> {
    let has = |flag| meta.flags.contains(&flag);
    let is_implied = |category| match category {
        Category::Read => has(Flag::ReadOnly) && !declared.contains(&Category::Scripting),
        Category::Write => has(Flag::Write),
        Category::PubSub => has(Flag::PubSub),
        Category::Admin | Category::Dangerous => has(Flag::Admin),
        Category::Fast => has(Flag::Fast),
        Category::Slow => !has(Flag::Fast),
        Category::Blocking => has(Flag::Blocking),
        _ => false,
    };
    Category::ALL.iter().copied().filter(|&it| declared.contains(&it) || is_implied(it)).collect()
}

/// Whether it reads some keys and stores into another.
fn stores_result(meta: &Meta) -> bool {
    let accesses = |access| meta.keys.iter().any(|keys| keys.access.contains(&access));
    meta.flags.contains(&Flag::DenyOom)
        && accesses(Access::RO)
        && (accesses(Access::OW) || accesses(Access::Insert))
}

fn only_key_of(meta: &Meta) -> Option<usize> {
    let [Keys { begin: Begin::Index(index), find, access }] = *meta.keys else { return None };
    // The finder of a key with variable access says only what that access is.
    let is_certain = meta.key_finder.is_none() || access.contains(&Access::Variable);
    (is_certain && matches!(find, Find::Range { last: 0, .. })).then_some(index)
}

pub struct Registry<R> {
    specs: Vec<Spec<R>>,
    /// Those that were renamed to nothing. Users' rules may still name them.
    hidden: Vec<Spec<R>>,
    /// The numbers that no spec has yet.
    ids: RangeFrom<usize>,
    /// Open addressing from a name's [`fold`] to its index in `specs`.
    table: Box<[Option<(u64, u32)>; 1 << TABLE_BITS]>,
    /// What runs the `HELP` of every container.
    help: R,
}

impl<R: Copy> Registry<R> {
    pub fn new(help: R) -> Self {
        Self { specs: Vec::new(), hidden: Vec::new(), ids: 0.., table: Box::new([None; _]), help }
    }

    /// Adds a family. A container must come before its subcommands.
    pub fn add<F: Copy + Into<R>>(&mut self, family: &Family<F>) {
        for command in family.commands {
            let mut new_spec = |meta, run| {
                let id = self.ids.next().expect("the range has no end");
                Spec::new(id, meta, run, family.group, family.acl)
            };
            let spec = new_spec(command.meta, command.run.map(Into::into));
            let Some((container, _)) = spec.meta.name.split_once('|') else {
                self.insert(spec);
                continue;
            };
            let container = self.specs.iter_mut().find(|spec| spec.meta.name == container);
            let container = container.expect("a container is declared before its subcommands");
            if container.subcommands.is_empty() {
                let name = format!("{}|help", container.meta.name).leak();
                let help = Command::new(name, Arity::Exactly(2), self.help)
                    .flags(&[Flag::Loading, Flag::Stale])
                    .docs(container.meta.since, "Lists the subcommands.");
                container.subcommands.push(new_spec(help.meta, help.run));
            }
            container.subcommands.insert(container.subcommands.len() - 1, spec);
        }
    }

    /// Makes requests call a command by another name, or by none if that is empty.
    pub fn rename(&mut self, old: &[u8], new: &[u8]) -> Result<(), &'static str> {
        let id = self.get(old).ok_or("there is no such command")?.id;
        if self.get(new).is_some_and(|other| other.id != id) {
            return Err("another command has the new name");
        }
        self.table.fill(None);
        for mut spec in std::mem::take(&mut self.specs) {
            if spec.id == id {
                spec.called = new.to_ascii_lowercase().leak();
                spec.is_told_by_fold = is_told_by_fold(spec.called);
            }
            if spec.called.is_empty() { self.hidden.push(spec) } else { self.insert(spec) }
        }
        Ok(())
    }

    fn insert(&mut self, spec: Spec<R>) {
        let name = spec.called;
        assert!(self.get(name).is_none(), "{} is declared once", spec.meta.name);
        let free = probe(fold(name))
            .find(|&index| self.table[index].is_none())
            .expect("the table has room");
        self.table[free] = Some((fold(name), self.specs.len() as u32));
        self.specs.push(spec);
    }

    /// The commands that requests call by another name: that name, and the declared one.
    pub fn renamed(&self) -> Vec<(&'static [u8], &'static str)> {
        let names = self.specs.iter().map(|spec| (spec.called, spec.meta.name));
        names.filter(|(called, declared)| *called != declared.as_bytes()).collect()
    }

    /// The top-level commands.
    pub fn specs(&self) -> &[Spec<R>] {
        &self.specs
    }

    /// The commands and their subcommands.
    pub fn all(&self) -> impl Iterator<Item = &Spec<R>> {
        self.specs.iter().flat_map(Spec::with_subcommands)
    }

    /// The command or `container|subcommand` that was declared with this name, whatever it is called.
    pub fn declared_as(&self, name: &[u8]) -> Option<&Spec<R>> {
        self.declared().find(|spec| spec.meta.name.as_bytes() == name)
    }

    pub fn in_category(&self, category: Category) -> impl Iterator<Item = &Spec<R>> {
        self.declared().filter(move |spec| spec.categories.contains(&category))
    }

    fn declared(&self) -> impl Iterator<Item = &Spec<R>> {
        self.all().chain(self.hidden.iter().flat_map(Spec::with_subcommands))
    }

    /// The top-level command of this name, in any letter case.
    #[inline(always)]
    pub fn get(&self, name: &[u8]) -> Option<&Spec<R>> {
        let folded = fold(name);
        for index in probe(folded) {
            let (candidate, spec) = self.table[index]?;
            let spec = &self.specs[spec as usize];
            let own = spec.called;
            if candidate == folded
                && own.len() == name.len()
                && (spec.is_told_by_fold || own.eq_ignore_ascii_case(name))
            {
                return Some(spec);
            }
        }
        None
    }

    /// The command or subcommand that a request names, whatever its arity.
    pub fn named(&self, args: &Args) -> Option<&Spec<R>> {
        let spec = self.get(args.bytes(0))?;
        if spec.subcommands.is_empty() || args.len() == 1 {
            Some(spec)
        } else {
            spec.subcommand(args.bytes(1))
        }
    }

    /// The command or subcommand that a request names, if its arity fits.
    #[inline(always)]
    pub fn resolve(&self, args: &Args) -> Result<(&Spec<R>, R)> {
        let Some(spec) = self.get(args.bytes(0)) else { return Err(unknown_command(args)) };
        Self::resolve_within(spec, args)
    }

    /// The same by its declared name, as effects have it, whatever requests must call it.
    pub fn resolve_declared(&self, args: &Args) -> Option<(&Spec<R>, R)> {
        let spec = self.specs.iter().chain(&self.hidden).find(|it| args.is(0, it.meta.name))?;
        Self::resolve_within(spec, args).ok()
    }

    #[inline(always)]
    fn resolve_within<'a>(mut spec: &'a Spec<R>, args: &Args) -> Result<(&'a Spec<R>, R)> {
        if !spec.subcommands.is_empty() && args.len() > 1 {
            spec = spec
                .subcommand(args.bytes(1))
                .ok_or_else(|| unknown_subcommand(spec.meta.name, args))?;
        }
        match spec.run {
            Some(run) if spec.meta.arity.allows(args.len()) => Ok((spec, run)),
            _ => Err(CommandError::WrongArity(spec.meta.name)),
        }
    }
}

/// A name's first and last bytes. With its length, they are all of a name of up to eight bytes.
#[inline(always)]
fn ends(name: &[u8]) -> u64 {
    match (name.first_chunk(), name.last_chunk(), name) {
        (Some(&first), Some(&last), _) => {
            u64::from(u32::from_le_bytes(first)) << 32 | u64::from(u32::from_le_bytes(last))
        }
        (_, _, &[first, .., last]) => u64::from_le_bytes([first, name[1], last, 0, 0, 0, 0, 0]),
        (_, _, &[only]) => only.into(),
        _ => 0,
    }
}

/// [`ends`], in lower case if they are letters.
#[inline(always)]
fn fold(name: &[u8]) -> u64 {
    ends(name) | u64::from_le_bytes([0x20; 8])
}

/// Whether any name of the same length and [`fold`] is this one.
fn is_told_by_fold(name: &[u8]) -> bool {
    name.len() <= 8 && name.iter().all(u8::is_ascii_lowercase)
}

/// A request's command name and number of arguments. Requests of one shape resolve alike, if their
/// command has no subcommands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shape(u64, usize, usize);

impl Shape {
    /// None if the name is too long to compare cheaply.
    #[inline(always)]
    pub fn of(args: &Args) -> Option<Self> {
        let name = args.bytes(0);
        (name.len() <= 8).then(|| Self(ends(name), name.len(), args.len()))
    }
}

#[inline]
fn probe(folded: u64) -> impl Iterator<Item = usize> {
    let home = (folded.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - TABLE_BITS)) as usize;
    (home..home + (1 << TABLE_BITS)).map(|index| index % (1 << TABLE_BITS))
}

fn clip(text: &[u8], max_bytes: usize) -> &[u8] {
    let text = &text[..text.len().min(max_bytes)];
    &text[..memchr::memchr(0, text).unwrap_or(text.len())]
}

#[cold]
fn unknown_command(args: &Args) -> CommandError {
    let mut quoted = Vec::new();
    for arg in args.from(1) {
        let Some(room @ 1..) = QUOTED_BYTES.checked_sub(quoted.len()) else { break };
        quoted.extend([b"'", clip(arg, room), b"' "].concat());
    }
    let lead: &[u8] = if args.len() > 1 { b"', with args beginning with: " } else { b"'" };
    CommandError::quoting(&[
        b"ERR unknown command '",
        clip(args.bytes(0), QUOTED_BYTES),
        lead,
        &quoted,
    ])
}

#[cold]
fn unknown_subcommand(container: &str, args: &Args) -> CommandError {
    let (name, container) = (clip(args.bytes(1), QUOTED_BYTES), container.to_uppercase());
    CommandError::quoting(&[
        b"ERR unknown subcommand '",
        name,
        b"'. Try ",
        container.as_bytes(),
        b" HELP.",
    ])
}
