//! A Lua state that runs programs, and remembers those that it has loaded.
//!
//! Invariant: whatever a run changes outside its own values is undone before the next one starts.
//!
//! Memory is limited only during a run. A function can keep all of it, and an allocation that fails
//! outside a protected call ends the process.

use std::ops::Range;
use std::sync::{Arc, Weak};

use ahash::AHashMap;
use mlua::chunk::ChunkMode;
use mlua::state::{GcIncParams, GcMode};
use mlua::{Function, Lua, RegistryKey, StdLib};

use super::conversion::{COUNTED, pop_reply, raise_error, until_nul};
use super::gauge::Gauge;
use super::libraries::JsonSettings;
use super::program::{bare_state, limit_memory};
use super::random::Generator;
use super::sandbox::{INPUT_NAMES, SPARE_LENGTHS, Sandbox};
use super::stack::{MainThread, Results, Stack, Type, native};
use super::{Host, MEMORY_LIMIT_BYTES, Program, ScriptKind};
use crate::CommandError;
use crate::resp::{Args, Protocol, Reply, Requests};

/// Some tens of microseconds.
const INSTRUCTIONS_PER_CHECK: i32 = 4096;
const KEPT_BUFFER_BYTES: usize = 64 * 1024;
/// The collector only works while scripts allocate, so garbage beyond this is not left to it.
const IDLE_GARBAGE_KIB: usize = 16 * 1024;
/// Lua's defaults, in percent.
const COLLECTOR_PAUSE: i32 = 200;
const COLLECTOR_SPEED: i32 = 200;

const OUT_OF_MEMORY: &[u8] = b"ERR not enough memory";
/// Lua makes these strings outside any protected call. While they exist, that takes no memory.
const UNPROTECTED_MESSAGES: [&str; 2] = ["C stack overflow", "error in error handling"];

/// The upvalues of [`enter`].
const GLOBALS: i32 = Stack::upvalue(1);
const LIST_NAMES: [i32; 2] = [Stack::upvalue(2), Stack::upvalue(3)];
const TRUSTING_GLOBALS: i32 = Stack::upvalue(4);
const SPARE_LISTS: i32 = Stack::upvalue(5);

pub struct Interpreter {
    pub(super) lua: Lua,
    pub(super) sandbox: Sandbox,
    machine: Machine,
    /// By the address of each program, which its `Weak` keeps from being used again.
    loaded: AHashMap<usize, (Weak<Program>, RegistryKey)>,
    /// How many were left when dropped programs were last forgotten.
    survivors: usize,
}

/// The part of an interpreter that a run changes.
struct Machine {
    main: MainThread,
    enter: RegistryKey,
    on_error: RegistryKey,
    buffers: Buffers,
    memory_limit_bytes: usize,
    /// The memory in use after the last full collection.
    live_kib: usize,
    gauge: Gauge,
}

#[derive(Default)]
pub(super) struct Buffers {
    pub request: Requests,
    /// A command's reply, in the protocol that the script chose.
    pub reply: Reply,
    /// Bytes that had to be put together.
    pub joined: Vec<u8>,
    /// What a library is encoding or unescaping.
    pub scratch: Vec<u8>,
}

/// What a program is called with: the arguments from the first key on.
struct Input<'a> {
    kind: ScriptKind,
    is_trusted: bool,
    args: Args<'a>,
    keys: Range<usize>,
}

/// One execution, as its natives see it.
pub(super) struct Run<'a> {
    pub host: &'a mut dyn Host,
    pub buffers: &'a mut Buffers,
    pub reply: &'a mut Reply,
    pub generator: Option<Generator>,
    pub json_settings: JsonSettings,
    pub has_used_collector: bool,
    /// None while a library loads.
    input: Option<Input<'a>>,
    /// Why the host stopped it.
    stop: Option<Vec<u8>>,
    failure: Failure,
}

#[derive(Default)]
pub(super) struct Failure {
    pub message: Option<Vec<u8>>,
    /// The chunk and the line.
    place: Option<Vec<u8>>,
    is_counted: bool,
}

impl Failure {
    pub fn message(&self) -> &[u8] {
        self.message.as_deref().map_or(OUT_OF_MEMORY, until_nul)
    }
}

impl Default for Interpreter {
    fn default() -> Self {
        Self::new(MEMORY_LIMIT_BYTES).expect("the sandbox loads")
    }
}

