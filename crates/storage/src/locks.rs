//! Table locks, granted in the order asked for. They keep writers that delete rows apart.
//! Readers and inserts take none.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use freshet_base::{Code, Error, Interrupt, ObjectId, Result};
use parking_lot::{Condvar, Mutex};

#[derive(Debug, Default)]
pub struct Locks {
    queues: Mutex<Queues>,
    released: Condvar,
}

#[derive(Debug, Default)]
struct Queues {
    last_ticket: u64,
    /// None is empty. The first ticket of each holds the table.
    by_table: HashMap<ObjectId, VecDeque<u64>>,
}

/// A place in the queues of some tables, until it is dropped.
#[derive(Debug)]
pub struct TableLock {
    locks: Arc<Locks>,
    tables: Vec<ObjectId>,
    ticket: u64,
}

/// How long to wait for a lock.
#[derive(Clone, Debug, Default)]
pub struct Patience {
    /// `None` is for as long as it takes.
    pub limit: Option<Duration>,
    pub interrupt: Interrupt,
}

impl From<Duration> for Patience {
    fn from(limit: Duration) -> Self {
        Self { limit: Some(limit), ..Self::default() }
    }
}

impl Locks {
    /// Joins the queues of all `tables` at once, so callers that hold no other lock cannot deadlock.
    pub fn request(self: &Arc<Self>, tables: &[ObjectId]) -> TableLock {
        let Queues { last_ticket, by_table } = &mut *self.queues.lock();
        *last_ticket += 1;
        tables.iter().for_each(|&table| by_table.entry(table).or_default().push_back(*last_ticket));
        TableLock { locks: self.clone(), tables: tables.to_vec(), ticket: *last_ticket }
    }

    pub fn acquire(
        self: &Arc<Self>,
        tables: &[ObjectId],
        patience: &Patience,
    ) -> Result<TableLock> {
        let lock = self.request(tables);
        lock.wait(patience).map(|()| lock)
    }
}

impl TableLock {
    pub fn is_awaited(&self) -> bool {
        let queues = self.locks.queues.lock();
        self.tables
            .iter()
            .any(|table| queues.by_table.get(table).is_some_and(|queue| queue.len() > 1))
    }

    /// Returns once it holds its tables.
    pub fn wait(&self, patience: &Patience) -> Result<()> {
        let (started, mut queues) = (Instant::now(), self.locks.queues.lock());
        while self.tables.iter().any(|table| queues.by_table[table][0] != self.ticket) {
            patience.interrupt.check()?;
            if patience.limit.is_some_and(|limit| started.elapsed() >= limit) {
                let message = "The table is locked by a transaction that has not ended. Try again.";
                return Err(Error::new(Code::LOCK_TIMEOUT, message));
            }
            self.locks.released.wait_for(&mut queues, Interrupt::INTERVAL);
        }
        Ok(())
    }
}

impl Drop for TableLock {
    fn drop(&mut self) {
        let by_table = &mut self.locks.queues.lock().by_table;
        for table in &self.tables {
            let queue = by_table.entry(*table).or_default();
            queue.retain(|&ticket| ticket != self.ticket);
            if queue.is_empty() {
                by_table.remove(table);
            }
        }
        self.locks.released.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_excludes_only_its_own_tables_and_only_while_held() {
        let locks = Arc::<Locks>::default();
        let at_once = |table| locks.acquire(&[ObjectId(table)], &Duration::ZERO.into());
        let held = locks.acquire(&[ObjectId(2), ObjectId(1)], &Patience::default()).unwrap();
        assert_eq!(at_once(1).unwrap_err().code(), Code::LOCK_TIMEOUT);
        assert!(at_once(3).is_ok());
        drop(held);
        assert!(at_once(1).is_ok());
    }
}
