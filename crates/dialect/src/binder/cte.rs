//! WITH, and recursion.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::catalog::cte_worktable::CteWorkTable;
use datafusion::logical_expr::LogicalPlanBuilder;
use freshet_base::{Code, Error, Name, Result};
use freshet_execute::{plan, share, unshared_operators};
use freshet_syntax::ast::{self, SetExpr, SetOperator, SetQuantifier};
use freshet_syntax::{name_of, object_name_of};
use freshet_types::decimal::MAX_PRECISION;
use freshet_types::{Column, SqlType};

use super::from::rename_columns;
use super::grouping::group_key;
use super::limits::check_repeated_steps;
use super::query::bare_body;
use super::scope::{Item, Relation};
use super::subquery::wrong_width;
use super::{Binder, refuse};
use crate::SqlTable;
use crate::typed::{Typed, unify};

impl Binder<'_> {
    pub(super) fn with(&mut self, with: &ast::With, whole: &ast::Query) -> Result<()> {
        let (first, uses) = (self.ctes.len(), mentions_in(whole));
        for cte in &with.cte_tables {
            let name = name_of(&cte.alias.name);
            if self.ctes[first..].iter().any(|(earlier, ..)| *earlier == name) {
                let message = format!("WITH defines '{name}' twice.");
                return Err(Error::compilation(Code::ALREADY_EXISTS, message));
            }
            let reads_before = std::mem::take(&mut self.reads);
            // As in Snowflake, the word RECURSIVE is optional.
            let mut relation = match bare_body(&cte.query) {
                Some(SetExpr::SetOperation {
                    left,
                    op: SetOperator::Union,
                    set_quantifier,
                    right,
                }) if mentions(right, &name) > 0 && mentions(left, &name) == 0 => {
                    let distinct =
                        matches!(set_quantifier, SetQuantifier::None | SetQuantifier::Distinct);
                    refuse([
                        (!distinct && *set_quantifier != SetQuantifier::All, "recursion BY NAME"),
                        (mentions(right, &name) > 1, "recursion with more than one reference"),
                    ])?;
                    self.recursion(&cte.alias, [left, right], distinct)?
                }
                _ => self.query(&cte.query)?,
            };
            if let Some(&uses @ 2..) = uses.get(&name) {
                relation.plan = share(relation.plan)?;
                check_repeated_steps(unshared_operators(&relation.plan).saturating_mul(uses))?;
            }
            rename_columns(&mut relation.items, &cte.alias)?;
            self.ctes.push((name, relation, std::mem::replace(&mut self.reads, reads_before)));
        }
        Ok(())
    }

    fn recursion(
        &mut self,
        alias: &ast::TableAlias,
        [anchor, step]: [&SetExpr; 2],
        distinct: bool,
    ) -> Result<Relation> {
        let mut anchor = self.body(anchor)?;
        rename_columns(&mut anchor.items, alias)?;
        let column =
            |item: &Item| Column { name: item.name.clone(), sql_type: roomy(item.value.sql_type) };
        let mut columns: Vec<_> = anchor.items.iter().map(column).collect();
        let work_table = self.fresh_name();
        // The first binding shows which types the step needs.
        let trial = self.repeating(2, |binder| binder.step(alias, step, &work_table, &columns))?;
        for (column, item) in columns.iter_mut().zip(trial.items) {
            let anchor = Typed::new(plan::column("anchor"), column.sql_type);
            let (_, common) = unify("UNION ALL", vec![anchor, item.value])?;
            column.sql_type = roomy(common);
        }
        let step = self.repeating(2, |binder| binder.step(alias, step, &work_table, &columns))?;

        let mut items = anchor.items.clone();
        let names: Vec<_> = columns.iter().map(|_| self.fresh_name()).collect();
        let cast = |Relation { plan, items }: Relation| {
            let exprs = items.into_iter().zip(&columns).zip(&names);
            let exprs = exprs.map(|((item, column), name)| {
                Ok(item.value.cast(column.sql_type)?.expr.alias(name))
            });
            plan::project(plan, exprs.collect::<Result<Vec<_>>>()?)
        };
        let plan = LogicalPlanBuilder::new(cast(anchor)?)
            .to_recursive_query(work_table, cast(step)?, distinct)?
            .build()?;
        // The recursion itself tells rows apart by their bytes.
        let keys = plan::columns_of(&plan).into_iter().zip(&columns);
        let keys = keys.map(|(key, column)| group_key(Typed::new(key, column.sql_type)));
        let keys = keys.collect::<Result<Vec<_>>>()?;
        let has_spellings = keys.iter().any(|key| key.comparable.is_some());
        let plan =
            if distinct && has_spellings { plan::group(plan, keys, Vec::new())? } else { plan };
        for ((item, column), expr) in items.iter_mut().zip(&columns).zip(plan::columns_of(&plan)) {
            item.value = Typed::new(expr, column.sql_type);
        }
        Ok(Relation { plan, items })
    }

    /// Binds the recursive term, in which the name means the rows of the round before.
    fn step(
        &mut self,
        alias: &ast::TableAlias,
        step: &SetExpr,
        work_table: &str,
        columns: &[Column],
    ) -> Result<Relation> {
        let name = name_of(&alias.name);
        let previous = self.previous_round(work_table, name.clone(), columns)?;
        self.ctes.push((name, previous, Vec::new()));
        let step = self.body(step);
        self.ctes.pop();
        let step = step?;
        if step.items.len() != columns.len() {
            return Err(wrong_width(columns.len(), step.items.len()));
        }
        Ok(step)
    }

    /// A scan of the rows that the recursion over `work_table` gave in its last round.
    pub(super) fn previous_round(
        &mut self,
        work_table: &str,
        name: Name,
        columns: &[Column],
    ) -> Result<Relation> {
        let provider = Arc::new(CteWorkTable::new(work_table, schema_of(columns)));
        self.scan(SqlTable::new(name.into(), columns.to_vec(), provider))
    }
}

