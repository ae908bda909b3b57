//! Turns a plan that reads columns of an enclosing query into a join with that query.
//!
//! The plan is *lifted*: it is made to give its rows for every value of those columns at once, with
//! the values as further columns, its *keys*. Each node passes the keys up, and groups, windows and
//! limits work within them. At the bottom the values come from the *domain*, the distinct values
//! in the enclosing query, unless a filter equates them with something of its own:
//!
//! ```text
//! SELECT COUNT(*) FROM i WHERE i.a = o.a     SELECT i.a AS key, COUNT(*) FROM i GROUP BY key
//! SELECT COUNT(*) FROM i WHERE i.a < o.a     ... FROM i JOIN domain ON i.a < key GROUP BY key
//! ```

use std::cell::RefCell;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, Expr, ExprSchemable, FetchType, Filter, Join, JoinType, Limit,
    LogicalPlan, LogicalPlanBuilder, Operator, SkipType, binary_expr, lit, when,
};
use freshet_base::{Error, Result};
use freshet_execute::nodes::PlanNode;
use freshet_execute::{plan, share};

use super::Binder;

/// In subqueries that are nested deeper, a domain may have values that no row asks for.
const EXACT_DOMAIN_DEPTH: usize = 3;

/// The enclosing query, and those of its columns that the plan reads.
struct Outer {
    /// The enclosing query's plan. It becomes shared once a domain has been taken from it.
    plan: RefCell<LogicalPlan>,
    columns: Vec<Column>,
    /// The last of `columns` numbers the rows, so that random values are drawn for each row.
    is_numbered: bool,
}

/// A plan without correlation. It has all the columns that it had before, and its keys.
struct Lifted {
    plan: LogicalPlan,
    keys: Vec<Expr>,
}

