//! What a refresh starts from: the compiled query, and each source between two versions.

use std::sync::Arc;

use freshet_base::{ObjectId, RefreshMode, Result, Timestamp};
use freshet_catalog::{Contents, Object};
use freshet_delta::{SourceId, Volume};
use freshet_storage::{Changes, Layout, Store, Version, layout_of};

use crate::Refresher;
use crate::compile::Compiled;
use crate::decide::{ADAPTIVE_MIN_ROWS, Decision, Facts, SourceFacts, decide};

/// For the hash of a row and its place in a table of hashes.
const NETTING_BYTES_PER_ROW: usize = 40;

pub struct Inputs {
    pub compiled: Arc<Compiled>,
    pub sources: Vec<SourceView>,
    /// Of the last refresh, if there was one, and of this one.
    pub data_timestamps: [Timestamp; 2],
}

/// A source between the version that was consumed last and the one that is being consumed.
pub struct SourceView {
    pub id: ObjectId,
    pub layout: Layout,
    pub to: Timestamp,
    pub before: Arc<Version>,
    pub current: Arc<Version>,
    pub changes: Changes,
}

impl SourceView {
    pub fn new(
        store: &Store,
        source: &Object,
        contents: Option<&Contents>,
        to: Timestamp,
    ) -> Result<Self> {
        let from = contents.and_then(|contents| contents.consumed(source.id)).unwrap_or(to);
        Ok(Self {
            id: source.id,
            layout: layout_of(source.columns()),
            to,
            before: store.version(source.id, from)?,
            current: store.version(source.id, to)?,
            changes: store.changes(source.id, from, to)?,
        })
    }

    fn volume(&self) -> Volume {
        let Changes { inserted, deleted } = &self.changes;
        Volume {
            rows: self.current.rows() as f64,
            inserted: inserted.rows() as f64,
            deleted: deleted.rows() as f64,
        }
    }
}

impl Inputs {
    /// A reload looks like the largest of changes, and may be none. So may an update of a small
    /// table in columns that are not read. Such changes are netted before they are judged.
    pub fn decide(
        &mut self,
        refresher: &Refresher,
        mode: RefreshMode,
        contents: Option<&Contents>,
    ) -> Result<Decision> {
        let changed = self.sources.iter().any(|source| source.changes.rows() > 0);
        let gross = decide(&self.facts(mode, contents, changed));
        let (Some(program), Decision::Incremental | Decision::Overwrite { .. }) =
            (&self.compiled.program, &gross)
        else {
            return Ok(gross);
        };
        for (place, source) in self.sources.iter_mut().enumerate() {
            let rows = source.changes.rows();
            let reloaded = source.changes.deleted.rows() == source.before.rows();
            let misleads = gross != Decision::Incremental && rows < ADAPTIVE_MIN_ROWS;
            let memory = refresher.executor.reservation("netting");
            if (reloaded || misleads)
                && memory.try_grow(NETTING_BYTES_PER_ROW * rows as usize).is_ok()
            {
                let read = source.layout.project(&program.columns_read(SourceId(place)));
                source.changes.net(&read, refresher.store.sizes().chunk_rows)?;
            }
        }
        Ok(decide(&self.facts(mode, contents, changed)))
    }

    fn facts<'a>(
        &'a self,
        mode: RefreshMode,
        contents: Option<&'a Contents>,
        changed: bool,
    ) -> Facts<'a> {
        let Compiled { program, signature, reads_clock, sources, .. } = &*self.compiled;
        let sources = sources.iter().zip(&self.sources);
        let sources = sources.map(|(source, view)| SourceFacts {
            name: &source.name,
            id: view.id,
            rows: view.current.rows(),
        });
        let volume = |SourceId(place)| self.sources[place].volume();
        Facts {
            mode,
            contents,
            sources: sources.collect(),
            signature,
            changed: changed || *reads_clock,
            changed_share: program.as_ref().map_or(1.0, |program| program.changed_share(volume)),
        }
    }
}
