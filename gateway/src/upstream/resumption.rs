//! Coming back for an answer, when a server closes the stream of picket's own request early.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue};
use wire::sse::Event;

/// The wait when the server names none, or a shorter one.
const SHORTEST_WAIT: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Resumption {
    last_id: Option<Bytes>,
    wait: Duration,
}

impl Resumption {
    pub fn note(&mut self, event: &Event) {
        self.last_id = event.id.clone().or(self.last_id.take());
        let retry = event
            .retry
            .as_ref()
            .and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
        self.wait = retry.map_or(self.wait, Duration::from_millis);
    }

    /// Waits as long as the server asked, then makes `headers` those of a GET that resumes the stream.
    /// `None` if it cannot be resumed.
    pub async fn headers(&self, mut headers: HeaderMap) -> Option<HeaderMap> {
        let id = self.last_id.clone().filter(|id| !id.is_empty())?;
        headers.insert("last-event-id", HeaderValue::from_maybe_shared(id).ok()?);
        tokio::time::sleep(self.wait.max(SHORTEST_WAIT)).await;
        Some(headers)
    }
}
