//! Tables that write the same rows again and again.

use freshet_base::{RefreshMode, Result};
use freshet_catalog::{Action, Lifetime, Object};
use freshet_cost::{DAY, MONTH, storage_cost};
use freshet_syntax::{parse_query, quoted};
use freshet_types::SqlType;

use super::subject::{Account, Subject};
use super::{Finding, Saving, keeps_happening};

/// A table with fewer is not worth freezing, nor making transient.
const LEAST_ROWS: u64 = 1000;
const OLD_DAYS: u32 = 30;
const FAILSAFE_DAYS: f64 = 7.0;

pub fn auto_is_full(table: &Subject) -> Option<Finding> {
    let reason = table
        .definition
        .mode_reason
        .as_ref()
        .filter(|_| table.definition.mode == RefreshMode::Full)?;
    let advice = "Move that function into a view on top of the table, and CREATE OR REPLACE the table. If FULL is what you want, state REFRESH_MODE = FULL.";
    Some(Finding::new(
        "AUTO_RESOLVED_TO_FULL",
        format!("Each refresh computes every row. {reason}"),
        advice,
    ))
}

/// How many of its refreshes have reinitialized, if that keeps happening.
fn reinitializations(table: &Subject) -> Option<usize> {
    keeps_happening(&Vec::from_iter(
        table.account.observed.work(table.object.id).map(|it| it.action == Action::Reinitialize),
    ))
}

pub fn frequent_reinitialization(table: &Subject) -> Option<Finding> {
    let (count, work) =
        (reinitializations(table)?, || table.account.observed.work(table.object.id));
    let reason = work().filter_map(|it| it.reinit_reason.as_ref()).last()?;
    let evidence = format!(
        "{count} of its last {} refreshes with new data reinitialized it. The last reason: {reason}",
        work().count()
    );
    let advice = "Change the rows of its sources with MERGE or INSERT, and do not replace sources, views or functions with each load.";
    Some(Finding::new("FREQUENT_REINITIALIZATION", evidence, advice))
}

pub fn reload(account: &Account, source: &Object) -> Option<Finding> {
    let name = account.view.resolver.objects.qualified_name(source).ok()?;
    account.readers(source.id).find(|reader| account.model.tables.contains_key(reader))?;
    let writes =
        account.observed.statements.iter().filter(|it| it.footprint.wrote.as_ref() == Some(&name));
    let count = keeps_happening(&Vec::from_iter(writes.map(|it| it.footprint.emptied)))?;
    let evidence = format!(
        "All its rows were deleted {count} times, and each time its readers had to compare every row."
    );
    let advice = "Load it with MERGE, or only append to it. If it must be reloaded, declare a PRIMARY KEY with RELY, which lets Snowflake pass on only the rows that differ.";
    (!source.keys().iter().any(|key| key.identifies_rows()))
        .then(|| Finding::new("TRUNCATE_AND_RELOAD", evidence, advice))
}

fn rows(table: &Subject) -> Option<u64> {
    Some(table.account.view.version(table.object).ok()?.rows()).filter(|&rows| rows >= LEAST_ROWS)
}

/// An incremental refresh touches no old row anyway, so this is for tables that are rebuilt.
pub fn freezable_rows(table: &Subject) -> Option<Finding> {
    let is_full = table.definition.mode == RefreshMode::Full
        && table.account.observed.work(table.object.id).count() >= 3;
    let all = rows(table).filter(|_| {
        table.definition.frozen_where.is_none() && (is_full || reinitializations(table).is_some())
    })?;
    let (view, times) = (
        table.account.view,
        table
            .object
            .columns()
            .iter()
            .filter(|it| matches!(it.sql_type, SqlType::Date | SqlType::Timestamp { .. })),
    );
    times.into_iter().find_map(|column| {
        let predicate = format!("{} < DATEADD(day, -{OLD_DAYS}, CURRENT_DATE())", quoted(&column.name));
        let count = || -> Result<Option<u64>> {
            let query = parse_query(&format!("SELECT COUNT(*) FROM {} WHERE {predicate}", table.name))?;
            let text = view.session.scratch().query(&query)?.into_text()?;
            Ok(text.iter().flatten().flatten().next().and_then(|count| count.parse().ok()))
        };
        let old = count().ok()?.filter(|old| old * 2 >= all)?;
        let evidence = format!("It is rebuilt again and again, and {old} of its {all} rows have a {} of over {OLD_DAYS} days ago.", column.name);
        let finding = Finding::new("FREEZABLE_ROWS", evidence, "Freeze those rows, if their sources no longer change.");
        Some(finding.with_fix(Saving::Unknown, [table.alter(&format!("SET FROZEN WHERE ({predicate})"))]))
    })
}

pub fn churn(table: &Subject) -> Option<Finding> {
    let (Account { view, observed, .. }, id) = (table.account, table.object.id);
    let has_stream =
        table.account.readers(id).any(|reader| !table.account.model.tables.contains_key(&reader));
    let rows = rows(table).filter(|_| {
        table.object.lifetime == Lifetime::Permanent && table.age() >= DAY && !has_stream
    })?;
    let &(stored, active) = observed.tables.get(&id)?;
    let replaced = stored.tables + stored.failsafe - active as f64;
    // An update counts twice, and so does a rebuild.
    let changed: u64 =
        observed.work(id).filter(|it| it.at + DAY > observed.now()).map(|it| it.changed_rows).sum();
    if changed < rows * 2 || replaced < active as f64 {
        return None;
    }
    let kept_days = table
        .age()
        .div_duration_f64(DAY)
        .min(f64::from(view.resolver.objects.retention(table.object).days) + FAILSAFE_DAYS);
    let cost = storage_cost(
        replaced / kept_days * FAILSAFE_DAYS * MONTH.div_duration_f64(DAY),
        view.prices(),
    );
    let evidence = format!(
        "It has {active} bytes of rows, and keeps {replaced} bytes of replaced ones. Its query can compute it again."
    );
    let advice = "Make it transient, which has no Fail-safe. It loses its Time Travel, and its readers reinitialize once.";
    let fix = [
        format!("CREATE OR REPLACE TRANSIENT DYNAMIC TABLE {0} CLONE {0} COPY GRANTS", table.name),
        table.alter("RESUME"),
    ];
    Some(
        Finding::new("CHURN_SHOULD_BE_TRANSIENT", evidence, advice)
            .with_fix(Saving::Known { credits: 0.0, cost }, fix),
    )
}
