//! EXPLAIN [ANALYZE] ALTER DYNAMIC TABLE ... REFRESH.

use std::time::{Duration, Instant};

use freshet_base::{ObjectKind, ObjectName, Privilege, Result};
use freshet_catalog::Outcome;
use freshet_refresh::{Explained, Operator, Refreshed, Work};
use freshet_syntax::Refresh;

use crate::result::Report;
use crate::{QueryResult, Session};

impl Session {
    /// A row for each operator, and a last one for the table itself.
    pub(crate) fn explain_refresh(&self, name: &ObjectName, analyze: bool) -> Result<QueryResult> {
        let started = Instant::now();
        let refresh = Refresh { tables: vec![name.clone()], if_exists: false, copy_session: false };
        let refreshed = if analyze { self.run_refreshes(&refresh)?.pop() } else { None };
        let elapsed = started.elapsed();

        let resolver = self.resolver();
        let table = resolver.resolve_for(Privilege::Monitor, ObjectKind::DynamicTable, name)?;
        let mut steps = self.services.refresher.explain(resolver.objects.clone(), &table)?;
        let (operators, incremental) = (steps.len(), !steps.is_empty());
        let operator = Operator {
            name: format!("DYNAMIC TABLE {}", resolver.objects.qualified_name(&table)?),
            rule: if incremental { "merges the change" } else { "runs the whole query again" },
            inputs: Vec::from_iter(operators.checked_sub(1)),
            recomputed: !incremental,
            state: None,
            indexes: Vec::new(),
        };
        steps.push(Explained { operator, state_rows: None });

        let steps: Vec<_> = steps.iter().enumerate().collect();
        let listed = |items: Vec<String>| (!items.is_empty()).then(|| items.join(", "));
        let report = Report::on(&steps)
            .count("step", |(place, _)| Some(*place as u64 + 1))
            .text("operator", |(_, step)| Some(&step.operator.name))
            .text("inputs", |(_, step)| {
                listed(step.operator.inputs.iter().map(|input| (input + 1).to_string()).collect())
            })
            .text("rule", |(_, step)| Some(step.operator.rule))
            .flag("recomputed", ["true", "false"], |(_, step)| step.operator.recomputed)
            .text("state", |(_, step)| {
                step.operator.state.map(|_| {
                    step.state_rows
                        .map_or("not filled yet".to_owned(), |rows| format!("{rows} rows"))
                })
            })
            .text("indexes", |(_, step)| {
                listed(step.operator.indexes.iter().map(|key| format!("({key})")).collect())
            });
        let Some(refreshed) = refreshed else { return report.finish() };
        let work = |place: usize| match place == operators {
            true => whole_work(&refreshed, elapsed),
            false => refreshed.work.get(place).copied(),
        };
        report
            .count("rows_read", |(place, _)| Some(work(*place)?.rows_read))
            .count("rows_changed", |(place, _)| Some(work(*place)?.rows_changed))
            .float("time_ms", |(place, _)| Some(work(*place)?.time.as_micros() as f64 / 1e3))
            .text("action", |(place, _)| (*place == operators).then_some(refreshed.record.action))
            .finish()
    }
}

fn whole_work(refreshed: &Refreshed, time: Duration) -> Option<Work> {
    let Outcome::Succeeded(counts) = refreshed.record.outcome else { return None };
    Some(Work {
        rows_read: counts.read_rows,
        rows_changed: counts.inserted_rows + counts.deleted_rows,
        time,
    })
}
