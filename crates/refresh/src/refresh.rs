//! One table's refresh, up to its commit.

use std::sync::Arc;

use freshet_base::{Code, ColumnId, Error, ErrorKind, ObjectId, ObjectKind, Result, Timestamp};
use freshet_catalog::{
    Contents, Definition, IndexUse, Object, Outcome, RefreshRecord, RefreshStatistics, Resolver,
    TableColumn,
};
use freshet_delta::{Program, Resources, Table, Tables, Work};
use freshet_dialect::Purpose;
use freshet_storage::{Edit, Layout, MergeKey, Store, Transaction, Version, layout_of};

use crate::Refresher;
use crate::compile::{Compiled, RunObjects, bind};
use crate::decide::Decision;
use crate::inputs::{Inputs, SourceView};
use crate::workspace::Workspace;

pub struct Refresh<'a> {
    pub refresher: &'a Refresher,
    pub objects: &'a RunObjects,
    pub table: &'a Arc<Object>,
    /// The dynamic tables that the run has refreshed for it.
    pub upstream: &'a [ObjectId],
    /// `None` before the first refresh.
    pub contents: Option<&'a Contents>,
}

/// A refresh that only needs committing.
pub struct Prepared {
    pub transaction: Transaction,
    pub contents: Contents,
    /// The table's object, if the refresh initializes it or changes its columns.
    pub altered: Option<Arc<Object>>,
    /// Of each operator, in an incremental step.
    pub work: Vec<Work>,
}

