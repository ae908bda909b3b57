//! The one place where a name becomes an object.

use std::sync::Arc;

use freshet_base::{Code, Error, Name, ObjectId, ObjectKind, ObjectName, QualifiedName, Result};
use serde::{Deserialize, Serialize};

use crate::{Object, Objects};

/// On whose behalf a name is resolved.
#[derive(Clone, Debug)]
pub struct Principal {
    pub account: ObjectId,
    pub role: Name,
    /// Whose temporary objects are seen.
    pub session: Option<ObjectId>,
}

/// The containers that a name may leave out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Namespace {
    pub database: Option<Name>,
    pub schema: Option<Name>,
}

impl Namespace {
    /// The schema that holds `object`.
    pub fn around(object: &QualifiedName) -> Self {
        Self { database: Some(object.database.clone()), schema: Some(object.schema.clone()) }
    }
}

#[derive(Clone, Debug)]
pub struct Resolver {
    pub objects: Arc<Objects>,
    pub principal: Principal,
    pub namespace: Namespace,
}

impl Resolver {
    /// Resolves names as the owner of `object` would, from within its schema.
    pub fn for_owner_of(objects: &Arc<Objects>, object: &Object) -> Result<Self> {
        let namespace = Namespace::around(&objects.qualified_name(object)?);
        let account = objects.containers(object).last().map_or(object.id, |account| account.id);
        let principal = Principal { account, role: object.owner.clone(), session: None };
        Ok(Self { objects: objects.clone(), principal, namespace })
    }

    /// Asked for a table, a dynamic table or a view, this finds any of them. A temporary one hides
    /// another of its name.
    pub fn resolve(&self, kind: ObjectKind, name: &ObjectName) -> Result<Arc<Object>> {
        self.find(kind, name)?.ok_or_else(|| {
            let code = if kind.is_relation() { Code::NO_SUCH_TABLE } else { Code::NO_SUCH_OBJECT };
            let full = self.complete(kind, name).unwrap_or_else(|_| name.clone());
            Error::compilation(code, format!("{kind} '{full}' does not exist or not authorized."))
        })
    }

    /// As [`Self::resolve`], but `None` for a name that is free. Its containers must exist.
    pub fn find(&self, kind: ObjectKind, name: &ObjectName) -> Result<Option<Arc<Object>>> {
        let container = self.container(kind, name)?;
        let temporary =
            |session| self.objects.temporary_child(container, session, kind, &name.name);
        let lasting = || self.objects.child(Some(container), kind, &name.name);
        Ok(self.principal.session.and_then(temporary).or_else(lasting).cloned())
    }

    /// What holds, or would hold, the object of that name.
    pub fn container(&self, kind: ObjectKind, name: &ObjectName) -> Result<ObjectId> {
        let ObjectName { mut containers, .. } = self.complete(kind, name)?;
        let Some(name) = containers.pop() else {
            return Ok(self.principal.account);
        };
        let kind = if containers.is_empty() { ObjectKind::Database } else { ObjectKind::Schema };
        Ok(self.resolve(kind, &ObjectName { containers, name })?.id)
    }

    /// `name` with every container that an object of `kind` has.
    pub fn complete(&self, kind: ObjectKind, name: &ObjectName) -> Result<ObjectName> {
        let depth = match kind {
            ObjectKind::Account
            | ObjectKind::Warehouse
            | ObjectKind::ResourceMonitor
            | ObjectKind::Database => 0_usize,
            ObjectKind::Schema => 1,
            ObjectKind::Stage
            | ObjectKind::FileFormat
            | ObjectKind::Table
            | ObjectKind::DynamicTable
            | ObjectKind::View
            | ObjectKind::Sequence
            | ObjectKind::Function
            | ObjectKind::Tag
            | ObjectKind::Task
            | ObjectKind::Pipe
            | ObjectKind::Stream
            | ObjectKind::LifecyclePolicy => 2,
        };
        let omitted = depth.checked_sub(name.containers.len()).ok_or_else(|| {
            Error::compilation(Code::SYNTAX, format!("{kind} name '{name}' has too many parts."))
        })?;
        let defaults = [("database", &self.namespace.database), ("schema", &self.namespace.schema)];
        let defaults = defaults[..omitted].iter().map(|&(what, default)| {
            default.clone().ok_or_else(|| {
                let (command, problem) =
                    (what.to_uppercase(), "This session does not have a current");
                let message = format!(
                    "Cannot resolve '{name}'. {problem} {what}. Call 'USE {command}', or use a \
                     qualified name."
                );
                Error::new(Code::NO_CURRENT_SCHEMA, message)
            })
        });
        let containers = defaults.chain(name.containers.iter().cloned().map(Ok));
        Ok(ObjectName { containers: containers.collect::<Result<_>>()?, name: name.name.clone() })
    }
}
