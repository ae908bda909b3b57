//! A change that does not fit in memory, as several that do. Each is a step of its own, on the helper
//! tables and the rows that the steps before it left, and all of them commit together.
//!
//! The sources change one after the other, so a step may see rows together that never existed together.
//! That can make the query fail on one, but never change the rows that the last step leaves.

use std::collections::VecDeque;
use std::sync::Arc;

use freshet_base::{Result, Timestamp};
use freshet_storage::{Changes, Store, Version};

use crate::inputs::{Inputs, SourceView};

/// A slice that was too large is tried again this many times smaller.
const SHRINKAGE: u64 = 4;

pub struct Slices<'a> {
    store: &'a Store,
    whole: &'a Inputs,
    /// Each source as the slices so far have left it.
    versions: Vec<Arc<Version>>,
    /// The times in which each source, given by its place, is still to change.
    later: VecDeque<(usize, [Timestamp; 2])>,
    /// What is left of the change that is being cut up, and the place of its source.
    rest: Changes,
    source: usize,
    rows: u64,
    clock: Timestamp,
}

impl<'a> Slices<'a> {
    pub fn of(store: &'a Store, whole: &'a Inputs) -> Result<Self> {
        let mut later = VecDeque::new();
        for (place, source) in
            whole.sources.iter().enumerate().filter(|(_, source)| source.changes.rows() > 0)
        {
            let times = store.times_between_compactions(
                source.id,
                source.from.unwrap_or(source.to),
                source.to,
            )?;
            later.extend(times.into_iter().map(|times| (place, times)));
        }
        Ok(Self {
            store,
            whole,
            versions: whole.sources.iter().map(|source| source.before.clone()).collect(),
            later,
            rest: Changes::default(),
            source: 0,
            rows: whole
                .sources
                .iter()
                .map(|source| source.changes.rows())
                .sum::<u64>()
                .div_ceil(SHRINKAGE),
            clock: whole.data_timestamps[0],
        })
    }

    /// The next slice, which stays the next until it is [passed](Self::pass). The first moves the clock.
    pub fn peek(&mut self) -> Result<Option<Inputs>> {
        while self.rest.rows() == 0
            && let Some((source, [from, to])) = self.later.pop_front()
        {
            let id = self.whole.sources[source].id;
            (self.source, self.rest) = (source, self.store.changes(id, from, to)?);
            self.versions[source] = self.store.version(id, from)?;
        }
        let data_timestamps = [self.clock, self.whole.data_timestamps[1]];
        if self.rest.rows() == 0 && data_timestamps[0] == data_timestamps[1] {
            return Ok(None);
        }
        let view = |(place, (whole, before)): (usize, (&SourceView, &Arc<Version>))| {
            let changes = if place == self.source {
                self.rest.clone().take_first(self.rows)
            } else {
                Changes::default()
            };
            let current = Arc::new(changes.applied_to(before)?);
            Ok(SourceView {
                layout: whole.layout.clone(),
                before: before.clone(),
                current,
                changes,
                ..*whole
            })
        };
        let sources = self.whole.sources.iter().zip(&self.versions).enumerate().map(view);
        Ok(Some(Inputs {
            compiled: self.whole.compiled.clone(),
            sources: sources.collect::<Result<_>>()?,
            data_timestamps,
        }))
    }

    pub fn pass(&mut self, slice: Inputs) {
        self.rest.take_first(self.rows);
        self.versions = slice.sources.into_iter().map(|source| source.current).collect();
        self.clock = slice.data_timestamps[1];
    }

    /// Makes the slices smaller, unless the next has only one row.
    pub fn shrink(&mut self) -> bool {
        let rows = self.rows.min(self.rest.rows());
        self.rows = rows.div_ceil(SHRINKAGE);
        rows > 1
    }
}
