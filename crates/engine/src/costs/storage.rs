//! Storage for the meter. Each measurement stands for the time since the one before.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::Duration;

use freshet_base::{ObjectId, ObjectKind, Result, Timestamp};
use freshet_catalog::Census;
use freshet_cost::{DAY, Entity, KEPT_FOR, Line, Service, Stored, Usage};
use freshet_storage::Store;

use crate::engine::Services;
use crate::history::metrics::{Row, measure};

impl Services {
    /// Does nothing if that was done less than `interval` ago.
    pub(crate) fn measure_storage(&self, interval: Duration) -> Result<()> {
        let (_alone, now) = (self.measuring.lock(), self.clock().now());
        let last = self.warehouses.read(|meter| meter.stored_until).unwrap_or(now);
        if last <= now && now < last + interval {
            return Ok(());
        }
        let (census, mut lines, mut start) =
            (self.store.catalog().census()?, Vec::new(), last.max(now - KEPT_FOR));
        // Day by day, for bytes pass from stage to stage even while nothing is written.
        while start < now {
            let end = now.min(start.floor(DAY) + DAY);
            let (tables, days) = (
                measure(&self.store, &census, Timestamp(end.0 - 1))?,
                end.since(start).div_duration_f64(DAY),
            );
            let line = |service, entity, stored: Stored| Line {
                start,
                service,
                entity,
                usage: Usage { stored: stored.times(days), ..Usage::default() },
            };
            let dynamic = tables.iter().filter(|it| {
                it.table.kind() == ObjectKind::DynamicTable && it.table.created_at < end
            });
            lines.extend(
                dynamic.map(|it| line(Service::Part(None), census.entity(it.table), it.stored())),
            );
            let accounts = by_account(&self.store, &census, &tables).into_iter();
            lines.extend(
                accounts.map(|(id, stored)| line(Service::Storage, Entity::account(id), stored)),
            );
            start = end;
        }
        self.warehouses.update(|meter| {
            lines.iter().for_each(|line| meter.record_line(line));
            meter.stored_until = Some(now);
        });
        Ok(())
    }
}

/// For one day.
pub fn by_account(store: &Store, census: &Census, tables: &[Row]) -> BTreeMap<ObjectId, Stored> {
    let day = Stored { days: 1.0, ..Stored::default() };
    let mut accounts =
        BTreeMap::from_iter(census.objects.of_kind(ObjectKind::Account).map(|it| (it.id, day)));
    let folders = fs::read_dir(store.stage_folder()).into_iter().flatten().flatten();
    let staged = folders.filter_map(|folder| {
        let owner = census.get(ObjectId(folder.file_name().to_str()?.parse().ok()?))?;
        Some((&**owner, Stored { stages: bytes_in(&folder.path()) as f64, ..Stored::default() }))
    });
    for (owner, stored) in tables.iter().map(|it| (it.table, it.stored())).chain(staged) {
        accounts.entry(census.entity(owner).account).and_modify(|sum| *sum += stored);
    }
    accounts
}

/// A file that goes meanwhile is not counted.
fn bytes_in(folder: &Path) -> u64 {
    let size = |entry: fs::DirEntry| {
        entry
            .metadata()
            .map_or(0, |it| if it.is_dir() { bytes_in(&entry.path()) } else { it.len() })
    };
    fs::read_dir(folder).into_iter().flatten().flatten().map(size).sum()
}
