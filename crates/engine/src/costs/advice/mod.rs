//! RECOMMENDATIONS. A rule looks at one table or warehouse and gives a [`Finding`]. A fix in SQL
//! is then drafted for the owner, as in EXPLAIN COST, so it is known to be valid, and its saving is a forecast.

mod lags;
mod rebuilds;
mod subject;
mod warehouses;

use std::collections::HashMap;
use std::time::Duration;

use freshet_base::{ObjectKind, Result};
use freshet_catalog::{Object, Principal};
use freshet_cost::{Forecast, Model};
use freshet_syntax::{Statement, parse_statement};
use subject::{Account, Subject};

use super::forecast::EFFORT;
use crate::QueryResult;
use crate::environment::View;
use crate::result::Report;

/// So many findings get a forecast of their own. The others have no saving.
const MOST_FORECASTS: usize = 200;
/// In credits a month. Less is no reason to change a warehouse or a schedule.
const WORTHWHILE: f64 = 1.0;

type Rule = fn(&Subject) -> Option<Finding>;

const TABLE_RULES: [Rule; 10] = [
    lags::mostly_no_data,
    lags::downstream_without_readers,
    lags::fresher_than_needed,
    lags::cannot_be_met,
    lags::unread,
    lags::unread_overnight,
    rebuilds::auto_is_full,
    rebuilds::frequent_reinitialization,
    rebuilds::freezable_rows,
    rebuilds::churn,
];

struct Finding {
    code: &'static str,
    evidence: String,
    advice: String,
    /// Statements. There are none if SQL alone cannot fix it.
    fix: Vec<String>,
    saving: Saving,
}

#[derive(Clone, Copy, PartialEq)]
enum Saving {
    Unknown,
    /// The forecast says.
    Any,
    /// The finding stands only if the forecast says so.
    IfWorthwhile,
    /// For a month.
    Known {
        credits: f64,
        cost: f64,
    },
}

impl Finding {
    fn new(code: &'static str, evidence: String, advice: &str) -> Self {
        Self { code, evidence, advice: advice.to_owned(), fix: Vec::new(), saving: Saving::Unknown }
    }

    fn with_fix(self, saving: Saving, fix: impl IntoIterator<Item = String>) -> Self {
        Self { saving, fix: fix.into_iter().collect(), ..self }
    }

    fn known_saving(&self) -> Option<(f64, f64)> {
        if let Saving::Known { credits, cost } = self.saving { Some((credits, cost)) } else { None }
    }
}

pub fn recommendations(view: &View) -> Result<QueryResult> {
    let account = Account::of(view)?;
    let mut found = Vec::<(&Object, Finding)>::new();
    for subject in account.subjects()? {
        found.extend(TABLE_RULES.iter().filter_map(|rule| Some((subject.object, rule(&subject)?))));
    }
    for object in view
        .resolver
        .objects
        .iter()
        .filter(|it| view.resolver.objects.is_inside(it, account.model.account))
    {
        let findings = match object.kind() {
            ObjectKind::Table => vec![rebuilds::reload(&account, object)],
            ObjectKind::Warehouse => {
                vec![warehouses::too_large(&account, object), warehouses::idles(&account, object)]
            }
            _ => continue,
        };
        found.extend(findings.into_iter().flatten().map(|finding| (&**object, finding)));
    }
    found.retain(|(object, _)| view.resolver.monitors(object));
    // Those that stand or fall by their forecast come first.
    found.sort_by_key(|(_, finding)| finding.saving != Saving::IfWorthwhile);
    let effort = EFFORT / found.len().clamp(1, MOST_FORECASTS) as u32;
    let mut appraiser =
        Appraiser { account: &account, effort, baselines: HashMap::new(), left: MOST_FORECASTS };
    let mut kept = Vec::new();
    for (object, finding) in found {
        view.session.executor.interrupt.check()?;
        kept.extend(appraiser.appraise(object, finding)?.map(|finding| (object, finding)));
    }
    let cost = |finding: &Finding| finding.known_saving().map_or(0.0, |(_, cost)| cost);
    kept.sort_by(|(_, a), (_, b)| cost(b).total_cmp(&cost(a)));

    Report::on(&kept)
        .text("CODE", |(_, it)| Some(it.code))
        .text("OBJECT_TYPE", |(object, _)| Some(object.kind().label()))
        .text("OBJECT_NAME", |(object, _)| Some(view.resolver.objects.entity(object).full_name()))
        .text("EVIDENCE", |(_, it)| Some(&it.evidence))
        .decimal("MONTHLY_SAVING", 2, |(_, it)| Some(it.known_saving()?.1))
        .decimal("MONTHLY_CREDITS_SAVED", 3, |(_, it)| Some(it.known_saving()?.0))
        .text("FIX_SQL", |(_, it)| (!it.fix.is_empty()).then(|| it.fix.join("\n->> ")))
        .text("ADVICE", |(_, it)| Some(&it.advice))
        .finish()
}

struct Appraiser<'a> {
    account: &'a Account<'a>,
    effort: u32,
    /// The credits of a month as things are, for each horizon.
    baselines: HashMap<Duration, f64>,
    left: usize,
}

impl Appraiser<'_> {
    /// `None` if it does not stand.
    fn appraise(&mut self, object: &Object, mut finding: Finding) -> Result<Option<Finding>> {
        let Account { view, observed, model, .. } = self.account;
        let ddl =
            |sql: &String| match parse_statement(sql, &|name| view.session.variable_text(name)) {
                Ok(Statement::Ddl(ddl)) => Some(ddl),
                _ => None,
            };
        let mut owner = view.session.scratch();
        owner.principal = Principal::of_role(model.account, object.owner.clone());
        let fixed = finding
            .fix
            .iter()
            .map(ddl)
            .collect::<Option<Vec<_>>>()
            .and_then(|fix| view.suppose(owner, &fix).ok());
        if fixed.is_none() {
            finding.fix.clear();
        }
        let needs_forecast = matches!(finding.saving, Saving::Any | Saving::IfWorthwhile);
        let Some(fixed) = fixed.filter(|_| needs_forecast && self.left > 0) else {
            return Ok((finding.saving != Saving::IfWorthwhile).then_some(finding));
        };
        self.left -= 1;
        let fixed = view.model(observed, &fixed)?;
        let horizon = Model::horizon(&[model, &fixed], self.effort);
        let monthly = |model| {
            let forecast = Forecast::of(model, horizon);
            forecast.per_month(forecast.total().billed().get())
        };
        let credits =
            *self.baselines.entry(horizon).or_insert_with(|| monthly(model)) - monthly(&fixed);
        let stands = finding.saving == Saving::Any || credits >= WORTHWHILE;
        Ok(stands.then(|| Finding {
            saving: Saving::Known { credits, cost: credits * view.prices().credit },
            ..finding
        }))
    }
}

/// At least three times, and not much longer ago than usual. `hits` has a flag for each occasion.
fn keeps_happening(hits: &[bool]) -> Option<usize> {
    let count = hits.iter().filter(|&&hit| hit).count();
    let since = hits.iter().rev().take_while(|&&hit| !hit).count();
    (count >= 3 && since < (2 * (hits.len() - since) / count).max(3)).then_some(count)
}
