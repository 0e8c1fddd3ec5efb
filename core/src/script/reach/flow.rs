//! Follows `KEYS`, `ARGV` and `redis.call` through a script, and lists the commands that it can call.
//!
//! Invariant: those three are only ever in places that are tracked here. Each use that is not known to be
//! harmless counts as an escape and ends the proof, so the list is complete and the tables never change.
//! That rests on the sandbox: globals and libraries are read-only, and no call finds tables that another changed.

use super::site::{Operand, Site, Tail};
use super::syntax::{Chunk, Expression, Local, Statement};

/// Globals that lead to no command and to no other global.
const HARMLESS_GLOBALS: &str = "assert bit cjson cmsgpack coroutine error ipairs math next os pairs \
    pcall rawequal select string struct table tonumber tostring type unpack xpcall";
/// The members of `redis` that touch no key.
const HARMLESS_MEMBERS: &str = "acl_check_cmd error_reply log replicate_commands set_repl setresp \
    sha1hex status_reply";
/// Bounds the work of analysing a library once for each of its functions.
const MAX_REGISTRATIONS: usize = 256;

/// What is known of a value.
#[derive(Clone, Copy, PartialEq)]
enum Value<'a> {
    Unknown,
    Literal(&'a [u8]),
    /// A member of `KEYS`, or the nil that every command refuses.
    Key,
    Argument(usize),
    /// A harmless global, and a member of one.
    Builtin(&'a str),
    Member(&'a str, &'a [u8]),
    /// A function at the top level of a library, by its index among the bodies.
    Function(usize),
    Keys,
    Argv,
    Redis,
    RedisCall,
    Register,
}

/// Code that is called with keys and arguments: a script, or a function at the top level of a library.
#[derive(Default)]
pub struct Body {
    pub sites: Vec<Site>,
    /// The highest constant index into `KEYS`.
    pub min_keys: usize,
    /// Its tables escaped.
    is_in_doubt: bool,
    /// Lua code may call it too, with tables of its own making.
    is_shared: bool,
}

pub fn of_script(chunk: &Chunk) -> Option<Body> {
    let mut flow = Flow::new(chunk, false);
    flow.statements(&chunk.body)?;
    flow.bodies.pop().filter(|body| !body.is_in_doubt)
}

pub fn of_function(chunk: &Chunk, name: &[u8]) -> Option<Body> {
    let mut flow = Flow::new(chunk, true);
    flow.statements(&chunk.body)?;
    // Upvalues outlive a call, so any function could get hold of a shared one.
    if flow.bodies.iter().any(|body| body.is_shared && !body.sites.is_empty()) {
        return None;
    }
    let mut named = flow.registered.iter().filter(|(own, _)| own.eq_ignore_ascii_case(name));
    let (Some(&(_, index)), None) = (named.next(), named.next()) else { return None };
    Some(flow.bodies.swap_remove(index)).filter(|body| !body.is_in_doubt)
}

/// Its methods return `None` where nothing in the whole source can be proven.
struct Flow<'a, 'c> {
    is_library: bool,
    is_reassigned: &'c [bool],
    locals: Vec<Value<'a>>,
    /// The last is the one being read. A library's first takes its top level, and is never registered.
    bodies: Vec<Body>,
    registered: Vec<(&'a [u8], usize)>,
    /// How many functions enclose the code being read.
    depth: usize,
}

impl<'a, 'c> Flow<'a, 'c> {
    fn new(chunk: &'c Chunk<'a>, is_library: bool) -> Self {
        Self {
            is_library,
            is_reassigned: &chunk.is_reassigned,
            locals: vec![Value::Unknown; chunk.is_reassigned.len()],
            bodies: vec![Body::default()],
            registered: Vec::new(),
            depth: 0,
        }
    }

    fn body(&mut self) -> &mut Body {
        self.bodies.last_mut().expect("there is always a body")
    }

    /// Whether a function here would be at the top level of a library.
    fn starts_body(&self) -> bool {
        self.is_library && self.depth == 0
    }

    fn statements(&mut self, statements: &[Statement<'a>]) -> Option<()> {
        statements.iter().try_for_each(|statement| match statement {
            Statement::Evaluate(expression) => self.lose(expression),
            Statement::Declare(locals, values) => self.declare(locals, values),
            Statement::Iterate(locals, source) => self.iterate(locals, source),
            Statement::Overwrite(Expression::Local(_)) => Some(()),
            Statement::Overwrite(Expression::Index(table, key)) => {
                let table = self.value(table)?;
                if let Value::Builtin(_) | Value::Member(..) = table {
                    return None;
                }
                self.escape(table)?;
                self.lose(key)
            }
            Statement::Overwrite(_) => None,
        })
    }

    fn declare(&mut self, locals: &[Local], values: &[Expression<'a>]) -> Option<()> {
        for (index, expression) in values.iter().enumerate() {
            let Some(&local) = locals.get(index) else {
                self.lose(expression)?;
                continue;
            };
            // A `local function` is in scope in its own body.
            if matches!(expression, Expression::Function(..))
                && self.starts_body()
                && !self.is_reassigned[local]
            {
                self.locals[local] = Value::Function(self.bodies.len());
            }
            let value = self.value(expression)?;
            self.bind(local, value)?;
        }
        Some(())
    }

    fn bind(&mut self, local: Local, value: Value<'a>) -> Option<()> {
        if self.is_reassigned[local] {
            return self.escape(value);
        }
        self.locals[local] = value;
        Some(())
    }

    fn iterate(&mut self, locals: &[Local], source: &[Expression<'a>]) -> Option<()> {
        if let [Expression::Call(iterator, arguments)] = source
            && let (Expression::Global("ipairs" | "pairs"), [table]) = (&**iterator, &arguments[..])
        {
            return match (self.read(table)?, locals) {
                (Value::Keys, &[_, element, ..]) => self.bind(element, Value::Key),
                _ => Some(()),
            };
        }
        self.lose_all(source)
    }

    /// Notes that a value goes where it is not followed.
    fn escape(&mut self, value: Value) -> Option<()> {
        match value {
            Value::Redis | Value::RedisCall | Value::Register => return None,
            Value::Keys | Value::Argv => self.body().is_in_doubt = true,
            Value::Function(index) => self.bodies[index].is_shared = true,
            _ => {}
        }
        Some(())
    }

    fn lose(&mut self, expression: &Expression<'a>) -> Option<()> {
        self.value(expression).and_then(|value| self.escape(value))
    }

    fn lose_all(&mut self, expressions: &[Expression<'a>]) -> Option<()> {
        expressions.iter().try_for_each(|expression| self.lose(expression))
    }

    /// The value of an expression whose user only looks inside a table.
    fn read(&mut self, expression: &Expression<'a>) -> Option<Value<'a>> {
        let value = self.value(expression)?;
        if !matches!(value, Value::Keys | Value::Argv) {
            self.escape(value)?;
        }
        Some(value)
    }

    fn value(&mut self, expression: &Expression<'a>) -> Option<Value<'a>> {
        match expression {
            Expression::Literal(bytes) => return Some(Value::Literal(bytes)),
            Expression::Local(local) => return Some(self.locals[*local]),
            Expression::Global(name) => return self.global(name),
            Expression::Index(table, key) => return self.index(table, key),
            Expression::Function(parameters, body) => return self.function(parameters, body),
            Expression::Call(callee, arguments) => _ = self.call(callee, arguments)?,
            Expression::Length(table) => _ = self.read(table)?,
            Expression::Other(operands) => self.lose_all(operands)?,
            Expression::Table(fields) => fields
                .iter()
                .flat_map(|(key, value)| key.iter().chain([value]))
                .try_for_each(|part| self.lose(part))?,
            Expression::Rest => {}
        }
        Some(Value::Unknown)
    }

    fn global(&self, name: &'a str) -> Option<Value<'a>> {
        match name {
            "redis" | "server" => Some(Value::Redis),
            "KEYS" if !self.is_library => Some(Value::Keys),
            "ARGV" if !self.is_library => Some(Value::Argv),
            _ => is_listed(HARMLESS_GLOBALS, name.as_bytes()).then_some(Value::Builtin(name)),
        }
    }

    fn index(&mut self, table: &Expression<'a>, key: &Expression<'a>) -> Option<Value<'a>> {
        let (table, key) = (self.value(table)?, self.value(key)?);
        self.escape(key)?;
        let literal = if let Value::Literal(bytes) = key { Some(bytes) } else { None };
        let position = literal.and_then(|bytes| str::from_utf8(bytes).ok()?.parse::<usize>().ok());
        Some(match (table, literal) {
            (Value::Keys, _) => {
                let body = self.body();
                body.min_keys = body.min_keys.max(position.unwrap_or(0));
                Value::Key
            }
            (Value::Argv, _) => position.map_or(Value::Unknown, Value::Argument),
            (Value::Builtin(library), Some(member)) => Value::Member(library, member),
            (Value::Redis, Some(b"call" | b"pcall")) => Value::RedisCall,
            (Value::Redis, Some(b"register_function")) if self.is_library => Value::Register,
            (Value::Redis, Some(member)) if is_harmless_member(member) => Value::Unknown,
            _ => self.escape(table).map(|()| Value::Unknown)?,
        })
    }

    fn function(&mut self, parameters: &[Local], body: &[Statement<'a>]) -> Option<Value<'a>> {
        let mut function = Value::Unknown;
        if self.starts_body() {
            function = Value::Function(self.bodies.len());
            self.bodies.push(Body::default());
            for (&parameter, table) in parameters.iter().zip([Value::Keys, Value::Argv]) {
                self.bind(parameter, table)?;
            }
        }
        self.depth += 1;
        self.statements(body)?;
        self.depth -= 1;
        Some(function)
    }

    /// Returns what the call would add to the end of a list of arguments.
    fn call(&mut self, callee: &Expression<'a>, arguments: &[Expression<'a>]) -> Option<Tail> {
        match (self.value(callee)?, arguments) {
            (Value::RedisCall, _) => self.command(arguments)?,
            (Value::Register, _) => self.register(arguments)?,
            (Value::Builtin("unpack"), [table, bounds @ ..]) => {
                self.lose_all(bounds)?;
                if self.read(table)? == Value::Keys {
                    return Some(Tail::Keys);
                }
            }
            (
                Value::Member("table", b"getn" | b"concat")
                | Value::Member("cjson", b"encode")
                | Value::Member("cmsgpack", b"pack"),
                _,
            ) => arguments.iter().try_for_each(|argument| self.read(argument).map(drop))?,
            (callee, _) => {
                self.escape(callee)?;
                self.lose_all(arguments)?;
                if let Value::Builtin("tonumber" | "tostring") = callee {
                    return Some(Tail::One);
                }
            }
        }
        Some(Tail::Unknown)
    }

    fn command(&mut self, arguments: &[Expression<'a>]) -> Option<()> {
        // A closure can outlive the call whose keys it captured.
        if self.is_library && self.depth != 1 {
            return None;
        }
        let (fixed, tail) = match arguments {
            [fixed @ .., Expression::Call(callee, inner)] => (fixed, self.call(callee, inner)?),
            [fixed @ .., Expression::Rest] => (fixed, Tail::Unknown),
            fixed => (fixed, Tail::Nothing),
        };
        let operands =
            fixed.iter().map(|argument| self.operand(argument)).collect::<Option<_>>()?;
        self.body().sites.push(Site { operands, tail });
        Some(())
    }

    fn operand(&mut self, expression: &Expression<'a>) -> Option<Operand> {
        Some(match self.value(expression)? {
            Value::Key => Operand::Key,
            Value::Argument(position) => Operand::Argument(position),
            Value::Literal(bytes) if bytes.len() <= Operand::MAX_LITERAL_BYTES => {
                Operand::Literal(bytes.into())
            }
            other => self.escape(other).map(|()| Operand::Unknown)?,
        })
    }

    fn register(&mut self, arguments: &[Expression<'a>]) -> Option<()> {
        let (name, callback) = match arguments {
            [name, callback] => (name, callback),
            [Expression::Table(fields)] => {
                let (mut name, mut callback) = (None, None);
                for (key, value) in fields {
                    match key.as_ref()? {
                        Expression::Literal(b"function_name") if name.is_none() => {
                            name = Some(value)
                        }
                        Expression::Literal(b"callback") if callback.is_none() => {
                            callback = Some(value);
                        }
                        Expression::Literal(b"flags" | b"description") => self.lose(value)?,
                        _ => return None,
                    }
                }
                (name?, callback?)
            }
            _ => return None,
        };
        let (Value::Literal(name), Value::Function(index)) =
            (self.value(name)?, self.value(callback)?)
        else {
            return None;
        };
        self.registered.push((name, index));
        (self.registered.len() <= MAX_REGISTRATIONS).then_some(())
    }
}

fn is_listed(list: &str, name: &[u8]) -> bool {
    list.split(' ').any(|listed| listed.as_bytes() == name)
}

fn is_harmless_member(name: &[u8]) -> bool {
    let is_constant = name.iter().all(|&byte| byte.is_ascii_uppercase() || byte == b'_');
    is_constant || is_listed(HARMLESS_MEMBERS, name)
}
