//! The reports on columns and keys, and Snowflake's several names for each type.

use std::collections::HashMap;

use freshet_base::{ColumnId, ObjectId, Result};
use freshet_catalog::{Key, KeyKind, Object, Resolver};
use freshet_types::SqlType;
use serde_json::json;

use super::Y_N;
use super::entry::{ColumnEntry, Entry};
use crate::QueryResult;
use crate::result::Report;

/// The name without a length or a precision.
pub fn type_family(sql_type: SqlType) -> &'static str {
    match sql_type {
        SqlType::Boolean => "BOOLEAN",
        SqlType::Integer | SqlType::Number { .. } => "NUMBER",
        SqlType::Float => "FLOAT",
        SqlType::Null | SqlType::Varchar { .. } => "VARCHAR",
        SqlType::Binary { .. } => "BINARY",
        SqlType::Date => "DATE",
        SqlType::Time { .. } => "TIME",
        SqlType::Timestamp { kind, .. } => kind.name(),
        SqlType::Variant => "VARIANT",
        SqlType::Object => "OBJECT",
        SqlType::Array => "ARRAY",
    }
}

pub fn internal_name(sql_type: SqlType) -> &'static str {
    match sql_type {
        SqlType::Integer | SqlType::Number { .. } => "FIXED",
        SqlType::Float => "REAL",
        SqlType::Varchar { .. } => "TEXT",
        other => type_family(other),
    }
}

/// Snowflake shows an INT as the NUMBER that it is there.
pub fn as_shown(sql_type: SqlType) -> SqlType {
    if sql_type == SqlType::Integer {
        SqlType::Number { precision: 38, scale: 0 }
    } else {
        sql_type
    }
}

pub fn describe(resolver: &Resolver, columns: &[ColumnEntry]) -> Result<QueryResult> {
    Report::on(columns)
        .text("name", |it| Some(it.column.name.as_str()))
        .text("type", |it| Some(as_shown(it.column.sql_type)))
        .same("kind", "COLUMN")
        .flag("null?", Y_N, |it| !it.column.not_null)
        .text("default", |it| it.default().or(it.identity()))
        .flag("primary key", Y_N, |it| it.is_in(&KeyKind::Primary))
        .flag("unique key", Y_N, |it| it.is_in(&KeyKind::Unique))
        .empty("check")
        .empty("expression")
        .text("comment", |it| it.column.comment.as_ref())
        .text("policy name", |it| {
            resolver
                .name_of(
                    resolver
                        .objects
                        .get(it.column.mask.as_ref()?.policy)
                        .filter(|it| resolver.sees(it))?,
                )
                .ok()
        })
        .empty("privacy domain")
        .finish()
}

pub fn show(columns: &[ColumnEntry]) -> Result<QueryResult> {
    let data_type = |it: &ColumnEntry| {
        let mut fields = match as_shown(it.column.sql_type) {
            SqlType::Number { precision, scale } => json!({"precision": precision, "scale": scale}),
            SqlType::Varchar { length } | SqlType::Binary { length } => json!({"length": length}),
            SqlType::Time { precision } | SqlType::Timestamp { precision, .. } => {
                json!({"precision": 0, "scale": precision})
            }
            _ => json!({}),
        };
        fields["type"] = internal_name(it.column.sql_type).into();
        fields["nullable"] = (!it.column.not_null).into();
        Some(fields)
    };
    Report::on(columns)
        .text("table_name", |it| Some(it.table.name()))
        .text("schema_name", |it| it.table.schema)
        .text("column_name", |it| Some(it.column.name.as_str()))
        .text("data_type", data_type)
        .flag("null?", ["NOT_NULL", "true"], |it| it.column.not_null)
        .text("default", |it| Some(it.default().unwrap_or_default()))
        .same("kind", "COLUMN")
        .same("expression", "")
        .text("comment", |it| Some(it.column.comment.as_deref().unwrap_or_default()))
        .text("database_name", |it| it.table.database)
        .text("autoincrement", |it| Some(it.identity().unwrap_or_default()))
        .finish()
}

/// One column of a key.
struct KeyColumn<'a> {
    table: &'a Entry<'a>,
    key: &'a Key,
    place: usize,
}

impl<'a> KeyColumn<'a> {
    fn name(&self) -> Option<&'a str> {
        name_of(self.table.object, self.key.columns[self.place])
    }
}

fn name_of(table: &Object, id: ColumnId) -> Option<&str> {
    table.columns().iter().find(|column| column.id == id).map(|column| column.name.as_str())
}

fn key_columns<'a>(
    tables: &'a [Entry<'a>],
    derived: &'a HashMap<ObjectId, Key>,
) -> impl Iterator<Item = KeyColumn<'a>> {
    let keys = tables.iter().flat_map(|table| {
        table.object.keys().iter().chain(derived.get(&table.object.id)).map(move |key| (table, key))
    });
    keys.flat_map(|(table, key)| {
        (0..key.columns.len()).map(move |place| KeyColumn { table, key, place })
    })
}

/// `derived` are the keys that dynamic tables have from their queries.
pub fn keys(
    tables: &[Entry],
    kind: &KeyKind,
    derived: &HashMap<ObjectId, Key>,
) -> Result<QueryResult> {
    Report::on(&Vec::from_iter(key_columns(tables, derived).filter(|it| it.key.kind == *kind)))
        .time("created_on", |it| Some(it.table.object.created_at))
        .text("database_name", |it| it.table.database)
        .text("schema_name", |it| it.table.schema)
        .text("table_name", |it| Some(it.table.name()))
        .text("column_name", KeyColumn::name)
        .count("key_sequence", |it| Some(it.place as u64 + 1))
        .text("constraint_name", |it| Some(it.key.name.as_str()))
        .text("rely", |it| Some(it.key.rely))
        .empty("comment")
        .finish()
}

/// A key whose table or column has been dropped is left out.
pub fn foreign_keys(resolver: &Resolver, tables: &[Entry]) -> Result<QueryResult> {
    let none = HashMap::new();
    let referring = key_columns(tables, &none).filter_map(|it| {
        let KeyKind::Foreign { table, columns } = &it.key.kind else { return None };
        let parent = resolver.objects.get(*table).filter(|it| resolver.sees(it))?;
        Some((resolver.name_of(parent).ok()?, name_of(parent, columns[it.place])?, it))
    });
    Report::on(&Vec::from_iter(referring))
        .time("created_on", |(.., it)| Some(it.table.object.created_at))
        .text("pk_database_name", |(parent, ..)| Some(parent.database.as_str()))
        .text("pk_schema_name", |(parent, ..)| Some(parent.schema.as_str()))
        .text("pk_table_name", |(parent, ..)| Some(parent.name.as_str()))
        .text("pk_column_name", |(_, column, _)| Some(column))
        .text("fk_database_name", |(.., it)| it.table.database)
        .text("fk_schema_name", |(.., it)| it.table.schema)
        .text("fk_table_name", |(.., it)| Some(it.table.name()))
        .text("fk_column_name", |(.., it)| it.name())
        .count("key_sequence", |(.., it)| Some(it.place as u64 + 1))
        .same("update_rule", "NO ACTION")
        .same("delete_rule", "NO ACTION")
        .text("fk_name", |(.., it)| Some(it.key.name.as_str()))
        .text("rely", |(.., it)| Some(it.key.rely))
        .finish()
}
