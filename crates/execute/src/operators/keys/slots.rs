//! From the code of a key to its number.

use std::hint::black_box;

use super::{NO_CODE, NO_NUMBER};
use crate::sieve::SPREAD;

/// A larger table does not stay in the processor's cache.
const CACHED_SLOTS: usize = 1 << 14;
const CODES_AT_ONCE: usize = 128;

pub enum Slots {
    /// Each code is its own number.
    Codes,
    /// A number for each possible code.
    Dense(Vec<u32>),
    Sparse(Table),
}

impl Slots {
    pub fn bytes(&self) -> usize {
        match self {
            Self::Codes => 0,
            Self::Dense(slots) => size_of_val(&slots[..]),
            Self::Sparse(table) => size_of_val(&table.slots[..]),
        }
    }

    pub fn find(&self, codes: &[u64]) -> Vec<u32> {
        match self {
            Self::Codes => codes.iter().map(|&code| code as u32).collect(),
            Self::Dense(slots) => {
                let number = |&code: &u64| slots.get(code as usize).copied().unwrap_or(NO_NUMBER);
                codes.iter().map(number).collect()
            }
            Self::Sparse(table) => {
                let mut numbers = Vec::with_capacity(codes.len());
                for codes in codes.chunks(CODES_AT_ONCE) {
                    table.fetch(codes);
                    numbers.extend(codes.iter().map(|&code| table.slots[table.slot_of(code)].1));
                }
                numbers
            }
        }
    }

    /// The number of each code, and the places of the new ones, which are numbered from `count` on.
    pub fn add(&mut self, codes: &[u64], count: usize) -> (Vec<u32>, Vec<u32>) {
        let mut firsts = Vec::new();
        let mut next = |place: usize| {
            firsts.push(place as u32);
            (count + firsts.len() - 1) as u32
        };
        let numbers = match self {
            Self::Codes => self.find(codes),
            Self::Dense(slots) => {
                let number = |(place, &code): (usize, &u64)| {
                    let slot = &mut slots[code as usize];
                    if *slot == NO_NUMBER {
                        *slot = next(place);
                    }
                    *slot
                };
                codes.iter().enumerate().map(number).collect()
            }
            Self::Sparse(table) => {
                table.make_room(count + codes.len());
                let mut numbers = Vec::with_capacity(codes.len());
                for codes in codes.chunks(CODES_AT_ONCE) {
                    table.fetch(codes);
                    let number = |(&code, place): (&u64, usize)| {
                        let slot = table.slot_of(code);
                        if table.slots[slot].0 != code {
                            table.slots[slot] = (code, next(place));
                        }
                        table.slots[slot].1
                    };
                    numbers.extend(codes.iter().zip(numbers.len()..).map(number));
                }
                numbers
            }
        };
        (numbers, firsts)
    }
}

/// Codes with their numbers, by open addressing. It always has an empty slot.
pub struct Table {
    slots: Vec<(u64, u32)>,
    shift: u32,
}

impl Table {
    pub fn with_room(codes: usize) -> Self {
        let slots = Self::slots_for(codes);
        Self { slots: vec![(NO_CODE, NO_NUMBER); slots], shift: u64::BITS - slots.ilog2() }
    }

    fn slots_for(codes: usize) -> usize {
        (codes + codes / 2 + 2).next_power_of_two()
    }

    fn make_room(&mut self, codes: usize) {
        if Self::slots_for(codes) > self.slots.len() {
            let old = std::mem::replace(self, Self::with_room(codes));
            for entry in old.slots.into_iter().filter(|&(code, _)| code != NO_CODE) {
                let slot = self.slot_of(entry.0);
                self.slots[slot] = entry;
            }
        }
    }

    fn home_of(&self, code: u64) -> usize {
        ((code ^ code >> 29).wrapping_mul(SPREAD) >> self.shift) as usize
    }

    /// Reads the slots of `codes` in a loop without branches, so that their cache misses overlap.
    fn fetch(&self, codes: &[u64]) {
        if self.slots.len() > CACHED_SLOTS {
            black_box(codes.iter().fold(0, |seen, &code| seen ^ self.slots[self.home_of(code)].0));
        }
    }

    /// The slot that has `code`, or else the empty one where it would go.
    fn slot_of(&self, code: u64) -> usize {
        let mut slot = self.home_of(code);
        while self.slots[slot].0 != code && self.slots[slot].0 != NO_CODE {
            slot = (slot + 1) & (self.slots.len() - 1);
        }
        slot
    }
}
