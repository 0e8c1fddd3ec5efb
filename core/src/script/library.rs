//! Loading a library: running its code once, to learn which functions it registers.
//!
//! A function without upvalues has no memory, so any interpreter can run its bytecode. The others stay
//! in the interpreter that loaded them, where they share their library's variables as in Redis.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use mlua::{Function, Lua, MultiValue, RegistryKey, Table, Value};

use super::conversion::raise_error;
use super::program::{Portable, compile};
use super::reach::Reach;
use super::stack::{Results, Stack, native};
use super::{Flags, Host, Interpreter, LogLevel, Program, ScriptKind, shebang};
use crate::CommandError::{self, Fixed};
use crate::Result;
use crate::resp::{Args, Reply};

/// Each costs its bytecode and a reading of the whole source, and a loop can register any number.
const MAX_PORTABLE_FUNCTIONS: usize = 256;

const NO_FUNCTIONS: CommandError = Fixed("ERR No functions registered");
const OUT_OF_MEMORY: CommandError = Fixed("ERR not enough memory");
const UNKNOWN_FLAG: CommandError = Fixed("ERR unknown flag given");

pub struct Library {
    pub name: String,
    pub source: Vec<u8>,
    pub functions: Vec<Arc<Program>>,
}

/// The part of a [`Host`] that a library can reach while it loads.
pub trait Loader {
    fn carry_on(&mut self) -> Result;
    fn log(&mut self, level: LogLevel, message: &[u8]);
}

struct Loading<'a>(&'a mut dyn Loader);

impl Host for Loading<'_> {
    fn carry_on(&mut self) -> Result {
        self.0.carry_on()
    }

    fn log(&mut self, level: LogLevel, message: &[u8]) {
        self.0.log(level, message);
    }

    fn call(&mut self, _: &Args, _: &mut Reply) {
        unreachable!("a loading library has no `redis.call`")
    }

    fn permits(&mut self, _: &Args) -> Result<bool> {
        unreachable!("a loading library has no `redis.acl_check_cmd`")
    }

    fn random_seed(&mut self) -> u32 {
        unreachable!("a loading library has no `math`")
    }

    fn count_error(&mut self, _: &[u8]) {
        unreachable!("a loading library has no reply")
    }
}

struct Registration {
    name: String,
    /// `mlua` has room for only 8,000 handles.
    callback: RegistryKey,
    description: Option<Vec<u8>>,
    flags: Flags,
}

impl Library {
    /// The name that a library's source gives it.
    pub fn name_in(source: &[u8]) -> Result<String> {
        Ok(shebang::of_library(source)?.0)
    }

    pub fn load(source: &[u8], home: &mut Interpreter, loader: &mut dyn Loader) -> Result<Self> {
        let (name, code) = shebang::of_library(source)?;
        let chunk = compile(&home.lua, code, "@user_function", "ERR Error compiling function: ")?;
        let mut functions = Vec::new();
        let registered = register(chunk, home, loader).inspect_err(|_| home.forget_dropped())?;
        for Registration { name, callback, description, flags } in registered {
            let callback: Function = home.lua.registry_value(&callback).expect("it is a function");
            let may_travel =
                callback.info().num_upvalues == 0 && functions.len() < MAX_PORTABLE_FUNCTIONS;
            let portable = may_travel.then(|| Portable {
                bytecode: callback.dump(false).into(),
                reach: Reach::of_function(code, name.as_bytes()),
            });
            // A native has no upvalues and no bytecode either.
            let portable = portable.filter(|portable| !portable.bytecode.is_empty());
            let (kind, flags) = (ScriptKind::Function, Some(flags));
            let function = Arc::new(Program { kind, name, description, flags, portable });
            if function.portable.is_none() {
                home.keep(&function, callback).map_err(|_| OUT_OF_MEMORY)?;
            }
            functions.push(function);
        }
        if functions.is_empty() {
            return Err(NO_FUNCTIONS);
        }
        Ok(Self { name, source: source.into(), functions })
    }
}

