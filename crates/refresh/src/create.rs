//! CREATE DYNAMIC TABLE: checks the definition, chooses the mode and fills the table.

use std::sync::Arc;

use freshet_base::{ColumnId, Error, Initialize, ObjectId, ObjectKind, Result};
use freshet_catalog::{
    DeclaredColumn, Definition, DynamicTable, Object, ObjectChange, Objects, Resolver, TableColumn,
    Trigger,
};
use freshet_storage::Transaction;
use freshet_syntax::NewDynamicTable;
use freshet_types::TimeZone;

use crate::Refresher;
use crate::compile::{Bound, RunObjects, bind_to_placeholders};
use crate::mode::resolve_mode;
use crate::pipeline::check_pipeline;
use crate::run::Run;

impl Refresher {
    /// `new_object` gives the table its id, name and place. Nothing of it is committed unless all is.
    pub fn create(
        &self,
        session: &Resolver,
        written: &NewDynamicTable,
        time_zone: TimeZone,
        new_object: impl Fn(Definition) -> Object,
        replaced: Option<ObjectId>,
    ) -> Result<Arc<Object>> {
        session.resolve(ObjectKind::Warehouse, &written.warehouse.clone().into())?;
        let table = Arc::new(define(session, written, time_zone, |definition| {
            new_object(Definition::DynamicTable(definition.clone()))
        })?);
        let pipeline = |objects: &Arc<Objects>| {
            let graph = check_pipeline(objects, &table)?;
            let upstream = graph.upstream(table.id).to_vec();
            Ok((Arc::new(graph), upstream))
        };
        if written.initialize == Initialize::OnCreate {
            let mut run = Run::start(self, Trigger::Creation, pipeline)?;
            run.refresh_all()?;
            run.create(&table, replaced)?;
        } else {
            pipeline(&session.objects)?;
            self.compile(&RunObjects::new(session.objects.clone()), &table)?;
            let mut transaction = Transaction::default();
            transaction.catalog.objects.extend(replaced.map(ObjectChange::Drop));
            transaction.catalog.objects.push(ObjectChange::Create(table.clone()));
            self.store.commit(transaction)?;
        }
        Ok(table)
    }
}

fn define(
    session: &Resolver,
    written: &NewDynamicTable,
    time_zone: TimeZone,
    object: impl Fn(&DynamicTable) -> Object,
) -> Result<Object> {
    let declared = written
        .columns
        .iter()
        .map(|column| DeclaredColumn { name: column.name.clone(), sql_type: column.sql_type });
    let mut definition = DynamicTable {
        columns: Vec::new(),
        declared_columns: declared.collect(),
        query: written.query_text.clone(),
        namespace: None,
        inputs: Vec::new(),
        indirect: false,
        time_zone,
        suspended_at: None,
        target_lag: written.target_lag,
        warehouse: written.warehouse.clone(),
        configured_mode: written.refresh_mode,
        mode: written.refresh_mode,
        mode_reason: None,
        initialize: written.initialize,
        initialized: false,
    };
    // Unqualified names are in the table's own schema or, failing that, in the session's.
    let objects = RunObjects::new(session.objects.clone());
    let Bound { sources, inlined, query } = bind_to_placeholders(&objects, &object(&definition))
        .or_else(|error| {
            if !error.is_missing_object() {
                return Err(error);
            }
            definition.namespace = Some(session.namespace.clone());
            bind_to_placeholders(&objects, &object(&definition)).map_err(|_| error)
        })?;
    definition.columns = TableColumn::numbered(&query.columns, ColumnId::nth(0))?;
    for (column, written) in definition.columns.iter_mut().zip(&written.columns) {
        column.comment = written.comment.clone();
    }
    // A refresh sees no temporary object, so it would read the one that this hides.
    let hidden =
        |name| session.resolve(ObjectKind::Table, &name).is_ok_and(|seen| seen.session().is_some());
    if sources.iter().chain(&inlined).any(|source| hidden((&source.name).into())) {
        return Err(Error::unsupported("a temporary source of a dynamic table"));
    }
    definition.indirect = !inlined.is_empty();
    definition.inputs = sources.into_iter().map(|source| source.name).collect();
    (definition.mode, definition.mode_reason) =
        resolve_mode(&objects, &object(&definition), &query)?;
    Ok(object(&definition))
}
