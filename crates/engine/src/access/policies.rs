//! Masking and row access policies: their definition, and their place on a table or a view.

use std::sync::Arc;

use freshet_base::{Code, ColumnId, Error, Name, ObjectKind, ObjectName, Privilege, Result};
use freshet_catalog::{Attachment, Definition, Object, Overload, Returns, TableColumn};
use freshet_syntax::{NewPolicy, PolicyChange, PolicyOn, RowPolicyChange};
use freshet_types::SqlType;

use crate::Session;
use crate::listings::type_family;

impl Session {
    pub(crate) fn define_access_policy(
        &self,
        object: &mut Object,
        written: &NewPolicy,
    ) -> Result<()> {
        let NewPolicy { kind, parameters, returns, body } = written;
        TableColumn::numbered(parameters, ColumnId::nth(0))?;
        let first =
            parameters.first().ok_or_else(|| invalid("A policy takes at least one argument."))?;
        let policy = Overload {
            parameters: parameters.clone(),
            returns: Returns::Value(*returns),
            body: String::new(),
            comment: None,
            secure: false,
        };
        object.definition = match kind {
            ObjectKind::MaskingPolicy if type_family(first.sql_type) == type_family(*returns) => {
                Definition::MaskingPolicy(policy)
            }
            ObjectKind::MaskingPolicy => {
                return Err(invalid("A masking policy returns the type of its first argument."));
            }
            _ if *returns == SqlType::Boolean => Definition::RowAccessPolicy(policy),
            _ => return Err(invalid("A row access policy RETURNS BOOLEAN.")),
        };
        self.change_access_policy(object, body)
    }

    pub(crate) fn change_access_policy(
        &self,
        object: &mut Object,
        change: &PolicyChange,
    ) -> Result<()> {
        let (
            Definition::MaskingPolicy(policy) | Definition::RowAccessPolicy(policy),
            PolicyChange::Body(body),
        ) = (&mut object.definition, change)
        else {
            return Err(object.is_not(ObjectKind::MaskingPolicy));
        };
        policy.body = body.clone();
        // As a function it can be called, which shows any mistake in the body.
        let policy = policy.clone();
        self.try_call(
            &Arc::new(Object {
                definition: Definition::Function(vec![policy.clone()]),
                ..object.clone()
            }),
            &policy,
        )
    }

    /// Without `on`, it takes the column's policy off.
    pub(crate) fn mask(
        &self,
        table: &mut Object,
        column: &Name,
        on: Option<&PolicyOn>,
        force: bool,
    ) -> Result<()> {
        let new = on.map(|on| self.attachment(ObjectKind::MaskingPolicy, table, on)).transpose()?;
        let column = table.column_mut(column)?;
        match &new {
            Some(new) if new.columns[0] != column.id => {
                return Err(invalid("USING must start with the column that is masked."));
            }
            Some(_) if column.mask.is_some() && !force => {
                return Err(invalid(
                    "The column has a masking policy. Unset that first, or add FORCE.",
                ));
            }
            _ => self.resolver().require_to_lift(&column.mask)?,
        }
        column.mask = new;
        Ok(())
    }

    pub(crate) fn change_row_policy(
        &self,
        table: &mut Object,
        change: &RowPolicyChange,
    ) -> Result<()> {
        let (kind, current) = (ObjectKind::RowAccessPolicy, table.row_policy.as_ref());
        match change {
            RowPolicyChange::Add(on) => return self.add_row_policy(table, on),
            RowPolicyChange::Drop(Some(name))
                if Some(self.resolver().resolve(kind, name)?.id) != current.map(|it| it.policy) =>
            {
                return Err(invalid(&format!("Policy {name} is not on {}.", table.name)));
            }
            RowPolicyChange::Drop(_) => self.resolver().require_to_lift(current)?,
        }
        table.row_policy = None;
        Ok(())
    }

    pub(crate) fn add_row_policy(&self, table: &mut Object, on: &PolicyOn) -> Result<()> {
        let new = self.attachment(ObjectKind::RowAccessPolicy, table, on)?;
        table.row_policy.replace(new).map_or(Ok(()), |_| {
            Err(invalid(&format!(
                "{} already has a row access policy. Drop that first.",
                table.name
            )))
        })
    }

    /// A tag or a policy that the session may put on an object.
    pub(crate) fn applicable(&self, kind: ObjectKind, name: &ObjectName) -> Result<Arc<Object>> {
        let resolver = self.resolver();
        let resolver = if resolver.holds_globally(Privilege::ApplyAny(kind)) {
            resolver.unrestricted()
        } else {
            resolver
        };
        resolver.resolve_for(Privilege::Apply, kind, name)
    }

    fn attachment(&self, kind: ObjectKind, table: &Object, on: &PolicyOn) -> Result<Attachment> {
        let policy = self.applicable(kind, &on.policy)?;
        let takes = policy
            .overloads()
            .iter()
            .flat_map(|it| &it.parameters)
            .map(|it| type_family(it.sql_type));
        let places = on
            .columns
            .iter()
            .map(|name| TableColumn::place_of(table.columns(), name))
            .collect::<Result<Vec<_>>>()?;
        let columns = places.iter().map(|&place| &table.columns()[place]);
        if !takes.clone().eq(columns.clone().map(|it| type_family(it.sql_type))) {
            return Err(invalid(&format!(
                "The columns do not match policy {}, which takes ({}).",
                on.policy,
                Vec::from_iter(takes).join(", ")
            )));
        }
        // A policy is given the values as they are stored.
        self.resolver().require_to_lift(columns.clone().flat_map(|column| &column.mask))?;
        Ok(Attachment { policy: policy.id, columns: columns.map(|column| column.id).collect() })
    }
}

fn invalid(message: &str) -> Error {
    Error::compilation(Code::INVALID_VALUE, message)
}
