//! Some dynamic tables and all that they read, refreshed in order at one data timestamp.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use freshet_base::{Code, Error, ObjectId, QueryId, Result, Timestamp};
use freshet_catalog::{
    Action, Commit, Contents, Object, ObjectChange, Objects, Outcome, Progress, RefreshRecord,
    Trigger,
};
use freshet_delta::Work;
use freshet_schedule::Graph;
use freshet_storage::{TableLock, Transaction};

use crate::compile::RunObjects;
use crate::decide::Decision;
use crate::pipeline::check_acyclic;
use crate::refresh::{Prepared, Refresh};
use crate::{Refreshed, Refresher};

pub struct Run<'a> {
    refresher: &'a Refresher,
    trigger: Trigger,
    graph: Arc<Graph>,
    order: Vec<ObjectId>,
    /// On all of `order`, from before the data timestamp was chosen. So the latest version of an
    /// upstream table is the one at exactly that timestamp.
    _lock: TableLock,
    objects: RunObjects,
    data_timestamp: Timestamp,
    began_at: Timestamp,
    done: HashMap<ObjectId, (RefreshRecord, Option<Error>)>,
    work: HashMap<ObjectId, Vec<Work>>,
    /// Refreshes that changed no row. They go with the next commit.
    unsaved: Commit,
}

/// Whether the table is in the catalog already, or enters it with its first rows.
#[derive(Clone, Copy)]
enum Standing {
    Existing,
    New { replaced: Option<ObjectId> },
}

impl<'a> Run<'a> {
    /// `choose` gives the graph and the tables to refresh, for some state of the objects.
    pub fn start(
        refresher: &'a Refresher,
        trigger: Trigger,
        choose: impl Fn(&Arc<Objects>) -> Result<(Arc<Graph>, Vec<ObjectId>)>,
    ) -> Result<Self> {
        let store = &refresher.store;
        let plan = |objects: &Arc<Objects>| {
            let (graph, tables) = choose(objects)?;
            let order = graph
                .with_upstream(tables.into_iter().filter(|&table| objects.get(table).is_some()));
            Ok::<_, Error>((graph, order))
        };
        loop {
            let (_, locked) = plan(&store.catalog().objects())?;
            let lock = store.lock(&locked)?;
            let (began_at, snapshot) = (store.catalog().clock().now(), store.snapshot());
            let (graph, order) = plan(&snapshot.objects)?;
            // Otherwise the pipeline changed while we waited.
            if order == locked {
                return Ok(Self {
                    refresher,
                    trigger,
                    graph,
                    order,
                    _lock: lock,
                    objects: RunObjects::new(snapshot.objects),
                    data_timestamp: snapshot.at,
                    began_at,
                    done: HashMap::new(),
                    work: HashMap::new(),
                    unsaved: Commit::default(),
                });
            }
        }
    }

    pub fn refresh_all(&mut self) -> Result<()> {
        for id in self.order.clone() {
            let table = self.objects.at_start.require(id)?.clone();
            let (record, outcome) = self.attempt(&table, Standing::Existing)?;
            if let Err(error) = &outcome {
                self.note_failure(&record, error);
            }
            self.done.insert(id, (record, outcome.err()));
        }
        Ok(())
    }

    /// Fills a table that is not in the catalog yet, and commits it with `replaced` gone.
    pub fn create(mut self, table: &Arc<Object>, replaced: Option<ObjectId>) -> Result<()> {
        let (_, outcome) = self.attempt(table, Standing::New { replaced })?;
        self.finish(&[])?;
        outcome
    }

    pub fn finish(mut self, wanted: &[ObjectId]) -> Result<Vec<Refreshed>> {
        let mut transaction = Transaction::default();
        transaction.catalog = self.unsaved;
        self.refresher.store.commit(transaction)?;
        let report = |table: &ObjectId| {
            let (record, error) = self.done.remove(table)?;
            Some(Refreshed {
                record,
                error,
                work: self.work.remove(table).unwrap_or_default(),
                pipeline_size: self.graph.with_upstream([*table]).len(),
            })
        };
        Ok(wanted.iter().filter_map(report).collect())
    }

