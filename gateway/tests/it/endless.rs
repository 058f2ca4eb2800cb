//! Input that never ends is refused promptly, by a picket whose memory is capped.
#![cfg(target_os = "linux")]

use std::convert::Infallible;

use axum::body::Body;
use axum::response::IntoResponse;
use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::json;
use tokio::io::AsyncReadExt;

use crate::support::*;

const POLICY: &str = "limits: {message_bytes: 1000000}";
/// More than picket may hold, which bounds each test should picket never refuse.
const ENDLESS: usize = 1 << 30;
static CHUNK: [u8; 1 << 16] = [b'x'; 1 << 16];

/// Leaves picket 128 MiB beyond what it has now, most of which is its threads' stacks.
fn cap_memory(picket: &Picket) {
    let id = picket.child.id().unwrap();
    let status = std::fs::read_to_string(format!("/proc/{id}/status")).unwrap();
    let kibibytes: u64 = status
        .split("VmData:")
        .nth(1)
        .unwrap()
        .split_whitespace()
        .next()
        .unwrap()
        .parse()
        .unwrap();
    let cap = Some((kibibytes << 10) + (128 << 20));
    prlimit(
        Pid::from_raw(id.cast_signed()),
        Resource::Data,
        Rlimit {
            current: cap,
            maximum: cap,
        },
    )
    .unwrap();
}

fn is_size_error(text: &str) -> bool {
    text.contains(r#""id":1,"error""#) && text.contains("limits.message_bytes")
}

#[tokio::test]
async fn an_endless_answer_or_event_fails_its_request() {
    for (kind, start) in [
        ("application/json", "{\"result\":\""),
        ("text/event-stream", "data: "),
        ("text/event-stream", ": "),
    ] {
        let server = Web::serve(move |_| {
            let chunks = std::iter::once(start.as_bytes())
                .chain(std::iter::repeat_n(&CHUNK[..], ENDLESS / CHUNK.len()));
            (
                [("content-type", kind)],
                Body::from_stream(futures_util::stream::iter(chunks.map(Ok::<_, Infallible>))),
            )
                .into_response()
        })
        .await;
        let (picket, url, _home) = guarding(&server, POLICY).await;
        cap_memory(&picket);
        let text = post(&url, call(1, "a", json!({})))
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap();
        assert!(is_size_error(&text), "{text:.300}");
    }
}

#[tokio::test]
async fn an_endless_request_is_refused() {
    let server = Web::agreeable().await;
    let (picket, url, _home) = guarding(&server, POLICY).await;
    cap_memory(&picket);
    let (mut reader, mut writer) = tokio::net::TcpStream::connect(url.split('/').nth(2).unwrap())
        .await
        .unwrap()
        .into_split();
    let head = format!(
        "POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {ENDLESS}\r\n\r\n"
    );
    tokio::spawn(async move {
        tokio::io::copy(
            &mut head
                .as_bytes()
                .chain(tokio::io::repeat(b'x').take(ENDLESS as u64)),
            &mut writer,
        )
        .await
    });
    let mut status = [0; 12];
    soon(reader.read_exact(&mut status)).await.unwrap();
    assert!(&status == b"HTTP/1.1 413" && server.seen().is_empty());
}

#[tokio::test]
async fn an_endless_line_from_a_stdio_server_fails_the_open_requests() {
    let scratch = Scratch::with_policy(POLICY);
    let server = format!("echo ready >&2; read line; head -c {ENDLESS} /dev/zero; read line");
    let mut picket = Picket::start(&mut scratch.picket(&[
        "run",
        "--policy",
        "policy.yaml",
        "--",
        "sh",
        "-c",
        &server,
    ]));
    picket.says("ready").await;
    cap_memory(&picket);
    let answer = picket.ask(call(1, "a", json!({}))).await;
    assert!(is_size_error(&answer), "{answer:.300}");
}
