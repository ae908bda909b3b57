//! Which segments each table has, and what each commit added and deleted.

use std::collections::HashSet;

use bytes::Bytes;
use freshet_base::{ObjectId, Result, SegmentId, Timestamp};
use roaring::RoaringBitmap;
use rusqlite::types::Type;
use rusqlite::{Connection, Row};

use crate::Catalog;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SegmentInfo {
    pub id: SegmentId,
    pub rows: u32,
    pub bytes: u64,
    /// Kept in the catalog, not in a file.
    pub inline: bool,
    /// `None` on its way into a commit.
    pub committed_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Cause {
    #[default]
    Change,
    /// The rows moved, and the table is as it was.
    Compaction,
}

#[derive(Debug)]
pub struct Deletion {
    pub segment: SegmentInfo,
    pub positions: RoaringBitmap,
}

/// What one commit does to one table.
#[derive(Debug)]
pub struct TableWrite {
    pub table: ObjectId,
    pub cause: Cause,
    /// Each with its contents, if it is inline.
    pub added: Vec<(SegmentInfo, Option<Bytes>)>,
    pub deleted: Vec<Deletion>,
    /// The segments that have no row left.
    pub removed: Vec<SegmentId>,
}

/// What a run of commits did to one table.
#[derive(Debug)]
pub struct TableLog {
    pub added: Vec<(Cause, SegmentInfo)>,
    pub deleted: Vec<(Cause, Deletion)>,
}

impl Catalog {
    /// The segments that `table` has now, oldest first, and every deletion from them.
    pub fn live_segments(&self, table: ObjectId) -> Result<(Vec<SegmentInfo>, Vec<Deletion>)> {
        self.read(|sqlite| {
            let mut segments = sqlite.prepare_cached(
                "SELECT id, rows, bytes, inline IS NOT NULL, committed_at
                 FROM table_segments INDEXED BY live_segments JOIN segments ON id = segment_id
                 WHERE table_id = ? AND removed_at IS NULL ORDER BY id",
            )?;
            let mut deletions = sqlite.prepare_cached(
                "SELECT id, rows, bytes, inline IS NOT NULL, committed_at, positions
                 FROM deletions JOIN segments ON id = segment_id
                 WHERE table_id = ?1 AND segment_id IN (
                     SELECT segment_id FROM table_segments INDEXED BY live_segments
                     WHERE table_id = ?1 AND removed_at IS NULL)",
            )?;
            Ok((
                segments.query_map([table.0], segment_info)?.collect::<Result<_, _>>()?,
                deletions.query_map([table.0], deletion)?.collect::<Result<_, _>>()?,
            ))
        })
    }

    /// The commits to `table` after `from`, up to and including `to`. Reads no others.
    pub fn log(&self, table: ObjectId, from: Timestamp, to: Timestamp) -> Result<TableLog> {
        let range = (table.0, from.0, to.0);
        let cause = |moved| if moved { Cause::Compaction } else { Cause::Change };
        self.read(|sqlite| {
            let mut added = sqlite.prepare_cached(
                "SELECT id, rows, bytes, inline IS NOT NULL, committed_at, moved
                 FROM table_segments JOIN segments ON id = segment_id
                 WHERE table_id = ? AND added_at > ? AND added_at <= ?",
            )?;
            let mut deleted = sqlite.prepare_cached(
                "SELECT id, rows, bytes, inline IS NOT NULL, committed_at, positions, moved
                 FROM deletions JOIN segments ON id = segment_id
                 WHERE table_id = ? AND deleted_at > ? AND deleted_at <= ?",
            )?;
            let added =
                added.query_map(range, |row| Ok((cause(row.get(5)?), segment_info(row)?)))?;
            let deleted =
                deleted.query_map(range, |row| Ok((cause(row.get(6)?), deletion(row)?)))?;
            Ok(TableLog {
                added: added.collect::<Result<_, _>>()?,
                deleted: deleted.collect::<Result<_, _>>()?,
            })
        })
    }

    pub fn inline_segment(&self, id: SegmentId) -> Result<Bytes> {
        self.read(|sqlite| {
            let mut select = sqlite.prepare_cached("SELECT inline FROM segments WHERE id = ?")?;
            select.query_row([id.0], |row| row.get::<_, Vec<u8>>(0)).map(Bytes::from)
        })
    }

    /// Every committed segment that is a file.
    pub fn file_segments(&self) -> Result<HashSet<SegmentId>> {
        self.read(|sqlite| {
            let mut select = sqlite.prepare("SELECT id FROM segments WHERE inline IS NULL")?;
            select.query_map([], |row| row.get(0).map(SegmentId))?.collect()
        })
    }
}

fn segment_info(row: &Row) -> rusqlite::Result<SegmentInfo> {
    Ok(SegmentInfo {
        id: SegmentId(row.get(0)?),
        rows: row.get(1)?,
        bytes: row.get::<_, i64>(2)? as u64,
        inline: row.get(3)?,
        committed_at: Some(Timestamp(row.get(4)?)),
    })
}

fn deletion(row: &Row) -> rusqlite::Result<Deletion> {
    let positions = RoaringBitmap::deserialize_from(row.get_ref(5)?.as_blob()?)
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(5, Type::Blob, error.into()))?;
    Ok(Deletion { segment: segment_info(row)?, positions })
}

pub fn write(sqlite: &Connection, write: &TableWrite, at: Timestamp) -> rusqlite::Result<()> {
    let (table, moved) = (write.table.0, write.cause == Cause::Compaction);
    for (segment, inline) in &write.added {
        sqlite.prepare_cached("INSERT INTO segments VALUES (?, ?, ?, ?, ?)")?.execute((
            segment.id.0,
            segment.rows,
            segment.bytes as i64,
            at.0,
            inline.as_deref(),
        ))?;
        sqlite
            .prepare_cached("INSERT INTO table_segments VALUES (?, ?, ?, ?, NULL)")?
            .execute((table, at.0, segment.id.0, moved))?;
    }
    for Deletion { segment, positions } in &write.deleted {
        let mut bitmap = Vec::with_capacity(positions.serialized_size());
        positions
            .serialize_into(&mut bitmap)
            .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?;
        sqlite.prepare_cached("INSERT INTO deletions VALUES (?, ?, ?, ?, ?)")?.execute((
            table,
            at.0,
            segment.id.0,
            moved,
            bitmap,
        ))?;
    }
    for segment in &write.removed {
        sqlite
            .prepare_cached(
                "UPDATE table_segments INDEXED BY live_segments SET removed_at = ?
                 WHERE table_id = ? AND segment_id = ? AND removed_at IS NULL",
            )?
            .execute((at.0, table, segment.0))?;
    }
    Ok(())
}
