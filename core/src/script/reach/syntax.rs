//! A parser that keeps of Lua 5.1 only how values flow. Control flow, operators and their precedence are
//! dropped, and names are resolved to their declarations.
//!
//! It is not `full_moon`, which recurses without a limit: a client could overflow the stack.
//!
//! Invariant: every expression of the source is in the tree, after the declaration of each local that it
//! names, and the tree is no deeper than a small multiple of [`MAX_DEPTH`].

use super::tokens::{Token, tokenize};

const MAX_SOURCE_BYTES: usize = 64 * 1024;
const MAX_DEPTH: usize = 32;
/// `a.b[c](d)` has three, and each makes the tree a level deeper.
const MAX_SUFFIXES: usize = 6;
/// Bounds the search for a name.
const MAX_LOCALS_IN_SCOPE: usize = 250;

const BINARY_OPERATORS: &[&str] =
    &["+", "-", "*", "/", "%", "^", "..", "==", "~=", "<", "<=", ">", ">=", "and", "or"];

/// A local variable, numbered in the order of declaration.
pub type Local = usize;

pub struct Chunk<'a> {
    pub body: Vec<Statement<'a>>,
    /// For each local, whether anything but its declaration gives it a value.
    pub is_reassigned: Vec<bool>,
}

pub enum Statement<'a> {
    /// Its value goes anywhere.
    Evaluate(Expression<'a>),
    Declare(Vec<Local>, Vec<Expression<'a>>),
    /// The target of an assignment.
    Overwrite(Expression<'a>),
    /// The head of a `for ... in`.
    Iterate(Vec<Local>, Vec<Expression<'a>>),
}

pub enum Expression<'a> {
    Literal(&'a [u8]),
    Local(Local),
    Global(&'a str),
    Index(Box<Self>, Box<Self>),
    Call(Box<Self>, Vec<Self>),
    Length(Box<Self>),
    /// `...`
    Rest,
    /// A constructor's keys, where it has them, and values.
    Table(Vec<(Option<Self>, Self)>),
    Function(Vec<Local>, Vec<Statement<'a>>),
    /// One value, made in any other way from these operands.
    Other(Vec<Self>),
}

pub fn parse(source: &[u8]) -> Option<Chunk<'_>> {
    let tokens = (source.len() <= MAX_SOURCE_BYTES).then(|| tokenize(source))??;
    let mut parser =
        Parser { tokens: &tokens, scope: Vec::new(), is_reassigned: Vec::new(), depth: 0 };
    let mut body = Vec::new();
    parser.statements(&mut body)?;
    parser.tokens.is_empty().then_some(Chunk { body, is_reassigned: parser.is_reassigned })
}

struct Parser<'a, 't> {
    tokens: &'t [Token<'a>],
    scope: Vec<(&'a str, Local)>,
    is_reassigned: Vec<bool>,
    depth: usize,
}

impl<'a> Parser<'a, '_> {
    fn next(&mut self) -> Option<Token<'a>> {
        self.tokens.split_off_first().copied()
    }

    fn is_at(&self, any: &[&str]) -> bool {
        matches!(self.tokens, [Token::Fixed(text), ..] if any.contains(text))
    }

    fn accept(&mut self, any: &[&str]) -> bool {
        self.is_at(any) && self.next().is_some()
    }

    fn expect(&mut self, text: &str) -> Option<()> {
        self.accept(&[text]).then_some(())
    }

    fn name(&mut self) -> Option<&'a str> {
        let Token::Name(name) = self.next()? else { return None };
        Some(name)
    }

    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.accept(&[","]) {
            items.push(item(self)?);
        }
        Some(items)
    }

    /// Parses one level deeper, and forgets the locals that were declared there.
    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let (depth, scope_len) = (self.depth, self.scope.len());
        if depth == MAX_DEPTH {
            return None;
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth = depth;
        self.scope.truncate(scope_len);
        parsed
    }

    fn declare(&mut self, names: &[&'a str]) -> Option<Vec<Local>> {
        let locals = self.is_reassigned.len()..self.is_reassigned.len() + names.len();
        self.is_reassigned.resize(locals.end, false);
        self.scope.extend(names.iter().copied().zip(locals.clone()));
        (self.scope.len() <= MAX_LOCALS_IN_SCOPE).then(|| locals.collect())
    }

    fn resolve(&self, name: &'a str) -> Expression<'a> {
        let found = self.scope.iter().rfind(|(declared, _)| *declared == name);
        found.map_or(Expression::Global(name), |&(_, local)| Expression::Local(local))
    }

    fn is_at_block_end(&self) -> bool {
        self.tokens.is_empty() || self.is_at(&["end", "else", "elseif", "until"])
    }

    fn statements(&mut self, out: &mut Vec<Statement<'a>>) -> Option<()> {
        while !self.is_at_block_end() {
            self.statement(out)?;
        }
        Some(())
    }

    fn block(&mut self, variables: &[&'a str], out: &mut Vec<Statement<'a>>) -> Option<()> {
        self.nested(|parser| {
            parser.declare(variables)?;
            parser.statements(out)
        })
    }

    fn evaluate(&mut self, out: &mut Vec<Statement<'a>>) -> Option<()> {
        out.extend(self.list(Self::expression)?.into_iter().map(Statement::Evaluate));
        Some(())
    }

    fn statement(&mut self, out: &mut Vec<Statement<'a>>) -> Option<()> {
        if matches!(self.tokens, [Token::Name(_) | Token::Fixed("("), ..]) {
            return self.call_or_assignment(out);
        }
        let Token::Fixed(keyword) = self.next()? else { return None };
        match keyword {
            ";" | "break" => Some(()),
            "return" if self.is_at_block_end() || self.is_at(&[";"]) => Some(()),
            // The `do` of a `while` is read as a statement of its own.
            "return" | "while" => self.evaluate(out),
            "do" => self.block(&[], out).and_then(|()| self.expect("end")),
            "repeat" => self.nested(|parser| {
                parser.statements(out)?;
                parser.expect("until")?;
                parser.evaluate(out)
            }),
            "if" => self.branches(out),
            "for" => self.for_loop(out),
            "local" => self.declaration(out),
            "function" => self.named_function(out),
            _ => None,
        }
    }

    fn call_or_assignment(&mut self, out: &mut Vec<Statement<'a>>) -> Option<()> {
        let mut targets = self.list(Self::suffixed)?;
        if self.accept(&["="]) {
            targets.into_iter().for_each(|target| out.push(self.overwrite(target)));
            return self.evaluate(out);
        }
        let [Expression::Call(..)] = targets[..] else { return None };
        out.push(Statement::Evaluate(targets.pop()?));
        Some(())
    }

    fn overwrite(&mut self, target: Expression<'a>) -> Statement<'a> {
        if let Expression::Local(local) = target {
            self.is_reassigned[local] = true;
        }
        Statement::Overwrite(target)
    }

    fn branches(&mut self, out: &mut Vec<Statement<'a>>) -> Option<()> {
        loop {
            self.evaluate(out)?;
            self.expect("then")?;
            self.block(&[], out)?;
            if !self.accept(&["elseif"]) {
                break;
            }
        }
        if self.accept(&["else"]) {
            self.block(&[], out)?;
        }
        self.expect("end")
    }

    fn for_loop(&mut self, out: &mut Vec<Statement<'a>>) -> Option<()> {
        let names = self.list(Self::name)?;
        if self.accept(&["="]) {
            self.evaluate(out)?;
        } else {
            self.expect("in")?;
            let source = self.list(Self::expression)?;
            let first = self.is_reassigned.len();
            out.push(Statement::Iterate((first..first + names.len()).collect(), source));
        }
        self.expect("do")?;
        self.block(&names, out)?;
        self.expect("end")
    }

    fn declaration(&mut self, out: &mut Vec<Statement<'a>>) -> Option<()> {
        let (locals, values) = if self.accept(&["function"]) {
            let name = self.name()?;
            (self.declare(&[name])?, vec![self.function(Vec::new())?])
        } else {
            let names = self.list(Self::name)?;
            let values = if self.accept(&["="]) { self.list(Self::expression)? } else { vec![] };
            (self.declare(&names)?, values)
        };
        out.push(Statement::Declare(locals, values));
        Some(())
    }

    fn named_function(&mut self, out: &mut Vec<Statement<'a>>) -> Option<()> {
        let name = self.name()?;
        let (mut target, mut parameters) = (self.resolve(name), Vec::new());
        if self.is_at(&[".", ":"]) {
            if self.is_at(&[":"]) {
                parameters.push("self");
            }
            self.next();
            target = self.field(target)?;
        }
        out.push(self.overwrite(target));
        out.push(Statement::Evaluate(self.function(parameters)?));
        Some(())
    }

    fn function(&mut self, mut parameters: Vec<&'a str>) -> Option<Expression<'a>> {
        self.expect("(")?;
        while !self.accept(&[")"]) {
            match self.next()? {
                Token::Name(name) => parameters.push(name),
                Token::Fixed(",") => {}
                // Interpreters differ on whether `...` declares `arg` and hides an outer one.
                Token::Fixed("...") if !parameters.contains(&"arg") => {
                    let Expression::Global(_) = self.resolve("arg") else { return None };
                }
                _ => return None,
            }
        }
        self.nested(|parser| {
            let (parameters, mut body) = (parser.declare(&parameters)?, Vec::new());
            parser.statements(&mut body)?;
            parser.expect("end")?;
            Some(Expression::Function(parameters, body))
        })
    }

    fn expression(&mut self) -> Option<Expression<'a>> {
        let mut operands = vec![self.nested(Self::operand)?];
        while self.accept(BINARY_OPERATORS) {
            operands.push(self.nested(Self::operand)?);
        }
        if operands.len() == 1 { operands.pop() } else { Some(Expression::Other(operands)) }
    }

    fn operand(&mut self) -> Option<Expression<'a>> {
        match self.tokens.first()? {
            Token::Name(_) | Token::Fixed("(") => return self.suffixed(),
            Token::Literal(_) | Token::Fixed("{") => return self.constant_or_table(),
            Token::Fixed(_) => {}
        }
        let Token::Fixed(text) = self.next()? else { return None };
        match text {
            "nil" | "true" | "false" => Some(Expression::Other(Vec::new())),
            "..." => Some(Expression::Rest),
            "function" => self.function(Vec::new()),
            "#" => Some(Expression::Length(self.nested(Self::operand)?.into())),
            "-" | "not" => Some(Expression::Other(vec![self.nested(Self::operand)?])),
            _ => None,
        }
    }

    fn constant_or_table(&mut self) -> Option<Expression<'a>> {
        if let Token::Literal(bytes) = self.next()? {
            return Some(bytes.map_or(Expression::Other(Vec::new()), Expression::Literal));
        }
        let mut fields = Vec::new();
        while !self.accept(&["}"]) {
            let key = match self.tokens {
                [Token::Name(_), Token::Fixed("="), ..] => {
                    Some(Expression::Literal(self.name()?.as_bytes()))
                }
                [Token::Fixed("["), ..] => Some(self.enclosed("]")?),
                _ => None,
            };
            if key.is_some() {
                self.expect("=")?;
            }
            fields.push((key, self.expression()?));
            if !self.accept(&[",", ";"]) && !self.is_at(&["}"]) {
                return None;
            }
        }
        Some(Expression::Table(fields))
    }

    fn enclosed(&mut self, closing: &str) -> Option<Expression<'a>> {
        self.next();
        let inner = self.expression()?;
        self.expect(closing).map(|()| inner)
    }

    fn field(&mut self, table: Expression<'a>) -> Option<Expression<'a>> {
        Some(Expression::Index(table.into(), Expression::Literal(self.name()?.as_bytes()).into()))
    }

    /// A name or a bracketed expression, with the indexings and calls that follow it.
    fn suffixed(&mut self) -> Option<Expression<'a>> {
        let mut value = match self.tokens.first()? {
            Token::Fixed("(") => Expression::Other(vec![self.enclosed(")")?]),
            _ => self.name().map(|name| self.resolve(name))?,
        };
        for _ in 0..=MAX_SUFFIXES {
            value = match self.tokens.first() {
                Some(Token::Fixed("[")) => {
                    Expression::Index(value.into(), self.enclosed("]")?.into())
                }
                Some(Token::Fixed(".")) => self.next().and_then(|_| self.field(value))?,
                Some(Token::Fixed(":")) => {
                    self.next();
                    self.name()?;
                    Expression::Call(Expression::Other(vec![value]).into(), self.arguments()?)
                }
                Some(Token::Fixed("(" | "{") | Token::Literal(_)) => {
                    Expression::Call(value.into(), self.arguments()?)
                }
                _ => return Some(value),
            };
        }
        None
    }

    fn arguments(&mut self) -> Option<Vec<Expression<'a>>> {
        if let Token::Literal(_) | Token::Fixed("{") = self.tokens.first()? {
            return Some(vec![self.constant_or_table()?]);
        }
        self.expect("(")?;
        let arguments = if self.is_at(&[")"]) { Vec::new() } else { self.list(Self::expression)? };
        self.expect(")").map(|()| arguments)
    }
}
