//! List commands: those that work at the ends, and those that work anywhere in between.

pub mod ends;
pub mod middle;
