//! From a dynamic table's SQL text to its sources, its columns and its refresh program.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use freshet_base::{
    Code, Error, Name, ObjectId, ObjectKind, ObjectName, QualifiedName, RefreshMode, Result,
    Timestamp,
};
use freshet_catalog::{DynamicTable, Input, Object, Objects, Resolver};
use freshet_delta::{Program, SourceId, source_table};
use freshet_dialect::{Binder, BoundQuery, Context, Dependence, Purpose, Read};
use freshet_storage::{TableScan, layout_of};
use freshet_syntax::{parse_query, parse_refresh_dml};
use freshet_types::{Column, KeyHash};

use crate::columns::{kept_wide, take_columns};
use crate::custom::CustomInputs;
use crate::mode::Eligibility;
use crate::sources::{Custom, Provide, SourceFinder};

/// The objects at a run's data timestamp, with the inputs that the run has since refreshed.
#[derive(Default)]
pub struct RunObjects {
    pub at_start: Arc<Objects>,
    pub upstream: HashMap<ObjectId, Reached>,
    /// On whose behalf, if not on the system's.
    pub user: Option<Name>,
}

/// A dynamic table at the data timestamp of a run.
#[derive(Clone, Debug)]
pub struct Reached {
    pub object: Arc<Object>,
    /// The version that has those contents.
    pub version: Timestamp,
    /// In a prediction: its own refresh has yet to happen, and will do work.
    pub may_change: bool,
}

impl RunObjects {
    pub fn new(at_start: Arc<Objects>) -> Self {
        Self { at_start, ..Self::default() }
    }

    pub fn source(&self, resolver: &Resolver, name: &ObjectName) -> Result<Source> {
        let object = resolver.resolve(ObjectKind::Table, name)?;
        object.expect(ObjectKind::Table)?;
        let name = self.at_start.qualified_name(&object)?;
        let object = self.upstream.get(&object.id).map_or(object, |reached| reached.object.clone());
        Ok(Source { name, object })
    }
}

#[derive(Debug)]
pub struct Source {
    pub name: QualifiedName,
    pub object: Arc<Object>,
}

pub struct Bound {
    pub sources: Vec<Source>,
    /// The views and functions that the query uses, directly or not.
    pub inlined: Vec<Source>,
    pub query: BoundQuery,
}

impl Bound {
    /// Fails if a dynamic table is read on both sides of a boundary.
    pub fn inputs(&self) -> Result<Vec<Input>> {
        let input = |Source { name, object }: &Source| {
            let is_read = |beyond_boundary| {
                self.query.reads.contains(&Read { table: name.into(), beyond_boundary })
            };
            if is_read(true) && is_read(false) && object.kind() == ObjectKind::DynamicTable {
                let message = format!(
                    "{name} is read both inside and outside DYNAMIC_TABLE_REFRESH_BOUNDARY. Choose one."
                );
                return Err(Error::compilation(Code::INVALID_PIPELINE, message));
            }
            Ok(Input { name: name.clone(), beyond_boundary: is_read(true) && !is_read(false) })
        };
        self.sources.iter().map(input).collect()
    }
}

/// Holds for as long as each source keeps its identity and its columns, and the table itself and
/// each view and function their definitions.
#[derive(Debug)]
pub struct Compiled {
    /// In the order of their [`SourceId`]s.
    pub sources: Vec<Source>,
    pub inlined: Vec<Source>,
    pub columns: Vec<Column>,
    /// `None` for a FULL or CUSTOM_INCREMENTAL table, which is bound anew for each refresh.
    pub program: Option<Program>,
    pub signature: String,
    pub reads_clock: bool,
    definition: DynamicTable,
}

impl Compiled {
    pub fn new(objects: &RunObjects, table: &Object) -> Result<Self> {
        let bound = bind_to_placeholders(objects, table)?;
        // CREATE has checked these, but a view or a function may have been replaced since.
        bound.inputs()?;
        let (Bound { sources, inlined, query }, definition) =
            (bound, table.as_dynamic_table()?.clone());
        let program = match definition.mode {
            RefreshMode::Full | RefreshMode::CustomIncremental => None,
            _ => Some(
                Eligibility::of(objects, table, &query)?
                    .into_program(Code::NO_LONGER_INCREMENTAL)?,
            ),
        };
        let describe = |column: &Column| format!("{} {}", column.name, column.sql_type);
        let mut parts: Vec<_> = query.columns.iter().map(describe).collect();
        match &program {
            // It covers just the columns that are read, so others come and go unnoticed.
            Some(program) => parts.push(program.signature()),
            None => {
                let columns = sources.iter().flat_map(|source| source.object.columns());
                parts
                    .extend(columns.map(|column| {
                        format!("{} {}", column.id.0, describe(&column.to_column()))
                    }));
            }
        }
        // A view that is replaced gets a new id, but a function is changed in place. A clone of
        // either counts as its original.
        parts.extend(inlined.iter().map(|Source { object, .. }| {
            format!("{} {:?}", object.clone_group.unwrap_or(object.id).0, object.overloads())
        }));
        Ok(Self {
            sources,
            inlined,
            signature: format!("{:032x}", KeyHash::of_bytes(parts.join("\n").as_bytes()).0),
            reads_clock: query.dependences.iter().any(|(_, on)| *on == Dependence::Clock),
            columns: query.columns,
            program,
            definition,
        })
    }

