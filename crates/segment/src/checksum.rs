//! Checksums: an XXH3-64 of each 16 KiB of a segment, little-endian. They are kept in the catalog,
//! so a file is plain Parquet, and a read checks only the blocks that it touches.

use std::fs::File;
use std::io::{self, Cursor, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::parquet::errors::{ParquetError, Result as ParquetResult};
use datafusion::parquet::file::reader::{ChunkReader, Length};
use freshet_base::{Error, Result, SegmentId};
use xxhash_rust::xxh3::xxh3_64;

use crate::remote::RemoteFiles;

const BLOCK_BYTES: usize = 16 << 10;
const SUM_BYTES: usize = 8;
/// A whole file is read this much at a time.
const STRIDE_BYTES: u64 = 4 << 20;

pub fn checksums_of(bytes: &[u8]) -> Bytes {
    bytes.chunks(BLOCK_BYTES).flat_map(|block| xxh3_64(block).to_le_bytes()).collect()
}

/// A writer that computes a checksum for each block that passes through it.
pub struct ChecksumWriter<W> {
    out: W,
    block: Vec<u8>,
    sums: Vec<u8>,
}

impl<W> ChecksumWriter<W> {
    pub fn new(out: W) -> Self {
        Self { out, block: Vec::with_capacity(BLOCK_BYTES), sums: Vec::new() }
    }

    pub fn finish(mut self) -> (W, Bytes) {
        self.sums.extend(checksums_of(&self.block));
        (self.out, self.sums.into())
    }
}

impl<W: Write> Write for ChecksumWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.out.write(bytes)?;
        let mut rest = &bytes[..written];
        while let Some(piece) = rest.split_off(..BLOCK_BYTES - self.block.len()) {
            if !self.block.is_empty() {
                self.block.extend_from_slice(piece);
            }
            let block = if self.block.is_empty() { piece } else { &self.block };
            self.sums.extend(xxh3_64(block).to_le_bytes());
            self.block.clear();
        }
        self.block.extend_from_slice(rest);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

pub enum Location {
    Disk(PathBuf),
    Bucket(Arc<RemoteFiles>, SegmentId),
}

/// A file that gives only bytes which match their checksums.
pub struct CheckedFile {
    pub place: Location,
    pub length: u64,
    pub checksums: Bytes,
}

/// Part of a file, at the offsets that it has there.
pub struct FileSlice {
    start: u64,
    pub bytes: Bytes,
}

/// Parts of one file, in their order.
pub struct FileSlices(Vec<FileSlice>);

impl CheckedFile {
    /// The blocks that hold `range`.
    pub fn read(&self, range: Range<u64>) -> Result<FileSlice> {
        let block = BLOCK_BYTES as u64;
        let start = range.start / block * block;
        let end = range.end.next_multiple_of(block).min(self.length);
        let mut bytes = vec![0; end.saturating_sub(start) as usize];
        match &self.place {
            Location::Disk(path) => File::open(path)
                .and_then(|file| file.read_exact_at(&mut bytes, start))
                .map_err(|error| self.unreadable(error))?,
            Location::Bucket(remote, id) => remote.read(*id, self.length, start, &mut bytes)?,
        }
        self.checked(start, bytes.into())
    }

    /// The blocks that hold `ranges`, which are in order. Neighbours are read together.
    pub fn read_each(&self, mut ranges: Vec<Range<u64>>) -> Result<FileSlices> {
        ranges.retain(|range| !range.is_empty());
        let runs = ranges.chunk_by(|a, b| b.start < a.end + BLOCK_BYTES as u64);
        let slices = runs.map(|run| self.read(run[0].start..run[run.len() - 1].end));
        Ok(FileSlices(slices.collect::<Result<_>>()?))
    }

    fn checked(&self, start: u64, bytes: Bytes) -> Result<FileSlice> {
        let expected = self.checksums.get(start as usize / BLOCK_BYTES * SUM_BYTES..);
        if expected.unwrap_or_default().starts_with(&checksums_of(&bytes)) {
            return Ok(FileSlice { start, bytes });
        }
        if let Location::Bucket(remote, id) = &self.place {
            // The damage may be in the cache alone.
            remote.forget(&[*id].into());
        }
        Err(self.unreadable("it is damaged, and does not match its checksum"))
    }

    /// Copies the whole file to `out`, from where it is stored and never from a cache.
    pub fn copy_to(&self, out: &mut impl Write) -> Result<()> {
        if let Location::Disk(path) = &self.place
            && path.metadata().map_err(|error| self.unreadable(error))?.len() != self.length
        {
            return Err(self.unreadable("it is damaged, and has the wrong length"));
        }
        for start in (0..self.length).step_by(STRIDE_BYTES as usize) {
            let range = start..self.length.min(start + STRIDE_BYTES);
            let excerpt = match &self.place {
                Location::Disk(_) => self.read(range)?,
                Location::Bucket(remote, id) => self.checked(start, remote.fetch(*id, range)?)?,
            };
            out.write_all(&excerpt.bytes)?;
        }
        Ok(())
    }

    pub fn unreadable(&self, why: impl std::fmt::Display) -> Error {
        let name = match &self.place {
            Location::Disk(path) => path.display().to_string(),
            Location::Bucket(remote, id) => remote.url_of(*id),
        };
        Error::storage(format!("cannot read {name}: {why}"))
    }
}

impl FileSlice {
    fn tail(&self, start: u64, at_least: usize) -> ParquetResult<Bytes> {
        let offset = start.checked_sub(self.start).map(|offset| offset as usize);
        let offset = offset.filter(|offset| offset.saturating_add(at_least) <= self.bytes.len());

        Ok(self.bytes.slice(offset.ok_or_else(outside)?..))
    }
}

impl Length for FileSlice {
    fn len(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

impl ChunkReader for FileSlice {
    type T = Cursor<Bytes>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        self.tail(start, 0).map(Cursor::new)
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        Ok(self.tail(start, length)?.slice(..length))
    }
}

impl FileSlices {
    fn at(&self, start: u64) -> ParquetResult<&FileSlice> {
        self.0[..self.0.partition_point(|slice| slice.start <= start)].last().ok_or_else(outside)
    }
}

impl Length for FileSlices {
    fn len(&self) -> u64 {
        self.0.last().map_or(0, Length::len)
    }
}

impl ChunkReader for FileSlices {
    type T = Cursor<Bytes>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        self.at(start)?.get_read(start)
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        self.at(start)?.get_bytes(start, length)
    }
}

fn outside() -> ParquetError {
    ParquetError::EOF("outside the part that was read".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flipped_bit_spoils_its_own_block_and_no_other() {
        let mut bytes = Vec::from_iter((0..3 * BLOCK_BYTES + 5).map(|n| (n % 251) as u8));
        let mut summing = ChecksumWriter::new(io::sink());
        bytes.chunks(7001).for_each(|piece| summing.write_all(piece).unwrap());
        bytes[BLOCK_BYTES + 1] ^= 1;
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, &bytes).unwrap();
        let file = CheckedFile {
            place: Location::Disk(file.path().into()),
            length: bytes.len() as u64,
            checksums: summing.finish().1,
        };
        let readable = [0, 1, 2, 3]
            .map(|block| block * BLOCK_BYTES as u64)
            .map(|at| file.read(at..at + 1).is_ok());
        assert_eq!(readable, [true, false, true, true]);
    }
}
