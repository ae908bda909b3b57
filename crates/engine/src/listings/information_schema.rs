//! The views that describe one database.

use freshet_base::{Error, ObjectKind, ObjectName, Result};
use freshet_types::SqlType;

use super::columns::as_shown;
use super::entry::{self, ColumnEntry, Entry, entries};
use super::{RELATIONS, type_family};
use crate::QueryResult;
use crate::environment::View;
use crate::result::Report;

const YES_NO: [&str; 2] = ["YES", "NO"];

/// `name` has all its parts.
pub fn read(view: &View, name: &ObjectName) -> Result<QueryResult> {
    let database =
        view.resolver.resolve(ObjectKind::Database, &name.containers[0].clone().into())?;
    let contents = view.resolver.contents_of(&database)?;
    let of = |kinds: &[ObjectKind]| entries(view, kinds, contents);
    match name.name.as_str() {
        "TABLES" => tables(view, &of(&RELATIONS)?),
        "COLUMNS" => columns(&entry::columns(&of(&RELATIONS)?)),
        "VIEWS" => views(&of(&[ObjectKind::View])?),
        "DATABASES" => {
            databases(&entries(view, &[ObjectKind::Database], view.resolver.principal.account)?)
        }
        "SCHEMATA" => schemata(&of(&[ObjectKind::Schema])?),
        other => Err(Error::unsupported(format!("INFORMATION_SCHEMA.{other}"))),
    }
}

fn relations<'a>(entries: &'a [Entry]) -> Report<'a, Entry<'a>> {
    Report::on(entries)
        .text("TABLE_CATALOG", |it| it.database)
        .text("TABLE_SCHEMA", |it| it.schema)
        .text("TABLE_NAME", |it| Some(it.name()))
        .text("TABLE_OWNER", Entry::owner)
}

fn tables(view: &View, entries: &[Entry]) -> Result<QueryResult> {
    relations(entries)
        .text("TABLE_TYPE", |it| {
            Some(match it.object.kind() {
                ObjectKind::View => "VIEW",
                _ if it.is_temporary() => "TEMPORARY TABLE",
                _ => "BASE TABLE",
            })
        })
        .flag("IS_TRANSIENT", YES_NO, Entry::is_transient)
        .text("CLUSTERING_KEY", Entry::cluster_by)
        .count("ROW_COUNT", Entry::rows)
        .count("BYTES", Entry::bytes)
        .count("RETENTION_TIME", |it| it.rows().and(it.retention_days()))
        .time("CREATED", |it| Some(it.object.created_at))
        .time("LAST_ALTERED", |it| view.store.catalog().last_altered(it.object.id).ok()?)
        .same("AUTO_CLUSTERING_ON", "NO")
        .text("COMMENT", Entry::comment)
        .flag("IS_TEMPORARY", YES_NO, Entry::is_temporary)
        .same("IS_ICEBERG", "NO")
        .flag("IS_DYNAMIC", YES_NO, |it| it.is(ObjectKind::DynamicTable))
        .finish()
}

fn views(entries: &[Entry]) -> Result<QueryResult> {
    relations(entries)
        .text("VIEW_DEFINITION", Entry::view_text)
        .same("CHECK_OPTION", "NONE")
        .same("IS_UPDATABLE", "NO")
        .same("INSERTABLE_INTO", "NO")
        .flag("IS_SECURE", YES_NO, |it| it.view().is_some_and(|view| view.secure))
        .time("CREATED", |it| Some(it.object.created_at))
        .text("COMMENT", Entry::comment)
        .finish()
}

fn databases(entries: &[Entry]) -> Result<QueryResult> {
    Report::on(entries)
        .text("DATABASE_NAME", |it| Some(it.name()))
        .text("DATABASE_OWNER", Entry::owner)
        .flag("IS_TRANSIENT", YES_NO, Entry::is_transient)
        .text("COMMENT", Entry::comment)
        .time("CREATED", |it| Some(it.object.created_at))
        .count("RETENTION_TIME", Entry::retention_days)
        .flag("TYPE", ["IMPORTED DATABASE", "STANDARD"], |it| it.object.as_import().is_some())
        .finish()
}

fn schemata(entries: &[Entry]) -> Result<QueryResult> {
    Report::on(entries)
        .text("CATALOG_NAME", |it| it.database)
        .text("SCHEMA_NAME", |it| Some(it.name()))
        .text("SCHEMA_OWNER", Entry::owner)
        .flag("IS_TRANSIENT", YES_NO, Entry::is_transient)
        .same("IS_MANAGED_ACCESS", "NO")
        .count("RETENTION_TIME", Entry::retention_days)
        .time("CREATED", |it| Some(it.object.created_at))
        .text("COMMENT", Entry::comment)
        .finish()
}

fn columns(entries: &[ColumnEntry]) -> Result<QueryResult> {
    let digits = |it: &ColumnEntry| match as_shown(it.column.sql_type) {
        SqlType::Number { precision, scale } => Some((u64::from(precision), u64::from(scale))),
        _ => None,
    };
    Report::on(entries)
        .text("TABLE_CATALOG", |it| it.table.database)
        .text("TABLE_SCHEMA", |it| it.table.schema)
        .text("TABLE_NAME", |it| Some(it.table.name()))
        .text("COLUMN_NAME", |it| Some(it.column.name.as_str()))
        .count("ORDINAL_POSITION", |it| Some(it.position))
        .text("COLUMN_DEFAULT", ColumnEntry::default)
        .flag("IS_NULLABLE", YES_NO, |it| !it.column.not_null)
        .text("DATA_TYPE", |it| {
            Some(if it.column.sql_type.is_text() {
                "TEXT"
            } else {
                type_family(it.column.sql_type)
            })
        })
        .count("CHARACTER_MAXIMUM_LENGTH", |it| match it.column.sql_type {
            SqlType::Varchar { length } | SqlType::Binary { length } => Some(length.into()),
            _ => None,
        })
        .count("NUMERIC_PRECISION", |it| Some(digits(it)?.0))
        .count("NUMERIC_PRECISION_RADIX", |it| digits(it).map(|_| 10))
        .count("NUMERIC_SCALE", |it| Some(digits(it)?.1))
        .count("DATETIME_PRECISION", |it| match it.column.sql_type {
            SqlType::Time { precision } | SqlType::Timestamp { precision, .. } => {
                Some(precision.into())
            }
            _ => None,
        })
        .empty("COLLATION_NAME")
        .flag("IS_IDENTITY", YES_NO, |it| it.progression().is_some())
        .text("IDENTITY_START", |it| Some(it.progression()?.start))
        .text("IDENTITY_INCREMENT", |it| Some(it.progression()?.increment))
        .text("IDENTITY_GENERATION", |it| it.progression().map(|_| "BY DEFAULT"))
        .text("IDENTITY_CYCLE", |it| it.progression().map(|_| "NO"))
        .text("IDENTITY_ORDERED", |it| it.progression().map(|_| "YES"))
        .empty("DATA_TYPE_ALIAS")
        .text("COMMENT", |it| it.column.comment.as_ref())
        .finish()
}
