//! From a dynamic table's SQL text to its sources, its columns and its refresh program.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::catalog::TableProvider;
use freshet_base::{
    Code, Error, Name, ObjectId, ObjectKind, ObjectName, QualifiedName, RefreshMode, Result,
    Timestamp,
};
use freshet_catalog::{DynamicTable, Object, Objects, Resolver};
use freshet_delta::{Program, SourceId, source_table};
use freshet_dialect::{
    Binder, BoundQuery, Context, Dependence, Environment, Purpose, SqlFunction, SqlView, Table,
};
use freshet_storage::layout_of;
use freshet_syntax::parse_query;
use freshet_types::{Column, KeyHash};

use crate::mode::Eligibility;
use crate::{find_function, find_view, sql_functions, sql_view};

/// The objects at a run's data timestamp, with what the run has since done to its own tables.
pub struct RunObjects {
    pub at_start: Arc<Objects>,
    pub altered: HashMap<ObjectId, Arc<Object>>,
}

impl RunObjects {
    pub fn new(at_start: Arc<Objects>) -> Self {
        Self { at_start, altered: HashMap::new() }
    }

    fn source(&self, resolver: &Resolver, name: &ObjectName) -> Result<Source> {
        let object = resolver.resolve(ObjectKind::Table, name)?;
        object.expect(ObjectKind::Table)?;
        let name = self.at_start.qualified_name(&object)?;
        Ok(Source { name, object: self.altered.get(&object.id).cloned().unwrap_or(object) })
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

/// Holds for as long as each source keeps its identity and its columns, and each view and function
/// its definition.
#[derive(Debug)]
pub struct Compiled {
    /// In the order of their [`SourceId`]s.
    pub sources: Vec<Source>,
    inlined: Vec<Source>,
    pub columns: Vec<Column>,
    /// `None` for a FULL table, which is bound anew for each refresh.
    pub program: Option<Program>,
    pub signature: String,
    pub reads_clock: bool,
}

impl Compiled {
    pub fn new(objects: &RunObjects, table: &Object) -> Result<Self> {
        let Bound { sources, inlined, query } = bind_to_placeholders(objects, table)?;
        // CREATE has checked this, but a view or a function may have been replaced since.
        let full = table.as_dynamic_table()?.mode == RefreshMode::Full;
        let program =
            (!full).then(|| Eligibility::of(objects, table, &query)?.into_program()).transpose()?;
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
        // A view that is replaced gets a new id, but a function is changed in place.
        parts.extend(
            inlined
                .iter()
                .map(|Source { object, .. }| format!("{} {:?}", object.id.0, object.overloads())),
        );
        Ok(Self {
            sources,
            inlined,
            signature: format!("{:032x}", KeyHash::of_bytes(parts.join("\n").as_bytes()).0),
            reads_clock: query.dependences.iter().any(|(_, on)| *on == Dependence::Clock),
            columns: query.columns,
            program,
        })
    }

    pub fn still_holds(&self, objects: &RunObjects, table: &Object) -> bool {
        let Ok(resolver) = Resolver::for_owner_of(&objects.at_start, table) else { return false };
        let unchanged = |Source { name, object: then }: &Source| {
            resolver.resolve(then.kind(), &name.into()).is_ok_and(|now| Arc::ptr_eq(&now, then))
        };
        self.inlined.iter().all(unchanged)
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

type Provide<'a> = &'a dyn Fn(SourceId, &Object) -> Result<Arc<dyn TableProvider>>;

/// Binds the query of `table` as its owner would at time `now`.
pub fn bind(
    objects: &RunObjects,
    table: &Object,
    now: Timestamp,
    purpose: Purpose,
    provide: Provide,
) -> Result<Bound> {
    let DynamicTable { query, declared_columns, namespace, warehouse, time_zone, .. } =
        table.as_dynamic_table()?;
    let mut resolver = Resolver::for_owner_of(&objects.at_start, table)?;
    resolver.namespace = namespace.clone().unwrap_or(resolver.namespace);
    let context = Context {
        purpose,
        now,
        time_zone: *time_zone,
        account: objects.at_start.require(resolver.principal.account)?.name.clone(),
        user: Name::exact("SYSTEM"),
        database: resolver.namespace.database.clone(),
        schema: resolver.namespace.schema.clone(),
        warehouse: Some(warehouse.clone()),
        role: table.owner.clone(),
        ..Context::default()
    };
    let declared: Vec<_> =
        declared_columns.iter().map(|column| (column.name.clone(), column.sql_type)).collect();
    let mut finder =
        SourceFinder { objects, resolver, provide, found: Vec::new(), inlined: Vec::new() };
    let bound =
        Binder::new(&mut finder, &context).bind_definition(&*parse_query(query)?, &declared)?;
    if finder.found.is_empty() {
        return Err(Error::compilation(
            Code::INVALID_PIPELINE,
            "Dynamic Tables must have at least one base table.",
        ));
    }
    Ok(Bound { sources: finder.found, inlined: finder.inlined, query: bound })
}

struct SourceFinder<'a> {
    objects: &'a RunObjects,
    resolver: Resolver,
    provide: Provide<'a>,
    found: Vec<Source>,
    inlined: Vec<Source>,
}

impl SourceFinder<'_> {
    fn inline<T>(
        &mut self,
        object: Arc<Object>,
        read: fn(&Objects, &Object) -> Result<T>,
    ) -> Result<T> {
        let objects = &self.resolver.objects;
        self.inlined
            .push(Source { name: objects.qualified_name(&object)?, object: object.clone() });
        read(objects, &object)
    }
}

impl Environment for SourceFinder<'_> {
    fn view(&mut self, name: &ObjectName) -> Result<Option<SqlView>> {
        find_view(&self.resolver, name).map(|view| self.inline(view, sql_view)).transpose()
    }

    fn functions(&mut self, name: &ObjectName) -> Result<Vec<SqlFunction>> {
        let function = find_function(&self.resolver, name);
        function.map_or(Ok(Vec::new()), |function| self.inline(function, sql_functions))
    }

    fn table(&mut self, name: &ObjectName) -> Result<Table> {
        let source = self.objects.source(&self.resolver, name)?;
        let known = self.found.iter().position(|other| other.object.id == source.object.id);
        let table = Table {
            name: (&source.name).into(),
            columns: source.object.columns().iter().map(|column| column.to_column()).collect(),
            provider: (self.provide)(SourceId(known.unwrap_or(self.found.len())), &source.object)?,
        };
        self.found.extend(known.is_none().then_some(source));
        Ok(table)
    }
}
