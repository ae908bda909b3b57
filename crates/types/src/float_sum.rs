//! A sum of floats that is exact until it is read, and is then rounded once.
//!
//! Every finite float is a whole multiple of 2⁻¹⁰⁷⁴, so the sum is a long integer. The order of the
//! terms then cannot matter, and taking one away leaves no trace: 1e20 + 1 - 1e20 is 1.

use arrow::array::{Array, Float64Array};
use freshet_base::{Error, Result};

use crate::for_each_valid;

const FRACTION_BITS: u32 = 52;
const DIGIT_BITS: usize = 64;
/// A total of this many pieces takes 13 bits more than one of them, and a sign takes one.
const TERMS_AT_ONCE: usize = 1 << 13;
const SPARE_BITS: i32 = 14;
/// With fewer terms for each sum, cutting them up gains nothing.
const TERMS_PER_SUM: usize = 8;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FloatSum {
    terms: i64,
    /// The terms that are +∞ and -∞. A NaN counts as both.
    infinities: [i64; 2],
    /// The place of the first of `digits`.
    lowest: usize,
    /// In base 2⁶⁴, least first. They have room for 2⁶³ terms, so nothing is carried before the end.
    digits: Vec<i128>,
}

impl FloatSum {
    /// A negative `weight` takes `value` away.
    #[inline]
    pub fn add(&mut self, value: f64, weight: i64) {
        self.terms += weight;
        if !value.is_finite() {
            self.infinities[0] += weight * i64::from(value != f64::NEG_INFINITY);
            self.infinities[1] += weight * i64::from(value != f64::INFINITY);
        } else if value != 0.0 {
            let bits = value.abs().to_bits();
            let shift = (bits >> FRACTION_BITS).saturating_sub(1);
            let (significand, shift) = (bits - (shift << FRACTION_BITS), shift as usize);
            let wide = u128::from(significand) << (shift % DIGIT_BITS);
            let times = if value < 0.0 { -weight } else { weight };
            let halves = [wide as u64, (wide >> DIGIT_BITS) as u64];
            let [low, high] = halves.map(|half| i128::from(half) * i128::from(times));
            match self.digits.get_mut((shift / DIGIT_BITS).wrapping_sub(self.lowest)..) {
                Some([first, second, ..]) => {
                    (*first, *second) = (first.wrapping_add(low), second.wrapping_add(high))
                }
                _ => self.add_digits(shift / DIGIT_BITS, &[low, high]),
            }
        }
    }

    /// Adds each of `terms` that is not NULL to the one of `sums` that `group` gives for its place.
    ///
    /// Where the sums are few, each term is cut at the same two bits. The pieces between two cuts
    /// are so short that plain floats add them up exactly, and only those totals reach the digits.
    pub fn add_all(sums: &mut [Self], terms: &Float64Array, group: impl Fn(usize) -> usize) {
        for start in (0..terms.len()).step_by(TERMS_AT_ONCE) {
            let some = terms.slice(start, TERMS_AT_ONCE.min(terms.len() - start));
            let cuts = (sums.len() * TERMS_PER_SUM <= some.len()).then(|| cuts_for(some.values()));
            let Some(cuts) = cuts.flatten() else {
                for_each_valid(&some, |row, term| sums[group(start + row)].add(term, 1));
                continue;
            };
            let (mut totals, mut rests) = (vec![([0.0; 2], 0); sums.len()], some.values().to_vec());
            for row in some
                .nulls()
                .map(|nulls| !nulls.inner())
                .iter()
                .flat_map(|nulls| nulls.set_indices())
            {
                rests[row] = 0.0;
                totals[group(start + row)].1 -= 1;
            }
            let cut = |rest: &mut f64| {
                cuts.map(|cut| {
                    let piece = (cut + *rest) - cut;
                    *rest -= piece;
                    piece
                })
            };
            for (row, pieces) in (start..).zip(Vec::from_iter(rests.iter_mut().map(cut))) {
                let (total, count) = &mut totals[group(row)];
                (*total, *count) = ([total[0] + pieces[0], total[1] + pieces[1]], *count + 1);
            }
            if rests.iter().fold(false, |any, &rest| any | (rest != 0.0)) {
                let rests = (start..).zip(rests).filter(|&(_, rest)| rest != 0.0);
                rests.for_each(|(row, rest)| sums[group(row)].add_piece(rest));
            }
            for (sum, (pieces, count)) in sums.iter_mut().zip(totals) {
                pieces.into_iter().for_each(|piece| sum.add_piece(piece));
                sum.terms += count;
            }
        }
    }

    /// Adds a value that does not count as a term.
    #[inline(never)]
    fn add_piece(&mut self, piece: f64) {
        self.add(piece, 1);
        self.terms -= 1;
    }

