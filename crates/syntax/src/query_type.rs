//! Snowflake's word for each kind of statement, as QUERY_HISTORY shows it.

use crate::{Ddl, FileStatement, NewObject, Statement};

impl Statement {
    pub fn query_type(&self) -> String {
        let word = match self {
            Self::Query(_) => "SELECT",
            Self::Insert(_) => "INSERT",
            Self::Update(_) => "UPDATE",
            Self::Delete(_) => "DELETE",
            Self::Merge(_) => "MERGE",
            Self::Truncate { .. } => "TRUNCATE_TABLE",
            Self::File(statement) => statement.query_type(),
            Self::Begin => "BEGIN_TRANSACTION",
            Self::Commit => "COMMIT",
            Self::Rollback => "ROLLBACK",
            Self::Ddl(ddl) => return ddl.query_type(),
            Self::Use { .. } => "USE",
            Self::Refresh(_) => "ALTER_DYNAMIC_TABLE_REFRESH",
            Self::RefreshPipe(_) => "ALTER_PIPE",
            Self::ControlWarehouse(_) => "ALTER_WAREHOUSE",
            Self::ExplainCost(_) | Self::ExplainChanges(_) | Self::ExplainRefresh { .. } => {
                "EXPLAIN"
            }
            Self::ExecuteTask(_) => "EXECUTE_TASK",
            Self::Show(_) => "SHOW",
            Self::Describe { .. } | Self::DescribeFunction { .. } => "DESCRIBE",
            Self::SetVariables { .. } => "SET",
            Self::UnsetVariables(_) => "UNSET",
            Self::AlterSession(_) => "ALTER_SESSION",
            Self::Chain(_) => "MULTI_STATEMENT",
            Self::Call { .. } => "CALL",
        };
        word.to_owned()
    }
}

impl Ddl {
    fn query_type(&self) -> String {
        let words = match self {
            Self::Create(create) => match &create.object {
                NewObject::Table { query: Some(_), .. } => "CREATE TABLE AS SELECT".to_owned(),
                object => format!("CREATE {}", object.kind().keyword()),
            },
            Self::Alter(alter) => format!("ALTER {}", alter.kind.keyword()),
            Self::Drop { .. } | Self::DropFunction { .. } => "DROP".to_owned(),
            Self::AlterAccount(_) => "ALTER ACCOUNT".to_owned(),
            Self::Undrop { .. } => "RESTORE".to_owned(),
        };
        words.replace(' ', "_")
    }
}

impl FileStatement {
    fn query_type(&self) -> &'static str {
        match self {
            Self::CopyInto(_) => "COPY",
            Self::Unload(_) => "UNLOAD",
            Self::Put(_) => "PUT_FILES",
            Self::Get { .. } => "GET_FILES",
            Self::List(_) => "LIST_FILES",
            Self::Remove(_) => "REMOVE_FILES",
            Self::Show { .. } => "SHOW",
            Self::DescribeStage(_) | Self::DescribeFileFormat(_) => "DESCRIBE",
        }
    }
}
