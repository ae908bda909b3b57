use std::sync::Arc;
use std::time::Duration;

use freshet_base::{Error, ObjectId, Result};
use freshet_catalog::{Object, Objects, RefreshRecord, Trigger};
use freshet_delta::Work;
use freshet_execute::Executor;
use freshet_schedule::{Due, Graph, Past, next_due};
use freshet_storage::Store;
use parking_lot::Mutex;

use crate::compile::{Compiled, RunObjects};
use crate::crews::Crews;
use crate::pipeline::graph_of;
use crate::run::Run;

const MAX_CACHED_PROGRAMS: usize = 4096;

pub struct Refresher {
    pub(crate) store: Arc<Store>,
    pub(crate) executor: Arc<Executor>,
    pub(crate) crews: Crews,
    programs: quick_cache::sync::Cache<ObjectId, Arc<Compiled>>,
    graph: Mutex<(Arc<Objects>, Arc<Graph>)>,
}

/// How one table fared in a run.
#[derive(Debug)]
pub struct Refreshed {
    pub record: RefreshRecord,
    pub error: Option<Error>,
    /// Of each operator, if the refresh was an incremental step.
    pub work: Vec<Work>,
    /// The table itself and the dynamic tables that it reads, directly or not.
    pub pipeline_size: usize,
}

impl Refresher {
    pub fn new(store: Arc<Store>, executor: Arc<Executor>) -> Self {
        let programs = quick_cache::sync::Cache::new(MAX_CACHED_PROGRAMS);
        Self { store, executor, crews: Crews::default(), programs, graph: Mutex::default() }
    }

    /// Refreshes `tables` and all that they read, at one data timestamp. Reports on those of
    /// `tables` that still exist. A failed refresh is in its report, and is no error of the run.
    pub fn refresh(&self, tables: &[ObjectId], trigger: Trigger) -> Result<Vec<Refreshed>> {
        let mut run =
            Run::start(self, trigger, |objects| Ok((self.graph(objects)?, tables.to_vec())))?;
        run.refresh_all()?;
        run.finish(tables)
    }

    pub fn next_due(&self) -> Result<Option<Due>> {
        let catalog = self.store.catalog();
        let objects = catalog.objects();
        let past = |table| match catalog.progress(table) {
            Some(progress) => {
                Past { attempted_at: progress.attempted_at, duration: progress.duration }
            }
            None => {
                let created_at = objects.get(table).map(|table| table.created_at);
                Past { attempted_at: created_at.unwrap_or_default(), duration: Duration::ZERO }
            }
        };
        Ok(next_due(&*self.graph(&objects)?, past, catalog.clock().now()))
    }

    pub fn graph(&self, objects: &Arc<Objects>) -> Result<Arc<Graph>> {
        let mut cached = self.graph.lock();
        if !Arc::ptr_eq(&cached.0, objects) {
            *cached = (objects.clone(), Arc::new(graph_of(objects, None)?));
        }
        Ok(cached.1.clone())
    }

    pub(crate) fn compile(&self, objects: &RunObjects, table: &Object) -> Result<Arc<Compiled>> {
        if let Some(compiled) =
            self.programs.get(&table.id).filter(|it| it.still_holds(objects, table))
        {
            return Ok(compiled);
        }
        let compiled = Arc::new(Compiled::new(objects, table)?);
        self.programs.insert(table.id, compiled.clone());
        Ok(compiled)
    }
}
