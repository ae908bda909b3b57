//! TAG_REFERENCES.

use freshet_base::{Name, ObjectKind, Result};

use super::{Arguments, Monitor};
use crate::QueryResult;
use crate::environment::View;
use crate::result::Report;
use crate::statements::tags::{Tagged, domain_of};

pub const MONITOR: Monitor =
    Monitor { name: "TAG_REFERENCES", parameters: &["OBJECT_NAME", "OBJECT_DOMAIN"], read };

fn read(view: &View, arguments: &Arguments) -> Result<QueryResult> {
    let (resolver, name) = (&view.resolver, arguments.required_text("OBJECT_NAME")?);
    let tagged = Tagged::find(resolver, &name, &arguments.required_text("OBJECT_DOMAIN")?)?;
    let named = |(tag, value, level)| Ok((resolver.objects.qualified_name(tag)?, value, level));
    let tags =
        tagged.tags(resolver).into_iter().map(|(tag, value, level)| named((&**tag, value, level)));
    let container = |kind| {
        resolver
            .objects
            .containers(&tagged.object)
            .find(|it| it.kind() == kind)
            .map(|it| it.name.as_str())
    };
    Report::on(&tags.collect::<Result<Vec<_>>>()?)
        .text("TAG_DATABASE", |(tag, ..)| Some(tag.database.as_str()))
        .text("TAG_SCHEMA", |(tag, ..)| Some(tag.schema.as_str()))
        .text("TAG_NAME", |(tag, ..)| Some(tag.name.as_str()))
        .text("TAG_VALUE", |(_, value, _)| Some(value))
        .text("LEVEL", |(.., level)| Some(level))
        .text("OBJECT_DATABASE", |_| container(ObjectKind::Database))
        .text("OBJECT_SCHEMA", |_| container(ObjectKind::Schema))
        .same("OBJECT_NAME", tagged.object.name.as_str())
        .flag("DOMAIN", ["COLUMN", &domain_of(&tagged.object)], |_| tagged.column.is_some())
        .text("COLUMN_NAME", |_| tagged.column.as_ref().map(Name::as_str))
        .finish()
}