impl Interpreter {
    pub(super) fn new(memory_limit_bytes: usize) -> mlua::Result<Self> {
        let libraries = StdLib::TABLE | StdLib::STRING | StdLib::MATH | StdLib::OS;
        let lua = bare_state(libraries, usize::MAX);
        lua.set_named_registry_value("messages", UNPROTECTED_MESSAGES)?;
        let to_string: Function = lua.globals().get("tostring")?;
        let sandbox = Sandbox::new(&lua)?;
        let enter = native(
            &lua,
            enter,
            (
                &sandbox.globals,
                INPUT_NAMES[0],
                INPUT_NAMES[1],
                &sandbox.trusting_globals,
                &sandbox.spare_lists,
            ),
        )?;
        let mut machine = Machine {
            main: MainThread::of(&lua)?,
            enter: lua.create_registry_value(enter)?,
            on_error: lua.create_registry_value(native(&lua, on_error, to_string)?)?,
            buffers: Buffers::default(),
            memory_limit_bytes,
            live_kib: 0,
            gauge: Gauge::default(),
        };
        machine.restore(&lua);
        Ok(Self { lua, sandbox, machine, loaded: AHashMap::new(), survivors: 0 })
    }

    /// Runs a program on the `keys` of `args` and the arguments after them, and writes its reply or its error.
    pub fn run(
        &mut self,
        program: &Arc<Program>,
        args: &Args,
        keys: Range<usize>,
        host: &mut dyn Host,
        reply: &mut Reply,
    ) {
        let (address, mark) = (Arc::as_ptr(program).addr(), reply.mark());
        let input =
            Some(Input { kind: program.kind, is_trusted: program.is_trusted(), args: *args, keys });
        let function = match self.loaded.get(&address) {
            Some((_, function)) => Ok(function),
            None => self.load(program).map(|()| &self.loaded[&address].1),
        };
        let outcome = match function {
            Ok(function) => {
                self.machine.execute(&self.lua, &self.sandbox, function, input, host, reply)
            }
            Err(_) => Err(Failure::default()),
        };
        if let Err(failure) = outcome {
            let place = failure.place.as_ref().map(|place| [&b", on "[..], place, b"."].concat());
            let (name, place) = (program.name.as_bytes(), place.unwrap_or_default());
            reply.rope.truncate(mark);
            reply.error(&CommandError::quoting(&[failure.message(), b" script: ", name, &place]));
            if !failure.is_counted {
                host.count_error(reply.error_at(mark).unwrap_or_default());
            }
        }
    }

    /// Runs the code of a library, which calls no command and has no reply.
    pub(super) fn run_library(
        &mut self,
        code: Function,
        host: &mut dyn Host,
    ) -> Result<(), Failure> {
        let code = self.lua.create_registry_value(code).map_err(|_| Failure::default())?;
        self.sandbox.set_loading(true);
        let outcome = self.machine.execute(
            &self.lua,
            &self.sandbox,
            &code,
            None,
            host,
            &mut Reply::default(),
        );
        self.sandbox.set_loading(false);
        drop(code);
        self.lua.expire_registry_values();
        outcome
    }

    #[cold]
    fn load(&mut self, program: &Arc<Program>) -> mlua::Result<()> {
        let portable = program.portable.as_ref().expect("a function with state runs where it is");
        let chunk = self.lua.load(&*portable.bytecode).set_mode(ChunkMode::Binary);
        let function = chunk.into_function()?;
        if program.is_trusted() {
            function.set_environment(self.sandbox.trusting_globals.clone())?;
        }
        self.keep(program, function)
    }

    /// Keeps the function of a program for as long as anybody else keeps the program, or a little longer.
    pub(super) fn keep(&mut self, program: &Arc<Program>, function: Function) -> mlua::Result<()> {
        if self.loaded.len() > 2 * self.survivors {
            self.forget_dropped();
        }
        let kept = (Arc::downgrade(program), self.lua.create_registry_value(function)?);
        self.loaded.insert(Arc::as_ptr(program).addr(), kept);
        Ok(())
    }

    /// Its part of [`used_bytes`](super::used_bytes).
    pub fn used_bytes(&self) -> usize {
        self.machine.gauge.bytes()
    }

    /// Lets go of the programs that can no longer be run, and of what they kept.
    pub fn forget_dropped(&mut self) {
        self.loaded.retain(|_, (program, _)| program.strong_count() > 0);
        self.lua.expire_registry_values();
        self.survivors = self.loaded.len();
        if self.machine.main.used_kib() > IDLE_GARBAGE_KIB {
            self.machine.restore(&self.lua);
        }
    }
}

impl Machine {
    #[inline]
    fn execute(
        &mut self,
        lua: &Lua,
        sandbox: &Sandbox,
        function: &RegistryKey,
        input: Option<Input>,
        host: &mut dyn Host,
        reply: &mut Reply,
    ) -> Result<(), Failure> {
        let mut run = Run {
            host,
            buffers: &mut self.buffers,
            reply,
            generator: None,
            json_settings: JsonSettings::default(),
            has_used_collector: false,
            input,
            stop: None,
            failure: Failure::default(),
        };
        limit_memory(lua, self.memory_limit_bytes);
        let has_returned = self.main.call(&mut run, [&self.on_error, &self.enter, function]);
        limit_memory(lua, usize::MAX);
        let Run { has_used_collector, stop, mut failure, .. } = run;
        let Buffers { request, reply, joined, scratch } = &mut self.buffers;
        scratch.clear();
        scratch.shrink_to(KEPT_BUFFER_BYTES);
        request.clear(KEPT_BUFFER_BYTES);
        reply.rope.clear(KEPT_BUFFER_BYTES);
        (reply.protocol, *joined) = (Protocol::Resp2, Vec::new());

        let is_out_of_memory = !has_returned && failure.message.is_none();
        let used_kib = self.main.used_kib();
        self.gauge.follow(used_kib);
        let has_garbage = used_kib > 2 * self.live_kib + IDLE_GARBAGE_KIB;
        if has_used_collector || has_garbage || is_out_of_memory || stop.is_some() {
            sandbox.drop_input();
            self.restore(lua);
        }
        if stop.is_some() {
            failure.message = stop;
        } else if has_returned {
            return Ok(());
        }
        Err(failure)
    }

