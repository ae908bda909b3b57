//! Exact numbers as scaled integers. Rounding goes half away from zero, as in Snowflake.

use arrow::datatypes::i256;
use freshet_base::{Code, Error};

use crate::SqlType;

pub const MAX_PRECISION: u8 = 38;

/// The bits of a 64-bit integer, without its sign.
pub const NARROW_BITS: u32 = 63;

const POWERS_OF_TEN: [i128; MAX_PRECISION as usize + 1] = {
    let mut powers = [1; MAX_PRECISION as usize + 1];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// `exponent` is a precision or a scale, so at most 38.
#[inline]
pub fn pow10(exponent: u8) -> i128 {
    POWERS_OF_TEN[usize::from(exponent)]
}

#[inline]
pub fn fits(value: i128, precision: u8) -> bool {
    value.unsigned_abs() < pow10(precision).unsigned_abs()
}

/// The bits that `value` takes in two's complement, without its sign.
pub fn bits_of(value: i128) -> u32 {
    i128::BITS - (value ^ (value >> 127)).leading_zeros()
}

/// A wide intermediate result as a value of `precision` digits, if it is one.
pub fn narrow(value: i256, precision: u8) -> Option<i128> {
    value.to_i128().filter(|&value| fits(value, precision))
}

pub fn out_of_range(sql_type: SqlType) -> Error {
    Error::new(Code::OUT_OF_RANGE, format!("Number out of representable range: type {sql_type}"))
}

/// `divisor` is not zero.
#[inline]
pub fn divide_rounded(dividend: i128, divisor: i128) -> i128 {
    // A division of 64 bits is several times faster.
    if let (Ok(dividend), Ok(divisor @ 1..)) = (i64::try_from(dividend), i64::try_from(divisor)) {
        let remainder = (dividend % divisor).abs();
        let away = i64::from(remainder >= divisor - remainder);
        return (dividend / divisor + away * dividend.signum()).into();
    }
    let quotient = dividend / divisor;
    let remainder = (dividend - quotient * divisor).unsigned_abs();
    let away = remainder >= divisor.unsigned_abs() - remainder;
    quotient + if away { dividend.signum() * divisor.signum() } else { 0 }
}

/// `divisor` is not zero, and has at most 76 digits.
pub fn divide_rounded_wide(dividend: i256, divisor: i256) -> i256 {
    let (quotient, remainder) = (dividend / divisor, (dividend % divisor).wrapping_abs());
    let away = remainder >= divisor.wrapping_abs() - remainder;
    quotient + if away { dividend.signum() * divisor.signum() } else { i256::ZERO }
}

#[inline]
pub fn rescale(value: i128, from: u8, to: u8) -> Option<i128> {
    if to == from {
        Some(value)
    } else if to > from {
        value.checked_mul(pow10(to - from))
    } else {
        Some(divide_rounded(value, pow10(from - to)))
    }
}

pub fn to_text(value: i128, scale: u8) -> String {
    if scale == 0 {
        return i64::try_from(value).map_or_else(|_| value.to_string(), |small| small.to_string());
    }
    let (magnitude, unit) = (value.unsigned_abs(), pow10(scale).unsigned_abs());
    let sign = if value < 0 { "-" } else { "" };
    format!("{sign}{}.{:0width$}", magnitude / unit, magnitude % unit, width = usize::from(scale))
}

/// `text` rounded to `scale`, unless it is no number or needs more than 38 digits.
pub fn parse(text: &str, scale: u8) -> Option<i128> {
    // Most numbers in a file are short and plain.
    let (sign, unsigned) = text.strip_prefix('-').map_or((1, text), |unsigned| (-1, unsigned));
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = whole.bytes().chain(fraction.bytes());
    if (1..=18).contains(&(whole.len() + fraction.len()))
        && digits.clone().all(|byte| byte.is_ascii_digit())
    {
        let value = digits.fold(0_i64, |value, byte| value * 10 + i64::from(byte - b'0'));
        return rescale((sign * value).into(), fraction.len() as u8, scale)
            .filter(|&value| fits(value, MAX_PRECISION));
    }
    Numeral::parse(text)?.scaled(scale)
}

/// A number as it is written, such as `-12.50` or `1e3`: `digits` times ten to the `exponent`.
#[derive(Debug)]
pub struct Numeral {
    negative: bool,
    /// Without leading zeros.
    digits: Vec<u8>,
    exponent: i64,
}

impl Numeral {
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = match unsigned.split_once(['e', 'E']) {
            Some((mantissa, exponent)) => (mantissa, exponent.parse::<i32>().ok()?),
            None => (unsigned, 0),
        };
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = || whole.bytes().chain(fraction.bytes());
        (all().next().is_some() && all().all(|byte| byte.is_ascii_digit())).then(|| Self {
            negative: text.starts_with('-'),
            digits: all().map(|byte| byte - b'0').skip_while(|&digit| digit == 0).collect(),
            exponent: i64::from(exponent) - fraction.len() as i64,
        })
    }

    /// The digits that it has before and after the point, without needless zeros.
    pub fn digits(&self) -> (i64, i64) {
        if self.digits.is_empty() {
            return (0, 0);
        }
        let zeros = self.digits.iter().rev().take_while(|&&digit| digit == 0).count() as i64;
        ((self.digits.len() as i64 + self.exponent).max(0), (-self.exponent - zeros).max(0))
    }

    /// Whether it is negative, the place of its first digit, and its digits. `None` for zero.
    pub(crate) fn into_scientific(mut self) -> Option<(bool, i64, Vec<u8>)> {
        let exponent = self.digits.len() as i64 + self.exponent;
        self.digits.truncate(self.digits.iter().rposition(|&digit| digit != 0)? + 1);
        Some((self.negative, exponent, self.digits))
    }

    /// The value rounded to `scale`, or `None` if that needs more than 38 digits.
    pub fn scaled(&self, scale: u8) -> Option<i128> {
        let kept = self.digits.len() as i64 + self.exponent + i64::from(scale);
        if self.digits.is_empty() || kept < 0 {
            return Some(0);
        }
        let kept = usize::try_from(kept).ok().filter(|&kept| kept <= MAX_PRECISION.into())?;
        let digit = |index: usize| i128::from(self.digits.get(index).copied().unwrap_or(0));
        let truncated = (0..kept).fold(0, |value, index| value * 10 + digit(index));
        let magnitude = truncated + i128::from(digit(kept) >= 5);
        fits(magnitude, MAX_PRECISION).then_some(if self.negative { -magnitude } else { magnitude })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numerals_round_half_away_from_zero() {
        let scaled = |text, scale| Numeral::parse(text).unwrap().scaled(scale);
        assert_eq!(scaled("1.125", 2), Some(113));
        assert_eq!(scaled("-2.5", 0), Some(-3));
        assert_eq!(scaled(".5", 0), Some(1));
        assert_eq!(scaled("0.05", 0), Some(0));
        assert_eq!(scaled("1e3", 1), Some(10_000));
        assert_eq!(scaled("0e999", 0), Some(0));
        assert_eq!(scaled("1e38", 0), None);
        assert_eq!(scaled(&format!("{}.5", "9".repeat(38)), 0), None);
    }

    #[test]
    fn only_numbers_are_numerals() {
        for text in ["", ".", "-", "1,5", "1e", "e1", "--1", "1.2.3", "NaN", "١"] {
            assert!(Numeral::parse(text).is_none(), "{text}");
        }
    }
}
