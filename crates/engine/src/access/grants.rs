//! GRANT and REVOKE.

use std::sync::Arc;

use freshet_access::{check_shareable, grantor};
use freshet_base::{Code, Error, Name, ObjectId, ObjectKind, Privilege, Result};
use freshet_catalog::{Definition, Grant, Object, ObjectChange, Objects, Resolver};
use freshet_schedule::reach;
use freshet_syntax::{CurrentGrants, GrantVerb, Granting, Securables, TaskChange};

use crate::engine::Services;
use crate::statements::ddl::{Draft, Intent};
use crate::{QueryResult, Session};

impl Services {
    pub(crate) fn new_grant(&self, on: ObjectId, grant: Grant, by: Name) -> ObjectChange {
        ObjectChange::Create(Arc::new(self.new_object(
            Some(on),
            grant.name(),
            by,
            Definition::Grant(grant),
        )))
    }
}

impl Session {
    /// For a future grant, its container.
    pub(crate) fn securables(&self, on: &Securables) -> Result<Vec<Arc<Object>>> {
        let resolver = self.resolver();
        match on {
            Securables::Account => {
                Ok(vec![resolver.objects.require(self.principal.account)?.clone()])
            }
            Securables::Named(kind, names) => {
                let resolve =
                    |name| match resolver.resolve(kind.unwrap_or(ObjectKind::Table), name)? {
                        found
                            if kind.is_none_or(|kind| {
                                kind == found.kind()
                                    || (kind, found.kind()) == (ObjectKind::Table, ObjectKind::View)
                            }) =>
                        {
                            Ok(found)
                        }
                        found => Err(found.is_not(kind.unwrap_or(ObjectKind::Table))),
                    };
                names.iter().map(resolve).collect()
            }
            Securables::Future { container: (kind, name), .. } => {
                Ok(vec![resolver.resolve(*kind, name)?])
            }
            Securables::All { kind, container } => {
                let container =
                    resolver.contents_of(&*resolver.resolve(container.0, &container.1)?)?;
                let is_meant = |it: &&Arc<Object>| {
                    resolver.objects.is_inside(it, container)
                        && it.session().is_none()
                        && resolver.sees(it)
                };
                Ok(resolver.objects.of_kind(*kind).filter(is_meant).cloned().collect())
            }
        }
    }

    pub(crate) fn grant(&self, granting: &Granting, intent: Intent) -> Result<Draft> {
        let Granting { verb, privileges, on, grantee } = granting;
        let (targets, privileges) = match (self.securables(on), on, privileges.as_deref()) {
            // Snowflake opens ACCOUNT_USAGE this way.
            (Err(_), Securables::Named(_, names), Some([Privilege::Imported]))
                if names[..] == [Name::exact("SNOWFLAKE").into()] =>
            {
                (self.securables(&Securables::Account)?, Some(&[Privilege::MonitorUsage][..]))
            }
            (targets, _, privileges) => (targets?, privileges),
        };
        let grantee = self.grantee(grantee)?;
        if let GrantVerb::Transfer(current) = verb {
            return self.transfer(&targets, &grantee, *current, intent);
        }

        // One lock for all grants, so that no table in use can hold a REVOKE up.
        let (mut draft, resolver) =
            (self.locked_draft(&[self.principal.account], intent)?, self.resolver());
        let future = if let Securables::Future { kind, .. } = on { Some(*kind) } else { None };
        future.iter().try_for_each(|_| resolver.require_globally(Privilege::ManageGrants))?;
        for target in &targets {
            for privilege in chosen(&resolver, target, future, privileges)? {
                let (by, grant) = (
                    grantor(&resolver, target, privilege)?,
                    Grant { future, ..Grant::new(privilege, grantee.id) },
                );
                let existing =
                    resolver.objects.child(Some(target.id), ObjectKind::Grant, &grant.name());
                let changes = &mut draft.transaction.catalog.objects;
                match (*verb, existing) {
                    (GrantVerb::Grant { with_option }, None) => {
                        check_grantee(&resolver.objects, target, &grant, &grantee)?;
                        changes.push(self.services.new_grant(
                            target.id,
                            Grant { with_grant_option: with_option, ..grant },
                            by,
                        ));
                    }
                    (GrantVerb::Grant { with_option: true }, Some(existing)) => {
                        changes.push(with_option(existing, grant, true))
                    }
                    (GrantVerb::Revoke { only_option, cascade }, Some(existing)) => {
                        changes.extend(
                            dependents(&resolver, target, existing, cascade)?
                                .into_iter()
                                .map(ObjectChange::Drop),
                        );
                        changes.push(if only_option {
                            with_option(existing, grant, false)
                        } else {
                            ObjectChange::Drop(existing.id)
                        });
                    }
                    _ => {}
                }
            }
        }
        if matches!(on, Securables::All { .. }) {
            draft.status = format!("{} {} objects affected.", QueryResult::DONE, targets.len());
        }
        Ok(draft)
    }

