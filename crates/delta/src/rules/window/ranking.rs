//! Numbering sorted rows one at a time, for a rule that stops at some rank.

use std::sync::Arc;

use datafusion::functions_window::rank::{dense_rank_udwf, rank_udwf};
use datafusion::functions_window::row_number::row_number_udwf;
use datafusion::logical_expr::WindowUDF;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ranking {
    RowNumber,
    Rank,
    DenseRank,
}

pub struct Ranker {
    ranking: Ranking,
    peers: Option<u32>,
    rank: u64,
    rows: u64,
}

impl Ranking {
    pub(super) fn of(function: &Arc<WindowUDF>) -> Option<Self> {
        let all = [
            (row_number_udwf(), Self::RowNumber),
            (rank_udwf(), Self::Rank),
            (dense_rank_udwf(), Self::DenseRank),
        ];
        all.into_iter().find_map(|(known, ranking)| (known == *function).then_some(ranking))
    }

    pub fn start(self) -> Ranker {
        Ranker { ranking: self, peers: None, rank: 0, rows: 0 }
    }
}

impl Ranker {
    /// The rank of the first of the next `rows`, which are peers.
    pub fn next(&mut self, peers: u32, rows: u64) -> u64 {
        if self.peers.replace(peers) != Some(peers) || self.ranking == Ranking::RowNumber {
            self.rank = self.upcoming();
        }
        self.rows += rows;
        self.rank
    }

    /// The rank of a row that comes after all so far.
    pub fn upcoming(&self) -> u64 {
        1 + if self.ranking == Ranking::DenseRank { self.rank } else { self.rows }
    }
}
