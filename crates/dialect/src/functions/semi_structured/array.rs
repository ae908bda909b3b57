//! Making, changing and searching arrays. Positions count from zero, and negative ones from the end.
//! Where elements are compared, a NULL one equals another.

use std::collections::{HashMap, HashSet};
use std::iter::{once, repeat_n};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, LargeBinaryArray};
use freshet_base::Result;
use freshet_types::SqlType::{self, Array, Boolean, Integer};
use freshet_types::size::check_value;
use freshet_types::variant::{Items, Variant, VariantBuf};
use freshet_types::{OnFailure, cast};

use crate::functions::row::check_length;
use crate::functions::{ANY, Registry, bad_argument};

/// The fewest bytes that an element of an array takes.
const ELEMENT_BYTES: usize = 5;

pub fn register(list: &mut Registry) {
    list.by_row(&["ARRAY_CONSTRUCT"], 0..=ANY, &[SqlType::Variant], Array, |row| {
        Some(VariantBuf::bounded_array((0..row.width()).map(|place| row.element(place))))
    });
    list.by_row(&["ARRAY_CONSTRUCT_COMPACT"], 0..=ANY, &[SqlType::Variant], Array, |row| {
        Some(VariantBuf::bounded_array((0..row.width()).filter_map(|place| row.variant(place))))
    });
    list.by_row(&["ARRAY_GENERATE_RANGE"], 2..=3, &[Integer], Array, |row| {
        let step = if row.width() > 2 { row.integer(2)? } else { 1 };
        Some(range(row.integer(0)?, row.integer(1)?, step))
    });
    list.by_row(&["ARRAY_REPEAT"], 2..=2, &[SqlType::Variant, Integer], Array, |row| {
        let count = usize::try_from(row.integer(1)?).unwrap_or(0);
        Some(VariantBuf::bounded_array(repeat_n(row.element(0), count)))
    });
    list.by_row(&["ARRAY_SIZE"], 1..=1, &[Array], Integer, |row| Some(row.array(0)?.len() as i64));
    list.by_row(&["ARRAY_APPEND"], 2..=2, &[Array, SqlType::Variant], Array, |row| {
        Some(VariantBuf::bounded_array(row.array(0)?.iter().chain([row.element(1)])))
    });
    list.by_row(&["ARRAY_PREPEND"], 2..=2, &[Array, SqlType::Variant], Array, |row| {
        Some(VariantBuf::bounded_array(once(row.element(1)).chain(row.array(0)?.iter())))
    });
    list.by_row(&["ARRAY_CAT"], 2..=2, &[Array], Array, |row| {
        Some(VariantBuf::bounded_array(row.array(0)?.iter().chain(row.array(1)?.iter())))
    });
    list.by_row(&["ARRAY_INSERT"], 3..=3, &[Array, Integer, SqlType::Variant], Array, |row| {
        Some(insert(row.array(0)?, row.integer(1)?, row.element(2)))
    });
    list.by_row(&["ARRAY_REMOVE_AT"], 2..=2, &[Array, Integer], Array, |row| {
        let items = row.array(0)?;
        let removed = from_start(items, row.integer(1)?);
        let kept = items.iter().zip(0..).filter(|&(_, position)| position != removed);
        Some(VariantBuf::array(kept.map(|(item, _)| item)))
    });
    list.by_row(&["ARRAY_SLICE"], 3..=3, &[Array, Integer, Integer], Array, |row| {
        let items = row.array(0)?;
        let bound = |place| Some(from_start(items, row.integer(place)?).max(0) as usize);
        Some(VariantBuf::array(items.iter().take(bound(2)?).skip(bound(1)?)))
    });
    list.by_row(&["ARRAY_REVERSE"], 1..=1, &[Array], Array, |row| {
        Some(VariantBuf::array(row.array(0)?.iter().rev()))
    });
    list.by_row(&["ARRAY_COMPACT"], 1..=1, &[Array], Array, |row| {
        let items = row.array(0)?.iter().filter_map(Variant::defined);
        Some(VariantBuf::array(items.filter(|&item| item != Variant::NULL)))
    });
    list.by_row(&["ARRAY_FLATTEN"], 1..=1, &[Array], Array, |row| {
        let mut all = Vec::new();
        for item in row.array(0)?.iter() {
            let Some(inner) = item.defined()?.as_array() else {
                return Some(Err(bad_argument("ARRAY_FLATTEN needs an array of arrays")));
            };
            all.extend(inner.iter());
        }
        Some(Ok(VariantBuf::array(all)))
    });
    list.by_row(&["ARRAYS_ZIP"], 1..=ANY, &[Array], Array, |row| {
        Some(zip(&(0..row.width()).map(|place| row.array(place)).collect::<Option<Vec<_>>>()?))
    });
    list.by_row(&["ARRAY_TO_STRING"], 2..=2, &[Array, SqlType::TEXT], SqlType::TEXT, |row| {
        Some(join(row.array(0)?, row.text(1)?))
    });
    list.by_row(&["ARRAY_CONTAINS"], 2..=2, &[SqlType::Variant, Array], Boolean, |row| {
        let found = position(row.array(1)?, row.element(0)).is_some();
        (found || row.variant(0).is_some()).then_some(found)
    });
    list.by_row(&["ARRAY_POSITION"], 2..=2, &[SqlType::Variant, Array], Integer, |row| {
        Some(position(row.array(1)?, row.element(0))? as i64)
    });
    list.by_row(&["ARRAY_REMOVE"], 2..=2, &[Array, SqlType::Variant], Array, |row| {
        let mut is_removed = row.variant(1)?.matcher();
        Some(VariantBuf::array(row.array(0)?.iter().filter(|&item| !is_removed(item))))
    });
    list.by_row(&["ARRAY_DISTINCT"], 1..=1, &[Array], Array, |row| {
        let mut seen = HashSet::new();
        Some(VariantBuf::array(row.array(0)?.iter().filter(|item| seen.insert(item.sort_key()))))
    });
    list.by_row(&["ARRAY_INTERSECTION"], 2..=2, &[Array], Array, |row| {
        Some(VariantBuf::array(pair_off(row.array(0)?, row.array(1)?).0))
    });
    list.by_row(&["ARRAY_EXCEPT"], 2..=2, &[Array], Array, |row| {
        Some(VariantBuf::array(pair_off(row.array(0)?, row.array(1)?).1))
    });
    list.by_row(&["ARRAYS_OVERLAP"], 2..=2, &[Array], Boolean, |row| {
        Some(!pair_off(row.array(0)?, row.array(1)?).0.is_empty())
    });
    list.by_row(&["ARRAY_SORT"], 1..=3, &[Array, Boolean, Boolean], Array, |row| {
        let ascending = row.boolean_or(1, true)?;
        Some(sort(row.array(0)?, ascending, row.boolean_or(2, !ascending)?))
    });
    list.by_row(&["ARRAY_MIN"], 1..=1, &[Array], SqlType::Variant, |row| {
        defined(row.array(0)?).min_by_key(|item| item.sort_key()).map(Variant::to_owned)
    });
    list.by_row(&["ARRAY_MAX"], 1..=1, &[Array], SqlType::Variant, |row| {
        defined(row.array(0)?).max_by_key(|item| item.sort_key()).map(Variant::to_owned)
    });
}