    /// A role or a user need not be seen to be granted to.
    fn grantee(&self, (kind, name): &(ObjectKind, Name)) -> Result<Arc<Object>> {
        let resolver = self.resolver();
        match resolver.objects.child(Some(self.principal.account), *kind, name) {
            Some(found) if *kind != ObjectKind::Share => Ok(found.clone()),
            _ => resolver
                .resolve(*kind, &name.clone().into())
                .and_then(|it| grantor(&resolver, &it, Privilege::Ownership).map(|_| it)),
        }
    }

    fn transfer(
        &self,
        targets: &[Arc<Object>],
        to: &Object,
        current: Option<CurrentGrants>,
        intent: Intent,
    ) -> Result<Draft> {
        to.expect(ObjectKind::Role)?;
        let resolver = self.resolver();
        for target in targets {
            grantor(&resolver, target, Privilege::Ownership)?;
            if target.is_built_in() || target.kind() == ObjectKind::Account {
                return Err(Error::not_permitted(format!(
                    "{} belongs to the system.",
                    target.name
                )));
            }
        }
        // Or a role could go on using a definition of its own that now runs with another's rights.
        // A policy stays on its tables whatever becomes of its grants.
        let is_policy = |it: &Arc<Object>| {
            matches!(it.kind(), ObjectKind::MaskingPolicy | ObjectKind::RowAccessPolicy)
        };
        let stays_in_use = current == Some(CurrentGrants::Copy) || targets.iter().any(is_policy);
        if stays_in_use && !resolver.has_role(&to.name) {
            resolver.require_globally(Privilege::ManageGrants)?;
        }
        let ids = Vec::from_iter(targets.iter().map(|target| target.id));
        let (mut draft, objects) = (self.locked_draft(&ids, intent)?, self.resolver().objects);
        for id in ids {
            let (object, changes) = (objects.require(id)?, &mut draft.transaction.catalog.objects);
            let is_privilege = |it: &&Arc<Object>| {
                it.as_grant()
                    .is_some_and(|it| it.future.is_none() && it.privilege != Privilege::Membership)
            };
            let mut grants = objects.grants_on(id).filter(is_privilege);
            match current {
                None if grants.next().is_some() => {
                    let advice = "Add COPY CURRENT GRANTS or REVOKE CURRENT GRANTS";
                    return Err(Error::compilation(
                        Code::INVALID_VALUE,
                        format!("Dependent grants on {} exist. {advice}.", object.name),
                    ));
                }
                Some(CurrentGrants::Revoke) => {
                    changes.extend(grants.map(|grant| ObjectChange::Drop(grant.id)))
                }
                _ => {}
            }
            changes.push(ObjectChange::Alter(Arc::new(self.handed_over(object, &to.name)?)));
        }
        Ok(draft)
    }

    /// A task or a pipe stops, so that nothing writes in the new owner's name unasked.
    pub(super) fn handed_over(&self, object: &Object, to: &Name) -> Result<Object> {
        let mut object = Object { owner: to.clone(), ..object.clone() };
        match &mut object.definition {
            Definition::Task(_) => self.change_task(&mut object, &TaskChange::Suspend)?,
            Definition::Pipe(pipe) => pipe.paused = true,
            _ => {}
        }
        Ok(object)
    }
}

