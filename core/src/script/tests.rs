//! What no client can see: an interpreter's memory. The transcripts test the rest.

use std::sync::Arc;

use super::{Host, Interpreter, LogLevel, Program};
use crate::Result;
use crate::resp::{Args, OwnedRequest, Reply};

const MIB: usize = 1 << 20;

/// Answers every command with a string of a megabyte.
struct Generous;

impl Host for Generous {
    fn call(&mut self, args: &Args, reply: &mut Reply) {
        reply.bulk([args.bytes(0), &vec![b'x'; MIB]].concat());
    }

    fn permits(&mut self, _: &Args) -> Result<bool> {
        Ok(true)
    }

    fn carry_on(&mut self) -> Result {
        Ok(())
    }

    fn log(&mut self, _: LogLevel, _: &[u8]) {}

    fn random_seed(&mut self) -> u32 {
        0
    }

    fn count_error(&mut self) {}
}

fn eval(interpreter: &mut Interpreter, script: &str) -> String {
    let program = Arc::new(Program::of_script(script.as_bytes()).unwrap());
    let (request, mut reply) = (OwnedRequest::from_iter(["EVAL"]), Reply::default());
    interpreter.run(&program, &request.args(), 1..1, &mut Generous, &mut reply);
    String::from_utf8(reply.rope.to_vec()).unwrap()
}

#[test]
fn a_script_that_runs_out_of_memory_fails_and_gives_it_back() {
    let mut interpreter = Interpreter::new(8 * MIB).unwrap();
    for hoarder in [
        "local t = {} while true do t = {t} end",
        "local s = 'x' while true do s = s .. s end",
        "local t = {} for i = 1, 100 do t[i] = redis.pcall(i) end",
    ] {
        let reply = eval(&mut interpreter, hoarder);
        assert!(reply.starts_with("-ERR not enough memory script: "), "{reply}");
        assert!(interpreter.lua.used_memory() < MIB);
        assert_eq!(eval(&mut interpreter, "return 1"), ":1\r\n");
    }
}

#[test]
fn an_idle_interpreter_holds_neither_garbage_nor_dropped_scripts() {
    let mut interpreter = Interpreter::default();
    eval(&mut interpreter, "for i = 1, 40 do ARGV[i] = redis.call(i) end");
    assert!(interpreter.lua.used_memory() < MIB);
    for number in 0..1000 {
        eval(&mut interpreter, &format!("return #'{number}{}'", "x".repeat(4096)));
    }
    assert!(interpreter.lua.used_memory() < MIB);
}

#[test]
fn a_table_that_holds_itself_makes_a_finite_reply() {
    let script = "local t = {} t[1], t[2] = t, t return t";
    let run = move || eval(&mut Interpreter::default(), script);
    let thread = std::thread::Builder::new().stack_size(super::STACK_BYTES).spawn(run);
    let expected = "*2\r\n".repeat(1000) + &"-ERR reached lua stack limit\r\n".repeat(1001);
    assert_eq!(thread.unwrap().join().unwrap(), expected);
}
