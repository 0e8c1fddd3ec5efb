//! Turns the one line of [`Meta::syntax`](crate::command::Meta::syntax) into the tree of arguments
//! that `COMMAND DOCS` sends, and from which redis-cli makes its hints.
//!
//! ```text
//! choice   = sequence { "|" sequence }
//! sequence = item { item }
//! item     = ( KEYWORD | name [":" type] | "[" choice "]" | "(" choice ")" ) ["..."]
//! ```

#[derive(Debug)]
pub struct Argument {
    pub shape: Shape,
    /// The keyword that comes first.
    pub token: Option<&'static str>,
    pub optional: bool,
    pub multiple: bool,
    /// Whether the keyword is repeated with each value.
    pub multiple_token: bool,
}

#[derive(Debug)]
pub enum Shape {
    /// Nothing but its token.
    Keyword,
    /// `kind` is Redis's word for its type.
    Value {
        name: &'static str,
        kind: &'static str,
    },
    OneOf(Vec<Argument>),
    Block(Vec<Argument>),
}

impl Argument {
    fn new(shape: Shape) -> Self {
        Self { shape, token: None, optional: false, multiple: false, multiple_token: false }
    }

    fn word(word: &'static str) -> Self {
        if !word.contains(char::is_lowercase) {
            return Self { token: Some(word), ..Self::new(Shape::Keyword) };
        }
        let (name, kind) = match word.split_once(':') {
            Some((name, "int")) => (name, "integer"),
            Some((name, "float")) => (name, "double"),
            Some((name, "time")) => (name, "unix-time"),
            Some((name, kind @ ("key" | "pattern"))) => (name, kind),
            Some((name, _)) => (name, "string"),
            None => (word, if word == "key" { "key" } else { "string" }),
        };
        Self::new(Shape::Value { name, kind })
    }

    /// A group has no name of its own, so it borrows those of its parts.
    pub fn name(&self) -> String {
        match (&self.shape, self.token) {
            (Shape::Value { name, .. }, _) => (*name).into(),
            (_, Some(token)) => token.to_ascii_lowercase(),
            (Shape::OneOf(_), None) => self.names_of_parts().join("-or-"),
            (_, None) => self.names_of_parts().join("-"),
        }
    }

    fn names_of_parts(&self) -> Vec<String> {
        self.parts().iter().map(Self::name).collect()
    }

    pub fn kind(&self) -> &'static str {
        match self.shape {
            Shape::Keyword => "pure-token",
            Shape::Value { kind, .. } => kind,
            Shape::OneOf(_) => "oneof",
            Shape::Block(_) => "block",
        }
    }

    pub fn parts(&self) -> &[Self] {
        match &self.shape {
            Shape::OneOf(parts) | Shape::Block(parts) => parts,
            _ => &[],
        }
    }

    /// Whether it is a keyword that introduces `next`.
    fn introduces(&self, next: &Self) -> bool {
        matches!(self.shape, Shape::Keyword)
            && !(self.optional || self.multiple || next.optional || next.token.is_some())
    }
}

/// The arguments of a command, or none if the brackets do not match or a group is empty.
pub fn parse(syntax: &'static str) -> Option<Vec<Argument>> {
    let mut parser = Parser(syntax);
    let mut branches = parser.branches()?;
    if !parser.0.is_empty() {
        return None;
    }
    if branches.len() == 1 {
        branches.pop().map(attach_tokens)
    } else {
        Some(vec![choice(branches)?])
    }
}

/// The text that is left.
struct Parser(&'static str);

impl Parser {
    fn eat(&mut self, mark: &str) -> bool {
        self.0 = self.0.trim_start();
        self.0.strip_prefix(mark).inspect(|rest| self.0 = rest).is_some()
    }

    fn branches(&mut self) -> Option<Vec<Vec<Argument>>> {
        let mut branches = vec![self.sequence()?];
        while self.eat("|") {
            branches.push(self.sequence()?);
        }
        Some(branches)
    }

    fn sequence(&mut self) -> Option<Vec<Argument>> {
        let mut items = Vec::new();
        loop {
            let mut item = if self.eat("[") {
                Argument { optional: true, ..self.group("]")? }
            } else if self.eat("(") {
                self.group(")")?
            } else if let Some(word) = self.word() {
                Argument::word(word)
            } else {
                return Some(items);
            };
            if self.eat("...") {
                item.multiple = true;
                item.multiple_token = item.token.is_some() && !matches!(item.shape, Shape::Keyword);
            }
            items.push(item);
        }
    }

    fn group(&mut self, close: &str) -> Option<Argument> {
        choice(self.branches()?).filter(|_| self.eat(close))
    }

    fn word(&mut self) -> Option<&'static str> {
        let end = self.0.find(|c: char| c.is_whitespace() || "[]()|.".contains(c));
        let word;
        (word, self.0) = self.0.split_at(end.unwrap_or(self.0.len()));
        (!word.is_empty()).then_some(word)
    }
}

