//! A process that runs the tasks which it is sent.

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use datafusion_distributed::{DistributedExt, WorkerQueryContext};
use freshet_base::{Code, Error, Result, STACK_BYTES, make_private};
use freshet_bucket::KeySource;
use freshet_execute::{configured, environment};
use freshet_storage::{CacheBudget, SegmentFolder, StoreLocation};
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::runtime::{self, Runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tonic::service::interceptor::InterceptedService;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, Server, ServerTlsConfig};
use tonic::{Request, Status};

use crate::channel::{Channels, ClusterAuth, PING_INTERVAL, PING_TIMEOUT};
use crate::sealed::{Folders, SealCodec};

/// The threads beyond one for each core. A thread that waits for the bucket answers no ping.
const SPARE_THREADS: usize = 2;

pub struct WorkerOptions {
    pub listen: SocketAddr,
    /// The worker's certificate chain and its key, as PEM.
    pub tls: Option<[Vec<u8>; 2]>,
    pub trust: ClusterAuth,
    pub keys: KeySource,
    /// The worker keeps caches and spills in a new folder in this one, until it stops.
    pub scratch: PathBuf,
    pub caches: CacheBudget,
    pub execution_bytes: usize,
}

pub struct Worker {
    // This field comes first, so that tasks end before their folder is removed.
    runtime: Runtime,
    signals: [Signal; 2],
    pub address: SocketAddr,
    pub cores: usize,
    _scratch: TempDir,
}

impl Worker {
    /// Starts a worker, which serves until it is dropped.
    pub fn start(options: WorkerOptions) -> Result<Self> {
        let WorkerOptions { listen, tls, trust, keys, scratch, caches, execution_bytes } = options;
        let cannot = |what: String, why: &dyn fmt::Display| {
            Error::new(Code::INVALID_VALUE, format!("Cannot {what}: {why}."))
        };
        let scratch = TempDir::with_prefix_in("freshet-worker-", &scratch)
            .and_then(|folder| make_private(folder.path()).map(|_| folder))
            .map_err(|why| cannot(format!("write to '{}'", scratch.display()), &why))?;
        let cores = std::thread::available_parallelism()?.get();
        let runtime = runtime::Builder::new_multi_thread()
            .worker_threads(cores + SPARE_THREADS)
            .thread_stack_size(STACK_BYTES)
            .enable_all()
            .build()?;
        let inside = runtime.enter();

        let latest =
            LatestSite { keys, scratch: scratch.path().into(), caches, open: Mutex::default() };
        let folders: Arc<dyn Folders> = Arc::new(latest);
        let (secret, channels) = (trust.secret.clone(), Channels::new(trust));
        let new_session = move |context: WorkerQueryContext| {
            let builder = context.builder.with_distributed_user_codec(SealCodec(folders.clone()));
            let builder = builder.with_distributed_channel_resolver(channels.clone());
            std::future::ready(configured(builder.build()))
        };
        let tasks = datafusion_distributed::Worker::from_session_builder(new_session)
            .with_runtime_env(environment(execution_bytes, scratch.path())?);
        let guard = move |request: Request<()>| match request.metadata().get("authorization") {
            Some(header) if secret.is_presented_by(header.as_bytes()) => Ok(request),
            _ => Err(Status::unauthenticated("this is not the cluster's secret")),
        };

        let mut server = Server::builder()
            .http2_keepalive_interval(Some(PING_INTERVAL))
            .http2_keepalive_timeout(Some(PING_TIMEOUT));
        if let Some([certificate, key]) = tls {
            let config = ServerTlsConfig::new().identity(Identity::from_pem(certificate, key));
            server = server
                .tls_config(config)
                .map_err(|why| cannot("use the certificate with that key".into(), &why))?;
        }
        let incoming = TcpIncoming::bind(listen)
            .map_err(|why| cannot(format!("listen on {listen}"), &why))?
            .with_nodelay(Some(true));
        let address = incoming.local_addr()?;
        let signals = [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
        let service = InterceptedService::new(tasks.into_worker_server(), guard);
        runtime.spawn(server.add_service(service).serve_with_incoming(incoming));
        drop(inside);
        Ok(Self { runtime, signals, address, cores, _scratch: scratch })
    }

    /// Whether SIGINT or SIGTERM has come, or comes within `time`.
    pub fn is_stopped_within(&mut self, time: std::time::Duration) -> bool {
        let [interrupt, terminate] = &mut self.signals;
        self.runtime.block_on(async {
            tokio::select! {
                _ = interrupt.recv() => true,
                _ = terminate.recv() => true,
                () = tokio::time::sleep(time) => false,
            }
        })
    }
}

/// The segment folder of the latest store. Its caches start again when the server does.
#[derive(Debug)]
struct LatestSite {
    keys: KeySource,
    scratch: PathBuf,
    caches: CacheBudget,
    open: Mutex<Option<(StoreLocation, Arc<SegmentFolder>)>>,
}

impl Folders for LatestSite {
    fn of(&self, site: &StoreLocation) -> Result<Arc<SegmentFolder>> {
        let mut open = self.open.lock();
        if let Some((known, folder)) = &*open
            && known == site
        {
            return Ok(folder.clone());
        }
        let folder = site.open(&self.keys, &self.scratch, self.caches)?;
        *open = Some((site.clone(), folder.clone()));
        Ok(folder)
    }
}
