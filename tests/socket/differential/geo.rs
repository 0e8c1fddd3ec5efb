//! Geo commands.

use super::Family;
use super::compare::Comparison::Exact;

pub const FAMILY: Family = Family {
    name: "geo",
    pools: &[
        (
            "longitude",
            "13.4 13.4 13.41 13.3777 14 0 -0.001 2.35 -74 100.5 179.999 -179.9 180 -180 181",
        ),
        (
            "latitude",
            "52.5 52.5 52.51 52.4444 53 0 0.001 -33.9 67 -70 81 85 85.05112878 -85.05112878",
        ),
        ("length", "0 1 10 100 100 700 700 3000 5000 20000 1e6 inf -1 x"),
        ("unit", "km km km km KM m mi ft yd"),
    ],
    templates: &[
        (Exact, "GEOADD {key} ({longitude} {latitude} {member})..."),
        (Exact, "GEOADD {key} [NX] [XX] [CH] {longitude} ({latitude}|{float}) {member}"),
        (Exact, "(GEOPOS|GEOHASH) {key} [{member}...]"),
        (Exact, "GEODIST {key} {member} {member} [{unit}]"),
        // Members that are equally far come in any order once a count cuts a sorted reply.
        (
            Exact,
            "(GEORADIUS|GEORADIUS_RO) {key} {longitude} {latitude} {length} {unit} [WITHDIST] [WITHHASH] \
            [COUNT {small} ANY] [ASC|DESC] [STORE {key}|STOREDIST {key}]",
        ),
        (
            Exact,
            "(GEORADIUSBYMEMBER|GEORADIUSBYMEMBER_RO) {key} {member} {length} {unit} [WITHCOORD] \
            [COUNT 100|ANY] [STORE {key}] [STORE {key}]",
        ),
        (
            Exact,
            "GEOSEARCH {key} (FROMMEMBER {member}|FROMLONLAT {longitude} {latitude}) \
            (BYRADIUS {length} {unit}|BYBOX {length} {length} {unit}) [ASC|DESC] [COUNT 2 ANY] \
            [WITHCOORD] [WITHDIST] [WITHHASH]",
        ),
        (
            Exact,
            "GEOSEARCHSTORE {key} {key} [FROMMEMBER {member}] [FROMLONLAT {longitude} {latitude}] \
            [BYRADIUS {length} {unit}] [BYBOX {length} {length} {unit}] [STOREDIST|WITHDIST]",
        ),
        (Exact, "DEL {key}"),
    ],
};
