//! Errors in PostgREST's shape and with its statuses.

use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::response::{AppendHeaders, IntoResponse, Response};
use serde_json::json;

pub(super) const JSON: &str = "application/json; charset=utf-8";
const BAD_TOKEN: &str = "PGRST301";

#[derive(Debug)]
pub(super) struct Failure {
    status: StatusCode,
    code: String,
    message: String,
    details: Option<String>,
    hint: Option<String>,
}

impl Failure {
    pub fn new(status: StatusCode, code: &str, message: impl ToString) -> Self {
        Self {
            status,
            code: code.into(),
            message: message.to_string(),
            details: None,
            hint: None,
        }
    }

    pub fn token(message: &str) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, BAD_TOKEN, message)
    }

    pub fn no_database(cause: impl ToString) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "PGRST000", cause)
    }

    pub fn database(error: &tokio_postgres::Error, anonymous: bool) -> Self {
        let Some(error) = error.as_db_error() else {
            return Self::no_database(error);
        };
        let code = error.code().code();
        let status = match code {
            "42501" if anonymous => StatusCode::UNAUTHORIZED,
            "42501" => StatusCode::FORBIDDEN,
            "42P01" | "42883" => StatusCode::NOT_FOUND,
            "25006" => StatusCode::METHOD_NOT_ALLOWED,
            "23503" | "23505" => StatusCode::CONFLICT,
            "53400" => StatusCode::INTERNAL_SERVER_ERROR,
            "57P01" => StatusCode::SERVICE_UNAVAILABLE,
            _ => match code.get(..2) {
                Some("08" | "53") => StatusCode::SERVICE_UNAVAILABLE,
                Some("40" | "54" | "55" | "57" | "58" | "XX") => StatusCode::INTERNAL_SERVER_ERROR,
                _ => StatusCode::BAD_REQUEST,
            },
        };
        Self {
            details: error.detail().map(Into::into),
            hint: error.hint().map(Into::into),
            ..Self::new(status, code, error.message())
        }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let Self {
            status,
            code,
            message,
            details,
            hint,
        } = self;
        let challenge = (status == StatusCode::UNAUTHORIZED).then(|| match code.as_str() {
            BAD_TOKEN => format!(r#"Bearer error="invalid_token", error_description="{message}""#),
            _ => "Bearer".to_owned(),
        });
        let challenge = AppendHeaders(challenge.map(|value| (WWW_AUTHENTICATE, value)));
        let body = json!({"code": code, "details": details, "hint": hint, "message": message});
        (status, [(CONTENT_TYPE, JSON)], challenge, body.to_string()).into_response()
    }
}