    pub fn still_holds(&self, objects: &RunObjects, table: &Object) -> bool {
        let Ok(resolver) = Resolver::for_owner_of(&objects.at_start, table) else { return false };
        let unchanged = |Source { name, object: then }: &Source| {
            resolver.resolve(then.kind(), &name.into()).is_ok_and(|now| Arc::ptr_eq(&now, then))
        };
        let binds_alike = |[now, then]: [&DynamicTable; 2]| {
            (&now.query, &now.declared_columns, &now.columns, now.mode)
                == (&then.query, &then.declared_columns, &then.columns, then.mode)
        };
        table.as_dynamic_table().is_ok_and(|now| binds_alike([now, &self.definition]))
            && self.inlined.iter().all(unchanged)
            && self.sources.iter().all(|Source { name, object: then }| {
                let now = objects.source(&resolver, &name.into());
                now.is_ok_and(|now| {
                    now.object.id == then.id && now.object.columns() == then.columns()
                })
            })
    }
}

pub fn bind_to_placeholders(objects: &RunObjects, table: &Object) -> Result<Bound> {
    bind(objects, table, Timestamp::default(), Purpose::Refresh, &placeholder)
}

pub fn placeholder(id: SourceId, source: &Object) -> Result<Arc<dyn TableProvider>> {
    Ok(source_table(id, layout_of(source.columns()).schema().clone()))
}

/// Binds the query of `table` as its owner would at time `now`.
pub fn bind(
    objects: &RunObjects,
    table: &Object,
    now: Timestamp,
    purpose: Purpose,
    provide: Provide,
) -> Result<Bound> {
    bind_with(objects, table, now, purpose, provide, CustomInputs::default())
}

pub fn bind_with(
    objects: &RunObjects,
    table: &Object,
    now: Timestamp,
    purpose: Purpose,
    provide: Provide,
    inputs: CustomInputs,
) -> Result<Bound> {
    let DynamicTable { query, columns, declared_columns, namespace, warehouse, time_zone, .. } =
        table.as_dynamic_table()?;
    let mut resolver = Resolver::for_owner_of(&objects.at_start, table)?;
    resolver.namespace = namespace.clone().unwrap_or(resolver.namespace);
    let context = Context {
        purpose,
        now,
        time_zone: *time_zone,
        account: objects.at_start.require(resolver.principal.account)?.name.clone(),
        user: objects.user.clone().unwrap_or_else(|| Name::exact("SYSTEM")),
        database: resolver.namespace.database.clone(),
        schema: resolver.namespace.schema.clone(),
        warehouse: Some(warehouse.clone()),
        role: table.owner.clone(),
        ..Context::default()
    };
    let declared: Vec<_> =
        declared_columns.iter().map(|column| (column.name.clone(), column.sql_type)).collect();
    let mut finder = SourceFinder::new(objects, resolver, provide);
    let bound = if table.as_dynamic_table()?.is_custom() {
        let typed = declared
            .into_iter()
            .filter_map(|(name, sql_type)| Some(Column { name, sql_type: sql_type? }));
        let mut table = table.clone();
        take_columns(&mut table, &Vec::from_iter(typed))?;
        let target = finder
            .custom
            .insert(Custom { table, context: &context, inputs })
            .own_table(TableScan::located);
        Binder::new(&mut finder, &context).bind_refresh_dml(&parse_refresh_dml(query)?, target)?
    } else {
        let query = parse_query(query)?;
        let bound = Binder::new(&mut finder, &context).bind_definition(&query, &declared)?;
        match kept_wide(columns, &bound.columns) {
            Some(wide) => {
                finder.inlined.clear();
                Binder::new(&mut finder, &context).bind_definition(&query, &wide)?
            }
            None => bound,
        }
    };
    if finder.found.is_empty() {
        return Err(Error::compilation(
            Code::INVALID_PIPELINE,
            "Dynamic Tables must have at least one base table.",
        ));
    }
    Ok(Bound { sources: finder.found, inlined: finder.inlined, query: bound })
}
