//! The routes of other Freshet processes, which present a secret and have no session.

use axum::body::Body;
use axum::http::{HeaderMap, header};
use freshet_cluster::Heartbeat;
use serde_json::Value as Json;

use crate::state::Shared;
use crate::wire::{Reply, blocking, read_json, success};

const HEARTBEAT_BYTES: usize = 1 << 20;

pub async fn heartbeat(state: Shared, headers: HeaderMap, body: Body) -> Reply {
    let heartbeat: Heartbeat = read_json(&headers, body, HEARTBEAT_BYTES).await?;
    blocking(move || state.engine.hear_worker(authorization(&headers), &heartbeat)).await?;
    success(Json::Null)
}

fn authorization(headers: &HeaderMap) -> &[u8] {
    headers.get(header::AUTHORIZATION).map_or(&[], |it| it.as_bytes())
}
