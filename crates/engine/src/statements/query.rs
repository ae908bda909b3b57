use freshet_base::Result;
use freshet_syntax::ast::Query;

use crate::{QueryResult, Session};

impl Session {
    pub(crate) fn query(&self, query: &Query) -> Result<QueryResult> {
        let bound = self.view(self.transaction.as_ref()).bind(|binder| binder.bind_query(query))?;
        Ok(QueryResult { columns: bound.columns, batches: self.compute()?.collect(bound.plan)? })
    }
}
