//! The web console, as files. Its source is in `web/src`, and `web/dist` is built from that and
//! committed, so that building Freshet needs no Node. The console is an ordinary client: all that it
//! shows or does is SQL in a session of the user who signed in.
//!
//! Internal to Freshet: no stable API.

use axum::Router;
use axum::http::header::{self, HeaderMap};
use axum::http::{HeaderName, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use xxhash_rust::xxh3::xxh3_64;

/// No inline script or style runs, nothing comes from another host, and no other page frames this one.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// Each with its route and its media type.
const FILES: [(&str, &str, &str); 5] = [
    ("/", "text/html; charset=utf-8", include_str!("../web/dist/index.html")),
    ("/console.js", "text/javascript; charset=utf-8", include_str!("../web/dist/console.js")),
    ("/console.css", "text/css; charset=utf-8", include_str!("../web/dist/console.css")),
    ("/icon.svg", "image/svg+xml", include_str!("../web/dist/icon.svg")),
    ("/licences.txt", "text/plain; charset=utf-8", include_str!("../web/dist/licences.txt")),
];

pub fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES.into_iter().fold(Router::new(), |router, (route, media_type, text)| {
        let tag = format!("\"{:x}\"", xxh3_64(text.as_bytes()));
        router.route(route, get(async move |asked: HeaderMap| send(&asked, media_type, &tag, text)))
    })
}

fn send(asked: &HeaderMap, media_type: &str, tag: &str, text: &'static str) -> Response {
    let headers: [(HeaderName, &str); 6] = [
        (header::CONTENT_TYPE, media_type),
        (header::ETAG, tag),
        // The browser asks each time, so an upgrade shows at once.
        (header::CACHE_CONTROL, "no-cache"),
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
    ];
    if asked.get(header::IF_NONE_MATCH).is_some_and(|known| known == tag) {
        (StatusCode::NOT_MODIFIED, headers).into_response()
    } else {
        (headers, text).into_response()
    }
}