    /// Sets the hook and the collector to their usual pace, and frees all garbage.
    #[cold]
    fn restore(&mut self, lua: &Lua) {
        self.main.set_hook(hook, INSTRUCTIONS_PER_CHECK);
        let pace = GcIncParams::default().pause(COLLECTOR_PAUSE).step_multiplier(COLLECTOR_SPEED);
        lua.gc_set_mode(GcMode::Incremental(pace));
        // Collecting also restarts it.
        lua.gc_collect().expect("no script has a finalizer");
        self.live_kib = self.main.used_kib();
        self.gauge.follow(self.live_kib);
    }
}

impl Run<'_> {
    pub fn is_loading(&self) -> bool {
        self.input.is_none()
    }

    pub fn is_stopped(&self) -> bool {
        self.stop.is_some()
    }

    /// Raises an error if the host wants the script stopped.
    pub fn check(&mut self, stack: Stack) {
        if self.stop.is_none() {
            self.stop = self.host.carry_on().err().map(|error| error.message().into());
        }
        if let Some(why) = &self.stop {
            // Raising it again at every instruction gets it past every `pcall`.
            stack.set_hook(hook, 1);
            raise_error(stack, why);
        }
    }
}

fn hook(stack: Stack) {
    stack.with_run(|run| run.check(stack));
}

/// Calls its argument with the run's input, and writes the reply.
fn enter(stack: Stack) -> Results {
    let has_input =
        stack.with_run(|run| run.input.as_ref().map(|input| input.push(stack))).is_some();
    stack.call(stack.top() - 1);
    if has_input {
        stack.with_run(|run| pop_reply(stack, run));
    }
    0
}

impl Input<'_> {
    /// Sets a script's globals, or pushes a function's parameters.
    fn push(&self, stack: Stack) {
        let Self { kind, is_trusted, args, ref keys } = *self;
        for (which, list) in [keys.clone(), keys.end..args.len()].into_iter().enumerate() {
            stack.push_copy(LIST_NAMES[which]);
            if kind == ScriptKind::Function {
                stack.push_nil();
                stack.set(GLOBALS);
            }
            if is_trusted && list.len() < SPARE_LENGTHS {
                push_spare_list(stack, which, list.len());
            } else {
                stack.push_table(list.len(), 0);
            }
            for (position, index) in (1..).zip(list) {
                stack.push_bytes(args.bytes(index));
                stack.set_item(position);
            }
            if kind == ScriptKind::Script {
                stack.set(if is_trusted { TRUSTING_GLOBALS } else { GLOBALS });
            }
        }
    }
}

#[inline]
fn push_spare_list(stack: Stack, which: usize, len: usize) {
    let position = (which * SPARE_LENGTHS + len + 1) as i32;
    stack.push_item(SPARE_LISTS, position);
    if stack.type_of(-1) == Type::Nil {
        stack.pop(1);
        stack.push_table(len, 0);
        stack.push_number(position.into());
        stack.push_copy(-2);
        stack.set(SPARE_LISTS);
    }
}

/// Notes an error that ends the run, while the function that raised it is still there to be named.
fn on_error(stack: Stack) -> Results {
    let place = stack.place(1).filter(|place| !place.is_native).or_else(|| stack.place(2));
    stack.with_run(|run| {
        // Stands if describing the error fails in turn.
        run.failure.message = Some(b"ERR unknown error".into());
        // The first place stands too: a stopped script raises its error on and on.
        if let (None, Some(place)) = (&run.failure.place, place) {
            let line = place.line.to_string();
            run.failure.place = Some([place.source, b":", line.as_bytes()].concat());
        }
    });
    let (code, is_counted): (&[u8], _) = if stack.type_of(1) == Type::Table {
        let is_counted = stack.push_field(COUNTED, Type::Boolean);
        stack.push_bytes(b"err");
        stack.get(1);
        (b"", is_counted)
    } else {
        stack.push_copy(Stack::upvalue(1));
        stack.push_copy(1);
        stack.call(1);
        (b"ERR ", false)
    };
    if let Some(text) = stack.bytes(-1) {
        stack.with_run(|run| {
            (run.failure.message, run.failure.is_counted) =
                (Some([code, text].concat()), is_counted);
        });
    }
    1
}
