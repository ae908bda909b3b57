//! Who may grant what, and the grants that a new object starts with.

use freshet_base::{Code, Error, Name, ObjectId, ObjectKind, Privilege, Result};
use freshet_catalog::{Definition, Grant, Object, Objects, Resolver};

/// The role in whose name `resolver` can grant or revoke `privilege`: the owner, one that has it
/// with the grant option, or the primary role if it manages grants.
pub fn grantor(resolver: &Resolver, object: &Object, privilege: Privilege) -> Result<Name> {
    let with_option =
        resolver.grants_on(object).find(|it| it.privilege == privilege && it.with_grant_option);
    let holder = with_option
        .and_then(|grant| resolver.objects.get(grant.to))
        .filter(|it| it.kind() == ObjectKind::Role);
    match holder {
        _ if resolver.owns(object) => Ok(object.owner.clone()),
        Some(role) => Ok(role.name.clone()),
        None if resolver.is_local(object) && resolver.holds_globally(Privilege::ManageGrants) => {
            Ok(resolver.principal.role.clone())
        }
        None => {
            let (kind, name) = (object.kind().to_string().to_lowercase(), &object.name);
            Err(Error::not_permitted(format!(
                "Insufficient privileges to grant or revoke {privilege} on {kind} '{name}'."
            )))
        }
    }
}

/// A share has one database, some of its schemas, and tables and views in those, all only to read.
pub fn check_shareable(
    objects: &Objects,
    share: &Object,
    object: &Object,
    privilege: Privilege,
) -> Result<()> {
    let is_shared = |id: ObjectId| {
        objects.grants_on(id).any(|it| it.as_grant().is_some_and(|grant| grant.to == share.id))
    };
    let secure_only = matches!(share.definition, Definition::Share(it) if it.secure_objects_only);
    let problem = match (object.kind(), privilege) {
        _ if object.as_import().is_some() || object.session().is_some() => {
            "a shared or a temporary object"
        }
        (ObjectKind::Database, Privilege::Usage)
            if objects.shared_database(share.id).is_some_and(|it| it.id != object.id) =>
        {
            "a second database"
        }
        (ObjectKind::Database, Privilege::Usage) => return Ok(()),
        (ObjectKind::View, Privilege::Select) if secure_only && !object.is_secure() => {
            "a view that is not secure, unless its SECURE_OBJECTS_ONLY is FALSE"
        }
        (ObjectKind::Schema, Privilege::Usage)
        | (ObjectKind::Table | ObjectKind::DynamicTable | ObjectKind::View, Privilege::Select) => {
            match objects
                .containers(object)
                .any(|it| it.kind() == ObjectKind::Database && is_shared(it.id))
            {
                true => return Ok(()),
                false => "an object of a database on which it has no USAGE",
            }
        }
        _ => {
            "anything but USAGE on a database or a schema, and SELECT on a table, a dynamic table or a view"
        }
    };
    Err(Error::compilation(
        Code::INVALID_VALUE,
        format!("Share {} cannot be granted {problem}.", share.name),
    ))
}

/// Each with the role that made it. With `copied_from`, those of that object. Otherwise the future
/// grants of the innermost container that has any for its kind, which may include ownership.
pub fn inherited_grants(
    objects: &Objects,
    new: &Object,
    copied_from: Option<ObjectId>,
) -> Vec<(Grant, Name)> {
    let on = |id, future| {
        let grants =
            objects.grants_on(id).filter_map(|it| Some((*it.as_grant()?, it.owner.clone())));
        let grants =
            grants.filter(|(grant, _)| grant.future == future && objects.get(grant.to).is_some());
        Vec::from_iter(grants.map(|(grant, by)| (Grant { future: None, ..grant }, by)))
    };
    let stays_valid = |(grant, _): &(Grant, _)| match objects
        .get(grant.to)
        .filter(|it| it.kind() == ObjectKind::Share)
    {
        Some(share) => check_shareable(objects, share, new, grant.privilege).is_ok(),
        None => Privilege::all_on(new.kind()).contains(&grant.privilege),
    };
    match copied_from {
        Some(old) => on(old, None).into_iter().filter(stays_valid).collect(),
        None if new.session().is_some() => Vec::new(),
        None => objects
            .containers(new)
            .map(|it| on(it.id, Some(new.kind())))
            .find(|it| !it.is_empty())
            .unwrap_or_default(),
    }
}
