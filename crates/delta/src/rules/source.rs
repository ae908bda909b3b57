//! A table that the query reads. Its change is narrowed to the columns in use, and then equal rows
//! of opposite sign cancel. For a query that reads only `id`:
//!
//! ```text
//! -(id 1, note 'a')
//! +(id 1, note 'b')     gives     +(id 2)
//! +(id 2, note 'c')
//! ```
//!
//! So a reload, an update of an unused column and a row that came and went all stop here.

use datafusion::logical_expr::{LogicalPlan, TableScan};
use freshet_base::Result;
use freshet_execute::{Digest, plan};
use freshet_types::rank::Sought;

use super::{Label, Need, Nulls, Rule};
use crate::plans::{Plans, select};
use crate::program::{NodeId, Slot};
use crate::step::Step;
use crate::{Bag, Program, SourceId, TableRef};

#[derive(Debug)]
struct Source {
    id: SourceId,
    columns: Vec<usize>,
    names: Vec<String>,
    key: Option<Vec<usize>>,
}

pub fn add(program: &mut Program, id: SourceId, scan: &TableScan, key: Option<&[usize]>) -> NodeId {
    let fields = scan.projected_schema.fields();
    let columns: Vec<_> = scan.projection.clone().unwrap_or_else(|| (0..fields.len()).collect());
    let names = fields.iter().map(|field| field.name().clone()).collect();
    let slots = fields.iter().zip(&columns).map(|(field, &column)| Slot {
        data_type: field.data_type().clone(),
        origin: Some((id, column)),
    });
    let slots = slots.collect();
    let place = |column| columns.iter().position(|read| read == column);
    let key = key.and_then(|key| key.iter().map(place).collect());
    program.add(Source { id, columns, names, key }, slots)
}

impl Source {
    fn in_table(&self, key: &[usize]) -> Vec<usize> {
        key.iter().map(|&place| self.columns[place]).collect()
    }
}

impl Rule for Source {
    fn digest(&self) -> Result<Digest> {
        Digest::of(("source/1", self.id.0, &self.names))
    }

    fn label(&self) -> Label {
        let rule = "reads the change in the columns in use, and cancels equal rows";
        Label { operator: "SOURCE", rule }
    }

    fn inputs(&self) -> Vec<NodeId> {
        Vec::new()
    }

    fn plan(&self, plans: &Plans) -> Result<LogicalPlan> {
        let scan = plan::scan("source", plans.tables.current(TableRef::Source(self.id))?)?;
        let all = plan::columns_of(&scan);
        select(scan, self.columns.iter().map(|&column| all[column].clone()))
    }

    fn changes(&self, step: &Step, _: NodeId) -> Result<Bag> {
        Bag::from_iter(step.tables.changes(self.id, &self.columns)?).cancel()
    }

    fn route(&self, key: &[usize], _: Nulls) -> Option<Vec<Need>> {
        Some(vec![Need::Index(TableRef::Source(self.id), self.in_table(key))])
    }

    fn lookup(&self, step: &Step, _: NodeId, key: &[usize], sought: Sought) -> Result<Bag> {
        let (table, key) = (TableRef::Source(self.id), self.in_table(key));
        step.tables.lookup(table, &key, sought, &self.columns).map(Bag::from_iter)
    }

    fn unique_key(&self, _: &Program) -> Option<Vec<usize>> {
        self.key.clone()
    }

    fn source(&self) -> Option<SourceId> {
        Some(self.id)
    }
}
