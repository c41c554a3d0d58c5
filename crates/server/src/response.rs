//! Answers and problems as HTTP responses.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use logcollection_query::{Problem, Reason};
use serde::Serialize;

/// No cache may keep logs, and no browser may take them for a page.
pub fn described(content_type: &'static str) -> [(header::HeaderName, &'static str); 3] {
    [
        (header::CONTENT_TYPE, content_type),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ]
}

/// Makes text safe in HTML, between tags or in an attribute in double quotes.
pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

pub fn json(value: &impl Serialize) -> Response {
    match serde_json::to_string(value) {
        Ok(json) => (described("application/json"), json + "\n").into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

/// A problem, as the status and the body that report it.
pub struct ErrorResponse(pub Problem);

impl From<Problem> for ErrorResponse {
    fn from(problem: Problem) -> Self {
        Self(problem)
    }
}

impl IntoResponse for ErrorResponse {
    fn into_response(self) -> Response {
        let mut response = json(&self.0);
        *response.status_mut() = match self.0.reason {
            Reason::BadRequest => StatusCode::BAD_REQUEST,
            Reason::Unauthenticated => {
                response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
                StatusCode::UNAUTHORIZED
            }
            Reason::Forbidden => StatusCode::FORBIDDEN,
            Reason::NoSuchRoute | Reason::NoSuchCollection | Reason::NoSuchRun => StatusCode::NOT_FOUND,
            Reason::TooLarge => StatusCode::UNPROCESSABLE_ENTITY,
            Reason::Busy => StatusCode::TOO_MANY_REQUESTS,
            Reason::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        };
        // For the page that a person gets in place of this.
        response.extensions_mut().insert(self.0);
        response
    }
}
