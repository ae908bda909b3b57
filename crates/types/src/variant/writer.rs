//! Writes values into one buffer, so that the parts of an array or an object need none of their own.

use super::{ARRAY, END_BYTES, HEADER_BYTES, OBJECT, Value, VariantBuf};
use crate::canonical_float;
use crate::temporal::{Moment, NANOS_PER_MICRO, split};

/// Each value that is written is a *part*, until it becomes part of an array or an object. It checks no limit.
pub struct VariantWriter {
    bytes: Vec<u8>,
    /// Where each part starts.
    starts: Vec<usize>,
    spare: Vec<u8>,
}

impl Default for VariantWriter {
    /// It has room for a small document, which then makes no buffer grow.
    fn default() -> Self {
        let (bytes, spare) = (Vec::with_capacity(256), Vec::with_capacity(256));
        Self { bytes, starts: Vec::with_capacity(32), spare }
    }
}

impl VariantWriter {
    /// The number of parts. An array or an object is later made of the parts from such a place on.
    pub fn place(&self) -> usize {
        self.starts.len()
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn clear(&mut self) {
        self.truncate(0);
    }

    /// Drops the parts from `place` on.
    pub fn truncate(&mut self, place: usize) {
        self.bytes.truncate(self.start_of(place));
        self.starts.truncate(place);
    }

    pub fn part(&self, place: usize) -> &[u8] {
        &self.bytes[self.starts[place]..self.start_of(place + 1)]
    }

    fn start_of(&self, place: usize) -> usize {
        self.starts.get(place).copied().unwrap_or(self.bytes.len())
    }

    /// Writes an encoded value, or the key of a field.
    #[inline]
    pub fn push(&mut self, part: &[u8]) {
        self.starts.push(self.bytes.len());
        self.bytes.extend_from_slice(part);
    }

    #[inline(always)]
    pub fn value(&mut self, value: Value) {
        self.starts.push(self.bytes.len());
        encode(value, &mut self.bytes);
    }

    pub fn array_from(&mut self, place: usize) {
        self.enclose(ARRAY, place);
    }

    /// The parts are each key and its value in turn. Of two fields with one key the last stays, and
    /// that key is given.
    pub fn object_from(&mut self, place: usize) -> Option<String> {
        let keys = || (place..self.place()).step_by(2);
        // Comparing short keys byte by byte is quicker than a call of `memcmp`.
        if keys().map(|key| self.part(key)).is_sorted_by(|a, b| a.iter().lt(b.iter())) {
            self.enclose(OBJECT, place);
            return None;
        }
        let mut keys = Vec::from_iter(keys().rev());
        keys.sort_by_key(|&key| self.part(key));
        let twice = keys.windows(2).find(|pair| self.part(pair[0]) == self.part(pair[1]));
        let twice = twice.map(|pair| String::from_utf8_lossy(self.part(pair[0])).into_owned());
        keys.dedup_by_key(|key| self.part(*key));
        self.container(OBJECT, (0..2 * keys.len()).map(|part| keys[part / 2] + part % 2), place);
        twice
    }

    /// Makes one container of the parts from `place` on, which stay in their order.
    fn enclose(&mut self, tag: u8, place: usize) {
        let (start, end, count) = (self.start_of(place), self.bytes.len(), self.place() - place);
        let header = HEADER_BYTES + END_BYTES * count;
        self.bytes.resize(end + header, 0);
        self.bytes.copy_within(start..end, start + header);
        self.bytes[start] = tag;
        let ends = self.starts[place..].iter().skip(1).chain([&end]).map(|end| end - start);
        let words = self.bytes[start + 1..start + header].as_chunks_mut().0;
        for (word, value) in words.iter_mut().zip([count].into_iter().chain(ends)) {
            *word = u32::try_from(value).unwrap_or(u32::MAX).to_le_bytes();
        }
        self.starts.truncate(place);
        self.starts.push(start);
    }

    /// Puts a container of `parts` in the place of those from `place` on.
    fn container(
        &mut self,
        tag: u8,
        parts: impl ExactSizeIterator<Item = usize> + Clone,
        place: usize,
    ) {
        let mut encoded = std::mem::take(&mut self.spare);
        encoded.clear();
        encode_container(tag, parts.map(|part| self.part(part)), &mut encoded);
        self.truncate(place);
        self.push(&encoded);
        self.spare = encoded;
    }

    /// The one part that is left.
    pub fn finish(self) -> VariantBuf {
        VariantBuf(self.bytes)
    }
}

pub(super) fn encode_container<'a>(
    tag: u8,
    parts: impl ExactSizeIterator<Item = &'a [u8]> + Clone,
    out: &mut Vec<u8>,
) {
    out.reserve(HEADER_BYTES + parts.clone().map(|part| END_BYTES + part.len()).sum::<usize>());
    out.push(tag);
    out.extend_from_slice(&(parts.len() as u32).to_le_bytes());
    let mut end = 0_u32;
    for part in parts.clone() {
        end = end.saturating_add(part.len() as u32);
        out.extend_from_slice(&end.to_le_bytes());
    }
    parts.for_each(|part| out.extend_from_slice(part));
}

#[inline(always)]
pub(super) fn encode(value: Value, out: &mut Vec<u8>) {
    let mut tagged = |tag: u8, bytes: &[u8]| {
        out.reserve(1 + bytes.len());
        out.push(tag);
        out.extend_from_slice(bytes);
    };
    match value {
        Value::Undefined => out.push(0),
        Value::Null => out.push(1),
        Value::Boolean(truth) => out.push(2 + u8::from(truth)),
        Value::Number { mut unscaled, mut scale } => {
            while scale > 0 && unscaled % 10 == 0 {
                (unscaled, scale) = (unscaled / 10, scale - 1);
            }
            let sign_bits = unscaled.leading_zeros().max(unscaled.leading_ones()) as usize;
            out.reserve(18);
            out.extend_from_slice(&[4, scale]);
            out.extend_from_slice(&unscaled.to_le_bytes());
            out.truncate(out.len() - (sign_bits - 1) / 8);
        }
        Value::Float(float) => tagged(5, &canonical_float(float).to_le_bytes()),
        Value::Text(text) => tagged(6, text.as_bytes()),
        Value::Binary(bytes) => tagged(7, bytes),
        Value::Date(day) => tagged(8, &day.to_le_bytes()),
        Value::Time(nanos) => encode_time(9, nanos, &[], out),
        Value::Timestamp(kind, Moment { local, offset }) => {
            encode_time(10 + kind as u8, local, &offset.unwrap_or(0).to_le_bytes(), out)
        }
        Value::Array(items) => encode_container(ARRAY, items.iter().map(|item| item.0), out),
        Value::Object(fields) => encode_container(OBJECT, fields.0.iter().map(|part| part.0), out),
    }
}

fn encode_time(tag: u8, time: i128, offset: &[u8], out: &mut Vec<u8>) {
    let (micros, nanos) = split(time, NANOS_PER_MICRO);
    let nanos = if nanos == 0 { &[][..] } else { &(nanos as u16).to_le_bytes() };
    for bytes in [&[tag][..], &(micros as i64).to_le_bytes(), offset, nanos] {
        out.extend_from_slice(bytes);
    }
}
