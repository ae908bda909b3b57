//! Picking rows of a column. Arrow copies each text with a call of `memcpy`, which costs more than the
//! copying of a short one. Here each gets one copy of a fixed size, and the next overwrites the excess.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, PrimitiveArray, StringArray};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::ArrowNativeType;
use freshet_base::Result;

use crate::size::batch_too_large;

const COPIED_BYTES: usize = 32;
/// So little text is copied first, to give its last values room behind them.
const PADDED_BYTES: usize = 4096;

/// The values of `column` at `rows`. A NULL among those gives a NULL.
pub fn take<T: ArrowPrimitiveType>(
    column: &ArrayRef,
    rows: &PrimitiveArray<T>,
) -> Result<ArrayRef> {
    match column.as_string_opt() {
        Some(text) if !text.is_empty() => Ok(Arc::new(take_text(text, rows)?)),
        _ => Ok(arrow::compute::take(column, rows, None)?),
    }
}

fn take_text<T: ArrowPrimitiveType>(
    text: &StringArray,
    rows: &PrimitiveArray<T>,
) -> Result<StringArray> {
    let (offsets, last) = (text.value_offsets(), text.len() - 1);
    // The place under a NULL can be any number.
    let place = |row: &T::Native| row.as_usize().min(last);
    let span =
        |row| (offsets[place(row)] as u32, (offsets[place(row) + 1] - offsets[place(row)]) as u32);
    let mut spans = Vec::from_iter(rows.values().iter().map(span));
    let own_nulls = text.nulls().map(|nulls| {
        BooleanBuffer::collect_bool(rows.len(), |row| nulls.is_valid(place(&rows.values()[row])))
            .into()
    });
    let nulls = NullBuffer::union(rows.nulls(), own_nulls.as_ref());
    if let Some(nulls) = &nulls {
        (!nulls.inner()).set_indices().for_each(|row| spans[row].1 = 0);
    }
    let total: usize = spans.iter().map(|&(_, length)| length as usize).sum();
    i32::try_from(total).map_err(|_| batch_too_large())?;

    let source = text.value_data();
    let padded = (source.len() <= PADDED_BYTES).then(|| [source, &[0; COPIED_BYTES]].concat());
    let (source, mut bytes, mut end) =
        (padded.as_deref().unwrap_or(source), vec![0; total + COPIED_BYTES], 0);
    let copy = |(start, length): (u32, u32)| {
        let (rest, length) = (&source[start as usize..], length as usize);
        match rest.first_chunk::<COPIED_BYTES>() {
            Some(first) if length <= COPIED_BYTES => {
                bytes[end..][..COPIED_BYTES].copy_from_slice(first)
            }
            _ => copy_exactly(&mut bytes[end..][..length], rest),
        }
        end += length;
        end as i32
    };
    let ends = OffsetBuffer::new(
        Vec::from_iter([0].into_iter().chain(spans.into_iter().map(copy))).into(),
    );
    bytes.truncate(total);
    Ok(StringArray::try_new(ends, bytes.into(), nulls)?)
}

/// Kept apart, or the compiler would make one call of both kinds of copy.
#[inline(never)]
fn copy_exactly(to: &mut [u8], from: &[u8]) {
    to.copy_from_slice(&from[..to.len()]);
}

#[cfg(test)]
mod tests {
    use arrow::array::UInt32Array;

    use super::*;

    #[test]
    fn text_is_taken_as_arrow_takes_it() {
        for count in [3, 300] {
            let values =
                (0..count).map(|n| (n % 7 != 2).then(|| "é".repeat(n % 40) + &n.to_string()));
            let column: ArrayRef = Arc::new(StringArray::from_iter(values).slice(1, count - 1));
            let places =
                (0..500).map(|n| if n % 9 == 0 { u32::MAX } else { n * 7 % (count as u32 - 1) });
            let rows =
                UInt32Array::new(places.collect(), Some((0..500).map(|n| n % 9 > 0).collect()));
            assert_eq!(
                &take(&column, &rows).unwrap(),
                &arrow::compute::take(&column, &rows, None).unwrap()
            );
        }
    }
}
