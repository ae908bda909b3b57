//! What the rules know of an account, and of each dynamic table in it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use freshet_base::{ObjectId, ObjectKind, QualifiedName, Result, Timestamp};
use freshet_catalog::{DynamicTable, Object};
use freshet_cost::{Effect, Model, TableModel};
use freshet_schedule::Graph;

use crate::costs::observed::Observed;
use crate::environment::View;

pub struct Account<'a> {
    pub view: &'a View<'a>,
    pub observed: Observed,
    pub model: Model,
    pub graph: Arc<Graph>,
    /// For each table, the dynamic tables that read it, and its streams and shares.
    readers: HashMap<ObjectId, Vec<ObjectId>>,
    /// For each table, when statements read it.
    reads: HashMap<ObjectId, Vec<Timestamp>>,
    /// Of its tasks.
    pub scheduled_effects: Vec<Effect>,
}

/// A dynamic table that is not suspended.
pub struct Subject<'a> {
    pub account: &'a Account<'a>,
    pub object: &'a Object,
    pub definition: &'a DynamicTable,
    pub model: &'a TableModel,
    pub name: QualifiedName,
}

impl<'a> Account<'a> {
    pub fn of(view: &'a View) -> Result<Self> {
        let (objects, observed) = (&view.resolver.objects, Observed::of(view)?);
        let (model, graph) =
            (view.model(&observed, objects)?, view.session.services.refresher.graph(objects)?);
        let (mut readers, mut reads, mut scheduled_effects) =
            (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new(), Vec::new());
        let streams = objects.iter().filter_map(|it| Some((it.id, &it.as_stream().ok()?.tables)));
        for (reader, sources) in
            model.tables.iter().map(|(&id, it)| (id, &it.sources)).chain(streams)
        {
            sources.iter().for_each(|&source| readers.entry(source).or_default().push(reader));
        }
        for share in objects.of_kind(ObjectKind::Share) {
            objects
                .granted_to(share.id)
                .flat_map(|grant| grant.parent)
                .for_each(|shared| readers.entry(shared).or_default().push(share.id));
        }
        for statement in &observed.statements {
            statement
                .footprint
                .read
                .iter()
                .for_each(|&table| reads.entry(table).or_default().push(statement.at));
        }
        let steps = model
            .tasks
            .iter()
            .flat_map(|task| task.habits.iter().flatten())
            .flat_map(|(_, step)| step);
        for effect in
            steps.flat_map(|step| &step.effects).filter(|it| !matches!(it, Effect::Write(_)))
        {
            if !scheduled_effects.contains(effect) {
                scheduled_effects.push(effect.clone());
            }
        }
        Ok(Self { view, observed, model, graph, readers, reads, scheduled_effects })
    }

    pub fn subjects(&self) -> Result<Vec<Subject<'_>>> {
        let objects = &self.view.resolver.objects;
        let subject = |(&id, model)| {
            let object = &**objects.require(id)?;
            Ok(Subject {
                account: self,
                object,
                definition: object.as_dynamic_table()?,
                model,
                name: objects.qualified_name(object)?,
            })
        };
        self.model
            .tables
            .iter()
            .filter(|(id, _)| !self.graph.is_suspended(**id))
            .map(subject)
            .collect()
    }

    /// Streams, shares, and the dynamic tables that are not suspended.
    pub fn readers(&self, table: ObjectId) -> impl Iterator<Item = ObjectId> {
        self.readers
            .get(&table)
            .into_iter()
            .flatten()
            .copied()
            .filter(|&it| !self.graph.is_suspended(it))
    }

    /// Of a refresh that does work, on the table's own warehouse.
    pub fn duration(&self, table: &TableModel) -> Duration {
        let uptime = table.warehouse.and_then(|id| self.model.meter.uptime(id));
        uptime.map_or(table.measured, |it| table.duration_on(it.warehouse.settings.size))
    }
}

impl Subject<'_> {
    /// `None` for DOWNSTREAM.
    pub fn own_lag(&self) -> Option<Duration> {
        self.model.node.target_lag?.duration()
    }

    pub fn reads(&self) -> &[Timestamp] {
        self.account.reads.get(&self.object.id).map_or(&[], Vec::as_slice)
    }

    pub fn has_readers(&self) -> bool {
        self.account.readers(self.object.id).next().is_some()
    }

    pub fn age(&self) -> Duration {
        self.account.observed.now().since(self.object.created_at)
    }

    /// The shortest lag among its readers. `None` unless all of them refresh it and one has a lag.
    pub fn needed_lag(&self) -> Option<Duration> {
        let (graph, id) = (&self.account.graph, self.object.id);
        let all_refresh_it =
            self.account.readers(id).all(|reader| graph.upstream(reader).contains(&id));
        self.account
            .readers(id)
            .filter_map(|reader| graph.lag(reader))
            .min()
            .filter(|_| all_refresh_it)
    }

    pub fn alter(&self, change: &str) -> String {
        format!("ALTER DYNAMIC TABLE {} {change}", self.name)
    }
}
