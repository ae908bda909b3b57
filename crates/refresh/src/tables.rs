//! The sources and helper tables of one refresh, as its program sees them.

use std::sync::{Arc, OnceLock};

use datafusion::catalog::TableProvider;
use datafusion::logical_expr::LogicalPlan;
use freshet_base::{ColumnId, Error, IndexKey, ObjectId, Result, Timestamp};
use freshet_catalog::IndexUse;
use freshet_delta::{Index, Program, Resources, SourceId, State, StateId, TableRef, Tables};
use freshet_storage::{Caching, Edit, Layout, RowMeter, Selection, Store, TableScan, Version};
use freshet_types::Weighted;
use freshet_types::rank::{Rank, Reach, Sought};

use crate::inputs::{Inputs, SourceView};

struct Helper<'a> {
    id: ObjectId,
    state: &'a State,
    layout: Layout,
    /// What this refresh wrote before its step, such as the rows of [`RefreshTables::catch_up`].
    earlier: Edit,
    before: Arc<Version>,
    edit: OnceLock<Edit>,
}

pub struct RefreshTables<'a> {
    store: &'a Store,
    resources: &'a Resources<'a>,
    inputs: &'a Inputs,
    helpers: Vec<Helper<'a>>,
    /// While this is set, the sources and the clock are as they were at the last refresh.
    rewound: bool,
    /// Whether steps will fetch rows, so that the columns which plans read should stay cached.
    pub has_steps: bool,
    pub meter: RowMeter,
}

impl<'a> RefreshTables<'a> {
    /// `helpers` has a table for each state of the program, or none if no state is used. Each comes with
    /// what this refresh has written to it so far.
    pub fn new(
        store: &'a Store,
        resources: &'a Resources,
        inputs: &'a Inputs,
        helpers: &[(ObjectId, Edit)],
    ) -> Result<Self> {
        let helper = |(state, (id, earlier)): (&'a State, &(ObjectId, Edit))| {
            let types = state.schema.fields().iter().map(|field| field.data_type().clone());
            let layout = Layout::new((0..).map(ColumnId::nth).zip(types));
            let before = match store.latest(*id)? {
                latest if earlier.is_empty() => latest,
                latest => Arc::new(latest.apply(earlier)?),
            };
            Ok(Helper {
                id: *id,
                state,
                layout,
                earlier: earlier.clone(),
                before,
                edit: OnceLock::new(),
            })
        };
        let helpers = inputs.compiled.program.iter().flat_map(Program::states).zip(helpers);
        let helpers = helpers.map(helper).collect::<Result<_>>()?;
        let (has_steps, meter) = (true, RowMeter::default());
        Ok(Self { store, resources, inputs, helpers, rewound: false, has_steps, meter })
    }

    /// Fills the empty helper tables and builds the indexes that the last refresh left out. The
    /// tables then serve no step.
    pub fn catch_up(&mut self, program: &Program) -> Result<()> {
        self.rewound = true;
        program.catch_up(self, self.resources)?;
        program.indexes().try_for_each(|index| self.ensure_index(index).map(drop))
    }

    /// Runs `work`, and meanwhile builds the indexes of `program` on its sources.
    pub fn while_indexing_sources<T>(
        &self,
        program: Option<&Program>,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let indexes = program.iter().flat_map(|program| program.indexes());
        let indexes =
            Vec::from_iter(indexes.filter(|index| matches!(index.table, TableRef::Source(_))));
        rayon::in_place_scope(|scope| {
            scope.spawn(|_| {
                // An index that fails here is asked for again afterwards, which reports the error.
                let _ = indexes.into_iter().try_for_each(|index| {
                    self.resources.executor.interrupt.check()?;
                    self.ensure_index(index).map(drop)
                });
            });
            work()
        })
    }

    /// Builds the index on the table as this refresh leaves it.
    pub fn ensure_index(&self, Index { table, columns, order }: &Index) -> Result<IndexUse> {
        let (id, layout, _) = self.before(*table);
        let key = layout.project(columns);
        self.after(*table)?.ensure_index(&key, order)?;
        Ok(IndexUse { table: id, key: IndexKey::new(key.ids().to_vec(), order) })
    }

