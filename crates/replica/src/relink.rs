//! The primary's objects as a replica has them.
//!
//! Every id is translated, even that of an object outside the database. It then names nothing here,
//! and counts as dropped, where it might else have named a stranger.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use freshet_base::{ObjectId, ObjectKind, Result, Timestamp};
use freshet_catalog::{
    Attachment, Catalog, ColumnDefault, Definition, DynamicTable, KeyKind, Mirror, Object, Objects,
    Progress, Revision, Stream, Suspension, SuspensionCause, Tags,
};

use crate::manifest::Manifest;
use crate::refresh::gone_back;

/// The replica's time for each at which the manifest has a version.
type Times = BTreeMap<Timestamp, Timestamp>;

pub struct Relinker<'a> {
    catalog: &'a Catalog,
    objects: &'a Objects,
    database: &'a Object,
    manifest: &'a Manifest,
    original: &'a Object,
    before: &'a Mirror,
    times_before: BTreeMap<(ObjectId, Timestamp), Timestamp>,
    /// Of the ids in `before`, those of objects that the primary has and the replica has not.
    dropped: BTreeSet<ObjectId>,
    /// It has only what this refresh has needed.
    after: Mirror,
    now: Timestamp,
}

impl<'a> Relinker<'a> {
    pub fn new(
        catalog: &'a Catalog,
        objects: &'a Objects,
        database: &'a Object,
        before: &'a Mirror,
        manifest: &'a Manifest,
    ) -> Result<Self> {
        let follows = |original: &&Arc<Object>| {
            before.as_of.is_none_or(|as_of| {
                as_of < manifest.at && before.objects.get(&original.id) == Some(&database.id)
            })
        };
        let original = manifest.objects.first().filter(follows).ok_or_else(gone_back)?;
        let after = Mirror { objects: [(original.id, database.id)].into(), ..Mirror::default() };
        let (times_before, now) = (before.times.iter().copied().collect(), catalog.clock().now());
        // What has been dropped here stays dropped, though the primary may have brought it back.
        let dropped = manifest
            .objects
            .iter()
            .filter_map(|it| before.objects.get(&it.id).copied())
            .filter(|&own| objects.get(own).is_none())
            .collect();
        Ok(Self {
            dropped,
            catalog,
            objects,
            database,
            manifest,
            original,
            before,
            times_before,
            after,
            now,
        })
    }

    pub fn id(&mut self, theirs: ObjectId) -> ObjectId {
        let known =
            self.before.objects.get(&theirs).copied().filter(|own| !self.dropped.contains(own));
        *self
            .after
            .objects
            .entry(theirs)
            .or_insert_with(|| known.unwrap_or_else(|| self.catalog.new_object_id()))
    }

    /// The replica's helper tables that the manifest no longer has.
    pub fn abandoned(&self) -> Vec<ObjectId> {
        let readers = self
            .manifest
            .objects
            .iter()
            .filter_map(|it| self.catalog.progress(*self.before.objects.get(&it.id)?));
        let helpers =
            Vec::from_iter(readers.flat_map(|it| it.contents.clone()).flat_map(|it| it.helpers));
        let kept = BTreeSet::from_iter(
            self.manifest.tables.keys().filter_map(|table| self.before.objects.get(table)),
        );
        helpers.into_iter().filter(|helper| !kept.contains(helper)).collect()
    }

    /// All that is in the database, and its progress.
    pub fn copy_all(&mut self, times: &Times) -> (Vec<Object>, Vec<(ObjectId, Arc<Progress>)>) {
        let mut progress = BTreeMap::from_iter(
            self.manifest.progress.iter().map(|(&id, it)| (id, it.unindexed())),
        );
        let copies = Vec::from_iter(
            self.manifest.objects[1..]
                .iter()
                .map(|it| self.copy(it, progress.get_mut(&it.id), times)),
        );
        (copies, progress.into_iter().map(|(id, it)| (self.id(id), Arc::new(it))).collect())
    }

    pub fn into_mirror(self) -> Mirror {
        self.after
    }

    fn copy(
        &mut self,
        original: &Object,
        progress: Option<&mut Progress>,
        times: &Times,
    ) -> Object {
        let (id, parent) = (self.id(original.id), original.parent.map(|id| self.id(id)));
        let old = self.objects.get(id);
        let created_at = old.map_or(self.now, |old| old.created_at);
        let mut copy = Object {
            id,
            parent,
            created_at,
            owner: self.database.owner.clone(),
            tags: self.tags(&original.tags),
            ..original.clone()
        };
        // A refresh program knows a view, a function or a policy by this.
        let is_inlined = original.kind() == ObjectKind::View || !original.overloads().is_empty();
        copy.clone_group = is_inlined.then(|| original.clone_group.unwrap_or(original.id));
        self.attach(&mut copy.row_policy);
        self.relink_table(&mut copy);
        match &mut copy.definition {
            Definition::DynamicTable(table) => {
                self.suspend(table, old.and_then(|it| it.as_dynamic_table().ok()));
                self.follow_sources(table, progress, times);
            }
            Definition::Stream(stream) => self.follow_offset(stream, progress, times),
            Definition::Task(task) => {
                task.predecessors.iter_mut().for_each(|id| *id = self.id(*id));
                task.started_at = None;
            }
            _ => {}
        }
        copy
    }

