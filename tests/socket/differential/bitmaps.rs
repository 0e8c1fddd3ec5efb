//! Bitmap commands.

use super::Family;
use super::compare::Comparison::Exact;

pub const FAMILY: Family = Family {
    name: "bitmaps",
    pools: &[
        ("offset", "0 0 1 3 7 8 9 15 16 31 63 64 65 100 1000 70000 #0 #1 #3 -1 #-1 4294967296 x"),
        ("type", "u1 i1 u4 i5 u8 u8 i8 i8 u16 i17 u32 i32 u63 i63 i64 i64 u64 i0 I8"),
        // Redis mistakes the sign of an overflow that comes within a field's width of the lowest integer.
        (
            "operand",
            "0 1 -1 2 7 -8 127 128 -128 -129 255 256 70000 4294967296 -4294967296 4611686018427387904 9223372036854775807 x",
        ),
        (
            "bits",
            r#""\xff" "\xff"*3 "\xff"*300"\xfe" "\x00"*300"\x01" "\x00"*2 "\x0f\xf0" "\xa5"*9000 """#,
        ),
    ],
    templates: &[
        (Exact, "SET {key} {bits}"),
        (Exact, "SETBIT {key} {offset} (0|1|1|{small})"),
        (Exact, "GETBIT {key} ({offset}|4294967295)"),
        (Exact, "BITCOUNT {key} [{small} ({small}|{int}) [BYTE|BIT]]"),
        (Exact, "BITPOS {key} (0|1|{small}) [{small} [({small}|{int}) [BYTE|BIT]]]"),
        (Exact, "BITOP (AND|OR|XOR|NOT|DIFF|DIFF1|ANDOR|ONE) {key} {key}..."),
        (
            Exact,
            "BITFIELD {key} (GET {type} {offset}|[OVERFLOW (WRAP|SAT|FAIL)] (SET|INCRBY) {type} {offset} {operand})...",
        ),
        (Exact, "BITFIELD {key} OVERFLOW (WRAP|SAT|FAIL) (SET|INCRBY) {type} (0|3) {operand}"),
        (Exact, "BITFIELD_RO {key} (GET {type} {offset})... [SET u8 0 1]"),
    ],
};
