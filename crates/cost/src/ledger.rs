//! What was used, by period. Lines are stored as JSON, so their field names are part of the format.

use std::collections::BTreeMap;
use std::ops::{AddAssign, Range};
use std::time::Duration;

use freshet_base::{Name, ObjectId, QualifiedName, Timestamp, days};
use serde::{Deserialize, Serialize};

use crate::Credits;

pub const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = days(1);
/// A twelfth of a year.
pub const MONTH: Duration = Duration::from_secs(730 * 3600);
pub const KEPT_FOR: Duration = days(366);

/// An object as a bill names it, which it still can once the object is gone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entity {
    pub account: ObjectId,
    pub id: ObjectId,
    pub name: Name,
    pub database: Option<(ObjectId, Name)>,
    pub schema: Option<(ObjectId, Name)>,
}

impl Entity {
    /// For what is billed to no object in particular.
    pub fn account(id: ObjectId) -> Self {
        Self { account: id, id, name: Name::default(), database: None, schema: None }
    }

    pub fn full_name(&self) -> String {
        match (self.database.clone(), self.schema.clone()) {
            (Some((_, database)), Some((_, schema))) => {
                QualifiedName { database, schema, name: self.name.clone() }.to_string()
            }
            _ => self.name.as_str().to_owned(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Service {
    Warehouse,
    /// For work that used no warehouse.
    CloudServices,
    Task,
    Pipe,
    Lifecycle,
    /// It has bytes, and no credits.
    Replication,
    Storage,
    /// A dynamic table's part in the lines of a warehouse or, without one, in those of cloud
    /// services and storage. It is not billed again.
    Part(Option<ObjectId>),
}

impl Service {
    pub fn period(self) -> Duration {
        if matches!(self, Self::Storage | Self::Part(_)) { DAY } else { HOUR }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub compute: Credits,
    /// The part of a warehouse's compute in which something ran.
    pub busy: Credits,
    pub cloud: Credits,
    /// Statements and refreshes that did work.
    pub runs: u64,
    pub no_data_refreshes: u64,
    /// Loaded by a pipe, as are the next two.
    pub bytes: u64,
    pub rows: u64,
    pub files: u64,
    pub stored: Stored,
}

/// Bytes, each times the days for which it was kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stored {
    /// The time that has been measured.
    pub days: f64,
    /// With Time Travel.
    pub tables: f64,
    pub failsafe: f64,
    pub stages: f64,
    pub cool_archive: f64,
    pub cold_archive: f64,
}

impl Stored {
    pub fn total(&self) -> f64 {
        self.tables + self.failsafe + self.stages + self.cool_archive + self.cold_archive
    }

    pub fn times(mut self, factor: f64) -> Self {
        self.fields().into_iter().for_each(|field| *field *= factor);
        self
    }

    fn fields(&mut self) -> [&mut f64; 6] {
        let Self { days, tables, failsafe, stages, cool_archive, cold_archive } = self;
        [days, tables, failsafe, stages, cool_archive, cold_archive]
    }
}

impl AddAssign for Stored {
    fn add_assign(&mut self, mut other: Self) {
        self.fields().into_iter().zip(other.fields()).for_each(|(sum, term)| *sum += *term);
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.compute += other.compute;
        self.busy += other.busy;
        self.cloud += other.cloud;
        self.runs += other.runs;
        self.no_data_refreshes += other.no_data_refreshes;
        self.bytes += other.bytes;
        self.rows += other.rows;
        self.files += other.files;
        self.stored += other.stored;
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    /// Of the service's period.
    pub start: Timestamp,
    pub service: Service,
    /// Under its latest name.
    pub entity: Entity,
    pub usage: Usage,
}

#[derive(Clone, Debug, Default)]
pub struct Ledger(BTreeMap<(Timestamp, Service, ObjectId), Line>);

impl Ledger {
    pub fn add(&mut self, at: Timestamp, service: Service, entity: &Entity, usage: Usage) {
        let start = at.floor(service.period());
        let new = || Line { start, service, entity: entity.clone(), usage: Usage::default() };
        let line = self.0.entry((start, service, entity.id)).or_insert_with(new);
        line.entity.clone_from(entity);
        line.usage += usage;
    }

    pub fn add_uptime(
        &mut self,
        warehouse: &Entity,
        per_hour: u32,
        Range { mut start, end }: Range<Timestamp>,
    ) {
        while start < end && per_hour > 0 {
            let until = end.min(start.floor(HOUR) + HOUR);
            let usage =
                Usage { compute: Credits::during(per_hour, start..until), ..Usage::default() };
            self.add(start, Service::Warehouse, warehouse, usage);
            start = until;
        }
    }

    /// Oldest first.
    pub fn take(&mut self) -> Vec<Line> {
        std::mem::take(&mut self.0).into_values().collect()
    }
}
