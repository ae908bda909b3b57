//! Row groups on their way into a file.

use std::io::{self, BufWriter, Write};

use bytes::Bytes;
use datafusion::arrow::array::{ArrayRef, AsArray, new_null_array};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowRowGroupWriterFactory, compute_leaves,
};
use datafusion::parquet::basic::{Compression, Encoding};
use datafusion::parquet::column::writer::ColumnCloseResult;
use datafusion::parquet::file::properties::{EnabledStatistics, WriterProperties};
use datafusion::parquet::file::writer::SerializedFileWriter;
use datafusion::parquet::schema::types::ColumnPath;
use freshet_base::{Error, Result};
use tempfile::NamedTempFile;

use super::{file_schema, narrow_forms};
use crate::Layout;
use crate::checksum::{ChecksumWriter, FileSlice};

/// Beyond this a dictionary saves little, and building it costs much of the time of a write.
const MAX_DICTIONARY_BYTES: usize = 64 << 10;
const SAMPLED_VALUES: usize = 2048;
/// To read one row is to decode its page.
const PAGE_BYTES: usize = 32 << 10;
const PAGE_ROWS: usize = 8192;
/// Each delta encoder starts with a buffer of 1 MiB, so later columns keep their dictionaries.
const MAX_DELTA_COLUMNS: usize = 128;
const WRITE_BYTES: usize = 1 << 20;

/// One column of a new row group.
pub enum GroupColumn {
    Values(Vec<ArrayRef>),
    /// The bytes of each of its fields, as another file has them.
    Copied(Vec<(FileSlice, ColumnCloseResult)>),
}

enum Chunk {
    Fresh(ArrowColumnChunk),
    Copied(FileSlice, ColumnCloseResult),
}

/// A row group that is ready to be appended to any file with its layout.
pub struct EncodedGroup {
    rows: usize,
    chunks: Vec<Chunk>,
}

impl EncodedGroup {
    pub fn new(layout: &Layout, columns: Vec<GroupColumn>, rows: usize) -> Result<Self> {
        let schema = file_schema(layout);
        let mut fields = Vec::from_iter((0..layout.ids().len()).map(|place| vec![(place, None)]));
        for ((place, unit), field) in narrow_forms(layout).zip(layout.ids().len()..) {
            fields[place].push((field, Some(unit)));
        }
        // For each field of the file, its values or else its bytes.
        let mut values = vec![Vec::new(); schema.fields().len()];
        let mut copies = Vec::from_iter(values.iter().map(|_| None));
        for (column, fields) in columns.into_iter().zip(fields) {
            match column {
                GroupColumn::Copied(chunks) => {
                    fields
                        .iter()
                        .zip(chunks)
                        .for_each(|(&(field, _), copy)| copies[field] = Some(copy));
                }
                GroupColumn::Values(wide) => {
                    let narrow = fields.iter().find_map(|&(field, unit)| {
                        let unit = unit?;
                        Some((
                            field,
                            wide.iter().map(|piece| unit.narrow(piece)).collect::<Option<_>>()?,
                        ))
                    });
                    let (field, pieces) = narrow.unwrap_or((fields[0].0, wide));
                    values[field] = pieces;
                }
            }
        }

        let encoders = open(io::sink(), &schema, |field| are_distinct(&values[field]))?
            .1
            .create_column_writers(0)?;
        let chunks = encoders.into_iter().zip(schema.fields()).zip(values).zip(copies);
        let chunks = chunks.map(|(((mut encoder, field), mut pieces), copy)| {
            if let Some((bytes, description)) = copy {
                return Ok(Chunk::Copied(bytes, description));
            }
            if pieces.is_empty() {
                pieces.push(new_null_array(field.data_type(), rows));
            }
            for piece in pieces {
                compute_leaves(field, &piece)?.iter().try_for_each(|leaf| encoder.write(leaf))?;
            }
            encoder.close().map(Chunk::Fresh)
        });
        Ok(Self { rows, chunks: chunks.collect::<Result<_, _>>()? })
    }
}

pub struct FileWriter {
    writer: SerializedFileWriter<BufWriter<ChecksumWriter<NamedTempFile>>>,
    pub rows: usize,
}

impl FileWriter {
    pub fn new(file: NamedTempFile, layout: &Layout) -> Result<Self> {
        let out = BufWriter::with_capacity(WRITE_BYTES, ChecksumWriter::new(file));
        Ok(Self { writer: open(out, &file_schema(layout), |_| false)?.0, rows: 0 })
    }

    pub fn append(&mut self, group: EncodedGroup) -> Result<()> {
        let mut out = self.writer.next_row_group()?;
        group.chunks.into_iter().try_for_each(|chunk| match chunk {
            Chunk::Fresh(chunk) => chunk.append_to_row_group(&mut out),
            Chunk::Copied(bytes, description) => out.append_column(&bytes, description),
        })?;
        out.close()?;
        self.rows += group.rows;
        Ok(())
    }

    /// The file and its checksums.
    pub fn finish(self) -> Result<(NamedTempFile, Bytes)> {
        let out = self.writer.into_inner().map_err(Error::storage)?;
        Ok(out.into_inner().map_err(|failure| Error::storage(failure.into_error()))?.finish())
    }
}

/// Whether so few of the first values repeat that a dictionary would overflow anyway.
fn are_distinct(pieces: &[ArrayRef]) -> bool {
    let text = pieces.iter().filter_map(|piece| piece.as_string_opt::<i32>()).flatten().flatten();
    let mut sample = Vec::from_iter(text.take(SAMPLED_VALUES));
    sample.sort_unstable();
    sample.dedup();
    sample.len() * 10 > SAMPLED_VALUES * 9
}

fn open<W: Write + Send>(
    out: W,
    schema: &SchemaRef,
    is_plain: impl Fn(usize) -> bool,
) -> Result<(SerializedFileWriter<W>, ArrowRowGroupWriterFactory)> {
    use DataType::{Binary, Date32, Decimal128, Int64, LargeBinary, Timestamp, Utf8};
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::LZ4_RAW)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_data_page_size_limit(PAGE_BYTES)
        .set_data_page_row_count_limit(PAGE_ROWS)
        .set_dictionary_page_size_limit(MAX_DICTIONARY_BYTES);
    let mut deltas = 0..MAX_DELTA_COLUMNS;
    for (place, field) in schema.fields().iter().enumerate() {
        let path = ColumnPath::from(field.name().as_str());
        properties = match field.data_type() {
            Int64 | Date32 | Timestamp(..) | Decimal128(..=18, _) if deltas.next().is_some() => {
                properties
                    .set_column_dictionary_enabled(path.clone(), false)
                    .set_column_encoding(path, Encoding::DELTA_BINARY_PACKED)
            }
            // No scan reads the least and the greatest of these.
            Utf8 | Binary | LargeBinary => properties
                .set_column_dictionary_enabled(path.clone(), !is_plain(place))
                .set_column_statistics_enabled(path, EnabledStatistics::None),
            _ => properties,
        };
    }
    let writer = ArrowWriter::try_new(out, schema.clone(), Some(properties.build()))?;
    Ok(writer.into_serialized_writer()?)
}
