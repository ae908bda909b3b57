//! The privileges that DDL takes.

use freshet_base::{Error, ObjectKind, Privilege, Result, system_role};
use freshet_catalog::{Object, Resolver};
use freshet_syntax::{Change, ColumnChange, Setting, TaskChange, UserSetting};

/// For what concerns the whole store. It takes `privilege`, or else ACCOUNTADMIN, in the first account.
pub fn require_operator(
    resolver: &Resolver,
    privilege: Option<Privilege>,
    action: &str,
) -> Result<()> {
    if resolver.objects.first_account().is_none_or(|first| first.id != resolver.principal.account) {
        return Err(Error::not_permitted(format!(
            "Insufficient privileges. Only the server's first account may {action}."
        )));
    }
    privilege.map_or_else(
        || resolver.require_role(system_role::ACCOUNTADMIN, action),
        |it| resolver.require_globally(it),
    )
}

/// What a change names, such as a tag or a warehouse, is checked where that is resolved.
pub fn require_change(resolver: &Resolver, object: &Object, change: &Change) -> Result<()> {
    let applies_any =
        |kind| resolver.is_local(object) && resolver.holds_globally(Privilege::ApplyAny(kind));
    let is_operation =
        |setting: &Setting| !matches!(setting, Setting::FrozenWhere(_) | Setting::RunAs(_));
    let privilege = match (object.kind(), change) {
        (_, Change::Tags(_) | Change::Column(_, ColumnChange::Tags(_)))
            if applies_any(ObjectKind::Tag) =>
        {
            return Ok(());
        }
        (_, Change::Column(_, ColumnChange::Mask { .. }))
            if applies_any(ObjectKind::MaskingPolicy) =>
        {
            return Ok(());
        }
        (_, Change::RowPolicy(_)) if applies_any(ObjectKind::RowAccessPolicy) => return Ok(()),
        (_, Change::User(setting))
            if resolver.principal.user == Some(object.id) && is_personal(setting) =>
        {
            return Ok(());
        }
        (
            _,
            Change::Suspend
            | Change::Resume
            | Change::PausePipe(_)
            | Change::Task(TaskChange::Suspend | TaskChange::Resume),
        ) => Privilege::Operate,
        (_, Change::Settings(settings)) if settings.iter().all(is_operation) => Privilege::Operate,
        (_, Change::Warehouse(_) | Change::Monitor(_)) => Privilege::Modify,
        (kind, Change::Comment(_) | Change::Options(_) | Change::Unset(_))
            if Privilege::all_on(kind).contains(&Privilege::Modify) =>
        {
            Privilege::Modify
        }
        _ => Privilege::Ownership,
    };
    resolver.require(object, privilege)
}

fn is_personal(setting: &UserSetting) -> bool {
    use UserSetting::*;
    matches!(
        setting,
        Password(Some(_))
            | DefaultRole(_)
            | DefaultSecondaryRoles(_)
            | DefaultWarehouse(_)
            | DefaultNamespace(_)
    )
}