impl Binder<'_> {
    /// Joins `inner`, which may read the columns of `outer`, to each row of `outer`.
    pub(super) fn join_lateral(
        &mut self,
        outer: LogicalPlan,
        inner: &LogicalPlan,
        kind: JoinType,
        condition: Option<Expr>,
    ) -> Result<LogicalPlan> {
        let mut outer = Outer::of(outer, inner);
        if outer.columns.is_empty() {
            return plan::join(outer.plan.take(), inner.clone(), kind, condition);
        }
        match kind {
            JoinType::Right | JoinType::Full => {
                return Err(Error::unsupported("RIGHT and FULL joins with LATERAL"));
            }
            JoinType::Inner | JoinType::Left if draws(inner)? => {
                self.tell_rows_apart(&mut outer)?
            }
            _ => {}
        }
        let lifted = self.lift(inner, &outer)?;
        let conditions =
            outer.matching(inner, outer.own_keys(), lifted.keys).chain(condition).collect();
        plan::join(outer.plan.take(), lifted.plan, kind, plan::connect(conditions, Operator::And))
    }

    /// Makes a number of each row one of the keys, so that rows with equal values draw their own
    /// random values. The numbers must be given once, which takes a plan that can run by itself.
    fn tell_rows_apart(&mut self, outer: &mut Outer) -> Result<()> {
        let rows = outer.plan.get_mut();
        if !outer_references(rows).is_empty() || plan::is_unfinished_recursion(rows) {
            return Ok(());
        }
        let (name, number) = (self.fresh_name(), plan::row_number(Vec::new(), Vec::new()));
        *rows = plan::window(rows.clone(), vec![number.alias(&name)])?;
        outer.columns.push(Column::new_unqualified(name));
        outer.is_numbered = true;
        Ok(())
    }

    /// A lateral join with a plan that has exactly one row, and so needs no domain of its own.
    pub(super) fn join_one_row(
        &mut self,
        outer: LogicalPlan,
        row: &LogicalPlan,
    ) -> Result<LogicalPlan> {
        let outer = Outer::of(outer, row);
        let own = plan::columns_of(&outer.plan.borrow());
        match row {
            LogicalPlan::EmptyRelation(_) => Ok(outer.plan.take()),
            LogicalPlan::Projection(projection) => {
                let exprs = outer.substitute_all(&projection.expr, &outer.own_keys())?;
                let joined = self.join_one_row(outer.plan.take(), &projection.input)?;
                plan::project(joined, own.into_iter().chain(exprs))
            }
            LogicalPlan::Aggregate(aggregate) if !outer.columns.is_empty() => {
                let groups = self.lift_groups(aggregate, &outer)?;
                let rows = Lifted { plan: outer.plan.take(), keys: outer.own_keys() };
                self.aggregate_for_each(rows, groups, aggregate, &outer)
            }
            _ => plan::join(outer.plan.take(), row.clone(), JoinType::Inner, None),
        }
    }

    fn lift(&mut self, node: &LogicalPlan, outer: &Outer) -> Result<Lifted> {
        let is_per_row = matches!(node, LogicalPlan::Projection(_) | LogicalPlan::Filter(_));
        if !(outer.is_read_by(node) || (outer.is_numbered && is_per_row && draws(node)?)) {
            let Lifted { plan, keys } = self.domain(outer)?;
            let plan = plan::join(node.clone(), plan, JoinType::Inner, None)?;
            return Ok(Lifted { plan, keys });
        }
        match node {
            LogicalPlan::Filter(filter) => {
                let Lifted { plan, keys } = match outer.equated_in(filter) {
                    Some(mut keys) => {
                        let defined: Vec<_> =
                            keys.iter_mut().map(|key| self.give_column(key)).collect();
                        let columns = plan::columns_of(&filter.input).into_iter().chain(defined);
                        let plan = plan::project(filter.input.as_ref().clone(), columns)?;
                        Lifted { plan, keys }
                    }
                    None => self.lift(&filter.input, outer)?,
                };
                let predicate = outer.substitute(&filter.predicate, &keys)?;
                Ok(Lifted { plan: plan::filter(plan, Some(predicate))?, keys })
            }
            LogicalPlan::Projection(projection) => {
                let Lifted { plan, keys } = self.lift(&projection.input, outer)?;
                let exprs = [outer.substitute_all(&projection.expr, &keys)?, keys.clone()].concat();
                Ok(Lifted { plan: plan::project(plan, exprs)?, keys })
            }
            LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty() => {
                let (domain, groups) = (self.domain(outer)?, self.lift_groups(aggregate, outer)?);
                let keys = domain.keys.clone();
                let plan = self.aggregate_for_each(domain, groups, aggregate, outer)?;
                Ok(Lifted { plan, keys })
            }
            LogicalPlan::Aggregate(aggregate) => self.lift_groups(aggregate, outer),
            LogicalPlan::Join(join) => self.lift_join(join, outer),
            LogicalPlan::Union(union) => {
                let names: Vec<_> = outer.columns.iter().map(|_| self.fresh_name()).collect();
                let branches = union.inputs.iter().map(|input| {
                    let Lifted { plan, keys } = self.lift(input, outer)?;
                    let keys = keys.into_iter().zip(&names).map(|(key, name)| key.alias(name));
                    plan::project(plan, plan::columns_of(input).into_iter().chain(keys))
                });
                let plan = plan::union_all(branches.collect::<Result<_>>()?)?;
                Ok(Lifted { plan, keys: names.into_iter().map(plan::column).collect() })
            }
            LogicalPlan::Window(window) => {
                let input = self.lift(&window.input, outer)?;
                let calls = outer.substitute_all(&window.window_expr, &input.keys)?;
                input.with_windows(calls)
            }
            LogicalPlan::Sort(sort) => self.lift(&sort.input, outer),
            LogicalPlan::Limit(limit) => self.lift_limit(limit, outer),
            LogicalPlan::Unnest(unnest) => {
                let Lifted { plan, keys } = self.lift(&unnest.input, outer)?;
                let (columns, options) = (unnest.exec_columns.clone(), unnest.options.clone());
                let unnested =
                    LogicalPlanBuilder::new(plan).unnest_columns_with_options(columns, options)?;
                Ok(Lifted { plan: unnested.build()?, keys })
            }
            _ => match PlanNode::of(node) {
                Some(node) if let Some(join) = node.join() => {
                    let Lifted { plan, keys } = self.lift_join(join, outer)?;
                    Ok(Lifted { plan: node.with_join(plan)?.into(), keys })
                }
                Some(PlanNode::GroupingSets(sets)) => self.lift(&sets.as_union()?, outer),
                _ => Err(Error::unsupported(
                    "a recursive query that reads a column of an enclosing query",
                )),
            },
        }
    }

    fn domain(&mut self, outer: &Outer) -> Result<Lifted> {
        let mut keys = outer.own_keys();
        self.domains += 1;
        outer.plan.replace(share(outer.plan.take())?);
        let mut rows = outer.plan.borrow().clone();
        if self.enclosing.len() > EXACT_DOMAIN_DEPTH {
            rows = without_correlated_terms(&rows)?;
        }
        let values =
            plan::project(rows, Vec::from_iter(keys.iter_mut().map(|key| self.give_column(key))))?;
        Ok(Lifted { plan: plan::aggregate(values, keys.clone(), Vec::new())?, keys })
    }

    fn lift_groups(&mut self, aggregate: &Aggregate, outer: &Outer) -> Result<Lifted> {
        let Lifted { plan, keys } = self.lift(&aggregate.input, outer)?;
        let groups = [aggregate.group_expr.clone(), keys.clone()].concat();
        let calls = outer.substitute_all(&aggregate.aggr_expr, &keys)?;
        Ok(Lifted { plan: plan::aggregate(plan, groups, calls)?, keys })
    }

    /// `rows`, each with the result of an aggregate without keys, even where that has no input.
    fn aggregate_for_each(
        &mut self,
        rows: Lifted,
        groups: Lifted,
        aggregate: &Aggregate,
        outer: &Outer,
    ) -> Result<LogicalPlan> {
        let mut columns = plan::columns_of(&rows.plan);
        let mut renamed = groups.keys.clone();
        for (call, result) in aggregate.aggr_expr.iter().zip(aggregate.schema.columns()) {
            let of_nothing = match call.clone().unalias() {
                Expr::AggregateFunction(function) => {
                    function.func.default_value(&call.get_type(aggregate.input.schema())?)?
                }
                _ => ScalarValue::Null,
            };
            let mut value = Expr::Column(result.clone());
            renamed.push(self.give_column(&mut value));
            if !of_nothing.is_null() {
                value = when(value.clone().is_null(), lit(of_nothing)).otherwise(value)?;
            }
            columns.push(value.alias(result.name));
        }
        let condition = outer.matching(&aggregate.input, rows.keys, groups.keys).collect();
        let condition = plan::connect(condition, Operator::And);
        let groups = plan::project(groups.plan, renamed)?;
        plan::project(plan::join(rows.plan, groups, JoinType::Left, condition)?, columns)
    }

    /// A side is lifted if it reads the enclosing query, or if its unmatched rows need keys.
    fn lift_join(&mut self, join: &Join, outer: &Outer) -> Result<Lifted> {
        let kind = join.join_type;
        let lifts_right =
            outer.is_read_by(&join.right) || matches!(kind, JoinType::Right | JoinType::Full);
        let lifts_left = outer.is_read_by(&join.left)
            || !matches!(kind, JoinType::Inner | JoinType::Right)
            || !lifts_right;
        let mut side = |input: &LogicalPlan, lifts: bool| match lifts {
            true => self.lift(input, outer),
            false => Ok(Lifted { plan: input.clone(), keys: Vec::new() }),
        };
        let (left, right) = (side(&join.left, lifts_left)?, side(&join.right, lifts_right)?);
        let keyed = if lifts_left && kind != JoinType::Right { &left } else { &right };
        let mut keys = keyed.keys.clone();
        let own = join.filter.as_ref().map(|filter| outer.substitute(filter, &keys)).transpose()?;
        let same = pairwise(left.keys, Operator::IsNotDistinctFrom, right.keys.clone());
        let condition = plan::connect(same.chain(own).collect(), Operator::And);
        let joined = plan::join(left.plan, right.plan, kind, condition)?;
        if kind != JoinType::Full {
            return Ok(Lifted { plan: joined, keys });
        }
        let mut columns = plan::columns_of(&joined);
        for (key, other) in keys.iter_mut().zip(right.keys) {
            *key = when(key.clone().is_null(), other).otherwise(key.clone())?;
            columns.push(self.give_column(key));
        }
        Ok(Lifted { plan: plan::project(joined, columns)?, keys })
    }

    fn lift_limit(&mut self, limit: &Limit, outer: &Outer) -> Result<Lifted> {
        let (SkipType::Literal(skip), FetchType::Literal(fetch)) =
            (limit.get_skip_type()?, limit.get_fetch_type()?)
        else {
            return Err(Error::internal("a limit is not a number"));
        };
        let order = match limit.input.as_ref() {
            LogicalPlan::Sort(sort) => sort.expr.clone(),
            _ => Vec::new(),
        };
        let mut place = plan::row_number(Vec::new(), order);
        let call = self.give_column(&mut place);
        let Lifted { plan, keys } = self.lift(&limit.input, outer)?.with_windows(vec![call])?;
        let last = fetch.map_or(u64::MAX, |fetch| (skip + fetch) as u64);
        let within = place.clone().gt(lit(skip as u64)).and(place.lt_eq(lit(last)));
        Ok(Lifted { plan: plan::filter(plan, Some(within))?, keys })
    }
}

