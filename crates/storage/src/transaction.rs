use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use freshet_base::{ObjectId, Result, Timestamp};
use freshet_catalog::{Cause, Commit};

use crate::{Edit, Patience, Store, TableLock, Version};

/// Work that commits together or not at all. Dropping it rolls it back.
#[derive(Debug, Default)]
pub struct Transaction {
    /// Everything but rows.
    pub catalog: Commit,
    pub(crate) writes: BTreeMap<ObjectId, Write>,
    pub(crate) cause: Cause,
    pub(crate) expected: Vec<(ObjectId, Arc<Version>)>,
    locks: HashMap<ObjectId, TableLock>,
}

#[derive(Debug)]
pub(crate) struct Write {
    /// Whose lock guards the table: its own, or that of the dynamic table which it helps.
    pub owner: ObjectId,
    pub edit: Edit,
}

impl Transaction {
    pub fn is_empty(&self) -> bool {
        self.writes.is_empty() && self.catalog.is_empty()
    }

    /// Holds `table` until the transaction ends. Take the snapshot after this, not before.
    pub fn lock(&mut self, store: &Store, table: ObjectId, patience: &Patience) -> Result<()> {
        if let Entry::Vacant(unheld) = self.locks.entry(table) {
            unheld.insert(store.locks.acquire(&[table], patience)?);
        }
        Ok(())
    }

    /// As [`Self::lock`] for all of `tables` at once, in a transaction that holds no lock yet.
    pub fn lock_all(
        &mut self,
        store: &Store,
        tables: &[ObjectId],
        patience: &Patience,
    ) -> Result<()> {
        if let Some(&first) = tables.first() {
            self.locks.insert(first, store.locks.acquire(tables, patience)?);
        }
        Ok(())
    }

    /// The commit fails unless `version`, from [`Store::latest`], is still the latest.
    pub fn expect_latest(&mut self, table: ObjectId, version: Arc<Version>) {
        self.expected.push((table, version));
    }

    /// `table` as committed at `at`, with this transaction's own writes.
    pub fn read(&self, store: &Store, table: ObjectId, at: Timestamp) -> Result<Arc<Version>> {
        let committed = store.version(table, at)?;
        match self.writes.get(&table) {
            Some(write) => Ok(Arc::new(committed.apply(&write.edit)?)),
            None => Ok(committed),
        }
    }

    /// To delete rows, hold the table's lock.
    pub fn write(&mut self, table: ObjectId, edit: Edit) {
        self.write_helper(table, table, edit);
    }

    pub fn write_helper(&mut self, owner: ObjectId, helper: ObjectId, edit: Edit) {
        if !edit.is_empty() {
            let write = self.writes.entry(helper);
            write.or_insert_with(|| Write { owner, edit: Edit::default() }).edit.extend(edit);
        }
    }
}