    fn tags(&mut self, tags: &Tags) -> Tags {
        tags.iter().map(|(&tag, value)| (self.id(tag), value.clone())).collect()
    }

    fn attach(&mut self, attachment: &mut Option<Attachment>) {
        attachment.iter_mut().for_each(|it| it.policy = self.id(it.policy));
    }

    fn relink_table(&mut self, table: &mut Object) {
        for column in table.columns_mut() {
            column.tags = self.tags(&column.tags);
            self.attach(&mut column.mask);
            if let Some(
                ColumnDefault::Sequence { id, .. }
                | ColumnDefault::Autoincrement { counter: id, .. },
            ) = &mut column.default
            {
                *id = self.id(*id);
            }
        }
        for key in table.keys_mut().into_iter().flatten() {
            if let KeyKind::Foreign { table, .. } = &mut key.kind {
                *table = self.id(*table);
            }
        }
        for lifecycle in table.lifecycle_mut().into_iter().flatten() {
            (lifecycle.id, lifecycle.policy) =
                (self.id(lifecycle.id), lifecycle.policy.map(|id| self.id(id)));
        }
    }

    /// One that its primary has suspended stays so after a promotion.
    fn suspend(&self, table: &mut DynamicTable, old: Option<&DynamicTable>) {
        let since = old.and_then(|old| old.suspension).map_or(self.now, |it| it.at);
        table.suspension.get_or_insert(Suspension { at: since, cause: SuspensionCause::Replica });
        (table.resumed_at, table.revised_by) = (None, vec![Revision::Replication]);
        table.revised_at = old
            .filter(|old| (&old.query, old.target_lag) == (&table.query, table.target_lag))
            .map_or(self.now, |old| old.revised_at);
        if let Some(home) =
            table.namespace.as_mut().filter(|it| it.database.as_ref() == Some(&self.original.name))
        {
            home.database = Some(self.database.name.clone());
        }
    }

    fn follow_sources(
        &mut self,
        table: &mut DynamicTable,
        progress: Option<&mut Progress>,
        times: &Times,
    ) {
        if let Some(backfill) = &mut table.backfill {
            (backfill.at, backfill.table) = (
                self.time(backfill.table, backfill.at, times).unwrap_or_default(),
                self.id(backfill.table),
            );
        }
        let Some(progress) = progress else { return };
        (progress.failures, progress.outcome) = (0, None);
        let Some(contents) = &mut progress.contents else { return };
        contents.helpers.iter_mut().for_each(|helper| *helper = self.id(*helper));
        for (source, consumed) in &mut contents.frontier {
            let time = self.time(*source, *consumed, times);
            if time.is_none() && !table.is_custom() {
                table.pending_rebuild.get_or_insert_with(|| {
                    "A source was not replicated with it, as it had last read that.".into()
                });
            }
            (*source, *consumed) = (self.id(*source), time.unwrap_or_default());
        }
    }

    /// One whose offset is lost is stale.
    fn follow_offset(
        &mut self,
        stream: &mut Stream,
        progress: Option<&mut Progress>,
        times: &Times,
    ) {
        let offset = progress.and_then(|it| it.offset.as_mut());
        let offset = offset.unwrap_or(&mut stream.starts_at);
        let own = stream
            .tables
            .iter()
            .map(|&table| self.time(table, *offset, times))
            .collect::<Option<Vec<_>>>();
        *offset = own.and_then(|own| own.into_iter().max()).unwrap_or_default();
        stream.source = self.id(stream.source);
        stream.tables.iter_mut().for_each(|table| *table = self.id(*table));
    }

    /// When the replica's table was as the primary's at `read_at`.
    fn time(&mut self, table: ObjectId, read_at: Timestamp, times: &Times) -> Option<Timestamp> {
        let is_same_table = self.before.objects.get(&table) == Some(&self.id(table));
        let earlier = self.times_before.get(&(table, read_at)).filter(|_| is_same_table);
        let sent =
            self.manifest.tables.get(&table)?.read_at.get(&read_at).and_then(|at| times.get(at));
        let own = *earlier.or(sent)?;
        self.after.times.push(((table, read_at), own));
        Some(own)
    }
}
