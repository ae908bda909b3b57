//! The functions that ask the system, or tell it something. Each takes constant text, gives text,
//! and runs once, while its statement is bound.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SystemFunction {
    CancelQuery,
    EnableDependentTasks,
    GetDdl,
    GetTag,
    PipeStatus,
    VerifyDynamicTable,
}

impl SystemFunction {
    pub fn named(name: &str) -> Option<Self> {
        use SystemFunction::*;
        let all =
            [CancelQuery, EnableDependentTasks, GetDdl, GetTag, PipeStatus, VerifyDynamicTable];
        all.into_iter().find(|function| function.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::CancelQuery => "SYSTEM$CANCEL_QUERY",
            Self::EnableDependentTasks => "SYSTEM$TASK_DEPENDENTS_ENABLE",
            Self::GetDdl => "GET_DDL",
            Self::GetTag => "SYSTEM$GET_TAG",
            Self::PipeStatus => "SYSTEM$PIPE_STATUS",
            Self::VerifyDynamicTable => "SYSTEM$VERIFY_DYNAMIC_TABLE",
        }
    }
}