impl Lifted {
    fn with_windows(self, calls: Vec<Expr>) -> Result<Self> {
        let within_keys = |call: Expr| {
            let partitioned = call.transform_down(|mut part| {
                if let Expr::WindowFunction(window) = &mut part {
                    window.params.partition_by.extend(self.keys.clone());
                }
                Ok(Transformed::yes(part))
            });
            Ok(partitioned?.data)
        };
        let calls = calls.into_iter().map(within_keys).collect::<Result<_>>()?;
        Ok(Self { plan: plan::window(self.plan, calls)?, keys: self.keys })
    }
}

impl Outer {
    fn of(plan: LogicalPlan, inner: &LogicalPlan) -> Self {
        let mut columns = outer_references(inner);
        // Columns that `plan` lacks belong to a query further out.
        columns.retain(|column| plan.schema().has_column(column));
        Self { plan: RefCell::new(plan), columns, is_numbered: false }
    }

    fn own_keys(&self) -> Vec<Expr> {
        self.columns.iter().cloned().map(Expr::Column).collect()
    }

    fn is_read_by(&self, node: &LogicalPlan) -> bool {
        outer_references(node).iter().any(|column| self.columns.contains(column))
    }

    /// Matches `ours` with the keys of `node`, once lifted. Those from an equality are never NULL.
    fn matching(
        &self,
        mut node: &LogicalPlan,
        ours: Vec<Expr>,
        keys: Vec<Expr>,
    ) -> impl Iterator<Item = Expr> + use<> {
        while let LogicalPlan::Projection(projection) = node {
            node = &projection.input;
        }
        let strict =
            matches!(node, LogicalPlan::Filter(filter) if self.equated_in(filter).is_some());
        pairwise(ours, if strict { Operator::Eq } else { Operator::IsNotDistinctFrom }, keys)
    }

