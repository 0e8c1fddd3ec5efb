//! List commands: those that work at the ends, and those that work anywhere in between.

pub mod ends;
pub mod middle;

use super::prelude::*;
use crate::collections::list::ListMut;

/// Holds a list for writing. A missing key is an empty one.
#[inline(always)]
fn edit<'e>(db: &'e mut Keyspace, key: &'e [u8], event: Event) -> Result<ListMut<'e>> {
    let settings = db.settings();
    Ok(ListMut::new(db.edit(key, Kind::List, event)?, settings))
}
