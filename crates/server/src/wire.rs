//! What requests and replies have in common.

use std::io::Read;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{ConnectInfo, FromRequestParts};
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use freshet_base::{Code, Error, QueryId, Result};
use freshet_engine::Identity;
use futures::StreamExt;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value as Json, json};
use tokio::sync::mpsc;

use crate::clients::{Client, Line};
use crate::state::State;
use crate::token::Token;

/// A reply's status is 200 whatever it says, for clients retry on most others.
pub type Reply = Result<Response, Refusal>;

pub struct Refusal(pub Error, pub Option<QueryId>);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(error, None)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(error, query) = self;
        let code = error.code().to_string();
        let mut data = json!({"sqlState": error.code().sqlstate(), "errorCode": code});
        if let Some(query) = query {
            data["queryId"] = json!(query);
        }
        json_response(
            json!({"success": false, "code": code, "message": error.message(), "data": data})
                .to_string(),
        )
    }
}

pub fn success(data: Json) -> Reply {
    Ok(json_response(
        json!({"success": true, "code": null, "message": null, "data": data}).to_string(),
    ))
}

pub fn json_response(body: impl Into<Body>) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], body.into()).into_response()
}

pub fn bad_request(problem: impl std::fmt::Display) -> Error {
    Error::new(Code::BAD_REQUEST, format!("Bad request: {problem}."))
}

/// Reads a body of at most `limit` bytes, before and after it is inflated.
pub async fn read_json<T: DeserializeOwned>(
    headers: &HeaderMap,
    body: Body,
    limit: usize,
) -> Result<T> {
    let too_large =
        || bad_request(format!("its body is cut short or over the limit of {} MiB", limit >> 20));
    let sent = axum::body::to_bytes(body, limit).await.map_err(|_| too_large())?;
    let mut inflated = Vec::new();
    let mut text = &sent[..];
    if headers.get(header::CONTENT_ENCODING).is_some_and(|it| it == "gzip") && !sent.is_empty() {
        let mut decoder = flate2::read::MultiGzDecoder::new(text).take(limit as u64 + 1);
        decoder.read_to_end(&mut inflated).map_err(|_| bad_request("its body is not gzip"))?;
        text = Some(&inflated[..]).filter(|text| text.len() <= limit).ok_or_else(too_large)?;
    }
    // serde's own message can quote a value, which can be a password.
    serde_json::from_slice(text).map_err(|error| {
        bad_request(format!(
            "its body is not the JSON that this route takes, at line {} column {}",
            error.line(),
            error.column()
        ))
    })
}

/// Gives a body of any size to `write` on a thread that may block. `write` fails if it is cut short.
pub async fn receive<T: Send + 'static>(
    body: Body,
    write: impl FnOnce(&mut dyn Iterator<Item = Result<bytes::Bytes>>) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, mut receiver) = mpsc::channel(8);
    // `None` marks the end, so that a sender that is dropped never looks like one.
    let mut parts = std::iter::from_fn(move || {
        receiver.blocking_recv().unwrap_or_else(|| Some(Err(bad_request("its body is cut short"))))
    });
    let feed = async move {
        let mut stream = body.into_data_stream();
        loop {
            let part = stream
                .next()
                .await
                .map(|part| part.map_err(|_| bad_request("its body is cut short")));
            let goes_on = matches!(part, Some(Ok(_)));
            if sender.send(part).await.is_err() || !goes_on {
                break;
            }
        }
    };
    tokio::join!(blocking(move || write(&mut parts)), feed).0
}

pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(|| Error::catch_panic(work)).await.map_err(Error::internal)?
}

/// Parameters come with native JSON values.
pub fn settings(parameters: Option<Map<String, Json>>) -> Vec<(String, String)> {
    let setting = |(name, value): (String, Json)| Some((name.to_uppercase(), scalar(value)?));
    parameters.into_iter().flatten().filter_map(setting).collect()
}

pub fn scalar(value: Json) -> Option<String> {
    match value {
        Json::Null => None,
        Json::String(text) => Some(text),
        other => Some(other.to_string()),
    }
}

/// From `Authorization: Snowflake Token="..."`.
pub fn token_in(headers: &HeaderMap) -> Token {
    let value = headers.get(header::AUTHORIZATION).and_then(|it| it.to_str().ok());
    Token::presented(
        value
            .and_then(|it| it.strip_prefix("Snowflake Token="))
            .unwrap_or_default()
            .trim_matches('"'),
    )
}

/// The client of a request that has a valid session token.
pub struct Caller {
    pub client: Arc<Client>,
    pub identity: Identity,
    /// How it reaches this server, for the URLs that it is given.
    pub origin: String,
}

impl FromRequestParts<Arc<State>> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &Arc<State>) -> Result<Self, Refusal> {
        let client = state.clients.by_session_token(&token_in(&parts.headers))?;
        let identity = client.connection.identity()?;
        if let Some(ConnectInfo(line)) = parts.extensions.get::<ConnectInfo<Line>>() {
            client.activity.lock().seen_on(line);
        }
        let header = |name| parts.headers.get(name)?.to_str().ok();
        let scheme =
            header("x-forwarded-proto").filter(|it| *it == "https").unwrap_or(state.scheme());
        let host = header("host").or(parts.uri.authority().map(|it| it.as_str()));
        let host = host.ok_or_else(|| bad_request("it has no Host header"))?;
        Ok(Self { client, identity, origin: format!("{scheme}://{host}") })
    }
}
