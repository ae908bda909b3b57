//! The views of SNOWFLAKE.ACCOUNT_USAGE and FRESHET.COSTS, and EXPLAIN COST.

mod advice;
mod explain;
mod forecast;
mod metering;
mod model;
mod observed;
mod storage;

use std::time::Duration;

use freshet_base::{Code, Error, Name, ObjectId, ObjectKind, ObjectName, Prices, Result};
use freshet_catalog::{Namespace, Object, Resolver};
use freshet_cost::{Credits, Line, Service, Usage};

use crate::QueryResult;
use crate::engine::Services;
use crate::environment::View;
use crate::history::metrics::table_storage_metrics;
use crate::monitoring::{all_queries, all_refreshes};

type Read = fn(&View) -> Result<QueryResult>;

struct SystemSchema {
    database: &'static str,
    name: &'static str,
    views: &'static [(&'static str, Read)],
}

const SCHEMAS: [SystemSchema; 2] = [
    SystemSchema {
        database: "SNOWFLAKE",
        name: "ACCOUNT_USAGE",
        views: &[
            ("DATABASE_REPLICATION_USAGE_HISTORY", metering::replication),
            ("DYNAMIC_TABLE_REFRESH_HISTORY", all_refreshes),
            ("METERING_DAILY_HISTORY", metering::daily),
            ("METERING_HISTORY", metering::hourly),
            ("QUERY_HISTORY", all_queries),
            ("STORAGE_USAGE", metering::storage),
            ("TABLE_STORAGE_METRICS", table_storage_metrics),
            ("WAREHOUSE_METERING_HISTORY", metering::warehouses),
        ],
    },
    SystemSchema {
        database: "FRESHET",
        name: "COSTS",
        views: &[
            ("BY_DYNAMIC_TABLE", metering::by_dynamic_table),
            ("FORECAST", forecast::by_service),
            ("FORECAST_BY_DYNAMIC_TABLE", forecast::by_dynamic_table),
            ("NOTIFICATIONS", metering::notifications),
            ("RECOMMENDATIONS", advice::recommendations),
        ],
    },
];

/// With its full name. `None` outside the system's schemas, which a user's of the same name hides.
pub fn system_view(resolver: &Resolver, name: &ObjectName) -> Result<Option<(ObjectName, Read)>> {
    let Ok(name) = resolver.complete(ObjectKind::View, name) else { return Ok(None) };
    let holds = |schema: &&SystemSchema| {
        name.containers.iter().map(Name::as_str).eq([schema.database, schema.name])
    };
    let Some(schema) =
        SCHEMAS.iter().find(holds).filter(|_| resolver.container(ObjectKind::View, &name).is_err())
    else {
        return Ok(None);
    };
    if schema.database == "SNOWFLAKE" && !resolver.oversees() {
        return Err(Error::compilation(
            Code::NO_SUCH_OBJECT,
            "Schema 'SNOWFLAKE.ACCOUNT_USAGE' does not exist or not authorized.",
        ));
    }
    let found = schema.views.iter().find(|(view, _)| *view == name.name.as_str());
    found.map(|&(_, read)| Some((name.clone(), read))).ok_or_else(|| Error::unsupported(name))
}

/// What USE of one of the system's databases or schemas makes current.
pub fn system_namespace(
    resolver: &Resolver,
    kind: ObjectKind,
    name: &ObjectName,
) -> Option<Namespace> {
    let path = resolver.complete(kind, name).ok().filter(|_| kind.is_container())?.path();
    let is_named = |schema: &SystemSchema| {
        path.iter().zip([schema.database, schema.name]).all(|(part, it)| part.as_str() == it)
    };
    SCHEMAS
        .iter()
        .any(is_named)
        .then(|| Namespace { database: path.first().cloned(), schema: path.get(1).cloned() })
}

impl View<'_> {
    pub(crate) fn prices(&self) -> Prices {
        self.resolver.objects.account_settings(self.resolver.principal.account).prices
    }

    /// Whether the costs of `entity` are for this role to see. `None` stands for the whole account.
    fn shows_costs_of(&self, entity: Option<ObjectId>) -> bool {
        self.resolver.oversees()
            || entity
                .and_then(|id| self.resolver.objects.get(id))
                .is_some_and(|it| self.resolver.monitors(it))
    }

    /// The account's, up to the present.
    fn ledger(&self) -> Result<Vec<Line>> {
        self.session.services.warehouses.save()?;
        self.store.catalog().usage(self.resolver.principal.account)
    }

    fn ledger_with_storage(&self) -> Result<Vec<Line>> {
        self.session.services.measure_storage(Duration::ZERO).and_then(|()| self.ledger())
    }
}

impl Services {
    pub(crate) fn charge_serverless(&self, service: Service, object: &Object, compute: Credits) {
        let (entity, usage) = (
            self.store.catalog().objects().entity(object),
            Usage { compute, runs: 1, ..Usage::default() },
        );
        self.warehouses.update(|meter| meter.record(service, &entity, usage));
    }
}

/// Snowflake's word for it.
fn service_type(service: Service) -> &'static str {
    match service {
        Service::Warehouse | Service::CloudServices | Service::Part(_) => "WAREHOUSE_METERING",
        Service::Task => "SERVERLESS_TASK",
        Service::Pipe => "PIPE",
        Service::Lifecycle => "STORAGE_LIFECYCLE_POLICY_EXECUTION",
        Service::Replication => "REPLICATION",
        Service::Storage => "STORAGE",
    }
}