    /// The outer error is the run's, and the inner one the table's.
    fn attempt(
        &mut self,
        table: &Arc<Object>,
        standing: Standing,
    ) -> Result<(RefreshRecord, Result<()>)> {
        let (catalog, definition) = (self.refresher.store.catalog(), table.as_dynamic_table()?);
        let progress = catalog.progress(table.id);
        let contents = progress.as_ref().and_then(|progress| progress.contents.as_ref());
        let mut record = RefreshRecord {
            table: table.id,
            name: self.objects.at_start.qualified_name(table)?,
            query_id: QueryId::random()?,
            trigger: self.trigger,
            data_timestamp: self.data_timestamp,
            previous_data_timestamp: contents.map(|contents| contents.data_timestamp),
            target_lag: self.graph.lag(table.id),
            started_at: catalog.clock().now(),
            ended_at: catalog.clock().now(),
            warehouse: definition.warehouse.clone(),
            action: Decision::Build.action(definition.mode),
            reinit_reason: None,
            outcome: Outcome::Succeeded(Default::default()),
        };
        catalog.clock().tick();
        if let Some(error) = self.upstream_failure(table.id) {
            record.outcome = Outcome::UpstreamFailed { message: error.message().to_owned() };
            return Ok((record, Err(error)));
        }

        let outcome = Error::catch_panic(|| {
            check_acyclic(&self.graph, table)?;
            let (refresher, upstream) = (self.refresher, self.graph.upstream(table.id));
            let refresh = Refresh { refresher, objects: &self.objects, table, upstream, contents };
            let prepared = refresh.prepare(&mut record)?;
            self.commit(prepared, &mut record, standing)
        });
        if let Err(error) = &outcome {
            record.ended_at = catalog.clock().now();
            record.outcome = Outcome::Failed {
                code: error.code().to_string(),
                message: error.message().to_owned(),
            };
        }
        let (trigger, millis) = (self.trigger, self.data_timestamp.millis());
        let context = format!(
            "Failed to refresh dynamic table {} with refresh_trigger {trigger} at data_timestamp {millis} because of the error",
            record.name
        );
        Ok((record, outcome.map_err(|error| error.context(context))))
    }

    fn upstream_failure(&self, table: ObjectId) -> Option<Error> {
        let failures = self.graph.with_upstream([table]).into_iter().filter_map(|input| match self
            .done
            .get(&input)?
        {
            (RefreshRecord { name, outcome: Outcome::Failed { message, .. }, .. }, _) => {
                Some((name.to_string(), message))
            }
            _ => None,
        });
        let (names, causes): (Vec<_>, Vec<_>) = failures.unzip();
        let message = format!(
            "Some inputs failed to refresh: [{}]. The first error was: {}",
            names.join(", "),
            causes.first()?
        );
        Some(Error::new(Code::UPSTREAM_FAILED, message))
    }

    fn commit(
        &mut self,
        prepared: Prepared,
        record: &mut RefreshRecord,
        standing: Standing,
    ) -> Result<()> {
        let Prepared { mut transaction, contents, altered, work } = prepared;
        self.work.insert(record.table, work);
        record.ended_at = self.refresher.store.catalog().clock().now();
        if record.action == Action::NoData {
            self.note(record, Some(contents));
            return Ok(());
        }
        let progress = self.progress(
            record.table,
            Some(contents),
            Some(record.ended_at.since(record.started_at)),
        );
        let commit = &mut transaction.catalog;
        commit.progress = [&self.unsaved.progress[..], &[(record.table, progress)]].concat();
        commit.refreshes = [&self.unsaved.refreshes[..], std::slice::from_ref(record)].concat();
        match standing {
            Standing::New { replaced } => {
                commit.objects.extend(replaced.map(ObjectChange::Drop));
                commit.objects.extend(altered.clone().map(ObjectChange::Create));
            }
            Standing::Existing => {
                commit.requires.push(record.table);
                commit.objects.extend(altered.clone().map(ObjectChange::Alter));
            }
        }
        self.refresher.store.commit(transaction)?;
        self.unsaved = Commit::default();
        self.objects.altered.extend(altered.map(|table| (table.id, table)));
        Ok(())
    }

    fn note_failure(&mut self, record: &RefreshRecord, error: &Error) {
        let progress = self.refresher.store.catalog().progress(record.table);
        let mut contents = progress.and_then(|progress| progress.contents.clone());
        contents
            .iter_mut()
            .for_each(|contents| contents.suspect |= error.code() == Code::ROW_MISSING);
        self.note(record, contents);
    }

    fn note(&mut self, record: &RefreshRecord, contents: Option<Contents>) {
        self.unsaved.progress.push((record.table, self.progress(record.table, contents, None)));
        self.unsaved.refreshes.push(record.clone());
    }

    /// Without a new `duration`, the last one stands.
    fn progress(
        &self,
        table: ObjectId,
        contents: Option<Contents>,
        duration: Option<Duration>,
    ) -> Arc<Progress> {
        let last = || Some(self.refresher.store.catalog().progress(table)?.duration);
        Arc::new(Progress {
            attempted_at: self.began_at,
            duration: duration.or_else(last).unwrap_or_default(),
            contents,
        })
    }
}