    pub fn merge(&mut self, other: &Self) {
        self.terms += other.terms;
        self.infinities = [0, 1].map(|sign| self.infinities[sign] + other.infinities[sign]);
        if !other.digits.is_empty() {
            self.add_digits(other.lowest, &other.digits);
        }
    }

    /// What takes this sum's terms away from another that it is merged into.
    pub fn negated(self) -> Self {
        let digits = self.digits.into_iter().map(i128::wrapping_neg).collect();
        Self { terms: -self.terms, infinities: self.infinities.map(|count| -count), digits, ..self }
    }

    fn add_digits(&mut self, place: usize, digits: &[i128]) {
        if self.digits.is_empty() {
            self.lowest = place;
        } else if place < self.lowest {
            self.digits.splice(..0, std::iter::repeat_n(0, self.lowest - place));
            self.lowest = place;
        }
        let start = place - self.lowest;
        self.digits.resize(self.digits.len().max(start + digits.len()), 0);
        for (sum, digit) in self.digits[start..].iter_mut().zip(digits) {
            *sum = sum.wrapping_add(*digit);
        }
    }

    /// The nearest float, or `None` without any term.
    pub fn value(&self) -> Option<f64> {
        (self.terms > 0).then(|| match self.infinities.map(|count| count > 0) {
            [true, true] => f64::NAN,
            [true, false] => f64::INFINITY,
            [false, true] => f64::NEG_INFINITY,
            [false, false] => match self.carried(1) {
                Some(size) => self.rounded(&size),
                None => -self.rounded(&self.carried(-1).unwrap_or_default()),
            },
        })
    }

    pub fn terms(&self) -> i64 {
        self.terms
    }

    /// Floats that add up to exactly this sum, the largest first. `None` unless it is finite.
    pub fn parts(mut self) -> Option<Vec<f64>> {
        let mut parts = Vec::new();
        loop {
            self.terms = 1;
            match self.value()? {
                0.0 => return Some(parts),
                part if part.is_finite() => self.add(*parts.push_mut(part), -1),
                _ => return None,
            }
        }
    }

    /// Adds `a * b` without rounding it, unless it is too large or too small for a float.
    pub fn add_product(&mut self, a: f64, b: f64, weight: i64) {
        self.add(a * b, weight);
        self.add(a.mul_add(b, -a * b), weight);
    }

    /// The digits of `sign` times the sum, unless that is negative.
    fn carried(&self, sign: i128) -> Option<Vec<u64>> {
        let mut carry = 0_i128;
        let digits = self.digits.iter().chain([&0]).map(|digit| {
            let sum = digit.wrapping_mul(sign).wrapping_add(carry);
            carry = sum >> DIGIT_BITS;
            sum as u64
        });
        let digits = digits.collect();
        (carry == 0).then_some(digits)
    }

    /// Ties go to the even neighbour.
    fn rounded(&self, digits: &[u64]) -> f64 {
        let Some(top) = digits.iter().rposition(|&digit| digit != 0) else { return 0.0 };
        let (next, rest) = digits[..top].split_last().unwrap_or((&0, &[]));
        let leading = u128::from(digits[top]) << DIGIT_BITS | u128::from(*next);
        let highest_bit = (self.lowest + top) * DIGIT_BITS + digits[top].ilog2() as usize;
        let Some(shift) = highest_bit.checked_sub(FRACTION_BITS as usize) else {
            return f64::from_bits(digits[top]);
        };
        let dropped = leading.ilog2() - FRACTION_BITS;
        let (significand, half) = ((leading >> dropped) as u64, 1 << (dropped - 1));
        let remainder = leading & (2 * half - 1) | u128::from(rest.iter().any(|&digit| digit != 0));
        let up = remainder > half || (remainder == half && significand % 2 == 1);
        let bits = ((shift as u64) << FRACTION_BITS) + significand + u64::from(up);
        f64::from_bits(bits.min(f64::INFINITY.to_bits()))
    }

