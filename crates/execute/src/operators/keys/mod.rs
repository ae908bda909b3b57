//! Numbers the distinct keys of groups and of joins.
//!
//! Each column of a key becomes a [word](words), and the words of a row become one 64-bit *code*. If
//! their ranges allow it, the code packs them as the digits of a number, and so is exact. Otherwise it
//! is a hash, and each match is checked against the words themselves. [`Slots`] then gives each code a
//! number: by an array if few codes are possible, and by a hash table if not.
//!
//! ```text
//! year in 2020..=2023, month in 1..=12        (2021, 3) has the code 1 * 13 + 2
//! ```
//!
//! The digit after the last value of a range stands for NULL.

mod slots;
mod words;

use datafusion::arrow::array::{ArrayRef, UInt32Array};
use datafusion::arrow::buffer::ScalarBuffer;
use datafusion::arrow::compute::take_arrays;
use datafusion::arrow::datatypes::DataType;
use freshet_base::{Error, Result};

use self::slots::{Slots, Table};
use self::words::{Values, Words};
use super::Integers;
use crate::sieve::SPREAD;

/// The number of a key that is not there.
pub const NO_NUMBER: u32 = u32::MAX;
const NO_CODE: u64 = u64::MAX;
/// Codes are dense if there are at most this many possible ones for each key, or few in all.
const CODES_PER_KEY: u64 = 8;
const FEW_CODES: u64 = 1 << 17;
const FEW_TEXTS: usize = 4096;
const MAX_SEEDS: u64 = 8;
/// A range that has been outgrown gets this many halves of its width to spare. The first leaves the
/// codes dense if they can be, and the second makes it rare that a hash table has to be filled again.
const SPARE_HALVES: [i128; 2] = [1, 256];

/// The values that one digit of a code can stand for.
#[derive(Clone, Copy, Default)]
struct Digit {
    low: i64,
    count: u64,
}

impl Digit {
    /// A digit for these values and for `words`. `None` if they are too far apart.
    fn covering(self, words: &Words, spare_halves: i128) -> Option<Self> {
        let Values::Narrow(values) = &words.values else { return None };
        let Some((low, high)) = Integers::ends_of(values, words.nulls.as_ref()) else {
            return Some(self);
        };
        let (mut low, mut high) = (i128::from(low), i128::from(high));
        if self.count > 0 {
            let (first, last) =
                (self.low.into(), i128::from(self.low) + i128::from(self.count - 1));
            let spare = (high.max(last) - low.min(first) + 1) * spare_halves / 2;
            low = if low < first { (low - spare).max(i64::MIN.into()) } else { first };
            high = if high > last { (high + spare).min(i64::MAX.into()) } else { last };
        }
        Some(Self { low: low as i64, count: (high - low + 1).try_into().ok()? })
    }

    /// Appends this digit of each row to its code.
    fn pack(self, words: &Words, codes: &mut [u64]) {
        let of_narrow = |&word: &i64| word.wrapping_sub(self.low) as u64;
        let of_wide = |&word: &i128| i64::try_from(word).map_or(NO_CODE, |word| of_narrow(&word));
        let append = |code: u64, digit: u64, limit: u64| match (code != NO_CODE) & (digit < limit) {
            true => code * (self.count + 1) + digit,
            false => NO_CODE,
        };
        let mut of_nulls = Vec::new();
        words.each_null(|row| of_nulls.push((row, append(codes[row], self.count, NO_CODE))));
        let with_value = |(code, digit): (&mut u64, u64)| *code = append(*code, digit, self.count);
        match &words.values {
            Values::Narrow(all) => {
                codes.iter_mut().zip(all.iter().map(of_narrow)).for_each(with_value)
            }
            Values::Wide(all) => codes.iter_mut().zip(all.iter().map(of_wide)).for_each(with_value),
        }
        of_nulls.into_iter().for_each(|(row, code)| codes[row] = code);
    }
}

enum Coding {
    Packed(Vec<Digit>),
    /// For each column, the word of each number.
    Hashed {
        seed: u64,
        known: Vec<Vec<i128>>,
    },
}

