//! The area of Valkey's `BYPOLYGON`. Redis has no such option, but a Valkey master sends it to its replicas.

use super::grid::Point;
use super::parse_point;
use crate::commands::prelude::*;

/// Its edges are straight in degrees.
pub struct Polygon(Vec<Point>);

impl Polygon {
    /// Reads a count and as many corners, and returns the index after them.
    pub fn parse(args: &Args, index: usize) -> Result<(Self, usize)> {
        let room = (args.len() - index - 1) / 2;
        let count = usize::try_from(args.int(index)?).ok().filter(|it| (3..=room).contains(it));
        let end = index + 1 + 2 * count.ok_or(CommandError::Syntax)?;
        let corners = (index + 1..end).step_by(2).map(|at| parse_point(args, at));
        Ok((Self(corners.collect::<Result<_>>()?), end))
    }

    /// Where distances are measured from: the mean direction of the corners from the Earth's center.
    pub fn center(&self) -> Point {
        let [x, y, z] = self.0.iter().fold([0.0; 3], |[x, y, z], corner| {
            let (east, north) = (corner.longitude.to_radians(), corner.latitude.to_radians());
            [x + north.cos() * east.cos(), y + north.cos() * east.sin(), z + north.sin()]
        });
        Point { longitude: y.atan2(x).to_degrees(), latitude: z.atan2(x.hypot(y)).to_degrees() }
    }

    /// A point is inside if an odd number of edges pass to the east of it.
    pub fn contains(&self, point: Point) -> bool {
        let edges = self.0.iter().zip(self.0.iter().cycle().skip(1));
        let passing = edges.filter(|(from, to)| {
            let share = (point.latitude - from.latitude) / (to.latitude - from.latitude);
            (from.latitude > point.latitude) != (to.latitude > point.latitude)
                && point.longitude < from.longitude + share * (to.longitude - from.longitude)
        });
        passing.count() % 2 == 1
    }
}
