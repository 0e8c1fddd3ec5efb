//! Places on the Earth, and the grid that turns them into scores.
//!
//! The map is halved 26 times each way. A cell's number interleaves the bits of its column and row, so
//! the places in any coarser cell are one range of scores.
//!
//! The constants and the order of the arithmetic decide the last printed digit, and match Redis's results.

use std::ops::Range;

pub const EARTH_RADIUS_METERS: f64 = 6372797.560856;
const MAX_LONGITUDE: f64 = 180.0;
/// Where the Mercator map is square.
const MAX_LATITUDE: f64 = 85.05112878;
pub const FINEST_LEVEL: u32 = 26;

/// In degrees.
#[derive(Clone, Copy)]
pub struct Point {
    pub longitude: f64,
    pub latitude: f64,
}

impl Point {
    pub fn is_on_the_map(self) -> bool {
        self.longitude.abs() <= MAX_LONGITUDE && self.latitude.abs() <= MAX_LATITUDE
    }

    pub fn score(self) -> f64 {
        Cell::around(self, FINEST_LEVEL).number() as f64
    }

    /// The middle of the cell that a score names. `ZADD` can give any score, and each is somewhere.
    pub fn of_score(score: f64) -> Self {
        let number = match score {
            ..0.0 => score as i64 as u64,
            _ => u64::try_from(score as u128).unwrap_or(0),
        };
        let cell =
            Cell { column: even_bits(number >> 1), row: even_bits(number), level: FINEST_LEVEL };
        let middle = |span: Range<f64>, max: f64| ((span.start + span.end) / 2.0).clamp(-max, max);
        Self {
            longitude: middle(cell.longitudes(), MAX_LONGITUDE),
            latitude: middle(cell.latitudes(), MAX_LATITUDE),
        }
    }

    /// The standard geohash, whose map reaches the poles. 52 bits leave nothing for its last letter.
    pub fn geohash(self) -> [u8; 11] {
        const LETTERS: &[u8; 32] = b"0123456789bcdefghjkmnpqrstuvwxyz";
        let row = index(self.latitude, 90.0, FINEST_LEVEL);
        let number = Cell { row, ..Cell::around(self, FINEST_LEVEL) }.number();
        std::array::from_fn(|place| match place {
            10 => LETTERS[0],
            _ => LETTERS[(number >> (47 - 5 * place)) as usize % 32],
        })
    }

    /// Meters along a meridian, to the latitude of `other`.
    pub fn north_south_distance(self, other: Self) -> f64 {
        EARTH_RADIUS_METERS * (other.latitude.to_radians() - self.latitude.to_radians()).abs()
    }

    /// Meters along a great circle, by the haversine formula.
    pub fn distance(self, other: Self) -> f64 {
        let across = ((other.longitude.to_radians() - self.longitude.to_radians()) / 2.0).sin();
        if across == 0.0 {
            return self.north_south_distance(other);
        }
        let (from, to) = (self.latitude.to_radians(), other.latitude.to_radians());
        let along = ((to - from) / 2.0).sin();
        let haversine = along * along + from.cos() * to.cos() * across * across;
        2.0 * EARTH_RADIUS_METERS * haversine.sqrt().min(1.0).asin()
    }
}

/// A cell of the map when it is halved `level` times each way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Cell {
    column: u32,
    row: u32,
    level: u32,
}

impl Cell {
    pub fn around(point: Point, level: u32) -> Self {
        let column = index(point.longitude, MAX_LONGITUDE, level);
        Self { column, row: index(point.latitude, MAX_LATITUDE, level), level }
    }

    /// The cell so many steps away. The map wraps around at every edge.
    pub fn moved(self, east: i32, north: i32) -> Self {
        let step = |index: u32, by| match by {
            0 => index,
            _ => index.wrapping_add_signed(by) % (1 << self.level),
        };
        Self { column: step(self.column, east), row: step(self.row, north), ..self }
    }

    pub fn longitudes(self) -> Range<f64> {
        degrees(self.column, MAX_LONGITUDE, self.level)
    }

    pub fn latitudes(self) -> Range<f64> {
        degrees(self.row, MAX_LATITUDE, self.level)
    }

    /// The scores of the places in it.
    pub fn scores(self) -> Range<f64> {
        let score = |number: u64| (number << (2 * (FINEST_LEVEL - self.level))) as f64;
        score(self.number())..score(self.number() + 1)
    }

    fn number(self) -> u64 {
        spread(self.column) << 1 | spread(self.row)
    }
}

/// Which part holds `degrees`, when `-max..max` is halved `level` times.
fn index(degrees: f64, max: f64, level: u32) -> u32 {
    ((degrees + max) / (2.0 * max) * f64::from(1 << level)) as u32
}

fn degrees(index: u32, max: f64, level: u32) -> Range<f64> {
    let edge = |index: f64| index / f64::from(1 << level) * (2.0 * max) - max;
    edge(index.into())..edge(f64::from(index) + 1.0)
}

/// Ones and zeros in turn, in groups of `width` bits.
const fn stripes(width: u32) -> u64 {
    u64::MAX / ((1 << width) + 1)
}

/// Moves each bit to twice its position.
fn spread(bits: u32) -> u64 {
    [16, 8, 4, 2, 1].into_iter().fold(bits.into(), |bits, by| (bits | bits << by) & stripes(by))
}

/// Undoes [`spread`].
fn even_bits(bits: u64) -> u32 {
    let gather = |bits: u64, by: u32| (bits | bits >> by) & stripes(2 * by);
    [1, 2, 4, 8, 16].into_iter().fold(bits & stripes(1), gather) as u32
}