    pub fn into_edits(self) -> Vec<(ObjectId, Edit)> {
        let edits = self.helpers.into_iter().map(|Helper { id, mut earlier, edit, .. }| {
            earlier.extend(edit.into_inner().unwrap_or_default());
            (id, earlier)
        });
        edits.collect()
    }

    fn before(&self, table: TableRef) -> (ObjectId, &Layout, &Version) {
        match table {
            TableRef::Source(SourceId(place)) => {
                let source = &self.inputs.sources[place];
                (source.id, &source.layout, &source.before)
            }
            TableRef::State(StateId(place)) => {
                let helper = &self.helpers[place];
                (helper.id, &helper.layout, &helper.before)
            }
        }
    }

    fn after(&self, table: TableRef) -> Result<Arc<Version>> {
        Ok(match table {
            TableRef::Source(SourceId(place)) if self.rewound => {
                self.inputs.sources[place].before.clone()
            }
            TableRef::Source(SourceId(place)) => self.inputs.sources[place].current.clone(),
            TableRef::State(StateId(place)) => match &self.helpers[place] {
                Helper { before, edit, .. } if let Some(edit) = edit.get() => {
                    Arc::new(before.apply(edit)?)
                }
                untouched => untouched.before.clone(),
            },
        })
    }

    fn read(&self, rows: &Selection, layout: &Layout, weight: i64) -> Result<Vec<Weighted>> {
        self.meter.add(rows.rows());
        rows.read(layout, self.resources.chunk_rows, |batch| {
            self.resources.hold(&batch).map(|()| Weighted::uniform(batch, weight))
        })
    }
}

impl Helper<'_> {
    fn write(&self, edit: Edit) -> Result<()> {
        self.edit.set(edit).map_err(|_| Error::internal("a state was written twice"))
    }
}

impl Tables for RefreshTables<'_> {
    fn data_timestamps(&self) -> [Timestamp; 2] {
        let [last, this] = self.inputs.data_timestamps;
        [last, if self.rewound { last } else { this }]
    }

    fn rows_read(&self) -> u64 {
        self.meter.total()
    }

    fn changes(&self, SourceId(place): SourceId, columns: &[usize]) -> Result<Vec<Weighted>> {
        let SourceView { layout, changes, .. } = &self.inputs.sources[place];
        let layout = layout.project(columns);
        let mut rows = self.read(&changes.deleted, &layout, -1)?;
        rows.extend(self.read(&changes.inserted, &layout, 1)?);
        Ok(rows)
    }

    fn lookup(
        &self,
        table: TableRef,
        key: &[usize],
        sought: Sought,
        columns: &[usize],
    ) -> Result<Vec<Weighted>> {
        let (_, layout, version) = self.before(table);
        self.read(&version.search(&layout.project(key), sought)?, &layout.project(columns), 1)
    }

    fn reach(&self, index: &Index, reaches: &[Reach]) -> Result<Vec<Rank>> {
        let (_, layout, version) = self.before(index.table);
        version.reach(&layout.project(&index.columns), &index.order, reaches)
    }

    fn current(&self, table: TableRef) -> Result<Arc<dyn TableProvider>> {
        let scan = TableScan::new(self.after(table)?, self.before(table).1.clone());
        let scan = scan.metered(self.meter.clone());
        Ok(Arc::new(if self.has_steps { scan.caching(Caching::Keep) } else { scan }))
    }

    fn update(&self, StateId(place): StateId, change: &[Weighted]) -> Result<()> {
        let helper = &self.helpers[place];
        helper.write(self.store.merge(&helper.before, &helper.layout, &helper.state.key, change)?)
    }

    fn fill(&self, StateId(place): StateId, plan: LogicalPlan) -> Result<()> {
        let helper = &self.helpers[place];
        let key = if self.resources.has_room_for_indexes() { &helper.state.key[..] } else { &[] };
        let new_writer = || self.store.writer(&helper.layout).indexing(key);
        helper.write(self.resources.executor.run_anywhere(plan, new_writer)?.finish()?)
    }
}