/// Fails early if an array of this many elements could never fit in a value.
fn check_count(elements: usize) -> Result<()> {
    check_value(Array, elements.saturating_mul(ELEMENT_BYTES))
}

fn from_start(items: Items, position: i64) -> i64 {
    if position < 0 { position + items.len() as i64 } else { position }
}

fn range(start: i64, stop: i64, step: i64) -> Result<VariantBuf> {
    if step == 0 {
        return Err(bad_argument("The step of ARRAY_GENERATE_RANGE cannot be zero"));
    }
    let distance = if (stop > start) == (step > 0) { stop.abs_diff(start) } else { 0 };
    let count = distance.div_ceil(step.unsigned_abs()) as usize;
    check_count(count)?;
    let values = std::iter::successors(Some(start), |value| value.checked_add(step));
    VariantBuf::bounded_array(values.take(count).map(VariantBuf::integer))
}

/// A position beyond either end leaves a gap of NULLs.
fn insert<'a>(items: Items<'a>, position: i64, element: Variant<'a>) -> Result<VariantBuf> {
    let position = from_start(items, position);
    let within = position.clamp(0, items.len() as i64);
    let gap = position.abs_diff(within) as usize;
    check_count(gap)?;
    let (before, after) = if position < 0 { (0, gap) } else { (gap, 0) };
    let nulls = |count| repeat_n(Variant::UNDEFINED, count);
    let mut all = Vec::from_iter(items.iter());
    let place = within as usize;
    all.splice(place..place, nulls(before).chain([element]).chain(nulls(after)));
    VariantBuf::bounded_array(all)
}

/// Arrays that are all empty give one empty object.
fn zip(arrays: &[Items]) -> Result<VariantBuf> {
    let longest = arrays.iter().map(|items| items.len()).max().unwrap_or(0);
    check_count(longest.saturating_mul(arrays.len()))?;
    let items = arrays.iter().flat_map(|items| items.iter());
    check_value(Array, items.map(|item| item.0.len()).sum())?;
    let object = |index| {
        let fields = arrays.iter().zip(1..).filter(|_| longest > 0).map(|(items, number)| {
            let item = items.get(index).and_then(Variant::defined);
            (format!("${number}"), item.unwrap_or(Variant::NULL))
        });
        VariantBuf::object(fields)
    };
    VariantBuf::bounded_array((0..longest.max(1)).map(object))
}

/// Joins `items` with `separator`. A SQL NULL or a JSON null counts as empty text.
fn join(items: Items, separator: &str) -> Result<String> {
    check_length(items.len().saturating_sub(1).saturating_mul(separator.len()))?;
    let items: ArrayRef =
        Arc::new(items.iter().map(Variant::defined).collect::<LargeBinaryArray>());
    let texts = cast(&items, SqlType::Variant, SqlType::TEXT, OnFailure::Error)?;
    let texts = texts.as_string::<i32>().iter().map(Option::unwrap_or_default);
    Ok(Vec::from_iter(texts).join(separator))
}

fn defined(items: Items<'_>) -> impl Iterator<Item = Variant<'_>> {
    items.iter().filter_map(Variant::defined)
}

fn position(items: Items, wanted: Variant) -> Option<usize> {
    items.iter().position(wanted.matcher())
}

/// The items that find a partner among `others`, each of which serves once, and those that do not.
fn pair_off<'a>(items: Items<'a>, others: Items) -> (Vec<Variant<'a>>, Vec<Variant<'a>>) {
    let mut free = HashMap::<_, i64>::new();
    others.iter().for_each(|other| *free.entry(other.sort_key()).or_default() += 1);
    items.iter().partition(|item| {
        free.get_mut(&item.sort_key()).is_some_and(|count| {
            *count -= 1;
            *count >= 0
        })
    })
}

fn sort(items: Items, ascending: bool, nulls_first: bool) -> VariantBuf {
    let mut sorted = Vec::from_iter(items.iter());
    sorted.sort_by_cached_key(|item| item.sort_key());
    if !ascending {
        sorted.reverse();
    }
    sorted.sort_by_key(|item| item.defined().is_some() == nulls_first);
    VariantBuf::array(sorted)
}
