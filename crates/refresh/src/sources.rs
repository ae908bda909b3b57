//! The names in a definition, as its refresh resolves them.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use freshet_base::{Code, Error, Information, Name, ObjectName, Result};
use freshet_catalog::{Object, Objects, Resolver};
use freshet_delta::SourceId;
use freshet_dialect::{BoundQuery, Context, Environment, Moment, SqlFunction, SqlView, Table};
use freshet_storage::{TableScan, layout_of};
use freshet_syntax::{RefreshDml, Travel};

use crate::compile::{RunObjects, Source};
use crate::custom::CustomInputs;
use crate::{Feed, Identity, find_function, find_view, sql_functions, sql_view};

pub type Provide<'a> = &'a dyn Fn(SourceId, &Object) -> Result<Arc<dyn TableProvider>>;

pub struct SourceFinder<'a> {
    objects: &'a RunObjects,
    resolver: Resolver,
    provide: Provide<'a>,
    pub found: Vec<Source>,
    pub inlined: Vec<Source>,
    pub custom: Option<Custom<'a>>,
}

/// Within REFRESH USING.
pub struct Custom<'a> {
    /// With the columns that it declares.
    pub table: Object,
    pub context: &'a Context,
    pub inputs: CustomInputs<'a>,
}

impl Custom<'_> {
    pub fn own_table(&self, finish: impl Fn(TableScan) -> TableScan) -> Table {
        let columns = self.table.columns();
        Table {
            name: Name::exact("SELF").into(),
            columns: columns.iter().map(|column| column.to_column()).collect(),
            provider: Arc::new(finish(TableScan::new(self.inputs.own.clone(), layout_of(columns)))),
        }
    }
}

impl<'a> SourceFinder<'a> {
    pub fn new(objects: &'a RunObjects, resolver: Resolver, provide: Provide<'a>) -> Self {
        Self { objects, resolver, provide, found: Vec::new(), inlined: Vec::new(), custom: None }
    }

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

    fn add(&mut self, source: Source) -> Result<SourceId> {
        let is_itself = |it: &Custom| {
            (it.table.parent, &it.table.name) == (source.object.parent, &source.object.name)
        };
        if self.custom.as_ref().is_some_and(is_itself) {
            return Err(Error::compilation(
                Code::INVALID_PIPELINE,
                "In REFRESH USING, the table itself is named SELF.",
            ));
        }
        let known = self.found.iter().position(|other| other.object.id == source.object.id);
        self.found.extend(known.is_none().then_some(source));
        Ok(SourceId(known.unwrap_or(self.found.len() - 1)))
    }
}

impl Environment for SourceFinder<'_> {
    fn view(&mut self, name: &ObjectName) -> Result<Option<SqlView>> {
        let view = find_view(&self.resolver, name)
            .filter(|_| self.custom.is_none() || !RefreshDml::is_self(name));
        view.map(|view| self.inline(view, sql_view)).transpose()
    }

    fn functions(&mut self, name: &ObjectName) -> Result<Vec<SqlFunction>> {
        let function = find_function(&self.resolver, name);
        function.map_or(Ok(Vec::new()), |function| self.inline(function, sql_functions))
    }

    fn table(&mut self, name: &ObjectName) -> Result<Table> {
        if let Some(custom) = self.custom.as_ref().filter(|_| RefreshDml::is_self(name)) {
            return Ok(custom.own_table(|scan| scan));
        }
        let source = self.objects.source(&self.resolver, name)?;
        let (name, object) = ((&source.name).into(), source.object.clone());
        let (id, columns) =
            (self.add(source)?, object.columns().iter().map(|it| it.to_column()).collect());
        Ok(Table { name, columns, provider: (self.provide)(id, &object)? })
    }

    fn travel(
        &mut self,
        name: &ObjectName,
        travel: Travel<Moment>,
    ) -> Result<(ObjectName, BoundQuery)> {
        let (custom, information) = match (&self.custom, travel) {
            _ if RefreshDml::is_self(name) => {
                return Err(Error::unsupported("AT, BEFORE and CHANGES on SELF"));
            }
            (Some(custom), Travel::Changes { information, from: None, to: None }) => {
                (custom, information)
            }
            (Some(_), _) => return Err(Error::unsupported("AT, BEFORE and END in REFRESH USING")),
            (None, _) => {
                return Err(Error::unsupported(
                    "AT, BEFORE and CHANGES in the query of a dynamic table or a stream",
                ));
            }
        };
        let feed = Feed::among(self.objects, self.resolver.clone(), custom.context, name)?;
        feed.check(information)?;
        let identity =
            if information == Information::Default { Identity::Key } else { Identity::RowId };
        let changes = feed.changes(identity, |table| (custom.inputs.span)(table, information))?;
        self.inlined.extend(feed.inlined);
        feed.sources.into_iter().try_for_each(|source| self.add(source).map(drop)).map(|()| changes)
    }
}