    /// Helper tables store this: four `i64` and then an `i128` for each digit, all little-endian.
    /// Equal sums have equal bytes, however their terms were added.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut carry = 0_i128;
        let carried = self.digits.iter().chain([&0; 2]).map(|digit| {
            let sum = digit.wrapping_add(carry);
            let own = i128::from(sum as i64);
            carry = sum.wrapping_sub(own) >> DIGIT_BITS;
            own
        });
        let digits = Vec::from_iter(carried);
        let end = digits.iter().rposition(|&digit| digit != 0).map_or(0, |last| last + 1);
        let start = digits.iter().position(|&digit| digit != 0).unwrap_or(0);
        let lowest = if end == 0 { 0 } else { self.lowest + start };
        let header = [self.terms, self.infinities[0], self.infinities[1], lowest as i64];
        let mut bytes = header.map(i64::to_le_bytes).concat();
        bytes.extend(digits[start..end].iter().flat_map(|digit| digit.to_le_bytes()));
        bytes
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let damaged = || Error::storage("a sum of floats is damaged");
        let (header, digits) = bytes.split_first_chunk::<32>().ok_or_else(damaged)?;
        let [terms, positive, negative, lowest] =
            [0, 1, 2, 3].map(|place| i64::from_le_bytes(header.as_chunks().0[place]));
        Ok(Self {
            terms,
            infinities: [positive, negative],
            lowest: u8::try_from(lowest).map_err(|_| damaged())?.into(),
            digits: digits.as_chunks().0.iter().copied().map(i128::from_le_bytes).collect(),
        })
    }
}

/// Two powers of two. Adding one to a term and taking it away again rounds off the term's lower
/// bits. `None` if some of `terms` are too large for that, or not finite.
fn cuts_for(terms: &[f64]) -> Option<[f64; 2]> {
    let exponents = terms.iter().map(|term| (term.to_bits() >> FRACTION_BITS) as i16 & 0x7ff);
    let first = i32::from(exponents.max()?).max(256) + 1 + SPARE_BITS;
    let cut = |level: i32| first - level * (f64::MANTISSA_DIGITS as i32 - SPARE_BITS);
    (first < 0x7fe)
        .then(|| [0, 1].map(|level| f64::from_bits((cut(level) as u64) << FRACTION_BITS)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(terms: &[(f64, i64)]) -> Option<f64> {
        let mut sum = FloatSum::default();
        terms.iter().for_each(|&(value, weight)| sum.add(value, weight));
        FloatSum::from_bytes(&sum.to_bytes()).unwrap().value()
    }

    #[test]
    fn two_terms_round_as_the_processor_rounds_them() {
        let sizes = [0.0, 5e-324, 2.2e-308, 1e-300, 0.1, 1.0, 3.0, 2f64.powi(53), 1e20, f64::MAX];
        let values = sizes.iter().flat_map(|&size| [size, -size, size.next_down(), size * 0.75]);
        for a in values.clone() {
            for b in values.clone() {
                assert_eq!(sum(&[(a, 1), (b, 1)]), Some(a + b), "{a:e} + {b:e}");
            }
        }
    }

    #[test]
    fn a_term_that_is_taken_away_leaves_no_trace() {
        for gone in [1e300, -1e-300, f64::INFINITY, f64::NAN] {
            assert_eq!(sum(&[(gone, 2), (0.1, 1), (gone, -2)]), Some(0.1));
            assert_eq!(sum(&[(gone, 1), (gone, -1)]), None);
        }
    }

    #[test]
    fn terms_that_are_added_together_give_the_bytes_of_those_added_singly() {
        let mut state = 7_u64;
        let mut draw = || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            state >> 11
        };
        for (least, spread, signs) in [
            (1000, 1, 1),
            (1000, 40, 2),
            (0, 3, 2),
            (200, 100, 2),
            (0, 2047, 2),
            (2020, 11, 1),
            (2040, 8, 2),
        ] {
            let mut term = || {
                let (sign, exponent) = (draw() % signs, least + draw() % spread);
                let term = f64::from_bits(sign << 63 | exponent << FRACTION_BITS | draw() >> 1);
                (draw() % 1000 > 0).then_some(term)
            };
            let terms = Float64Array::from_iter((0..2 * TERMS_AT_ONCE + 9).map(|_| term()));
            for count in [1, 3] {
                let mut together = vec![FloatSum::default(); count];
                let mut singly = together.clone();
                FloatSum::add_all(&mut together, &terms, |row| row % count);
                for_each_valid(&terms, |row, term| singly[row % count].add(term, 1));
                for (together, singly) in together.iter().zip(singly) {
                    assert_eq!(together.to_bytes(), singly.to_bytes());
                    let stored = FloatSum::from_bytes(&together.to_bytes()).unwrap();
                    assert_eq!(stored.value().map(f64::to_bits), singly.value().map(f64::to_bits));
                }
            }
        }
    }

    #[test]
    fn a_far_smaller_term_breaks_a_tie() {
        let big = 2f64.powi(53);
        assert_eq!(sum(&[(big, 1), (1.0, 1), (1e-200, 1)]), Some(big + 2.0));
        assert!(sum(&[(f64::INFINITY, 1), (f64::NEG_INFINITY, 1)]).unwrap().is_nan());
    }
}
