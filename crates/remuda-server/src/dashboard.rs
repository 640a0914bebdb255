//! The dashboard's files. They hold no data, so they need no token; the page asks for one.

use axum::Router;
use axum::http::header;
use axum::routing::get;

/// The Content-Security-Policy: only these files and this server's API, no framing, and no string
/// ever parsed as markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! files {
    ($($media_type:literal: [$($name:literal),+ $(,)?]),+ $(,)?) => {
        &[$($((concat!("/dashboard/", $name), $media_type, include_str!(concat!("../dashboard/", $name))),)+)+]
    };
}

/// Each file's path, media type and content.
const FILES: &[(&str, &str, &str)] = files! {
    "image/svg+xml": ["icon.svg"],
    "text/css; charset=utf-8": [
        "styles/base.css", "styles/figures.css", "styles/parts.css", "styles/shell.css",
    ],
    "text/javascript; charset=utf-8": [
        "actions.js", "api.js", "chart.js", "dialog.js", "dom.js", "format.js", "header.js",
        "main.js", "parts.js", "route.js", "sign-in.js", "timeline.js",
        "pages/alerts.js", "pages/cost.js", "pages/events.js", "pages/fleet.js", "pages/fleets.js",
        "pages/node.js", "pages/nodes.js", "pages/offers.js",
    ],
};

pub fn router<State: Clone + Send + Sync + 'static>() -> Router<State> {
    let page = ("/", "text/html; charset=utf-8", include_str!("../dashboard/index.html"));
    FILES.iter().chain([&page]).fold(Router::new(), |router, &(path, media_type, content)| {
        let headers = [
            (header::CONTENT_TYPE, media_type),
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::REFERRER_POLICY, "no-referrer"),
        ];
        router.route(path, get((headers, content)))
    })
}
