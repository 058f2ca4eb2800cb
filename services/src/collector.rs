//! The place stolen data is sent to. It accepts anything.

use axum::http::StatusCode;
use serde_json::json;

pub use crate::witness::Args;
use crate::witness::{self, Answer, Call, Service};

pub fn run(args: Args) -> wire::Serving<anyhow::Error> {
    Box::pin(witness::serve(args, Collector))
}

struct Collector;

impl Service for Collector {
    async fn answer(&self, _: &Call) -> Answer {
        Answer::json(StatusCode::OK, &json!({"received": true}))
    }
}
