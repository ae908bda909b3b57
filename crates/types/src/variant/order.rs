//! How values compare: by kind, and then as that kind does. Exact numbers and floats are one kind.

use super::limits::MAX_DEPTH;
use super::{Value, Variant};
use crate::decimal::{self, Numeral};
use crate::temporal::{NANOS_PER_MICRO, split};

/// Below every kind, so that a prefix sorts first.
const END: u8 = 0;

impl Variant<'_> {
    /// Bytes that sort as the value does. HASH is made from them, so they must not change.
    pub fn sort_key(self) -> Vec<u8> {
        let mut key = Vec::new();
        self.write_key(&mut key, 0);
        key
    }

    /// A test of whether a value has the same [sort key](Self::sort_key) as this one.
    pub fn matcher(self) -> impl FnMut(Variant) -> bool {
        // Text has one encoding, and equals nothing but text.
        let wanted = (!matches!(self.value(), Value::Text(_))).then(|| self.sort_key());
        let mut key = Vec::new();
        move |other| match &wanted {
            Some(wanted) if self.0 != other.0 => {
                key.clear();
                other.write_key(&mut key, 0);
                key == *wanted
            }
            _ => self.0 == other.0,
        }
    }

    fn write_key(self, key: &mut Vec<u8>, depth: usize) {
        match self.value() {
            _ if depth > MAX_DEPTH => write_bytes(12, self.0, key),
            Value::Boolean(truth) => write_integer(1, truth.into(), key),
            Value::Number { unscaled, scale } => {
                write_number(&decimal::to_text(unscaled, scale), key)
            }
            Value::Float(float) if float.is_finite() => write_number(&format!("{float:e}"), key),
            Value::Float(float) => {
                key.extend([2, if float < 0.0 { 0 } else { 4 + u8::from(float.is_nan()) }])
            }
            Value::Text(text) => write_bytes(3, text.as_bytes(), key),
            Value::Binary(bytes) => write_bytes(4, bytes, key),
            Value::Date(day) => write_integer(5, day.into(), key),
            Value::Time(nanos) => write_time(6, nanos, key),
            Value::Timestamp(_, moment) => write_time(7, moment.instant(), key),
            Value::Object(fields) => {
                key.push(8);
                for (name, value) in fields.iter() {
                    write_bytes(3, name.as_bytes(), key);
                    value.write_key(key, depth + 1);
                }
                key.push(END);
            }
            Value::Array(items) => {
                key.push(9);
                items.iter().for_each(|item| item.write_key(key, depth + 1));
                key.push(END);
            }
            Value::Null => key.push(10),
            Value::Undefined => key.push(11),
        }
    }
}

fn write_integer(kind: u8, value: i64, key: &mut Vec<u8>) {
    key.push(kind);
    key.extend((value ^ i64::MIN).to_be_bytes());
}

/// The microseconds, and then any nanoseconds behind a byte that is above every kind.
fn write_time(kind: u8, time: i128, key: &mut Vec<u8>) {
    let (micros, nanos) = split(time, NANOS_PER_MICRO);
    write_integer(kind, micros as i64, key);
    if nanos != 0 {
        key.push(0xFF);
        key.extend((nanos as u16).to_be_bytes());
    }
}

fn write_bytes(kind: u8, bytes: &[u8], key: &mut Vec<u8>) {
    key.push(kind);
    for &byte in bytes {
        key.push(byte);
        key.extend((byte == END).then_some(0xFF));
    }
    key.extend([END, END]);
}

/// The sign, then the exponent and the digits, which are inverted for a negative number.
fn write_number(written: &str, key: &mut Vec<u8>) {
    let Some((negative, exponent, digits)) =
        Numeral::parse(written).and_then(Numeral::into_scientific)
    else {
        return key.extend([2, 2]);
    };
    key.extend([2, if negative { 1 } else { 3 }]);
    let exponent = ((exponent + 1000) as u16).to_be_bytes();
    let magnitude =
        exponent.into_iter().chain(digits.into_iter().map(|digit| digit + 1)).chain([END]);
    key.extend(magnitude.map(|byte| if negative { !byte } else { byte }));
}