impl Coding {
    /// A packing of the values of `digits` and of `keys`, and how many codes it has.
    fn packed(digits: &[Digit], keys: &[Words], spare_halves: i128) -> Option<(Self, u64)> {
        let digits = digits.iter().zip(keys).map(|(old, words)| old.covering(words, spare_halves));
        let digits: Vec<_> = digits.collect::<Option<_>>()?;
        let times = |codes: u64, digit: &Digit| codes.checked_mul(digit.count.checked_add(1)?);
        digits.iter().try_fold(1, times).map(|codes| (Self::Packed(digits), codes))
    }

    fn hashed(seed: u64, keys: &[Words]) -> Result<Self> {
        match seed < MAX_SEEDS {
            true => Ok(Self::Hashed { seed, known: vec![Vec::new(); keys.len()] }),
            false => Err(Error::internal("some keys collide under every seed")),
        }
    }
}

pub struct KeyNumbers {
    /// All numbers are below this.
    pub count: usize,
    coding: Coding,
    slots: Slots,
}

impl KeyNumbers {
    /// Numbers all `rows` of `columns`, which no key can join later. Some numbers may have no key.
    pub fn of_all(columns: &[ArrayRef], rows: usize) -> Result<(Self, Vec<u32>)> {
        let keys = words_of(columns)?;
        let mut table = match Coding::packed(&vec![Digit::default(); keys.len()], &keys, 0) {
            Some((coding, codes)) if are_dense(codes, rows) => {
                Self { count: codes as usize, coding, slots: Slots::Codes }
            }
            Some((coding, _)) => Self::sparse(coding, rows),
            None => Self::sparse(Coding::hashed(0, &keys)?, rows),
        };
        loop {
            match table.add(&keys, rows) {
                Some((numbers, _)) => return Ok((table, numbers)),
                None => table = table.successor(&keys, rows)?,
            }
        }
    }

    /// The number of each of the `rows` rows of `columns`. NULL equals NULL.
    pub fn find(&self, columns: &[ArrayRef], rows: usize) -> Result<Vec<u32>> {
        let keys = words_of(columns)?;
        let (codes, wide) = self.codes(&keys, rows);
        let mut numbers = self.slots.find(&codes);
        if let Coding::Hashed { known, .. } = &self.coding {
            for (known, words) in known.iter().zip(wide) {
                for (number, word) in numbers.iter_mut().zip(&words) {
                    let is_same = known.get(*number as usize) == Some(word);
                    *number = if is_same { *number } else { NO_NUMBER };
                }
            }
        }
        Ok(numbers)
    }

    fn sparse(coding: Coding, room: usize) -> Self {
        Self { count: 0, coding, slots: Slots::Sparse(Table::with_room(room)) }
    }

    /// An empty table for the keys of this one and for `keys`, which it could not add.
    fn successor(&self, keys: &[Words], expected: usize) -> Result<Self> {
        let digits = match &self.coding {
            Coding::Packed(digits) => digits,
            Coding::Hashed { seed, .. } => {
                return Ok(Self::sparse(Coding::hashed(seed + 1, keys)?, self.count));
            }
        };
        Ok(match SPARE_HALVES.map(|spare| Coding::packed(digits, keys, spare)) {
            [Some((coding, codes)), _] if are_dense(codes, expected.max(self.count)) => {
                Self { count: 0, coding, slots: Slots::Dense(vec![NO_NUMBER; codes as usize]) }
            }
            [_, Some((coding, _))] | [Some((coding, _)), _] => Self::sparse(coding, self.count),
            [None, None] => Self::sparse(Coding::hashed(0, keys)?, self.count),
        })
    }

    /// The number of each row, and the rows whose keys are new. `None` if a key has no code, or shares
    /// its code with another. The table is then of no more use.
    fn add(&mut self, keys: &[Words], rows: usize) -> Option<(Vec<u32>, Vec<u32>)> {
        let (codes, wide) = self.codes(keys, rows);
        if codes.iter().fold(false, |any, &code| any | (code == NO_CODE)) {
            return None;
        }
        let (numbers, firsts) = self.slots.add(&codes, self.count);
        self.count += firsts.len();
        if let Coding::Hashed { known, .. } = &mut self.coding {
            for (known, words) in known.iter_mut().zip(wide) {
                known.extend(firsts.iter().map(|&row| words[row as usize]));
                let differences = numbers.iter().zip(&words);
                let differences = differences.map(|(&number, word)| known[number as usize] ^ word);
                if differences.fold(0, |all, bits| all | bits) != 0 {
                    return None;
                }
            }
        }
        Some((numbers, firsts))
    }

