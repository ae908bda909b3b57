//! Warehouses that are paid for and not used.

use std::time::Duration;

use freshet_base::{ObjectId, WarehouseSize};
use freshet_catalog::Object;
use freshet_cost::TableModel;

use super::subject::Account;
use super::{Finding, Saving};

/// A shorter AUTO_SUSPEND saves little, for each resume is billed for this long anyway.
const SHORT_AUTO_SUSPEND: u32 = 60;
/// On a smaller warehouse, a refresh may take one part in so many of its lag,
const PARTS_OF_LAG: u32 = 8;
/// and any other statement this long.
const LONGEST_STATEMENT: Duration = Duration::from_secs(30);

/// Those that refresh on it by themselves, each with its lag.
fn tables<'a>(account: &'a Account, warehouse: ObjectId) -> Vec<(&'a TableModel, Duration)> {
    let tables =
        account.model.tables.iter().filter(|(id, it)| {
            it.warehouse == Some(warehouse) && !account.graph.is_suspended(**id)
        });
    tables.filter_map(|(&id, table)| Some((table, account.graph.lag(id)?))).collect()
}

/// Half the size is taken to double every duration.
pub fn too_large(account: &Account, warehouse: &Object) -> Option<Finding> {
    let (size, tables) = (warehouse.as_warehouse().ok()?.size, tables(account, warehouse.id));
    let is_known = |(table, _): &&(&TableModel, _)| {
        table.assumed.is_some() || account.observed.work(table.entity.id).next().is_some()
    };
    let slowest = tables.iter().filter(is_known).map(|(table, _)| account.duration(table)).max()?;
    let others = account
        .observed
        .statements
        .iter()
        .filter(|it| it.warehouse.as_ref() == Some(&warehouse.name));
    let other = others.map(|it| it.duration).max().unwrap_or_default();
    let suffices = |smaller: &WarehouseSize| {
        let times = size.credits_per_hour() / smaller.credits_per_hour();
        times > 1
            && other * times <= LONGEST_STATEMENT
            && tables
                .iter()
                .all(|(table, lag)| account.duration(table) * times * PARTS_OF_LAG <= *lag)
    };
    let smaller = WarehouseSize::ALL.into_iter().find(suffices)?;
    let evidence = format!(
        "It is {size}, and its slowest dynamic table takes {:.3} seconds to refresh.",
        slowest.as_secs_f64()
    );
    let finding = Finding::new(
        "WAREHOUSE_TOO_LARGE",
        evidence,
        "Make it smaller. Every lag still has room if refreshes slow down in proportion.",
    );
    Some(finding.with_fix(
        Saving::IfWorthwhile,
        [format!("ALTER WAREHOUSE {} SET WAREHOUSE_SIZE = '{smaller}'", warehouse.name)],
    ))
}

/// One that only people use may be kept up for their sake, but not for ever.
pub fn idles(account: &Account, warehouse: &Object) -> Option<Finding> {
    let settings = warehouse.as_warehouse().ok().filter(|it| it.auto_resume)?;
    let evidence = match settings.auto_suspend_seconds {
        None => "It never suspends.".to_owned(),
        Some(seconds)
            if seconds > SHORT_AUTO_SUSPEND && !tables(account, warehouse.id).is_empty() =>
        {
            format!("It stays up for {seconds} seconds after each refresh.")
        }
        Some(_) => return None,
    };
    let finding = Finding::new("WAREHOUSE_IDLES", evidence, "Let it suspend sooner.");
    Some(finding.with_fix(
        Saving::IfWorthwhile,
        [format!("ALTER WAREHOUSE {} SET AUTO_SUSPEND = {SHORT_AUTO_SUSPEND}", warehouse.name)],
    ))
}
