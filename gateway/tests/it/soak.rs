//! Sustained, bounded load on loopback while things go wrong around picket.
//!
//! It runs for a few seconds. `PICKET_SOAK_SECONDS=600` makes it the long soak.
#![cfg(target_os = "linux")]

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::response::{IntoResponse, Response};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio::net::TcpSocket;
use tokio::task::JoinSet;
use tokio::time::sleep;
use wire::file::Readers;
use wire::rpc;
use wire::sse::Event;

use crate::identity::Key;
use crate::support::*;

const CLIENTS: u64 = 12;
const UPHEAVALS: u32 = 6;
const MEMORY_GROWTH_KIB: u64 = 16 * 1024;

#[derive(Default)]
struct Tally {
    next_id: AtomicU64,
    right: AtomicU64,
    failed: AtomicU64,
    dropped: AtomicU64,
    /// The ids that reached the server or got an answer, each of which the audit log must hold.
    judged: Mutex<HashSet<u64>>,
}

#[tokio::test]
async fn under_load_and_upheaval_no_reply_is_wrong_no_line_is_lost_and_nothing_grows() {
    let seconds =
        std::env::var("PICKET_SOAK_SECONDS").map_or(6, |seconds| seconds.parse().unwrap());
    let (period, tally) = (
        Duration::from_secs(seconds) / UPHEAVALS,
        Arc::new(Tally::default()),
    );
    // Holding the port keeps it ours while the server is down.
    let port = socket("127.0.0.1:0".parse().unwrap());
    let address = port.local_addr().unwrap();
    let mut server = tokio::spawn(serve(address, tally.clone()));

    let keys = Arc::new(Mutex::new(vec![Key::new("0")]));
    let scratch = Scratch::with_policy(
        "identity: {jwt: {issuer: issuer, audiences: [mcp], jwks_file: keys.json}}\naudit: {rotate_bytes: 200000}",
    );
    let publish = || {
        let keys = keys.lock().unwrap();
        let latest: Vec<_> = keys
            .iter()
            .rev()
            .take(3)
            .map(|key| key.set()["keys"][1].take())
            .collect();
        wire::file::write_atomic(
            &scratch.path("keys.json"),
            json!({"keys": latest}).to_string().as_bytes(),
            Readers::Owner,
        )
        .unwrap();
    };
    publish();
    let (picket, url) = scratch
        .proxy(&["--target", &format!("http://{address}/mcp")])
        .await;
    let (_, idle_descriptors) = usage(&picket);
    let until = Instant::now() + period * UPHEAVALS;
    let clients: JoinSet<_> = (0..CLIENTS)
        .map(|n| client(n, url.clone(), keys.clone(), tally.clone(), until))
        .collect();

    let mut usages = Vec::new();
    for name in ["1", "2", "3", "4", "5"] {
        sleep(period).await;
        usages.push(usage(&picket));
        keys.lock().unwrap().push(Key::new(name));
        publish();
        server.abort();
        sleep(Duration::from_millis(50)).await;
        server = tokio::spawn(serve(address, tally.clone()));
    }
    clients.join_all().await;
    usages.push(usage(&picket));
    server.abort();
    eventually(|| usage(&picket).1 <= idle_descriptors + 8).await;

    let [right, failed, dropped] =
        [&tally.right, &tally.failed, &tally.dropped].map(|count| count.load(Ordering::Relaxed));
    println!(
        "{right} right, {failed} failed while the server was down, {dropped} dropped; (KiB, descriptors): {usages:?}"
    );
    assert!(right > 0 && failed > 0 && dropped > 0);
    assert!(
        usages
            .iter()
            .all(|(memory, _)| *memory < usages[0].0 + MEMORY_GROWTH_KIB)
    );
    let logs = scratch
        .path("")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let text: String = logs
        .filter(|name| name.starts_with("audit.jsonl"))
        .map(|name| scratch.read(&name))
        .collect();
    let lines = text
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let recorded: HashSet<_> = lines
        .filter(|line| line["action"] == "allow")
        .map(|line| line["request_id"].as_u64().unwrap())
        .collect();
    assert_eq!(
        tally.judged.lock().unwrap().difference(&recorded).count(),
        0
    );
}

