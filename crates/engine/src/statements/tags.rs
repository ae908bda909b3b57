//! Tags on objects and on columns.

use std::sync::Arc;

use freshet_base::{Code, Error, Name, ObjectKind, Result};
use freshet_catalog::{Definition, Object, Resolver, TableColumn, Tags};
use freshet_syntax::{TagSetting, parse_name};

use crate::Session;

const MAX_VALUE_CHARACTERS: usize = 256;

impl Session {
    pub(super) fn set_tags(&self, tags: &mut Tags, settings: &[TagSetting]) -> Result<()> {
        for (name, value) in settings {
            let tag = self.applicable(ObjectKind::Tag, name)?;
            let Some(value) = value else {
                tags.remove(&tag.id);
                continue;
            };
            let problem = match &tag.definition {
                Definition::Tag(allowed) if !allowed.is_empty() && !allowed.contains(value) => {
                    format!("Value '{value}' is not allowed by the tag {name}.")
                }
                _ if value.chars().count() > MAX_VALUE_CHARACTERS => {
                    format!("The value of a tag has at most {MAX_VALUE_CHARACTERS} characters.")
                }
                _ => {
                    tags.insert(tag.id, value.clone());
                    continue;
                }
            };
            return Err(Error::compilation(Code::INVALID_VALUE, problem));
        }
        Ok(())
    }
}

/// An object, or one of its columns.
pub struct Tagged {
    pub object: Arc<Object>,
    pub column: Option<Name>,
}

impl Tagged {
    /// `domain` is COLUMN, or the kind of the object.
    pub fn find(resolver: &Resolver, name: &str, domain: &str) -> Result<Self> {
        let mut name = parse_name(name)?;
        if !domain.eq_ignore_ascii_case("COLUMN") {
            return Ok(Self {
                object: resolver.resolve(ObjectKind::parse(domain)?, &name)?,
                column: None,
            });
        }
        let unqualified =
            || Error::compilation(Code::INVALID_VALUE, "Name a column as table.column.");
        let table = name.containers.pop().ok_or_else(unqualified)?;
        let column = std::mem::replace(&mut name.name, table);
        let object = resolver.resolve(ObjectKind::Table, &name)?;
        TableColumn::place_of(object.columns(), &column)?;
        Ok(Self { object, column: Some(column) })
    }

    /// Each tag that exists and applies, with its value and the level at which that was set.
    pub fn tags<'a>(&'a self, resolver: &'a Resolver) -> Vec<(&'a Arc<Object>, &'a str, String)> {
        let column =
            self.object.columns().iter().filter(|it| Some(&it.name) == self.column.as_ref());
        let objects = [&self.object].into_iter().chain(resolver.objects.containers(&self.object));
        let levels = column
            .map(|it| (&it.tags, "COLUMN".to_owned()))
            .chain(objects.map(|it| (&it.tags, domain_of(it))));
        let mut found = Vec::<(&Arc<Object>, _, _)>::new();
        for (tags, level) in levels {
            for (&id, value) in tags {
                let tag = resolver
                    .objects
                    .get(id)
                    .filter(|tag| resolver.sees(tag) && found.iter().all(|(it, ..)| it.id != id));
                found.extend(tag.map(|tag| (tag, value.as_str(), level.clone())));
            }
        }
        found
    }
}

pub fn domain_of(object: &Object) -> String {
    if object.kind().is_relation() { ObjectKind::Table } else { object.kind() }.keyword()
}
