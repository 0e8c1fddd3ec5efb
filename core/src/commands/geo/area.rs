//! The area of a search, and the few cells of the grid that cover it.
//!
//! Clients see the size and the order of those cells in unsorted replies and with `ANY`, so both are Redis's.

use std::f64::consts::PI;

use super::grid::{Cell, EARTH_RADIUS_METERS, FINEST_LEVEL, Point};

/// Half the equator on the Mercator map.
const HALF_MAP_METERS: f64 = 20037726.37;
/// A cell and those around it, as steps to the east and to the north.
const STEPS: [(i32, i32); 9] =
    [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)];

/// In meters.
#[derive(Clone, Copy)]
pub enum Shape {
    Circle { radius: f64 },
    Box { half_width: f64, half_height: f64 },
}

#[derive(Clone, Copy)]
pub struct Area {
    pub center: Point,
    pub shape: Shape,
}

impl Area {
    /// How many meters a point is from the center, if it is inside.
    #[inline]
    pub fn distance_if_inside(self, point: Point) -> Option<f64> {
        let north_south = self.center.north_south_distance(point);
        match self.shape {
            // This spares the trigonometry. The margin is far more than its rounding.
            Shape::Circle { radius } if north_south > radius * 1.001 => None,
            Shape::Circle { radius } => {
                Some(self.center.distance(point)).filter(|&far| far <= radius)
            }
            Shape::Box { half_width, half_height } => {
                let abreast = Point { latitude: point.latitude, ..self.center };
                let is_inside = north_south <= half_height && point.distance(abreast) <= half_width;
                is_inside.then(|| self.center.distance(point))
            }
        }
    }

    /// Distinct cells that cover the area.
    pub fn cells(self) -> impl Iterator<Item = Cell> {
        let (south_west, north_east) = self.corners();
        // Whether a cell reaches past the area on the side that a step leads to.
        let overhangs = move |cell: Cell, (east, north): (i32, i32)| {
            let (longitudes, latitudes) = (cell.longitudes(), cell.latitudes());
            (east > 0 && longitudes.end > north_east.longitude)
                || (east < 0 && longitudes.start < south_west.longitude)
                || (north > 0 && latitudes.end > north_east.latitude)
                || (north < 0 && latitudes.start < south_west.latitude)
        };
        let mut level = self.level();
        let first_try = Cell::around(self.center, level);
        let falls_short = first_try.moved(1, 0).longitudes().end < north_east.longitude
            || first_try.moved(-1, 0).longitudes().start > south_west.longitude
            || first_try.moved(0, 1).latitudes().end < north_east.latitude
            || first_try.moved(0, -1).latitudes().start > south_west.latitude;
        if falls_short && level > 1 {
            level -= 1;
        }
        let middle = Cell::around(self.center, level);
        // On a map of four cells, opposite steps lead to the same one.
        let is_needed = move |&(east, north): &(i32, i32)| match level {
            1 => east >= 0 && north >= 0,
            _ => !overhangs(middle, (east, north)),
        };
        STEPS.into_iter().filter(is_needed).map(move |(east, north)| middle.moved(east, north))
    }

    /// The level whose cells are about as large as the area. Cells are narrower towards the poles.
    fn level(self) -> u32 {
        let reach = match self.shape {
            Shape::Circle { radius } => radius,
            Shape::Box { half_width, half_height } => half_width.hypot(half_height),
        };
        let spans_map = |&doublings: &u32| reach * (1u64 << doublings) as f64 >= HALF_MAP_METERS;
        let doublings = (0..FINEST_LEVEL + 3).find(spans_map).unwrap_or(FINEST_LEVEL + 3);
        let latitude = self.center.latitude.abs();
        let coarser = 1 + u32::from(latitude > 66.0) + u32::from(latitude > 80.0);
        doublings.saturating_sub(coarser).clamp(1, FINEST_LEVEL)
    }

    /// The south-west and north-east corners of a rectangle of degrees around the area.
    fn corners(self) -> (Point, Point) {
        let (half_width, half_height) = match self.shape {
            Shape::Circle { radius } => (radius, radius),
            Shape::Box { half_width, half_height } => (half_width, half_height),
        };
        let Point { longitude, latitude } = self.center;
        let north = half_height / EARTH_RADIUS_METERS / (PI / 180.0);
        let nearest_pole = (latitude.abs() + north).to_radians();
        let east = half_width / EARTH_RADIUS_METERS / nearest_pole.cos() / (PI / 180.0);
        (
            Point { longitude: longitude - east, latitude: latitude - north },
            Point { longitude: longitude + east, latitude: latitude + north },
        )
    }
}
