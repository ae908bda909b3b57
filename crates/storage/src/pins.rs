//! Pins. Whoever reads tables holds one, and clean-up acts as if time stood at the oldest.

use std::collections::BTreeSet;
use std::sync::Arc;

use freshet_base::Timestamp;
use parking_lot::Mutex;

use crate::Store;

pub(crate) type Pins = Mutex<BTreeSet<Timestamp>>;

#[derive(Debug)]
pub struct Pin {
    /// A version of the store. No other pin has it.
    pub at: Timestamp,
    pins: Arc<Pins>,
}

impl Store {
    /// Take it before any snapshot or version that it is to keep readable.
    pub fn pin(&self) -> Pin {
        let mut pins = self.pins.lock();
        let at = self.catalog.now().1;
        pins.insert(at);
        Pin { at, pins: self.pins.clone() }
    }

    /// No reader, now or later, began before this.
    pub fn oldest_pin(&self) -> Timestamp {
        self.pins.lock().first().copied().unwrap_or_else(|| self.catalog.now().1)
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        self.pins.lock().remove(&self.at);
    }
}
