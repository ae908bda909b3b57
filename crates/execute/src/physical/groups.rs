//! The operators for an aggregate: ours for groups that fit in memory, and otherwise DataFusion's.

use std::sync::Arc;

use datafusion::arrow::array::new_null_array;
use datafusion::arrow::datatypes::{FieldRef, Schema, SchemaRef};
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Aggregate, Expr, ExprSchemable, GroupingSet, lit};
use datafusion::physical_expr::aggregate::{AggregateFunctionExpr, LoweredAggregateBuilder};
use datafusion::physical_expr::expressions;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode, PhysicalGroupBy};
use freshet_base::{Error, Result};
use freshet_types::batch_of;

use super::{Demand, Planner, Rows, field, fields_at, plain_column, schema_of};
use crate::function::Maintenance;
use crate::operators::{BATCH_ROWS, EachSet, Exec, FirstValues, Group, OperatorExec};

const MANY_GROUPS: f64 = 50_000.0;
/// No memory is set aside for more groups than this before they have come.
const MAX_EXPECTED_GROUPS: usize = 2 << 20;
const ROWS_OF_SMALL_GROUP: f64 = 8.0;

impl Planner<'_> {
    pub(super) fn aggregate(&self, node: &Aggregate, demand: &Demand) -> Result<Rows> {
        let (written, sets) = match &node.group_expr[..] {
            [Expr::GroupingSet(all @ GroupingSet::GroupingSets(sets))] => {
                (all.distinct_expr().into_iter().cloned().collect(), Some(sets))
            }
            keys => (keys.to_vec(), None),
        };
        let below = demand.sieves_through(|column| {
            let key = written.get(node.schema.maybe_index_of_column(column)?);
            plain_column(key.filter(|_| sets.is_none())?, node.input.schema())
        });
        let below = below.reading(written.iter().chain(&node.aggr_expr)).digested();
        let mut keys = written.clone();
        let mut calls = Vec::from_iter(node.aggr_expr.iter().cloned().map(Expr::unalias));
        let arguments = calls.iter_mut().flat_map(|call| match call {
            Expr::AggregateFunction(call) => &mut call.params.args[..],
            _ => &mut [],
        });
        let is_number =
            |value: &&mut Expr| matches!(value, Expr::Literal(ScalarValue::Int64(_), _));
        let operands = keys.iter_mut().chain(arguments.filter(|value| !is_number(value)));
        let mut rows =
            self.with_operands(self.input(&node.input, below)?, operands, &Demand::default())?;
        if sets.is_none() && !self.strategy.sorts_spill {
            rows = self.without_distinct(rows, &keys, &mut calls)?;
        }
        // Where groups are small, or gather their rows, a partial result would only be a copy of them.
        let groups = self.estimator.groups(&node.input, &written);
        let are_small =
            groups > MANY_GROUPS && groups * ROWS_OF_SMALL_GROUP > self.estimator.rows(&node.input);
        let gathers = calls.iter().any(|call| matches!(call, Expr::AggregateFunction(call) if Maintenance::of(&call.func).gathers()));
        let is_exchanged =
            (gathers || are_small) && sets.is_none() && !keys.is_empty() && rows.partitions() > 1;
        if is_exchanged {
            rows = self.by_keys(rows, &keys)?;
        }

        let names = Vec::from_iter(node.schema.fields().iter().map(|field| field.name().clone()));
        let named = |values: &[Expr]| {
            let values = values.iter().zip(&names);
            values
                .map(|(value, name)| Ok((rows.physical(value)?, name.clone())))
                .collect::<Result<_>>()
        };
        let group_by = match sets {
            None => PhysicalGroupBy::new_single(named(&keys)?),
            Some(sets) => {
                let null =
                    |key: &Expr| Ok(lit(ScalarValue::try_from(key.get_type(&rows.schema)?)?));
                let nulls = keys.iter().map(null).collect::<Result<Vec<_>>>()?;
                let lacking =
                    |set: &Vec<Expr>| written.iter().map(|key| !set.contains(key)).collect();
                PhysicalGroupBy::new(
                    named(&keys)?,
                    named(&nulls)?,
                    sets.iter().map(lacking).collect(),
                    true,
                )
            }
        };
        let key_count = names.len() - calls.len();
        let calls =
            calls.iter().zip(&names[key_count..]).map(|(call, name)| lowered(call, name, &rows));
        let calls = calls.collect::<Result<Vec<_>>>()?;
        let schema = schema_of(fields_at(&node.schema, &Vec::from_iter(0..names.len())))?;

        let input_schema = rows.exec.schema();
        let is_own = !written.is_empty()
            && !self.strategy.sorts_spill
            && calls.iter().all(|call| call.groups_accumulator_supported());
        let step = |rows: Rows, mode, group_by: &PhysicalGroupBy| {
            if is_own {
                let exec = own_groups(&rows, mode, group_by, &calls, groups)?;
                return Ok(Rows { schema: schema.clone(), ..rows.then(exec) });
            }
            let (calls, filters) = (calls.clone(), vec![None; calls.len()]);
            let (input, fields) = (rows.exec.clone(), input_schema.clone());
            let exec =
                AggregateExec::try_new(mode, group_by.clone(), calls, filters, input, fields)?;
            Ok::<_, Error>(Rows { schema: schema.clone(), ..rows.then_spilling(Arc::new(exec)) })
        };
        if rows.partitions() == 1 && sets.is_none() {
            return step(rows, AggregateMode::Single, &group_by);
        }
        if is_exchanged {
            return step(rows, AggregateMode::SinglePartitioned, &group_by);
        }
        let keys = Vec::from_iter(schema.columns().into_iter().take(key_count).map(Expr::from));
        let are_few = keys.is_empty() || (is_own && groups < BATCH_ROWS as f64);
        let (mode, keys) = match are_few {
            true => (AggregateMode::Final, &[][..]),
            false => (AggregateMode::FinalPartitioned, &keys[..]),
        };
        let partial = match sets.filter(|_| !self.strategy.is_portable) {
            Some(_) => {
                let finest = PhysicalGroupBy::new_single(group_by.expr().to_vec());
                each_set(step(rows, AggregateMode::Partial, &finest)?, &group_by, &calls)?
            }
            None => step(rows, AggregateMode::Partial, &group_by)?,
        };
        step(self.by_keys(partial, keys)?, mode, &group_by.as_final())
    }

    /// Gives each of `calls` that has DISTINCT an argument without repeats in its place.
    fn without_distinct(&self, rows: Rows, keys: &[Expr], calls: &mut [Expr]) -> Result<Rows> {
        let all = Vec::from_iter(0..rows.schema.fields().len());
        let (mut fields, mut values) = (Vec::from_iter(fields_at(&rows.schema, &all)), Vec::new());
        for call in calls {
            let Expr::AggregateFunction(AggregateFunction { func, params }) = call else {
                continue;
            };
            if matches!(Maintenance::of(func), Maintenance::Min | Maintenance::Max) {
                params.distinct = false;
            } else if let ([value @ Expr::Column(_)], true) =
                (&mut params.args[..], params.distinct)
            {
                let (place, name) =
                    (rows.place(value)?, |place| Column::new_unqualified(format!("first{place}")));
                if !values.contains(&place) {
                    values.push(place);
                    fields.push(field(name(place), value.get_type(&rows.schema)?));
                }
                (*value, params.distinct) = (name(place).into(), false);
            }
        }
        if values.is_empty() {
            return Ok(rows);
        }
        let (keys, partitions) =
            (keys.iter().map(|key| rows.place(key)).collect::<Result<_>>()?, rows.partitions());
        Ok(rows.through(FirstValues { keys, values }, schema_of(fields)?, partitions))
    }
}