/// Every third client reads slowly, and every seventh call is dropped half-way.
async fn client(
    n: u64,
    url: String,
    keys: Arc<Mutex<Vec<Key>>>,
    tally: Arc<Tally>,
    until: Instant,
) {
    let http = wire::http::plain(Duration::from_secs(90)).unwrap();
    while Instant::now() < until {
        sleep(Duration::from_millis(10)).await;
        let id = tally.next_id.fetch_add(1, Ordering::Relaxed);
        let text = format!("client {n} call {id} ").repeat(1 << (id % 11));
        let token = keys
            .lock()
            .unwrap()
            .last()
            .unwrap()
            .sign(json!({"sub": format!("user {n}"), "jti": id}));
        let mut response = http
            .post(&url)
            .bearer_auth(token)
            .json(&call(id, "echo", json!({"text": text})))
            .send()
            .await
            .unwrap();
        if id.is_multiple_of(7) {
            tally.dropped.fetch_add(1, Ordering::Relaxed);
            continue;
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.unwrap() {
            body.extend(chunk);
            sleep(Duration::from_millis(if n.is_multiple_of(3) {
                50
            } else {
                0
            }))
            .await;
        }
        let body = String::from_utf8(body).unwrap();
        let answer: Value = serde_json::from_str(body.rsplit("data: ").next().unwrap()).unwrap();
        assert_eq!(answer["id"], id, "{answer}");
        let count = if answer["error"]["data"]["rule"] == "upstream" {
            &tally.failed
        } else {
            assert!(answer["result"] == text_result(&text), "{answer:.300}");
            &tally.right
        };
        count.fetch_add(1, Ordering::Relaxed);
        tally.judged.lock().unwrap().insert(id);
    }
}

/// Aborting it cuts its connections, as a crash would.
async fn serve(address: SocketAddr, tally: Arc<Tally>) {
    let (listener, mut connections) = (socket(address).listen(128).unwrap(), JoinSet::new());
    let router =
        axum::Router::new().fallback(move |axum::Json(request): axum::Json<Value>| async move {
            tally
                .judged
                .lock()
                .unwrap()
                .insert(request["id"].as_u64().unwrap());
            echo(&request)
        });
    loop {
        let (stream, _) = listener.accept().await.unwrap();
        let service = hyper_util::service::TowerToHyperService::new(router.clone());
        connections.spawn(
            hyper::server::conn::http1::Builder::new()
                .serve_connection(TokioIo::new(stream), service),
        );
        while connections.try_join_next().is_some() {}
    }
}

fn echo(request: &Value) -> Response {
    let answer = rpc::result(
        &request["id"],
        text_result(request["params"]["arguments"]["text"].as_str().unwrap()),
    );
    if request["id"].as_u64().unwrap().is_multiple_of(2) {
        return axum::Json(answer).into_response();
    }
    let (stream, response) = event_stream();
    tokio::spawn(async move {
        let _ = stream.send(Event::message(
            rpc::notification("notifications/progress", json!({})).to_string(),
        ));
        sleep(Duration::from_millis(5)).await;
        let _ = stream.send(Event::message(answer.to_string()));
    });
    response
}

fn socket(address: SocketAddr) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseport(true).unwrap();
    socket.bind(address).unwrap();
    socket
}

/// Resident KiB and open descriptors.
fn usage(picket: &Picket) -> (u64, usize) {
    let process = format!("/proc/{}", picket.child.id().unwrap());
    let status = std::fs::read_to_string(format!("{process}/status")).unwrap();
    let memory = status
        .split("VmRSS:")
        .nth(1)
        .unwrap()
        .split_whitespace()
        .next()
        .unwrap();
    (
        memory.parse().unwrap(),
        std::fs::read_dir(format!("{process}/fd")).unwrap().count(),
    )
}
