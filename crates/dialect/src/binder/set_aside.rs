//! The aggregates, window calls or GROUPINGs of one SELECT, which a step of their own computes.

use std::collections::HashMap;
use std::hash::Hash;

use datafusion::logical_expr::Expr;
use freshet_base::Result;
use freshet_execute::plan;

use super::Binder;
use super::limits::check_calls;

#[derive(Debug)]
pub struct SetAside<Call = Expr> {
    pub column: String,
    pub call: Call,
}

/// In the order of their first use. No lookup takes longer as they get more.
#[derive(Debug, Default)]
pub struct Calls<Call = Expr> {
    list: Vec<SetAside<Call>>,
    by_call: HashMap<Call, usize>,
    by_column: HashMap<String, usize>,
}

impl<Call> Calls<Call> {
    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    /// Those whose columns `expr` reads, in no order.
    pub fn used_by<'a>(&'a self, expr: &'a Expr) -> impl Iterator<Item = &'a SetAside<Call>> {
        let columns = (!self.is_empty()).then(|| expr.column_refs()).into_iter().flatten();
        columns.filter_map(|column| Some(&self.list[*self.by_column.get(&column.name)?]))
    }

    pub fn any_in(&self, expr: &Expr) -> bool {
        self.used_by(expr).next().is_some()
    }

    pub fn into_list(self) -> Vec<SetAside<Call>> {
        self.list
    }
}

impl Binder<'_> {
    /// The column that `call` will have. Equal calls share one, unless they are volatile.
    pub(super) fn set_aside(&mut self, call: Expr, calls: &mut Calls) -> Result<Expr> {
        if call.is_volatile() { self.add_call(call, calls) } else { self.share_call(call, calls) }
    }

    pub(super) fn share_call<Call: Clone + Eq + Hash>(
        &mut self,
        call: Call,
        calls: &mut Calls<Call>,
    ) -> Result<Expr> {
        if let Some(&place) = calls.by_call.get(&call) {
            return Ok(plan::column(&calls.list[place].column));
        }
        let column = self.add_call(call.clone(), calls)?;
        calls.by_call.insert(call, calls.list.len() - 1);
        Ok(column)
    }

    fn add_call<Call>(&mut self, call: Call, calls: &mut Calls<Call>) -> Result<Expr> {
        check_calls(calls.list.len() + 1)?;
        let column = self.fresh_name();
        calls.by_column.insert(column.clone(), calls.list.len());
        calls.list.push(SetAside { column: column.clone(), call });
        Ok(plan::column(column))
    }
}