/// Our operator in place of DataFusion's in `mode`, for about `groups` groups.
fn own_groups(
    rows: &Rows,
    mode: AggregateMode,
    group_by: &PhysicalGroupBy,
    calls: &[Arc<AggregateFunctionExpr>],
    groups: f64,
) -> Result<Exec> {
    let (input, mut keys, mut fields) = (rows.exec.schema(), Vec::new(), Vec::new());
    for (key, name) in group_by.expr() {
        let key = key.downcast_ref::<expressions::Column>();
        let place = key.ok_or_else(|| Error::internal("a key is no column"))?.index();
        keys.push(place);
        fields.push(Arc::new(input.field(place).clone().with_name(name)));
    }
    let is_partial = mode == AggregateMode::Partial;
    for call in calls {
        fields.extend(if is_partial { call.state_fields()? } else { vec![call.field()] });
    }
    let operator = Group {
        keys,
        calls: calls.to_vec(),
        merges: matches!(mode, AggregateMode::Final | AggregateMode::FinalPartitioned),
        is_partial,
        expected_groups: (groups as usize).min(MAX_EXPECTED_GROUPS),
    };
    Ok(OperatorExec::plan(operator, vec![rows.exec.clone()], nullable(&fields), rows.partitions()))
}

fn nullable(fields: &[FieldRef]) -> SchemaRef {
    let fields = fields.iter().map(|field| field.as_ref().clone().with_nullable(true));
    Arc::new(Schema::new(Vec::from_iter(fields)))
}

/// The partial results for the sets of `group_by`, given those for all its keys together.
fn each_set(
    finest: Rows,
    group_by: &PhysicalGroupBy,
    calls: &[Arc<AggregateFunctionExpr>],
) -> Result<Rows> {
    let (keys, mut fields) = (group_by.expr().len(), finest.exec.schema().fields().to_vec());
    fields.insert(keys, finest.schema.field(keys).clone());
    let set = |lacks: &Vec<bool>| {
        let id = lacks.iter().fold(0, |bits, &lacks| 2 * bits + i64::from(lacks));
        Ok((lacks.clone(), ScalarValue::from(id).cast_to(fields[keys].data_type())?))
    };
    let sets = group_by.groups().iter().map(set).collect::<Result<Vec<_>>>()?;
    let (schema, partitions) = (nullable(&fields), finest.partitions());
    let of_no_rows = |(_, id): &(Vec<bool>, ScalarValue)| {
        let nulls = schema.fields()[..keys].iter().map(|key| new_null_array(key.data_type(), 1));
        let mut columns = Vec::from_iter(nulls.chain([id.to_array()?]));
        for call in calls {
            for state in call.create_accumulator()?.state()? {
                columns.push(state.to_array()?);
            }
        }
        batch_of(schema.clone(), columns, 1)
    };
    let empty = sets.iter().find(|(lacks, _)| !lacks.contains(&false));
    let operator = EachSet { of_no_rows: empty.map(of_no_rows).transpose()?, sets };
    let exec = OperatorExec::plan(operator, vec![finest.exec.clone()], schema, partitions);
    Ok(finest.then(exec))
}

fn lowered(call: &Expr, name: &str, rows: &Rows) -> Result<Arc<AggregateFunctionExpr>> {
    let (properties, context) = (ExecutionProps::new(), PhysicalPlanningContext::default());
    let fields = rows.exec.schema();
    let call = LoweredAggregateBuilder::new(call, &rows.schema, &fields, &properties, &context);
    Ok(call.with_name(name).build()?.aggregate)
}
