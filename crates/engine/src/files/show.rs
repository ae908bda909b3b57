//! SHOW STAGES and SHOW FILE FORMATS.

use freshet_base::{ObjectKind, ObjectName, Result};
use freshet_catalog::{Definition, FileDefinition, Object};
use freshet_dialect::like_matches;
use freshet_load::FileFormat;

use super::stage::as_stage;
use crate::QueryResult;
use crate::environment::View;
use crate::result::Report;

/// In `schema`, or else in the narrowest container that is current.
pub fn show(
    view: &View,
    kind: ObjectKind,
    like: Option<&str>,
    schema: Option<&ObjectName>,
) -> Result<QueryResult> {
    let (resolver, mut shown) = (&view.resolver, Vec::new());
    let current = |kind, name: &Option<_>| name.clone().map(|name| (kind, ObjectName::from(name)));
    let scope = schema.map(|name| (ObjectKind::Schema, name.clone()));
    let scope = scope
        .or(current(ObjectKind::Schema, &resolver.namespace.schema))
        .or(current(ObjectKind::Database, &resolver.namespace.database));
    let scope = scope.map(|(kind, name)| resolver.resolve(kind, &name)).transpose()?;
    let scope = scope.map_or(resolver.principal.account, |container| container.id);
    for object in resolver.objects.of_kind(kind) {
        if resolver.objects.is_inside(object, scope)
            && resolver.sees(object)
            && like.map_or(Ok(true), |pattern| like_matches(object.name.as_str(), pattern))?
        {
            shown.push((resolver.objects.qualified_name(object)?, &**object));
        }
    }
    shown.sort_by(|a, b| a.0.cmp(&b.0));

    let mut report = Report::on(&shown)
        .time("created_on", |(_, object)| Some(object.created_at))
        .text("name", |(name, _)| Some(name.name.as_str()))
        .text("database_name", |(name, _)| Some(name.database.as_str()))
        .text("schema_name", |(name, _)| Some(name.schema.as_str()));
    if kind == ObjectKind::Stage {
        report =
            report.text("url", |(_, it)| Some(as_stage(it).ok()?.url.as_deref().unwrap_or("")));
    }
    report
        .text("type", |(_, object)| type_of(object))
        .text("owner", |(_, object)| Some(object.owner.as_str()))
        .text("comment", |(_, object)| Some(object.comment.as_deref().unwrap_or_default()))
        .finish()
}

fn type_of(object: &Object) -> Option<String> {
    let Definition::Files(definition) = &object.definition else { return None };
    Some(match definition {
        FileDefinition::Stage(stage) if stage.url.is_some() => "EXTERNAL".into(),
        FileDefinition::Stage(_) => "INTERNAL".into(),
        FileDefinition::FileFormat(options) => FileFormat::new(options).ok()?.file_type.to_string(),
    })
}
