//! What `proxy -- COMMAND` owes to HTTP clients on its stdio server's behalf.

use serde_json::{Value, json};
use wire::rpc;

use crate::support::*;

async fn bridge() -> Rig {
    Rig::start(Transport::Bridge, &Scratch::with_policy(""), &[]).await
}

fn request(id: u64, method: &str) -> Value {
    modern(rpc::request(id, method, json!({"name": "a"})), json!({}))
}

#[tokio::test]
async fn a_log_message_goes_to_the_open_call_and_the_server_can_end_a_subscription() {
    let mut rig = bridge().await;
    let url = rig.picket.url().await;
    let listening = tokio::spawn(post(&url, request(1, "subscriptions/listen")).send());
    rig.server.json().await;
    let calling = tokio::spawn(post(&url, request(2, "tools/call")).send());
    rig.server.json().await;
    let log = rpc::notification("notifications/message", json!({"data": "working"}));
    let end = rpc::notification("notifications/cancelled", json!({"requestId": 1}));
    rig.server.send(&log);
    rig.server.send(&end);

    let mut listening = EventReader::new(listening.await.unwrap().unwrap());
    assert_eq!(listening.data().await, Some(end.to_string()));
    while listening.data().await.is_some() {}
    let calling = calling.await.unwrap().unwrap();
    assert_eq!(calling.headers()["x-accel-buffering"], "no");
    assert_eq!(
        EventReader::new(calling).data().await,
        Some(log.to_string())
    );
}

#[tokio::test]
async fn an_older_server_that_refuses_or_ignores_discovery_gives_the_status_that_clients_fall_back_on()
 {
    let mut rig = bridge().await;
    let url = rig.picket.url().await;
    for answers in [true, false] {
        let response = tokio::spawn(post(&url, request(1, "server/discover")).send());
        rig.server.json().await;
        if answers {
            rig.server
                .send(rpc::error(1, rpc::INVALID_PARAMS, "not initialized"));
        }
        assert_eq!(response.await.unwrap().unwrap().status(), 400);
    }
}

#[tokio::test]
async fn a_revision_that_never_existed_is_refused() {
    let rig = bridge().await;
    let hello = post(
        &rig.picket.url().await,
        rpc::request(1, "initialize", json!({})),
    );
    let response = hello.header("mcp-protocol-version", "1999-01-01").send();
    assert_eq!(response.await.unwrap().status(), 400);
}