impl Refresh<'_> {
    /// Fills in `record` on the way, so that it names the action even if that fails.
    pub fn prepare(&self, record: &mut RefreshRecord) -> Result<Prepared> {
        let mode = self.table.as_dynamic_table()?.mode;
        let compiled = self.refresher.compile(self.objects, self.table).map_err(|error| {
            if error.is_missing_object() {
                Error::new(Code::INPUT_MISSING, error.message())
            } else {
                error
            }
        })?;
        let compilation = self.store().catalog().clock().now().since(record.started_at);
        let mut inputs = self.inputs(compiled, record.data_timestamp)?;

        let mut decision = inputs.decide(self.refresher, mode, self.contents)?;
        if decision != Decision::NoData {
            self.require_warehouse()?;
        }
        let (prepared, statistics) = loop {
            record.action = decision.action(mode);
            let outcome = match &decision {
                Decision::NoData => Ok((self.unchanged(&inputs), RefreshStatistics::default())),
                Decision::Incremental => self.refresher.crews.run(|| self.advance(&inputs)),
                Decision::Build => self.build(&inputs, &decision),
                Decision::Reinitialize { reason } | Decision::Overwrite { reason } => {
                    record.reinit_reason = Some(reason.clone());
                    self.build(&inputs, &decision)
                }
            };
            match outcome {
                Err(error) if decision == Decision::Incremental => decision = way_around(error)?,
                outcome => break outcome?,
            }
        };
        record.outcome = Outcome::Succeeded(RefreshStatistics { compilation, ..statistics });
        Ok(prepared)
    }

    fn store(&self) -> &Store {
        &self.refresher.store
    }

    fn inputs(&self, compiled: Arc<Compiled>, data_timestamp: Timestamp) -> Result<Inputs> {
        // The run has brought each upstream table to the data timestamp, and holds it there.
        let after_upstream = self.store().snapshot().at;
        let mut sources = Vec::new();
        for source in compiled.sources.iter().map(|source| &source.object) {
            if source.kind() == ObjectKind::DynamicTable && !self.upstream.contains(&source.id) {
                let message = format!("{} became a source during the refresh.", source.name);
                return Err(Error::new(Code::CONFLICT, message));
            }
            let to =
                if source.kind() == ObjectKind::Table { data_timestamp } else { after_upstream };
            sources.push(SourceView::new(self.store(), source, self.contents, to)?);
        }
        let last = self.contents.map_or(data_timestamp, |contents| contents.data_timestamp);
        Ok(Inputs { compiled, sources, data_timestamps: [last, data_timestamp] })
    }

    fn require_warehouse(&self) -> Result<()> {
        let resolver = Resolver::for_owner_of(&self.objects.at_start, self.table)?;
        let name = self.table.as_dynamic_table()?.warehouse.clone();
        let warehouse = resolver.resolve(ObjectKind::Warehouse, &name.into());
        warehouse.map(drop).map_err(|error| Error::new(Code::WAREHOUSE_MISSING, error.message()))
    }

    fn new_helpers(&self, program: &Program) -> Vec<ObjectId> {
        program.states().iter().map(|_| self.store().catalog().new_object_id()).collect()
    }

    /// The refresh that only moves the data timestamp. The others add to it.
    fn unchanged(&self, inputs: &Inputs) -> Prepared {
        let contents = Contents {
            data_timestamp: inputs.data_timestamps[1],
            frontier: inputs.sources.iter().map(|source| (source.id, source.to)).collect(),
            signature: inputs.compiled.signature.clone(),
            helpers: self.contents.map(|contents| contents.helpers.clone()).unwrap_or_default(),
            suspect: false,
            bare: self.contents.is_some_and(|contents| contents.bare),
        };
        Prepared { transaction: Transaction::default(), contents, altered: None, work: Vec::new() }
    }

    fn advance(&self, inputs: &Inputs) -> Result<(Prepared, RefreshStatistics)> {
        let program =
            inputs.compiled.program.as_ref().ok_or_else(|| Error::internal("no program"))?;
        let (store, mut prepared) = (self.store(), self.unchanged(inputs));
        let (before, layout) = (store.latest(self.table.id)?, layout_of(self.table.columns()));
        let was_bare = std::mem::take(&mut prepared.contents.bare);
        if was_bare {
            prepared.contents.helpers = self.new_helpers(program);
        }
        let resources = Resources::new(&self.refresher.executor, store.sizes().chunk_rows);
        let mut workspace = Workspace::new(store, &resources, inputs, &prepared.contents.helpers)?;
        if was_bare {
            workspace.catch_up(program)?;
        }
        let change;
        (change, prepared.work) = program.advance(&workspace, &resources)?;

        let derived = program.derived_key();
        let key =
            MergeKey { keeps_row_ids: derived.is_some(), columns: &target_key(program, &layout) };
        let edit = store.merge(&before, &layout, key, change.chunks())?;
        let (statistics, indexes) =
            self.stage(workspace, Some(program), &layout, &before, edit, &mut prepared)?;
        prepared
            .transaction
            .catalog
            .index_uses
            .extend(was_bare.then_some((self.table.id, indexes)));
        Ok((prepared, statistics))
    }

    fn build(&self, inputs: &Inputs, decision: &Decision) -> Result<(Prepared, RefreshStatistics)> {
        let (store, program, mut prepared) =
            (self.store(), inputs.compiled.program.as_ref(), self.unchanged(inputs));
        for &helper in &prepared.contents.helpers {
            let edit = store.latest(helper)?.delete_all();
            prepared.transaction.write_helper(self.table.id, helper, edit);
        }
        // States that are filled later must agree with the rows that are written now.
        let bare = matches!(decision, Decision::Overwrite { .. })
            && program.is_some_and(Program::is_repeatable);
        let equipped = program.filter(|_| !bare);
        prepared.contents.bare = bare;
        prepared.contents.helpers = equipped.map(|it| self.new_helpers(it)).unwrap_or_default();
        prepared.altered = self.with_columns_of(&inputs.compiled)?;
        let layout = layout_of(prepared.altered.as_ref().unwrap_or(self.table).columns());

        let resources = Resources::new(&self.refresher.executor, store.sizes().chunk_rows);
        let workspace = Workspace::new(store, &resources, inputs, &prepared.contents.helpers)?;
        let plan = match program {
            Some(program) if bare => program.query(&workspace, &resources)?,
            Some(program) => program.build(&workspace, &resources)?,
            None => {
                let provide = |source, _: &Object| workspace.current(Table::Source(source));
                let now = prepared.contents.data_timestamp;
                bind(self.objects, self.table, now, Purpose::Refresh, &provide)?.query.plan
            }
        };
        let before = store.latest(self.table.id)?;
        let mut edit = before.delete_all();
        edit.extend(self.refresher.executor.run(plan, || store.writer(&layout))?.finish()?);
        let (statistics, indexes) =
            self.stage(workspace, equipped, &layout, &before, edit, &mut prepared)?;
        prepared.transaction.catalog.index_uses.push((self.table.id, indexes));
        Ok((prepared, statistics))
    }

    /// Adds the edits of the table and its helpers to `prepared`. First it builds the indexes that
    /// the next refresh will use, so that a large change pays for its own.
    fn stage(
        &self,
        workspace: Workspace,
        program: Option<&Program>,
        layout: &Layout,
        before: &Version,
        edit: Edit,
        prepared: &mut Prepared,
    ) -> Result<(RefreshStatistics, Vec<IndexUse>)> {
        let after = before.apply(&edit)?;
        let mut indexes = Vec::new();
        if let Some(program) = program {
            for (table, key) in program.indexes() {
                indexes.push(workspace.ensure_index(table, key)?);
            }
            let key = layout.project(&target_key(program, layout));
            after.ensure_index(&key)?;
            indexes.push(IndexUse { table: self.table.id, columns: key.ids().to_vec() });
        }
        let statistics = RefreshStatistics {
            inserted_rows: edit.added_rows(),
            deleted_rows: edit.deleted_rows(),
            read_rows: workspace.rows_read(),
            added_segments: edit.added_segments() as u64,
            removed_segments: (before.segments() + edit.added_segments() - after.segments()) as u64,
            ..RefreshStatistics::default()
        };
        prepared.transaction.write(self.table.id, edit);
        for (helper, edit) in workspace.into_edits() {
            prepared.transaction.write_helper(self.table.id, helper, edit);
        }
        Ok((statistics, indexes))
    }

    /// The table as it is after a build, unless that is how it is already. Changed columns get new
    /// ids, which tells the table's readers to rebuild too.
    fn with_columns_of(&self, compiled: &Compiled) -> Result<Option<Arc<Object>>> {
        let mut definition = self.table.as_dynamic_table()?.clone();
        let first_id =
            definition.columns.last().map_or(ColumnId::nth(0), |last| ColumnId(last.id.0 + 1));
        let mut columns = TableColumn::numbered(&compiled.columns, first_id)?;
        if !columns
            .iter()
            .map(TableColumn::to_column)
            .eq(definition.columns.iter().map(TableColumn::to_column))
        {
            for column in &mut columns {
                let old = definition.columns.iter().find(|old| old.name == column.name);
                column.comment = old.and_then(|old| old.comment.clone());
            }
            definition.columns = columns;
        } else if definition.initialized {
            return Ok(None);
        }
        definition.initialized = true;
        let definition = Definition::DynamicTable(definition);
        Ok(Some(Arc::new(Object { definition, ..Object::clone(self.table) })))
    }
}

/// The columns by which the table's rows are found: its derived key, or else all of them.
fn target_key(program: &Program, layout: &Layout) -> Vec<usize> {
    program.derived_key().unwrap_or_else(|| (0..layout.ids().len()).collect())
}

/// A rebuild, for the failures of an incremental refresh that a rebuild does not share.
fn way_around(error: Error) -> Result<Decision> {
    let reason = match (error.kind(), error.code()) {
        (ErrorKind::Memory, _) => "The change does not fit in the memory budget.".to_owned(),
        (_, Code::OLD_ROW_FAILS) => {
            format!("The query fails on a row from before the change: {}", error.message())
        }
        _ => return Err(error),
    };
    Ok(Decision::Reinitialize { reason })
}