fn schema_of(columns: &[Column]) -> Arc<Schema> {
    let field = |(place, column): (usize, &Column)| {
        Field::new(place.to_string(), column.sql_type.to_arrow(), true)
    };
    Arc::new(Schema::new(Vec::from_iter(columns.iter().enumerate().map(field))))
}

/// A type that values can grow in from round to round.
pub fn roomy(sql_type: SqlType) -> SqlType {
    match sql_type {
        SqlType::Integer => SqlType::INT,
        SqlType::Number { scale, .. } => SqlType::number(MAX_PRECISION, scale),
        SqlType::Varchar { collation, .. } => SqlType::TEXT.collated(collation),
        other => other,
    }
}

/// How often `body` names the table `name`, where no WITH inside it has taken that name over.
fn mentions(body: &impl ast::Visit, name: &Name) -> usize {
    let mut counter = Mentions { name, count: 0, hidden_depth: 0 };
    let _ = body.visit(&mut counter);
    counter.count
}

struct Mentions<'a> {
    name: &'a Name,
    count: usize,
    /// How many queries deep the walk is within one that has a CTE of that name.
    hidden_depth: usize,
}

impl ast::Visitor for Mentions<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<()> {
        let ctes = query.with.as_ref().map_or(&[][..], |with| &with.cte_tables);
        if self.hidden_depth > 0 {
            self.hidden_depth += 1;
        } else if let Some(own) = ctes.iter().position(|cte| name_of(&cte.alias.name) == *self.name)
        {
            // The outer name still holds in the CTEs before that one, and in all of it but a recursive step.
            self.count +=
                ctes[..own].iter().map(|cte| mentions(&cte.query, self.name)).sum::<usize>();
            self.count += match bare_body(&ctes[own].query) {
                Some(SetExpr::SetOperation { left, op: SetOperator::Union, .. }) => {
                    mentions(left, self.name)
                }
                _ => mentions(&ctes[own].query, self.name),
            };
            self.hidden_depth = 1;
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &ast::Query) -> ControlFlow<()> {
        self.hidden_depth = self.hidden_depth.saturating_sub(1);
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, relation: &ast::ObjectName) -> ControlFlow<()> {
        let is_named = object_name_of(relation)
            .is_ok_and(|found| found.containers.is_empty() && found.name == *self.name);
        self.count += usize::from(is_named && self.hidden_depth == 0);
        ControlFlow::Continue(())
    }
}

/// How often each unqualified table name occurs in `body`.
fn mentions_in(body: &impl ast::Visit) -> BTreeMap<Name, usize> {
    let mut counts = BTreeMap::new();
    let _ = ast::visit_relations(body, |relation| {
        if let Some(found) = object_name_of(relation).ok().filter(|name| name.containers.is_empty())
        {
            *counts.entry(found.name).or_default() += 1;
        }
        ControlFlow::<()>::Continue(())
    });
    counts
}
