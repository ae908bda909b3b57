//! From a dynamic table's SQL text to its sources, its columns and its refresh program.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use freshet_base::{
    Code, Error, Name, ObjectId, ObjectKind, QualifiedName, RefreshMode, Result, Timestamp,
};
use freshet_catalog::{DynamicTable, Input, Object, Objects, Resolver};
use freshet_delta::{Program, SourceId, source_table};
use freshet_dialect::{Binder, BoundQuery, Context, Dependence, Purpose, Read};
use freshet_storage::{TableScan, layout_of};
use freshet_syntax::{parse_query, parse_refresh_dml};
use freshet_types::{Column, KeyHash};

use crate::columns::{kept_wide, take_columns};
use crate::custom::CustomInputs;
use crate::inlined::is_secure_definition;
use crate::mode::Eligibility;
use crate::sources::{Custom, Lookup, Provide, SourceFinder};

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

    /// `source` as the run has left it.
    pub fn current(&self, source: Arc<Object>) -> Arc<Object> {
        self.upstream.get(&source.id).map_or(source, |reached| reached.object.clone())
    }
}

#[derive(Debug)]
pub struct Source {
    /// For messages and histories.
    pub name: QualifiedName,
    /// As the text that reads it knows it.
    pub path: QualifiedName,
    pub object: Arc<Object>,
    /// It is, or is reached through, a definition that the reader may not know.
    pub is_secret: bool,
    /// Its changes may be read. For a shared table that takes the consent of its provider.
    pub is_tracked: bool,
}

impl Source {
    pub fn require_tracked(&self) -> Result<()> {
        let message = || {
            format!(
                "Change tracking is not enabled on {}, which is shared. Its provider can SET CHANGE_TRACKING = TRUE.",
                self.name
            )
        };
        self.is_tracked
            .then_some(())
            .ok_or_else(|| Error::compilation(Code::INVALID_PIPELINE, message()))
    }
}

pub struct Bound {
    pub sources: Vec<Source>,
    /// The views, functions and policies that the query uses, directly or not.
    pub inlined: Vec<Source>,
    lookups: Vec<Lookup>,
    identity: String,
    pub query: BoundQuery,
}

impl Bound {
    /// Fails if a dynamic table is read on both sides of a boundary.
    pub fn inputs(&self) -> Result<Vec<Input>> {
        let input = |Source { name, path, object, .. }: &Source| {
            let is_read = |beyond_boundary| {
                self.query.reads.contains(&Read { table: path.into(), beyond_boundary })
            };
            if is_read(true) && is_read(false) && object.kind() == ObjectKind::DynamicTable {
                let message = format!(
                    "{name} is read both inside and outside DYNAMIC_TABLE_REFRESH_BOUNDARY. Choose one."
                );
                return Err(Error::compilation(Code::INVALID_PIPELINE, message));
            }
            Ok(Input { name: path.clone(), beyond_boundary: is_read(true) && !is_read(false) })
        };
        self.sources.iter().map(input).collect()
    }
}

/// Holds for as long as each name gives what it gave, each source keeps its columns and policies,
/// and the table itself and all that is inlined their definitions.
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
    lookups: Vec<Lookup>,
    identity: String,
    definition: DynamicTable,
}

impl Compiled {
    /// What the table's owner may know of an error of its query.
    pub fn disclose(&self, error: Error) -> Error {
        let hides_values =
            self.inlined.iter().any(|it| it.is_secret && is_secure_definition(&it.object));
        if hides_values { error.without_values() } else { error }
    }

    pub fn new(objects: &RunObjects, table: &Object) -> Result<Self> {
        let bound = bind_to_placeholders(objects, table)?;
        // CREATE has checked these, but a view or a function may have been replaced since.
        bound.inputs()?;
        let (Bound { sources, inlined, lookups, identity, query }, definition) =
            (bound, table.as_dynamic_table()?.clone());
        if definition.mode != RefreshMode::Full {
            sources.iter().try_for_each(Source::require_tracked)?;
        }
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
        let guarded =
            sources.iter().chain(&inlined).filter(|it| it.object.attachments().next().is_some());
        parts.extend(guarded.map(|it| {
            format!(
                "{identity} {:?}",
                Vec::from_iter(it.object.attachments().map(|it| &it.columns))
            )
        }));
        Ok(Self {
            lookups,
            identity,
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
        let unchanged = |then: &Source| {
            objects.at_start.get(then.object.id).is_some_and(|now| Arc::ptr_eq(now, &then.object))
        };
        let binds_alike = |[now, then]: [&DynamicTable; 2]| {
            (&now.query, &now.declared_columns, &now.columns, now.mode)
                == (&then.query, &then.declared_columns, &then.columns, then.mode)
        };
        table.as_dynamic_table().is_ok_and(|now| binds_alike([now, &self.definition]))
            && self.inlined.iter().all(unchanged)
            && self.identity == identity_of(objects, &resolver)
            && self.lookups.iter().all(|lookup| lookup.still_holds(&resolver))
            && self.sources.iter().all(|Source { object: then, .. }| {
                objects.at_start.get(then.id).map(|now| objects.current(now.clone())).is_some_and(
                    |now| {
                        (now.columns(), &now.row_policy, now.options.change_tracking)
                            == (then.columns(), &then.row_policy, then.options.change_tracking)
                    },
                )
            })
    }
}

/// All that a policy can learn of who is asking.
fn identity_of(objects: &RunObjects, resolver: &Resolver) -> String {
    format!("{:?} {} {:?}", objects.user, resolver.principal.role, resolver.rights.roles)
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
        roles: resolver.rights.roles.iter().cloned().collect(),
        ..Context::default()
    };
    let declared: Vec<_> =
        declared_columns.iter().map(|column| (column.name.clone(), column.sql_type)).collect();
    let identity = identity_of(objects, &resolver);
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
    Ok(Bound {
        sources: finder.found,
        inlined: finder.inlined,
        lookups: finder.lookups,
        identity,
        query: bound,
    })
}
