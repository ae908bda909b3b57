//! Inequalities between the sides of a join, which narrow the partners of a row down to a range.
//!
//! Each side has at most one column that must be low enough, and one that must be high enough. For
//! `e.at >= c.opens AND e.at < c.closes`:
//!
//! ```text
//! the partners of a row of c     the rows of e in the order of `at`, from its `opens` to its `closes`
//! the partners of a row of e     the rows of c in the order of `opens`, up to its `at`, whose `closes` reaches that
//! ```
//!
//! A range only picks candidates. The join's condition still tests each pair.

use datafusion::arrow::array::{Array, RecordBatch};
use datafusion::logical_expr::utils::find_valid_equijoin_key_pair;
use datafusion::logical_expr::{self, BinaryExpr, Expr, Operator};
use freshet_base::{Direction, KeyOrder, Result};
use freshet_execute::plan::Comparison;
use freshet_types::KeyHash;
use freshet_types::rank::{Rank, RankRange, rank_rows};

use super::pairing::Side;
use super::{LEFT, RIGHT};
use crate::Program;
use crate::rules::Nulls;
use crate::stretch::{Point, Seeker};

/// Of the `terms` of `join`, the first by which its left side is the lower and the first by which it is
/// the higher.
pub fn inequalities(join: &logical_expr::Join, terms: &[Expr]) -> Result<Vec<Comparison>> {
    let mut found = Vec::<Comparison>::new();
    for term in terms {
        if let Expr::BinaryExpr(BinaryExpr { left: first, op, right: second }) = term
            && matches!(op, Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq)
            && let Some((left, right)) = find_valid_equijoin_key_pair(
                first,
                second,
                join.left.schema(),
                join.right.schema(),
            )?
        {
            let is_left_lower = matches!(op, Operator::Lt | Operator::LtEq) == (left == **first);
            let operator = if is_left_lower { Operator::LtEq } else { Operator::GtEq };
            if found.iter().all(|other| other.operator != operator) {
                found.push(Comparison { left, operator, right });
            }
        }
    }
    Ok(found)
}

/// How the rows of one side are found for those of the other.
#[derive(Clone, Debug)]
pub struct Band {
    pub seeker: Seeker,
    /// The other side's column up to which the rows are wanted, in their order.
    until: (usize, Direction),
    /// The other side's column that they, or else their extents, must reach.
    since: Option<(usize, Direction)>,
}

impl Band {
    /// The band of each side. Each of `tests` has the columns that it compares, by side.
    pub fn both(
        program: &mut Program,
        sides: &[Side; 2],
        tests: &[(Operator, [usize; 2])],
        nulls: Nulls,
    ) -> Option<[Self; 2]> {
        let mut of_side = |side: usize| {
            let test = |is_lower: bool| {
                let operator =
                    if is_lower == (side == LEFT) { Operator::LtEq } else { Operator::GtEq };
                tests
                    .iter()
                    .find(|test| test.0 == operator)
                    .map(|(_, columns)| (columns[side], columns[1 - side]))
            };
            let (low, high) = (test(true), test(false));
            let ((sorted, until), way) =
                (low.or(high)?, Direction { descending: low.is_none(), nulls_first: false });
            let extent = low.and(high).map(|(own, _)| own).filter(|&own| own != sorted);
            let since = low.and(high).map(|(_, other)| {
                (other, if extent.is_some() { Direction::OF_EXTENTS } else { way })
            });
            let key = sides[side].key.iter().copied().chain([sorted]).chain(extent).collect();
            let order = KeyOrder { directions: vec![way], has_extent: extent.is_some() };
            Some(Self {
                seeker: program.make_seekable(sides[side].input, key, order, nulls),
                until: (until, way),
                since,
            })
        };
        Some([of_side(LEFT)?, of_side(RIGHT)?])
    }

    /// The range of this side for each of `others`, whose keys have `hashes`. A NULL has none.
    pub fn ranges(
        &self,
        others: &RecordBatch,
        hashes: &[KeyHash],
    ) -> Result<Vec<Option<RankRange>>> {
        let (until, since) = (rank_rows(others, [self.until])?, rank_rows(others, self.since)?);
        let range = |(row, &partition): (usize, &KeyHash)| {
            let is_known = [Some(self.until), self.since]
                .iter()
                .flatten()
                .all(|(place, _)| others.column(*place).is_valid(row));
            let (first, reaching) = if self.seeker.order.has_extent {
                (Rank::MIN, since[row])
            } else {
                (since[row], Rank::MIN)
            };
            is_known
                .then(|| RankRange { reaching, ..RankRange::new(partition, first..=until[row]) })
        };
        Ok(hashes.iter().enumerate().map(range).collect())
    }

    /// Sorts those of `rows` for which `is_wanted` holds. They are of this side.
    pub fn sort(
        &self,
        rows: &RecordBatch,
        is_wanted: impl Fn(usize) -> bool,
    ) -> Result<SortedRows> {
        let extents = rank_rows(rows, self.seeker.order.extent(&self.seeker.key))?;
        let rows = self
            .seeker
            .points(rows)?
            .into_iter()
            .zip(extents)
            .zip(0..)
            .filter(|&(_, row)| is_wanted(row as usize));
        let mut rows = Vec::from_iter(rows.map(|((point, extent), row)| Member {
            point,
            extent,
            furthest: extent,
            row,
        }));
        rows.sort_unstable_by_key(|member| member.point);
        for partition in rows.chunk_by_mut(|a, b| a.point.0 == b.point.0) {
            (1..partition.len()).for_each(|next| {
                partition[next].furthest = partition[next].extent.max(partition[next - 1].furthest)
            });
        }
        Ok(SortedRows(rows))
    }
}

/// Some rows of one side in memory, as its ordered index would have them.
pub struct SortedRows(Vec<Member>);

struct Member {
    point: Point,
    extent: Rank,
    /// The greatest extent in its partition up to here.
    furthest: Rank,
    row: u32,
}

impl SortedRows {
    pub fn within(&self, range: RankRange) -> impl Iterator<Item = u32> {
        let after = |point: Point| self.0.partition_point(|member| member.point <= point);
        let start =
            self.0.partition_point(|member| member.point < (range.partition, *range.ranks.start()));
        let members =
            self.0.get(start..after((range.partition, *range.ranks.end()))).unwrap_or_default();
        let members =
            &members[members.partition_point(|member| member.furthest < range.reaching)..];
        members
            .iter()
            .filter(move |member| member.extent >= range.reaching)
            .map(|member| member.row)
    }
}