    /// For each column, what `filter` says that it equals, if it says so for all of them and
    /// nothing below reads them.
    fn equated_in(&self, filter: &Filter) -> Option<Vec<Expr>> {
        let condition = (!self.is_read_by(&filter.input)).then_some(&filter.predicate)?;
        let equal_to = |column: &Column| {
            split_conjunction(condition).into_iter().find_map(|term| {
                let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = term else { return None };
                let is_column = |side: &Expr| matches!(side, Expr::OuterReferenceColumn(_, found) if found == column);
                let other = if is_column(left) { right } else if is_column(right) { left } else { return None };
                (!other.contains_outer() && !other.is_volatile()).then(|| other.as_ref().clone())
            })
        };
        self.columns.iter().map(equal_to).collect()
    }

    fn substitute(&self, expr: &Expr, keys: &[Expr]) -> Result<Expr> {
        let substituted = expr.clone().transform_up(|part| {
            let place = |wanted| self.columns.iter().position(|column| column == wanted);
            Ok(match &part {
                Expr::OuterReferenceColumn(_, column) if let Some(place) = place(column) => {
                    Transformed::yes(keys[place].clone())
                }
                _ => Transformed::no(part),
            })
        });
        Ok(substituted?.data)
    }

    fn substitute_all(&self, exprs: &[Expr], keys: &[Expr]) -> Result<Vec<Expr>> {
        exprs.iter().map(|expr| self.substitute(expr, keys)).collect()
    }
}

/// `node` without the terms of its last filter that read a query further out, so with more rows. A
/// domain with such a filter would have to be lifted in turn, and again at each level around it.
fn without_correlated_terms(node: &LogicalPlan) -> Result<LogicalPlan> {
    let LogicalPlan::Filter(filter) = node else { return Ok(node.clone()) };
    let terms = split_conjunction(&filter.predicate).into_iter();
    let own = terms.filter(|term| !term.contains_outer()).cloned().collect();
    plan::filter(filter.input.as_ref().clone(), plan::connect(own, Operator::And))
}

fn draws(plan: &LogicalPlan) -> Result<bool> {
    Ok(plan.exists(|node| Ok(node.expressions().iter().any(Expr::is_volatile)))?)
}

fn pairwise(ours: Vec<Expr>, operator: Operator, theirs: Vec<Expr>) -> impl Iterator<Item = Expr> {
    ours.into_iter().zip(theirs).map(move |(ours, theirs)| binary_expr(ours, operator, theirs))
}

/// The columns of enclosing queries that `plan` reads.
pub fn outer_references(plan: &LogicalPlan) -> Vec<Column> {
    let mut found = Vec::new();
    let mut note = |part: &Expr| {
        if let Expr::OuterReferenceColumn(_, column) = part
            && !found.contains(column)
        {
            found.push(column.clone());
        }
        Ok(TreeNodeRecursion::Continue)
    };
    // Nothing here returns an error.
    let _ = plan.apply(|node| node.apply_expressions(|expr| expr.apply(&mut note)));
    found
}
