//! SYSTEM$... and GET_DDL, in a query or after CALL.

use freshet_base::{Code, Error, Name, ObjectKind, Privilege, QueryId, Result, system_role};
use freshet_catalog::QueryRecord;
use freshet_dialect::SystemFunction;
use freshet_syntax::parse_name;
use serde_json::json;

use super::tags::Tagged;
use crate::Session;
use crate::access::require_operator;
use crate::listings::as_seen;
use crate::listings::ddl_of;

impl Session {
    fn is_administrator(&self) -> bool {
        self.resolver().has_role(&Name::exact(system_role::ACCOUNTADMIN))
    }

    /// Its user may, and so may whoever operates its warehouse.
    fn may_cancel(&self, query: &QueryRecord) -> bool {
        let operates = |(name, _): &(Name, _)| {
            self.resolver()
                .resolve_for(Privilege::Operate, ObjectKind::Warehouse, &name.clone().into())
                .is_ok()
        };
        let is_own = query.user == self.context.user && self.principal.user.is_some();
        query.account == self.principal.account
            && (is_own || self.is_administrator() || query.warehouse.as_ref().is_some_and(operates))
    }

    pub(crate) fn system_function(
        &self,
        function: SystemFunction,
        arguments: &[String],
    ) -> Result<Option<String>> {
        use SystemFunction::*;
        let resolver = self.resolver();
        let resolve = |kind, name| resolver.resolve(kind, &parse_name(name)?);
        if matches!(function, BackUp | CheckStore | CleanUp) {
            require_operator(&resolver, None, &format!("call {}", function.name()))?;
        }
        Ok(Some(match (function, arguments) {
            (Wait, [amount, unit @ ..]) if unit.len() <= 1 => {
                self.wait(amount, unit.first().map_or("seconds", String::as_str))?
            }
            (CancelAllQueries, [session]) => {
                let is_its = |query: &QueryRecord| {
                    query.session.is_some_and(|id| id.0.to_string() == *session)
                        && !query.text.to_uppercase().contains(function.name())
                };
                match self.services.queries.cancel(|query| is_its(query) && self.may_cancel(query))
                {
                    true => "queries terminated.",
                    false => "No active running queries.",
                }
                .to_owned()
            }
            (BackUp, [folder]) => {
                self.services.fence.iter().try_for_each(|fence| fence.check(folder.as_ref()))?;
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
                let operates = |table| {
                    resolver.objects.get(table).is_some_and(|it| {
                        resolver.can(it, Privilege::Operate)
                            || (resolver.is_local(it) && self.is_administrator())
                    })
                };
                let is_refresh = self
                    .services
                    .refresher
                    .underway()
                    .iter()
                    .any(|it| it.query_id == id && operates(it.table));
                match self.services.queries.cancel(|query| query.id == id && self.may_cancel(query))
                    || (is_refresh && self.services.refresher.cancel(id))
                {
                    true => format!("query [{id}] terminated."),
                    false => "Identified SQL statement is not currently executing.".to_owned(),
                }
            }
            (EnableDependentTasks, [root]) => {
                self.resume_task_graph(&*resolve(ObjectKind::Task, root)?)?
            }
            (GetDdl, [kind, name, qualified @ ..]) if qualified.len() <= 1 => {
                let qualified = qualified.iter().any(|flag| flag.eq_ignore_ascii_case("true"));
                let kind = match kind.eq_ignore_ascii_case("policy") {
                    true if resolve(ObjectKind::MaskingPolicy, name).is_ok() => {
                        ObjectKind::MaskingPolicy
                    }
                    true => ObjectKind::RowAccessPolicy,
                    false => ObjectKind::parse(kind)?,
                };
                let object = resolve(kind, name)?;
                if kind == ObjectKind::DynamicTable {
                    object.expect(kind)?;
                }
                if object.kind() == ObjectKind::DynamicTable {
                    resolver.require(&object, Privilege::Monitor)?;
                }
                if object.is_secure() || !resolver.is_local(&object) {
                    resolver.require(&object, Privilege::Ownership)?;
                }
                ddl_of(&resolver.objects, &as_seen(&resolver, &object), qualified)?
            }
            (GetTag, [tag, name, domain]) => {
                let (tag, tagged) =
                    (resolve(ObjectKind::Tag, tag)?, Tagged::find(&resolver, name, domain)?);
                let found = tagged.tags(&resolver).into_iter().find(|(it, ..)| it.id == tag.id);
                return Ok(found.map(|(_, value, _)| value.to_owned()));
            }
            (PipeStatus, [pipe]) => self
                .services
                .pipe_status(&resolver.resolve_for(
                    Privilege::Monitor,
                    ObjectKind::Pipe,
                    &parse_name(pipe)?,
                )?)?
                .to_string(),
            (VerifyDynamicTable, [table]) => self.verify(&parse_name(table)?)?,
            _ => {
                let takes = match function {
                    BackUp => "a folder",
                    CancelAllQueries => "a session id",
                    Wait => "an amount, and optionally its unit",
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