/// Each once. For ALL, those that can be granted.
fn chosen(
    resolver: &Resolver,
    target: &Object,
    future: Option<ObjectKind>,
    named: Option<&[Privilege]>,
) -> Result<Vec<Privilege>> {
    let kind = future.unwrap_or(target.kind());
    let mut valid = if target.as_import().is_some() {
        vec![Privilege::Imported]
    } else {
        Privilege::all_on(kind)
    };
    let Some(named) = named else {
        valid.retain(|&it| grantor(resolver, target, it).is_ok());
        return if valid.is_empty() {
            grantor(resolver, target, Privilege::Ownership).map(|_| valid)
        } else {
            Ok(valid)
        };
    };
    valid.extend(
        future
            .filter(|&kind| kind != ObjectKind::Function)
            .map(|_| Privilege::Ownership)
            .into_iter()
            .chain((kind == ObjectKind::Role).then_some(Privilege::Membership)),
    );
    if let Some(odd) = named.iter().find(|it| !valid.contains(it)) {
        return Err(Error::compilation(
            Code::INVALID_VALUE,
            format!("Invalid object type '{}' for privilege '{odd}'.", kind.label()),
        ));
    }
    valid.retain(|it| named.contains(it));
    Ok(valid)
}

fn check_grantee(
    objects: &Objects,
    target: &Object,
    grant: &Grant,
    grantee: &Object,
) -> Result<()> {
    let is_rival = |it: &Arc<Object>| {
        it.as_grant().is_some_and(|it| (it.privilege, it.future) == (grant.privilege, grant.future))
    };
    let problem = match grant.privilege {
        _ if grant.future.is_some() && grantee.kind() != ObjectKind::Role => {
            "Only a role can have a future grant."
        }
        _ if grantee.kind() == ObjectKind::Share => {
            return check_shareable(objects, grantee, target, grant.privilege);
        }
        Privilege::Ownership if objects.grants_on(target.id).any(is_rival) => {
            "Another role has the future ownership of those. Revoke that first."
        }
        Privilege::Membership
            if reach([target.id], |id| objects.memberships(id).map(|it| it.id))
                .contains(&grantee.id) =>
        {
            "The grant would make a cycle of roles."
        }
        _ => return Ok(()),
    };
    Err(Error::compilation(Code::INVALID_VALUE, problem))
}

fn with_option(existing: &Object, grant: Grant, with_grant_option: bool) -> ObjectChange {
    ObjectChange::Alter(Arc::new(Object {
        definition: Definition::Grant(Grant { with_grant_option, ..grant }),
        ..existing.clone()
    }))
}

/// The grants that were made by virtue of `revoked`, directly or not. Fails if it may not go.
fn dependents(
    resolver: &Resolver,
    target: &Object,
    revoked: &Object,
    cascade: bool,
) -> Result<Vec<ObjectId>> {
    let objects = &resolver.objects;
    let decides = resolver.owns(target)
        || resolver.has_role(&revoked.owner)
        || resolver.holds_globally(Privilege::ManageGrants);
    if revoked.is_built_in() || !decides {
        return Err(Error::not_permitted(
            "That grant is the system's, or was made by another role.",
        ));
    }
    let made_through = |id| {
        let grant = objects.get(id).and_then(|it| it.as_grant()).filter(|it| it.with_grant_option);
        let holder = grant
            .and_then(|it| objects.get(it.to))
            .map(|it| &it.name)
            .filter(|&name| *name != target.owner);
        let is_its = move |it: &&Arc<Object>| {
            Some(&it.owner) == holder
                && it.as_grant().map(|it| it.privilege) == grant.map(|it| it.privilege)
        };
        objects.grants_on(target.id).filter(is_its).map(|it| it.id)
    };
    let mut found = reach([revoked.id], made_through);
    found.retain(|&id| id != revoked.id);
    match found.is_empty() || cascade {
        true => Ok(found),
        false => Err(Error::compilation(
            Code::INVALID_VALUE,
            "The grantee has passed the privilege on. Add CASCADE to revoke those grants too.",
        )),
    }
}
