//! The functions that ask the system, or tell it something. Each takes constant text, gives text
//! or the text of a truth value, and runs once, while its statement is bound.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SystemFunction {
    BackUp,
    CancelAllQueries,
    Wait,
    CancelQuery,
    CheckStore,
    CleanUp,
    StreamHasData,
    StreamOffset,
    EnableDependentTasks,
    GetDdl,
    GetTag,
    PipeStatus,
    VerifyDynamicTable,
}

impl SystemFunction {
    pub fn named(name: &str) -> Option<Self> {
        use SystemFunction::*;
        let all = [
            BackUp,
            CancelAllQueries,
            Wait,
            CancelQuery,
            CheckStore,
            CleanUp,
            StreamHasData,
            StreamOffset,
            EnableDependentTasks,
            GetDdl,
            GetTag,
            PipeStatus,
            VerifyDynamicTable,
        ];
        all.into_iter().find(|function| function.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::BackUp => "SYSTEM$BACKUP",
            Self::CancelAllQueries => "SYSTEM$CANCEL_ALL_QUERIES",
            Self::Wait => "SYSTEM$WAIT",
            Self::CheckStore => "SYSTEM$CHECK_STORE",
            Self::CleanUp => "SYSTEM$CLEAN_UP",
            Self::StreamHasData => "SYSTEM$STREAM_HAS_DATA",
            Self::StreamOffset => "SYSTEM$STREAM_GET_TABLE_TIMESTAMP",
            Self::CancelQuery => "SYSTEM$CANCEL_QUERY",
            Self::EnableDependentTasks => "SYSTEM$TASK_DEPENDENTS_ENABLE",
            Self::GetDdl => "GET_DDL",
            Self::GetTag => "SYSTEM$GET_TAG",
            Self::PipeStatus => "SYSTEM$PIPE_STATUS",
            Self::VerifyDynamicTable => "SYSTEM$VERIFY_DYNAMIC_TABLE",
        }
    }
}