    /// The code of each row, and the wide words that were hashed for it.
    fn codes(&self, keys: &[Words], rows: usize) -> (Vec<u64>, Vec<ScalarBuffer<i128>>) {
        match &self.coding {
            Coding::Packed(digits) => {
                let mut codes = vec![0; rows];
                digits.iter().zip(keys).for_each(|(digit, words)| digit.pack(words, &mut codes));
                (codes, Vec::new())
            }
            Coding::Hashed { seed, .. } => {
                let (wide, start) = (Vec::from_iter(keys.iter().map(Words::wide)), mix(!seed));
                let mut codes = vec![start; rows];
                for words in &wide {
                    for (code, &word) in codes.iter_mut().zip(words) {
                        let low = mix(mix(*code) ^ word as u64);
                        *code = mix(low ^ (word >> u64::BITS) as u64) >> 1;
                    }
                }
                (codes, wide)
            }
        }
    }

    fn bytes(&self) -> usize {
        self.slots.bytes()
            + match &self.coding {
                Coding::Packed(_) => 0,
                Coding::Hashed { known, .. } => {
                    known.iter().map(|words| words.capacity() * size_of::<i128>()).sum()
                }
            }
    }
}

/// The keys of groups, numbered from zero as they first come.
pub struct GroupKeys {
    numbers: KeyNumbers,
    expected: usize,
    /// For each text among several columns, its own numbers while it has few values. Those pack well.
    texts: Vec<Option<Self>>,
    pieces: Vec<Vec<ArrayRef>>,
    bytes: usize,
}

impl GroupKeys {
    /// For about `expected` keys with columns of `types`, of which there is at least one.
    pub fn new(types: &[DataType], expected: usize) -> Self {
        let coding = Coding::Packed(vec![Digit::default(); types.len()]);
        let own = |text: &DataType| {
            (types.len() > 1 && *text == DataType::Utf8).then(|| Self::new(&[DataType::Utf8], 0))
        };
        let numbers = KeyNumbers { count: 0, coding, slots: Slots::Dense(vec![NO_NUMBER]) };
        Self {
            numbers,
            expected,
            texts: types.iter().map(own).collect(),
            pieces: Vec::new(),
            bytes: 0,
        }
    }

    pub fn count(&self) -> usize {
        self.numbers.count
    }

    pub fn bytes(&self) -> usize {
        self.numbers.bytes()
            + self.bytes
            + self.texts.iter().flatten().map(Self::bytes).sum::<usize>()
    }

    /// The columns of the keys, in pieces, in the order of their numbers.
    pub fn into_pieces(self) -> Vec<Vec<ArrayRef>> {
        self.pieces
    }

    /// The number of each row of `columns`.
    pub fn add(&mut self, columns: &[ArrayRef]) -> Result<Vec<u32>> {
        let are_many = |text: &mut Self| text.count() > FEW_TEXTS;
        let outgrown = self.texts.iter_mut().filter_map(|text| text.take_if(are_many)).count();
        let (keys, rows) = (words_with(&mut self.texts, columns)?, columns[0].len());
        if outgrown > 0 {
            self.numbers = KeyNumbers::sparse(Coding::hashed(0, &keys)?, self.count());
        }
        let mut added = if outgrown > 0 { None } else { self.numbers.add(&keys, rows) };
        let (numbers, firsts) = loop {
            if let Some(added) = added {
                break added;
            }
            self.numbers = self.numbers.successor(&keys, self.expected)?;
            let mut is_whole = true;
            for piece in &self.pieces {
                is_whole = is_whole
                    && self
                        .numbers
                        .add(&words_with(&mut self.texts, piece)?, piece[0].len())
                        .is_some();
            }
            added = is_whole.then(|| self.numbers.add(&keys, rows)).flatten();
        };
        if !firsts.is_empty() {
            let piece = take_arrays(columns, &UInt32Array::from(firsts), None)?;
            self.bytes += piece.iter().map(|column| column.get_array_memory_size()).sum::<usize>();
            self.pieces.push(piece);
        }
        Ok(numbers)
    }
}

fn words_of(columns: &[ArrayRef]) -> Result<Vec<Words>> {
    columns.iter().map(Words::of).collect()
}

