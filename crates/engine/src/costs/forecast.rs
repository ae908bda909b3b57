//! FORECAST and FORECAST_BY_DYNAMIC_TABLE. The rows of each add up to the whole bill.

use std::collections::BTreeMap;

use freshet_base::{ObjectId, Prices, Result};
use freshet_cost::{
    Credits, DAY, Entity, Forecast, HOUR, MONTH, Model, Service, Share, storage_cost,
};

use super::observed::Observed;
use super::service_type;
use crate::QueryResult;
use crate::environment::View;
use crate::result::Report;

/// In the steps of [`Model::horizon`]. It takes about a second.
pub const EFFORT: u32 = 4_000_000;

/// A model, and where it leads.
pub struct Outlook {
    pub model: Model,
    pub forecast: Forecast,
    pub prices: Prices,
}

/// A row of a forecast, for a month.
#[derive(Clone, Default)]
pub struct Figures {
    /// Billed.
    pub credits: f64,
    pub cost: f64,
    pub refreshes: Option<f64>,
    pub max_lag_seconds: Option<f64>,
    pub mean_lag_seconds: Option<f64>,
    /// Which part is a rule, and which an estimate.
    pub basis: &'static str,
}

const MEASURED: &str = "Billing rules, on durations from this machine";
const ASSUMED: &str = "Billing rules, on ASSUMED_REFRESH_SECONDS";

impl Outlook {
    fn of(view: &View) -> Result<Self> {
        let model = view.model(&Observed::of(view)?, &view.resolver.objects)?;
        Ok(Self {
            forecast: Forecast::of(&model, Model::horizon(&[&model], EFFORT)),
            model,
            prices: view.prices(),
        })
    }

    fn basis(&self, covers: impl Fn(ObjectId, Option<ObjectId>) -> bool) -> &'static str {
        let mut tables = self.model.tables.iter().filter(|(id, it)| covers(**id, it.warehouse));
        if tables.any(|(_, it)| it.assumed.is_some()) { ASSUMED } else { MEASURED }
    }

    fn of_credits(&self, credits: Credits, basis: &'static str) -> Figures {
        let credits = self.forecast.per_month(credits.get());
        Figures { credits, cost: credits * self.prices.credit, basis, ..Figures::default() }
    }

    /// `share` is that of `tables` together.
    pub fn of_share(&self, share: &Share, tables: &[ObjectId]) -> Figures {
        let lags = || tables.iter().filter_map(|id| self.forecast.lags.get(id));
        Figures {
            cost: self.forecast.per_month(share.cost(self.prices)),
            refreshes: Some(
                self.forecast.per_month((share.refreshes + share.no_data_refreshes) as f64),
            ),
            max_lag_seconds: lags().map(|lag| lag.maximum).max().map(|lag| lag.as_secs_f64()),
            mean_lag_seconds: lags().filter_map(|lag| lag.mean_seconds()).reduce(f64::max),
            ..self.of_credits(share.billed(), self.basis(|id, _| tables.contains(&id)))
        }
    }

    /// The warehouses, tasks, pipes and policies that use any.
    pub fn compute(&self) -> Vec<(Service, &Entity, Figures)> {
        let mut sums = BTreeMap::<_, (&Entity, Credits)>::new();
        for line in self.forecast.lines.iter().filter(|it| it.usage.compute > Credits::ZERO) {
            sums.entry((line.service, line.entity.id))
                .or_insert((&line.entity, Credits::ZERO))
                .1 += line.usage.compute;
        }
        let basis = |service, id| match service {
            Service::Warehouse => self.basis(|_, warehouse| warehouse == Some(id)),
            Service::Pipe => "Billing rules, on the bytes that were loaded",
            _ => MEASURED,
        };
        sums.into_iter()
            .map(|((service, id), (entity, credits))| {
                (service, entity, self.of_credits(credits, basis(service, id)))
            })
            .collect()
    }
}

impl Figures {
    pub fn refreshes_per_day(&self) -> Option<f64> {
        Some(self.refreshes? * DAY.div_duration_f64(MONTH))
    }
}

impl<'a, T> Report<'a, T> {
    fn outlook(self, outlook: &Outlook, figures: impl Fn(&'a T) -> &'a Figures) -> Self {
        self.decimal("CREDITS_PER_MONTH", 3, |it| Some(figures(it).credits))
            .decimal("CREDITS_PER_YEAR", 3, |it| Some(figures(it).credits * 12.0))
            .decimal("COST_PER_MONTH", 2, |it| Some(figures(it).cost))
            .decimal("COST_PER_YEAR", 2, |it| Some(figures(it).cost * 12.0))
            .text("BASIS", |it| Some(figures(it).basis))
            .decimal("OBSERVED_HOURS", 2, |_| Some(outlook.model.observed().div_duration_f64(HOUR)))
            .decimal("SIMULATED_DAYS", 2, |_| Some(outlook.forecast.horizon.div_duration_f64(DAY)))
    }
}

pub fn by_service(view: &View) -> Result<QueryResult> {
    let outlook = Outlook::of(view)?;
    let (compute, total) = (outlook.compute().into_iter(), outlook.forecast.total());
    let cloud = outlook.of_credits(total.billed_cloud, "A model, less the daily allowance");
    let cost = outlook.forecast.per_month(storage_cost(total.byte_days, outlook.prices));
    let storage = Figures {
        cost,
        basis: "Billing rules, on the bytes that Freshet stores now",
        ..Figures::default()
    };
    let compute = compute.filter(|(_, entity, _)| view.shows_costs_of(Some(entity.id)));
    let rest = [("CLOUD_SERVICES", None, cloud), (service_type(Service::Storage), None, storage)];
    let rows = compute.map(|(service, entity, figures)| {
        (service_type(service), Some(entity.full_name()), figures)
    });
    Report::on(&Vec::from_iter(rows.chain(rest.into_iter().filter(|_| view.shows_costs_of(None)))))
        .text("SERVICE_TYPE", |(service, ..)| Some(service))
        .text("NAME", |(_, name, _)| name.as_ref())
        .outlook(&outlook, |(.., figures)| figures)
        .finish()
}

pub fn by_dynamic_table(view: &View) -> Result<QueryResult> {
    let outlook = Outlook::of(view)?;
    let rows = outlook
        .forecast
        .shares()
        .into_iter()
        .filter(|(id, _)| view.shows_costs_of(*id))
        .map(|(id, share)| (outlook.of_share(&share, id.as_slice()), share.table));
    Report::on(&Vec::from_iter(rows))
        .table_names(|(_, table)| table.as_ref())
        .decimal("REFRESHES_PER_DAY", 1, |(it, _)| it.refreshes_per_day())
        .decimal("MEAN_LAG_SEC", 1, |(it, _)| it.mean_lag_seconds)
        .decimal("MAXIMUM_LAG_SEC", 1, |(it, _)| it.max_lag_seconds)
        .outlook(&outlook, |(figures, _)| figures)
        .finish()
}