/// Runs a library's code.
fn register(
    chunk: Function,
    home: &mut Interpreter,
    loader: &mut dyn Loader,
) -> Result<impl Iterator<Item = Registration> + use<>> {
    // The code has no `pcall`, so a refusal is the end of it.
    let (registered, refusal) = (RefCell::new(BTreeMap::new()), RefCell::new(None));
    let (lua, api) = (home.lua.clone(), home.sandbox.loading_api.clone());
    let outcome = lua.scope(|scope| {
        let register_function = scope.create_function(|lua, arguments| {
            let added = read_arguments(lua, arguments).and_then(|function| {
                match registered.borrow_mut().insert(function.name.to_lowercase(), function) {
                    Some(_) => Err(Fixed("ERR Function already exists in the library")),
                    None => Ok(()),
                }
            });
            added.map_err(|error| {
                refusal.replace(Some(error));
                mlua::Error::runtime("refused")
            })
        })?;
        api.raw_set("register_function", native(&lua, while_loading, register_function)?)?;
        Ok(home.run_library(chunk, &mut Loading(loader)))
    });
    if let Err(failure) = outcome.map_err(|_| OUT_OF_MEMORY)? {
        let refusal = refusal.take();
        let message = refusal.as_ref().map_or(failure.message().into(), CommandError::message);
        return Err(CommandError::quoting(&[b"ERR Error registering functions: ", &message]));
    }
    Ok(registered.take().into_values())
}

/// Calls its upvalue, unless a function held on to it past the loading.
fn while_loading(stack: Stack) -> Results {
    if !stack.with_run(|run| run.is_loading()) {
        raise_error(
            stack,
            b"ERR redis.register_function can only be called on FUNCTION LOAD command",
        );
    }
    // Three arguments are too many already.
    stack.set_top(stack.top().min(3));
    stack.push_copy(Stack::upvalue(1));
    stack.insert(1);
    stack.call(stack.top() - 1);
    0
}

fn read_arguments(lua: &Lua, arguments: MultiValue) -> Result<Registration> {
    match &arguments.into_vec()[..] {
        [Value::Table(named)] => read_named(lua, named),
        [_] => Err(Fixed(
            "ERR calling redis.register_function with a single argument is only applicable to Lua \
             table (representing named arguments).",
        )),
        [name, callback] => {
            let name = text(lua, name)
                .ok_or(Fixed("ERR first argument to redis.register_function must be a string"))?;
            let callback = callback.as_function().ok_or(Fixed(
                "ERR second argument to redis.register_function must be a function",
            ))?;
            let (name, callback) = (shebang::valid_name(&name)?, anchor(lua, callback)?);
            Ok(Registration { name, callback, description: None, flags: Flags::empty() })
        }
        _ => Err(Fixed("ERR wrong number of arguments to redis.register_function")),
    }
}

fn read_named(lua: &Lua, named: &Table) -> Result<Registration> {
    let (mut name, mut callback, mut description, mut flags) = (None, None, None, Flags::empty());
    let misfit = |name: &str, kind: &str| {
        CommandError::formatted(format_args!(
            "ERR {name} argument given to redis.register_function must be a {kind}"
        ))
    };
    for pair in named.pairs::<Value, Value>() {
        let (key, value) = pair.map_err(|_| OUT_OF_MEMORY)?;
        let key = text(lua, &key).ok_or(Fixed(
            "ERR named argument key given to redis.register_function is not a string",
        ))?;
        let string = |name| text(lua, &value).ok_or_else(|| misfit(name, "string"));
        match &key.to_ascii_lowercase()[..] {
            b"function_name" => name = Some(string("function_name")?),
            b"description" => description = Some(string("description")?),
            b"callback" => {
                let function = value.as_function().ok_or_else(|| misfit("callback", "function"))?;
                callback = Some(anchor(lua, function)?);
            }
            b"flags" => flags = read_flags(lua, &value)?,
            _ => return Err(Fixed("ERR unknown argument given to redis.register_function")),
        }
    }
    let name =
        name.ok_or(Fixed("ERR redis.register_function must get a function name argument"))?;
    let callback =
        callback.ok_or(Fixed("ERR redis.register_function must get a callback argument"))?;
    Ok(Registration { name: shebang::valid_name(&name)?, callback, description, flags })
}

fn anchor(lua: &Lua, callback: &Function) -> Result<RegistryKey> {
    lua.create_registry_value(callback).map_err(|_| OUT_OF_MEMORY)
}

fn read_flags(lua: &Lua, names: &Value) -> Result<Flags> {
    let names = names.as_table().ok_or(Fixed(
        "ERR flags argument to redis.register_function must be a table representing function flags",
    ))?;
    let flag = |name: Value| Flags::named(&text(lua, &name)?.to_ascii_lowercase());
    names.sequence_values().map(|name| name.ok().and_then(flag).ok_or(UNKNOWN_FLAG)).collect()
}

/// A string, or a number as Lua prints it.
fn text(lua: &Lua, value: &Value) -> Option<Vec<u8>> {
    Some(lua.coerce_string(value.clone()).ok()??.as_bytes().to_vec())
}
