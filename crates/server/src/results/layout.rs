//! How a result is cut into chunks, and in which encoding they go.

use std::ops::Range;

use arrow::array::AsArray;
use arrow::datatypes::Decimal128Type;
use freshet_base::Result;
use freshet_engine::{Answer, Piece, QueryResult};
use freshet_syntax::StatementKind;
use freshet_types::SqlType;

use super::{arrow_ipc, json_rows};
use crate::clients::Driver;

/// A chunk ends with the piece that takes it past this.
const CHUNK_BYTES: usize = 2 << 20;
/// Any number of so many digits fits 64 bits.
const NARROW_DIGITS: u8 = 18;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Arrow,
    Json,
    /// JSON whose cells are as `freshet sql` prints them.
    Display,
}

pub struct Layout {
    pub encoding: Encoding,
    /// The first goes with the reply.
    pub chunks: Vec<Chunk>,
    /// For each column of an Arrow result, whether any of its numbers needs more than 64 bits.
    /// pandas makes objects of those that have more, and needs one type in all chunks.
    wide: Vec<bool>,
}

#[derive(Default)]
pub struct Chunk {
    pieces: Range<usize>,
    pub rows: usize,
    pub bytes: usize,
}

impl Layout {
    pub fn of(answer: &Answer, driver: Driver, parameter: impl Fn(&str) -> String) -> Result<Self> {
        let wants_arrow = || {
            driver.is_python()
                && !parameter("PYTHON_CONNECTOR_QUERY_RESULT_FORMAT").eq_ignore_ascii_case("JSON")
        };
        let encoding = match driver {
            Driver::Own => Encoding::Display,
            _ if answer.kind == StatementKind::Select && wants_arrow() => Encoding::Arrow,
            _ => Encoding::Json,
        };
        let (result, mut chunks) = (&answer.kept.result, Vec::<Chunk>::new());
        for (place, piece) in result.pieces.iter().enumerate().filter(|(_, piece)| piece.rows() > 0)
        {
            let mut chunk = chunks
                .pop_if(|last| last.bytes < CHUNK_BYTES)
                .unwrap_or(Chunk { pieces: place..place, ..Chunk::default() });
            chunk.pieces.end = place + 1;
            chunk.rows += piece.rows();
            chunk.bytes += piece.bytes();
            chunks.push(chunk);
        }
        let wide = if encoding == Encoding::Arrow { wide_columns(result)? } else { Vec::new() };
        Ok(Self { encoding, chunks, wide })
    }

    pub fn has_chunks(&self) -> bool {
        self.chunks.len() > 1
    }

    /// `None` if there is no chunk at `place`.
    pub fn encode(&self, result: &QueryResult, place: usize) -> Result<Option<Vec<u8>>> {
        let Some(chunk) = self.chunks.get(place) else { return Ok(None) };
        let batches = result.pieces[chunk.pieces.clone()]
            .iter()
            .filter(|piece| piece.rows() > 0)
            .map(Piece::read);
        match self.encoding {
            Encoding::Arrow => arrow_ipc::encode(&result.columns, &self.wide, batches),
            other => json_rows::encode(&result.columns, other, batches),
        }
        .map(Some)
    }
}

fn wide_columns(result: &QueryResult) -> Result<Vec<bool>> {
    let mut wide = vec![false; result.columns.len()];
    let can_be = |&place: &usize| matches!(result.columns[place].sql_type, SqlType::Number { precision, .. } if precision > NARROW_DIGITS);
    let suspects = Vec::from_iter((0..wide.len()).filter(can_be));
    for piece in result.pieces.iter().filter(|_| !suspects.is_empty()) {
        let batch = piece.read()?;
        for &place in &suspects {
            let mut numbers = batch.column(place).as_primitive::<Decimal128Type>().iter().flatten();
            wide[place] |= numbers.any(|number| i64::try_from(number).is_err());
        }
    }
    Ok(wide)
}
