//! SYSTEM$... and GET_DDL, in a query or after CALL.

use freshet_base::{Code, Error, ObjectKind, QueryId, Result};
use freshet_dialect::SystemFunction;
use freshet_syntax::parse_name;
use serde_json::json;

use super::tags::Tagged;
use crate::Session;
use crate::listings::ddl_of;

impl Session {
    pub(crate) fn system_function(
        &self,
        function: SystemFunction,
        arguments: &[String],
    ) -> Result<Option<String>> {
        use SystemFunction::*;
        let resolver = self.resolver();
        let resolve = |kind, name| resolver.resolve(kind, &parse_name(name)?);
        Ok(Some(match (function, arguments) {
            (BackUp, [folder]) => {
                self.services.store.back_up(folder.as_ref(), &self.executor.interrupt)?;
                format!("Backed up to '{folder}'.")
            }
            (CheckStore, []) => {
                let findings = self.services.store.check()?;
                let damage = findings
                    .damage
                    .iter()
                    .map(|it| json!({"problem": it.problem, "tables": it.tables}));
                json!({"segments": findings.segments, "bytes": findings.bytes, "damage": Vec::from_iter(damage)}).to_string()
            }
            (CleanUp, []) => format!("{} segment(s) removed.", self.services.store.clean_up()?),
            (StreamHasData, [stream]) => self.stream_has_data(&parse_name(stream)?)?.to_string(),
            (StreamOffset, [stream]) => format!(
                "{}000",
                self.view(None).fresh_offset(&*resolve(ObjectKind::Stream, stream)?)?.0
            ),
            (CancelQuery, [id]) => {
                let id = QueryId::try_from(id.clone())?;
                match self.services.queries.cancel(id) || self.services.refresher.cancel(id) {
                    true => format!("query [{id}] terminated."),
                    false => "Identified SQL statement is not currently executing.".to_owned(),
                }
            }
            (EnableDependentTasks, [root]) => {
                self.resume_task_graph(&*resolve(ObjectKind::Task, root)?)?
            }
            (GetDdl, [kind, name, qualified @ ..]) if qualified.len() <= 1 => {
                let qualified = qualified.iter().any(|flag| flag.eq_ignore_ascii_case("true"));
                let kind = ObjectKind::parse(kind)?;
                let object = resolve(kind, name)?;
                if kind == ObjectKind::DynamicTable {
                    object.expect(kind)?;
                }
                ddl_of(&resolver.objects, &object, qualified)?
            }
            (GetTag, [tag, name, domain]) => {
                let (tag, tagged) =
                    (resolve(ObjectKind::Tag, tag)?, Tagged::find(&resolver, name, domain)?);
                let found = tagged.tags(&resolver).into_iter().find(|(it, ..)| it.id == tag.id);
                return Ok(found.map(|(_, value, _)| value.to_owned()));
            }
            (PipeStatus, [pipe]) => {
                self.services.pipe_status(&resolve(ObjectKind::Pipe, pipe)?)?.to_string()
            }
            (VerifyDynamicTable, [table]) => self.verify(&parse_name(table)?)?,
            _ => {
                let takes = match function {
                    BackUp => "a folder",
                    CheckStore | CleanUp => "no argument",
                    CancelQuery => "a query id",
                    GetDdl => {
                        "the type of an object, its name, and optionally whether to qualify that"
                    }
                    GetTag => "a tag, the name of an object, and its domain",
                    EnableDependentTasks | PipeStatus | StreamHasData | StreamOffset
                    | VerifyDynamicTable => "one name",
                };
                return Err(Error::compilation(
                    Code::INVALID_VALUE,
                    format!("{} takes {takes}.", function.name()),
                ));
            }
        }))
    }
}
