//! HTTP clients that go where they are told and nowhere else.

use std::time::Duration;

use bytes::{Bytes, BytesMut};

/// Node and uvicorn close an idle connection after five seconds, and a POST that meets that cannot be sent again.
pub const IDLE_CONNECTION: Duration = Duration::from_secs(4);

/// Ignores proxy variables and redirects, either of which would carry a credential elsewhere.
pub fn builder() -> reqwest::ClientBuilder {
    reqwest::Client::builder()
        .no_proxy()
        .pool_idle_timeout(IDLE_CONNECTION)
        .redirect(reqwest::redirect::Policy::none())
}

/// A client for plain HTTP. It trusts no certificate, which spares loading the system's.
pub fn plain(timeout: Duration) -> reqwest::Result<reqwest::Client> {
    builder().tls_certs_only([]).timeout(timeout).build()
}

/// A client fit for `url`'s scheme.
pub fn client_for(url: &url::Url, timeout: Duration) -> reqwest::Result<reqwest::Client> {
    match url.scheme() {
        "http" => plain(timeout),
        _ => builder().timeout(timeout).build(),
    }
}

#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    #[error("{}", crate::text::causes(.0))]
    Transport(reqwest::Error),
    #[error("the answer is larger than {SMALL_ANSWER} bytes")]
    TooLarge,
}

const SMALL_ANSWER: usize = 1 << 20;

/// Sends a request whose answer is small: a token, a key set or a decision.
pub async fn fetch(
    request: reqwest::RequestBuilder,
) -> Result<(reqwest::StatusCode, Bytes), FetchError> {
    let transport = |error: reqwest::Error| FetchError::Transport(error.without_url());
    let mut response = request.send().await.map_err(transport)?;
    let mut body = BytesMut::new();
    while let Some(chunk) = response.chunk().await.map_err(transport)? {
        body.extend_from_slice(&chunk);
        if body.len() > SMALL_ANSWER {
            return Err(FetchError::TooLarge);
        }
    }
    Ok((response.status(), body.freeze()))
}
