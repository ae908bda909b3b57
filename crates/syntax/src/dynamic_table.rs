//! The statements about dynamic tables.

use freshet_base::{
    Code, Error, Initialize, Name, ObjectKind, ObjectName, RefreshMode, Result, TableOptions,
};
use sqlparser::tokenizer::Token;

use crate::grammar::Grammar;
use crate::{NewDynamicTable, NewObject, Statement};

const REFRESH_MODES: [(&str, RefreshMode); 4] = [
    ("AUTO", RefreshMode::Auto),
    ("FULL", RefreshMode::Full),
    ("INCREMENTAL", RefreshMode::Incremental),
    ("ADAPTIVE", RefreshMode::Adaptive),
];
const INITIALIZE: [(&str, Initialize); 2] =
    [("ON_CREATE", Initialize::OnCreate), ("ON_SCHEDULE", Initialize::OnSchedule)];

impl Grammar<'_> {
    pub fn dynamic_table(
        &mut self,
        comment: &mut Option<String>,
        options: &mut TableOptions,
    ) -> Result<NewObject> {
        let columns = self.derived_columns("dynamic table")?;
        let (mut target_lag, mut warehouse) = (None, None);
        let (mut refresh_mode, mut initialize) = (RefreshMode::default(), Initialize::default());
        self.properties(ObjectKind::DynamicTable, comment, |grammar, option| {
            match option {
                "TARGET_LAG" | "LAG" => target_lag = Some(grammar.setting()?.parse()?),
                "WAREHOUSE" => warehouse = Some(grammar.warehouse_name()?),
                "REFRESH_MODE" => refresh_mode = grammar.choice(option, &REFRESH_MODES)?,
                "INITIALIZE" => initialize = grammar.choice(option, &INITIALIZE)?,
                _ => return grammar.table_option(ObjectKind::DynamicTable, option, options),
            }
            Ok(true)
        })?;
        self.expect("AS")?;
        let (query, query_text) = self.query_and_text()?;
        let missing = |option: &str| {
            let message = format!("Missing option(s): {option}. Give it before AS.");
            Error::compilation(Code::INVALID_VALUE, message)
        };
        Ok(NewObject::DynamicTable(NewDynamicTable {
            columns,
            target_lag: target_lag.ok_or_else(|| missing("TARGET_LAG"))?,
            warehouse: warehouse.ok_or_else(|| missing("WAREHOUSE"))?,
            refresh_mode,
            initialize,
            query,
            query_text,
        }))
    }

    pub fn warehouse_name(&mut self) -> Result<Name> {
        self.expect_symbol(&Token::Eq)?;
        match self.string() {
            Ok(quoted) => Grammar::whole(&quoted, Grammar::name),
            Err(_) => self.name(),
        }
    }

    pub fn explain(&mut self) -> Result<Statement> {
        let analyze = self.words("ANALYZE");
        if !self.words("ALTER DYNAMIC TABLE") {
            let what = self.word_at(0).unwrap_or_default();
            return Err(Error::unsupported(format!("EXPLAIN {what}").trim_end()));
        }
        let table = self.object_name()?;
        self.expect("REFRESH")?;
        Ok(Statement::ExplainRefresh { table, analyze })
    }

    /// What follows the first name in ALTER DYNAMIC TABLE ... REFRESH.
    pub fn refresh(&mut self, first: ObjectName, if_exists: bool) -> Result<Statement> {
        let mut tables = vec![first];
        while self.symbol(&Token::Comma) {
            tables.push(self.object_name()?);
        }
        self.expect("REFRESH")?;
        if self.at("COPY SESSION") {
            return Err(Error::unsupported("REFRESH COPY SESSION"));
        }
        Ok(Statement::Refresh { tables, if_exists })
    }
}
