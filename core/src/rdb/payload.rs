//! What `DUMP` and `FUNCTION DUMP` return.
//!
//! ```text
//! | a type and a value, or libraries | version u16 | checksum u64 |
//! ```

use super::{
    CHECKSUM, Dialect, Encoder, Input, Output, Reader, Result, Text, Type, Version, opcode,
};
use crate::CommandError::{self, Fixed};
use crate::settings::Settings;

pub const UNSEALED: CommandError = Fixed("ERR DUMP payload version or checksum are wrong");
const NOT_A_LIBRARY: CommandError = Fixed("ERR given type is not a function");
const PRERELEASE: CommandError = Fixed("ERR Pre-GA function format not supported");
const BAD_LIBRARY: CommandError = Fixed("ERR Failed loading library payload");

/// The payload of what `write` writes.
pub fn seal(settings: &Settings, reader: Reader, write: impl FnOnce(&mut Output)) -> Vec<u8> {
    let mut encoder = Encoder::new(settings, reader, settings.rdbcompression);
    let mut payload = Vec::new();
    let mut append = |piece: &[u8]| payload.extend_from_slice(piece);
    let mut out = encoder.output(&mut append);
    write(&mut out);
    out.flush();
    payload.extend(encoder.version().0.to_le_bytes());
    payload.extend(crc_fast::checksum(CHECKSUM, &payload).to_le_bytes());
    payload
}

/// A payload whose version is known and whose checksum is right, or zero.
pub struct Payload<'a> {
    body: Input<'a>,
    dialect: Dialect,
    pub version: Version,
}

impl<'a> Payload<'a> {
    pub fn open(payload: &'a [u8]) -> crate::Result<Self> {
        let (summed, &checksum) = payload.split_last_chunk().ok_or(UNSEALED)?;
        let (body, &version) = summed.split_last_chunk().ok_or(UNSEALED)?;
        let version = Version(u16::from_le_bytes(version));
        let dialect = version.dialect().ok_or(UNSEALED)?;
        let checksum = u64::from_le_bytes(checksum);
        let is_intact = checksum == 0 || checksum == crc_fast::checksum(CHECKSUM, summed);
        is_intact.then_some(Self { body: Input(body), dialect, version }).ok_or(UNSEALED)
    }

    /// A value's type, and the bytes for a [`super::Decoder`].
    pub fn value(mut self) -> Result<(Type, &'a [u8])> {
        Ok((Type::new(self.body.byte()?, self.dialect)?, self.body.0))
    }

    /// The sources of libraries.
    pub fn libraries(mut self) -> crate::Result<Vec<Vec<u8>>> {
        let mut sources = Vec::new();
        loop {
            let source = match self.body.byte() {
                Ok(opcode::LIBRARY) => self.body.text().and_then(Text::to_vec),
                Ok(opcode::PRERELEASE_FUNCTION) => return Err(PRERELEASE),
                Ok(_) => return Err(NOT_A_LIBRARY),
                Err(_) => return Ok(sources),
            };
            sources.push(source.map_err(|_| BAD_LIBRARY)?);
        }
    }
}
