//! SHOW and DESCRIBE of shares and listings: the account's own, and those on offer to it.

use std::sync::Arc;

use freshet_base::{Code, Error, ObjectKind, ObjectName, Privilege, Result};
use freshet_catalog::{Object, Objects, Resolver};

use super::choose;
use super::clauses::joined;
use super::objects::TRUE_FALSE;
use crate::QueryResult;
use crate::result::Report;

/// Of a share or a listing, as other accounts name it.
pub fn global_name(objects: &Objects, offer: &Object) -> String {
    format!(
        "{}.{}",
        joined(objects.containers(offer).map(|it| &it.name)).unwrap_or_default(),
        offer.name
    )
}

fn visible_shares(resolver: &Resolver) -> Vec<&Arc<Object>> {
    let inbound = resolver
        .objects
        .memberships(resolver.principal.account)
        .filter(|_| resolver.holds_globally(Privilege::ImportShare));
    inbound
        .chain(
            resolver
                .objects
                .of_kind(ObjectKind::Share)
                .filter(|it| resolver.is_local(it) && resolver.sees(it)),
        )
        .collect()
}

pub fn shares(resolver: &Resolver, wanted: impl Fn(&str) -> Result<bool>) -> Result<QueryResult> {
    let objects = &resolver.objects;
    let database = |share: &Object| match resolver.is_local(share) {
        true => objects.shared_database(share.id),
        false => objects
            .imports(resolver.principal.account)
            .find(|it| it.as_import().is_some_and(|it| it.share == share.id)),
    };
    let accounts = |share: &Object| {
        joined(
            objects
                .grants_on(share.id)
                .filter_map(|it| Some(&objects.get(it.as_grant()?.to)?.name)),
        )
    };
    Report::on(&choose(visible_shares(resolver), usize::MAX, |it| wanted(it.name.as_str()))?)
        .time("created_on", |it| Some(it.created_at))
        .flag("kind", ["OUTBOUND", "INBOUND"], |it| resolver.is_local(it))
        .text("owner_account", |it| Some(objects.get(it.parent?)?.name.as_str()))
        .text("name", |it| Some(it.name.as_str()))
        .text("database_name", |it| {
            Some(database(it).filter(|it| resolver.sees(it)).map_or("", |it| it.name.as_str()))
        })
        .text("to", |it| Some(accounts(it).filter(|_| resolver.is_local(it)).unwrap_or_default()))
        .text("owner", |it| Some(if resolver.is_local(it) { it.owner.as_str() } else { "" }))
        .text("comment", |it| Some(it.comment.as_deref().unwrap_or_default()))
        .finish()
}

pub fn describe_share(resolver: &Resolver, name: &ObjectName) -> Result<QueryResult> {
    let objects = &resolver.objects;
    let provider = name.containers.last().map_or(Some(resolver.principal.account), |it| {
        Some(objects.account_named(&it.clone().into())?.id)
    });
    let share = visible_shares(resolver)
        .into_iter()
        .find(|it| it.name == name.name && it.parent == provider);
    let share = share.ok_or_else(|| {
        Error::compilation(
            Code::NO_SUCH_OBJECT,
            format!("Share '{name}' does not exist or not authorized."),
        )
    })?;
    let path = |object: &Object| {
        let mut path = Vec::from_iter(
            [object]
                .into_iter()
                .chain(objects.containers(object).map(|it| &**it))
                .map(|it| it.name.to_string()),
        );
        path.truncate(object.kind().depth() + 1);
        path.reverse();
        if !resolver.is_local(share) {
            path[0] = "<DB>".to_owned();
        }
        path.join(".")
    };
    Report::on(&Vec::from_iter(
        objects
            .granted_to(share.id)
            .filter_map(|it| Some((objects.get(it.parent?)?, it.created_at))),
    ))
    .text("kind", |(object, _)| Some(object.kind().label()))
    .text("name", |(object, _)| Some(path(object)))
    .time("shared_on", |(_, at)| Some(*at))
    .finish()
}

/// With `available`, those that other accounts have published for this one.
pub fn listings(
    resolver: &Resolver,
    available: bool,
    wanted: impl Fn(&str) -> Result<bool>,
) -> Result<QueryResult> {
    let (objects, account) = (&resolver.objects, resolver.principal.account);
    let all = objects
        .of_kind(ObjectKind::Listing)
        .filter_map(|it| Some((it, it.as_listing().ok()?)))
        .filter(|(object, listing)| {
            if resolver.is_local(object) {
                !available && resolver.sees(object)
            } else {
                available && listing.published && listing.is_for(account)
            }
        });
    let all = choose(all.collect(), usize::MAX, |(object, _)| wanted(object.name.as_str()))?;
    let report = Report::on(&all)
        .text("global_name", |(object, _)| Some(global_name(objects, object)))
        .text("name", |(object, _)| Some(object.name.as_str()))
        .text("title", |(_, it)| Some(&it.title))
        .text("subtitle", |(_, it)| it.subtitle.as_ref())
        .text("description", |(_, it)| it.description.as_ref())
        .time("created_on", |(object, _)| Some(object.created_at))
        .flag("state", ["PUBLISHED", "DRAFT"], |(_, it)| it.published);
    if available {
        let is_imported = |listing: &Object| {
            objects
                .imports(account)
                .any(|it| it.as_import().is_some_and(|it| it.listing == Some(listing.id)))
        };
        return report.flag("is_imported", TRUE_FALSE, |(object, _)| is_imported(object)).finish();
    }
    report
        .text("owner", |(object, _)| Some(object.owner.as_str()))
        .text("comment", |(object, _)| object.comment.as_ref())
        .text("share", |(_, it)| Some(objects.get(it.share?)?.name.as_str()))
        .text("manifest_yaml", |(_, it)| Some(&it.manifest))
        .finish()
}
