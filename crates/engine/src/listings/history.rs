//! SHOW and DESCRIBE of streams and policies.

use freshet_base::{ObjectId, ObjectKind, Privilege, Result};
use freshet_catalog::{LifecyclePolicy, Object, Stream};

use super::entry::Entry;
use super::objects::{named, returns, signature};
use crate::QueryResult;
use crate::environment::View;
use crate::history::streams::mode;
use crate::result::Report;

fn stream<'a>(entry: &Entry<'a>) -> Option<&'a Stream> {
    entry.object.as_stream().ok()
}

fn policy<'a>(entry: &Entry<'a>) -> Option<&'a LifecyclePolicy> {
    entry.object.as_policy().ok()
}

pub fn streams(view: &View, entries: &[Entry]) -> Result<QueryResult> {
    let objects = &view.resolver.objects;
    let name = |id: &ObjectId| {
        Some(
            view.resolver
                .name_of(objects.get(*id).filter(|it| view.resolver.sees(it))?)
                .ok()?
                .to_string(),
        )
    };
    named(entries)
        .containers()
        .owner()
        .comment()
        .text("table_name", |it| name(&stream(it)?.source))
        .text("source_type", |it| {
            let kind = objects.get(stream(it)?.source)?.kind();
            Some(if kind == ObjectKind::DynamicTable {
                "Dynamic Table".to_owned()
            } else {
                kind.to_string()
            })
        })
        .text("base_tables", |it| {
            Some(Vec::from_iter(stream(it)?.tables.iter().filter_map(name)).join(", "))
        })
        .same("type", "DELTA")
        .text("stale", |it| Some(view.fresh_offset(it.object).is_err()))
        .text("mode", |it| stream(it).map(mode))
        .time("stale_after", |it| view.stale_after(it.object))
        .flag("invalid_reason", ["N/A", "The source was dropped or replaced."], |it| {
            view.stale_after(it.object).is_some()
        })
        .same("owner_role_type", "ROLE")
        .finish()
}

pub fn policies(entries: &[Entry]) -> Result<QueryResult> {
    named(entries)
        .containers()
        .text("kind", |it| Some(it.object.kind().label()))
        .owner()
        .comment()
        .same("owner_role_type", "ROLE")
        .text("options", |it| {
            let LifecyclePolicy { tier, archive_days, .. } = policy(it)?;
            Some(serde_json::json!({"ARCHIVE_FOR_DAYS": archive_days, "ARCHIVE_TIER": tier.map(|tier| tier.to_string())}))
        })
        .finish()
}

pub fn describe_policy(entries: &[Entry]) -> Result<QueryResult> {
    Report::on(entries)
        .text("name", |it| Some(it.name()))
        .text("signature", |it| Some(signature(&policy(it)?.parameters)))
        .same("return_type", "BOOLEAN")
        .text("body", |it| Some(&policy(it)?.body))
        .count("archive_for_days", |it| policy(it)?.archive_days.map(u64::from))
        .text("archive_tier", |it| policy(it)?.tier)
        .finish()
}

pub fn describe_access_policy(view: &View, policy: &Object) -> Result<QueryResult> {
    if !view.resolver.holds_globally(Privilege::ApplyAny(policy.kind())) {
        view.resolver.require(policy, Privilege::Apply)?;
    }
    Report::on(policy.overloads())
        .same("name", policy.name.as_str())
        .text("signature", |it| Some(signature(&it.parameters)))
        .text("return_type", |it| Some(returns(it)))
        .text("body", |it| Some(&it.body))
        .finish()
}