/// As [`words_of`], but a column that has `texts` gives its numbers among those.
fn words_with(texts: &mut [Option<GroupKeys>], columns: &[ArrayRef]) -> Result<Vec<Words>> {
    let words = |(column, texts): (&ArrayRef, &mut Option<GroupKeys>)| {
        let Some(texts) = texts else { return Words::of(column) };
        let numbers = texts.add(std::slice::from_ref(column))?.into_iter().map(i64::from);
        Ok(Words { values: Values::Narrow(numbers.collect()), nulls: None })
    };
    columns.iter().zip(texts).map(words).collect()
}

fn are_dense(codes: u64, keys: usize) -> bool {
    codes <= (CODES_PER_KEY * keys as u64).clamp(FEW_CODES, NO_NUMBER.into())
}

fn mix(bits: u64) -> u64 {
    let product = u128::from(bits) * u128::from(SPREAD);
    product as u64 ^ (product >> u64::BITS) as u64
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::sync::Arc;

    use datafusion::arrow::array::{Decimal128Array, Int64Array, StringArray};

    use super::*;

    type Key = (Option<i64>, Option<i128>, Option<String>);

    fn columns(keys: &[Key]) -> Vec<ArrayRef> {
        vec![
            Arc::new(Int64Array::from_iter(keys.iter().map(|key| key.0))),
            Arc::new(Decimal128Array::from_iter(keys.iter().map(|key| key.1))),
            Arc::new(StringArray::from_iter(keys.iter().map(|key| key.2.clone()))),
        ]
    }

    /// Each batch reaches further than the last, so the table passes through every coding.
    fn batches(seed: u64) -> Vec<Vec<Key>> {
        let mut state = seed;
        let mut draw = |below: u64| {
            state = mix(state.wrapping_add(SPREAD));
            state % below
        };
        let mut key = |reach: u64| {
            let sign = [1, -1][draw(2) as usize];
            let integer = (draw(4) as i64 * sign).saturating_mul(1 << draw(reach.min(63)));
            let decimal = i128::from(sign) * (1 << draw(reach / 2 + 1) << draw(reach / 4 + 1));
            let text = ["\0", "a"][draw(2) as usize].repeat(draw(reach / 8 + 1) as usize);
            let mut unless_null = || draw(5) > 0;
            (
                unless_null().then_some(integer),
                unless_null().then_some(decimal),
                unless_null().then_some(text),
            )
        };
        (1..160).map(|reach| (0..40).map(|_| key(reach)).collect()).collect()
    }

    #[test]
    fn keys_are_numbered_as_they_come_whatever_their_ranges() {
        for seed in 0..8 {
            let (mut groups, mut expected) = (
                GroupKeys::new(
                    &[DataType::Int64, DataType::Decimal128(38, 10), DataType::Utf8],
                    10,
                ),
                HashMap::new(),
            );
            for batch in batches(seed) {
                let numbers = groups.add(&columns(&batch)).unwrap();
                for (key, number) in batch.into_iter().zip(numbers) {
                    let next = expected.len() as u32;
                    assert_eq!(*expected.entry(key).or_insert(next), number);
                }
            }
            assert_eq!(groups.count(), expected.len());
        }
    }

    #[test]
    fn keys_keep_their_numbers_when_a_text_turns_out_to_have_many_values() {
        let mut groups =
            GroupKeys::new(&[DataType::Int64, DataType::Decimal128(38, 10), DataType::Utf8], 10);
        let keys = Vec::from_iter((0..3 * FEW_TEXTS).map(|n| (Some(1), None, Some(n.to_string()))));
        for _ in 0..2 {
            let numbers = keys.chunks(1000).flat_map(|keys| groups.add(&columns(keys)).unwrap());
            assert!(numbers.eq(0..keys.len() as u32));
        }
    }

    #[test]
    fn a_key_is_found_only_where_it_is() {
        let batches = batches(9);
        let all = batches.concat();
        for build in batches.iter().step_by(7) {
            let (table, numbers) = KeyNumbers::of_all(&columns(build), build.len()).unwrap();
            for (key, found) in all.iter().zip(table.find(&columns(&all), all.len()).unwrap()) {
                for (other, &number) in build.iter().zip(&numbers) {
                    assert_eq!(key == other, found == number, "{key:?} and {other:?}");
                }
            }
        }
    }
}