fn choice(branches: Vec<Vec<Argument>>) -> Option<Argument> {
    let mut choices: Vec<_> = branches.into_iter().map(block).collect::<Option<_>>()?;
    if choices.len() == 1 { choices.pop() } else { Some(Argument::new(Shape::OneOf(choices))) }
}

fn block(items: Vec<Argument>) -> Option<Argument> {
    let mut parts = attach_tokens(items);
    if parts.len() <= 1 {
        return parts.pop();
    }
    // In `LIMIT offset count` the keyword belongs to the whole block.
    let first = &mut parts[0];
    let lends_token =
        !(matches!(first.shape, Shape::Keyword) || first.optional || first.multiple_token);
    let token = first.token.take_if(|_| lends_token);
    Some(Argument { token, ..Argument::new(Shape::Block(parts)) })
}

/// Makes each keyword the token of the argument that it introduces.
fn attach_tokens(items: Vec<Argument>) -> Vec<Argument> {
    let mut attached: Vec<Argument> = Vec::new();
    for mut item in items {
        if let Some(keyword) = attached.pop_if(|last| last.introduces(&item)) {
            item.token = keyword.token;
        }
        attached.push(item);
    }
    attached
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command::Begin;
    use crate::commands::FAMILIES;

    /// As `TOKEN=name:type{parts}`, then `?` if optional, `*` if multiple and `!` if its token repeats.
    fn show(arguments: &[Argument]) -> String {
        let shown = arguments.iter().map(|argument| {
            let token = argument.token.map(|token| format!("{token}=")).unwrap_or_default();
            let mut text = format!("{token}{}:{}", argument.name(), argument.kind());
            if !argument.parts().is_empty() {
                text += &format!("{{{}}}", show(argument.parts()));
            }
            let marks = [
                (argument.optional, '?'),
                (argument.multiple, '*'),
                (argument.multiple_token, '!'),
            ];
            text.extend(marks.iter().filter(|mark| mark.0).map(|mark| mark.1));
            text
        });
        shown.collect::<Vec<_>>().join(" ")
    }

    fn fewest_words(argument: &Argument) -> usize {
        let parts = argument.parts().iter().map(fewest_words);
        let words = match argument.shape {
            Shape::Keyword => 0,
            Shape::Value { .. } => 1,
            Shape::OneOf(_) => parts.min().unwrap(),
            Shape::Block(_) => parts.sum(),
        };
        if argument.optional { 0 } else { words + usize::from(argument.token.is_some()) }
    }

    #[test]
    fn a_line_becomes_the_tree_that_redis_would_send() {
        for (syntax, tree) in [
            ("", ""),
            ("key to:key... at:time", "key:key to:key* at:unix-time"),
            ("[NX|EX s:int]", "nx-or-s:oneof{NX=nx:pure-token EX=s:integer}?"),
            ("[LIMIT a:int b:float]", "LIMIT=limit:block{a:integer b:double}?"),
            ("(f v)...", "f-v:block{f:string v:string}*"),
            ("[GET p:pattern]... [WEIGHTS w...]", "GET=p:pattern?*! WEIGHTS=w:string?*"),
            ("STREAMS key... [ANY] n", "STREAMS=key:key* ANY=any:pure-token? n:string"),
            ("MODE (= | ~)", "MODE=mode:oneof{===:pure-token ~=~:pure-token}"),
            ("ON | id", "on-or-id:oneof{ON=on:pure-token id:string}"),
        ] {
            assert_eq!(show(&parse(syntax).unwrap()), tree);
        }
        for syntax in ["[a", "a]", "(a]", "[]", "a |", "..."] {
            assert!(parse(syntax).is_none(), "{syntax}");
        }
    }

    #[test]
    fn every_command_is_documented_with_a_syntax_that_fits_its_arity() {
        for command in FAMILIES.iter().flat_map(|family| family.commands) {
            let (meta, name) = (command.meta, command.meta.name);
            assert!(!meta.since.is_empty() && meta.summary.ends_with('.'), "{name} lacks docs");
            let arguments = parse(meta.syntax).unwrap_or_else(|| panic!("{name}: bad syntax"));
            let fewest =
                name.split('|').count() + arguments.iter().map(fewest_words).sum::<usize>();
            assert!(command.run.is_none() || meta.arity.allows(fewest), "{name} takes {fewest}?");
            let placed = meta.keys.iter().filter(|keys| !matches!(keys.begin, Begin::Unknown));
            let marked = show(&arguments).matches(":key").count();
            assert!(marked >= placed.count(), "{name} has a key that its syntax does not mark");
        }
    }
}
