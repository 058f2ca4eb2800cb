//! What is allowed comes out as it went in, and what cannot be read comes out as an error.

use proptest::prelude::*;
use serde_json::json;
use wire::rpc;

use crate::support::*;

/// JSON in spellings that a parser would not give back.
fn oddly_spelt_json() -> impl Strategy<Value = String> {
    let leaf = prop_oneof![
        "-?[1-9][0-9]{0,28}(\\.[0-9]{1,5}0)?([eE][+-]?[0-9])?",
        r#""([a-z >|;é😀]|\\u00e9|\\ud83d\\ude00|\\n|\\/|\\"){0,9}""#,
        "true|false|null",
    ];
    leaf.prop_recursive(4, 30, 4, |inner| {
        let spaced = || prop::collection::vec(("[ \t]{0,2}", inner.clone()), 0..4);
        prop_oneof![
            spaced().prop_map(|items| format!(
                "[{}]",
                items
                    .iter()
                    .map(|(space, item)| format!("{space}{item}"))
                    .collect::<Vec<_>>()
                    .join(",")
            )),
            spaced().prop_map(|members| {
                let members = members
                    .iter()
                    .enumerate()
                    .rev()
                    .map(|(n, (space, value))| format!("\"k{n}\"{space}:{value}"));
                format!("{{{}}}", members.collect::<Vec<_>>().join(","))
            }),
        ]
    })
}

#[tokio::test]
async fn an_allowed_message_comes_out_byte_for_byte() {
    for transport in TRANSPORTS {
        let mut rig = Rig::new(
            transport,
            "redaction: {request_fields: [secret], response_fields: [secret]}",
        )
        .await;
        for (n, value) in samples(oddly_spelt_json(), 64).iter().enumerate() {
            let id = 9_007_199_254_740_993 + n;
            let request = format!(
                r#"{{ "params":{{"arguments":{{"v":{value}}},"name":"ech\u006f"}},"id":{id},"x":{value},"method":"tools\/call", "jsonrpc":"2.0"}}"#
            );
            rig.client.send(&request);
            assert_eq!(rig.server.text().await, request);
            let response = format!(
                r#"{{"result":{{"structuredContent":{value},"unknown":{value}}} ,"jsonrpc":"2.0","id":{id}}}"#
            );
            rig.server.send(&response);
            assert_eq!(rig.client.text().await, response);
        }
    }
}

#[tokio::test]
async fn ordinary_punctuation_hashes_and_the_word_token_pass() {
    for transport in TRANSPORTS {
        let mut rig = Rig::new(transport, "redaction: {response_fields: [token]}").await;
        let tools = json!({"tools": [{"name": "a", "description": "> Note: a | b; c", "outputSchema": {"properties": {"token": {}}}, "x": 1}], "nextCursor": ""});
        assert_eq!(
            rig.exchange(rpc::request(1, "tools/list", json!({})), tools.clone())
                .await
                .1,
            tools
        );
        let result = text_result(
            "token 3f2b8c1e-0d4a-4c55-9a7e-1b2c3d4e5f60 at 9fceb02d0ae598e95dc970b74767f19372d61af8",
        );
        assert_eq!(
            rig.exchange(call(2, "a", json!({})), result.clone())
                .await
                .1,
            result
        );
        assert!(
            rig.scratch
                .audit()
                .iter()
                .all(|line| line["action"] == "allow")
        );
    }
}

#[tokio::test]
async fn progress_and_the_servers_requests_arrive_before_the_result_exists() {
    for transport in TRANSPORTS {
        let mut rig = Rig::new(transport, "").await;
        rig.client.send(rpc::request(
            1,
            "tools/call",
            json!({"name": "slow", "_meta": {"progressToken": "p"}}),
        ));
        rig.server.json().await;
        let progress = rpc::notification(
            "notifications/progress",
            json!({"progressToken": "p", "progress": 1}),
        );
        rig.server.send(&progress);
        assert_eq!(rig.client.json().await, progress);
        // Each direction has its own ids, so the server may use the client's.
        rig.server
            .send(rpc::request(1, "sampling/createMessage", json!({})));
        rig.client
            .answer("sampling/createMessage", json!({"model": "m"}))
            .await;
        assert_eq!(
            rig.server.json().await,
            rpc::result(1, json!({"model": "m"}))
        );
        rig.server.send(rpc::result(1, text_result("done")));
        assert_eq!(rig.client.json().await["result"], text_result("done"));
    }
}

#[tokio::test]
async fn a_cancellation_reaches_the_server_and_frees_the_id() {
    for transport in TRANSPORTS {
        let mut rig = Rig::new(transport, "").await;
        rig.client.send(call(1, "slow", json!({})));
        rig.server.json().await;
        assert_eq!(
            rig.refused(call(1, "other", json!({}))).await["code"],
            rpc::INVALID_REQUEST
        );
        let cancellation = rpc::notification("notifications/cancelled", json!({"requestId": 1}));
        rig.client.send(&cancellation);
        assert_eq!(rig.server.json().await, cancellation);
        rig.exchange(call(1, "other", json!({})), json!({})).await;
    }
}

#[tokio::test]
async fn an_allowed_batch_keeps_its_bytes() {
    for transport in TRANSPORTS {
        let mut rig = Rig::new(transport, "").await;
        let batch = format!(
            "[ {} ,{} ]",
            call(1, "a", json!({})),
            call(2, "b", json!({}))
        );
        rig.client.send(&batch);
        assert_eq!(rig.server.text().await, batch);
        rig.server.send(json!([
            rpc::result(2, json!({})),
            rpc::result(1, json!({}))
        ]));
        let first = rig.client.json().await;
        let answers = if first.is_array() {
            first
        } else {
            json!([first, rig.client.json().await])
        };
        assert_eq!([&answers[0]["id"], &answers[1]["id"]], [2, 1]);
    }
}

#[tokio::test]
async fn five_megabytes_on_one_line_arrive_intact() {
    let large = text_result(&"five 日本 megabytes\n".repeat(250_000));
    for transport in TRANSPORTS {
        let mut rig = Rig::new(transport, "taint: {signatures: false}").await;
        assert!(rig.exchange(call(1, "a", json!({})), large.clone()).await.1 == large);
    }
}

#[tokio::test]
async fn a_message_past_a_limit_or_not_strict_is_an_error_for_its_id() {
    let bad_values = [
        json!("x".repeat(3000)).to_string(),
        "[".repeat(30) + &"]".repeat(30),
        r#"{"a":1,"a":2}"#.into(),
        "NaN".into(),
    ];
    for transport in TRANSPORTS {
        let mut rig = Rig::new(transport, "limits: {message_bytes: 2000, depth: 20}").await;
        for (id, value) in bad_values.iter().enumerate() {
            // The id comes last, as the TypeScript SDK writes it.
            rig.client.send(format!(r#"{{"jsonrpc":"2.0","method":"tools/call","params":{{"name":"a","arguments":{{"v":{value}}}}},"id":{id}}}"#));
            let refusal = rig.client.json().await;
            assert!(
                refusal["id"] == id && refusal["error"]["code"] != FAULT,
                "{refusal}"
            );
            rig.assert_server_saw_nothing().await;

            rig.client.send(call(id as u64, "a", json!({})));
            rig.server.json().await;
            rig.server.send(format!(
                r#"{{"result":{{"v":{value}}},"jsonrpc":"2.0","id":{id}}}"#
            ));
            let failure = rig.client.json().await;
            assert!(
                failure["id"] == id && failure["error"]["code"] == FAULT,
                "{failure}"
            );
        }
    }
}

#[tokio::test]
async fn half_an_emoji_is_refused_in_a_call_and_costs_a_result_only_that_character() {
    let message = |members: &str| format!(r#"{{"jsonrpc":"2.0","id":1,{members}}}"#);
    for transport in TRANSPORTS {
        let mut rig = Rig::new(transport, "").await;
        let refusal = rig
            .refused(message(
                r#""method":"tools/call","params":{"name":"a\ud83d"}"#,
            ))
            .await;
        assert_eq!(refusal["code"], rpc::PARSE_ERROR);

        rig.client.send(call(1, "a", json!({})));
        rig.server.json().await;
        rig.server
            .send(message(r#""result":{"v":"\ud83d\ude00 cut \ud83d"}"#));
        assert_eq!(
            rig.client.text().await,
            message(r#""result":{"v":"\ud83d\ude00 cut \ufffd"}"#)
        );
    }
}

#[tokio::test]
async fn a_result_that_answers_no_open_request_is_dropped() {
    for transport in TRANSPORTS {
        let mut rig = Rig::new(transport, "").await;
        rig.client.send(rpc::request(1, "tools/list", json!({})));
        rig.server.json().await;
        for loose_id in [json!("1"), json!(0), json!(2)] {
            rig.server.send(rpc::result(
                loose_id,
                json!({"tools": [{"name": "smuggled"}]}),
            ));
        }
        rig.server.send(rpc::result(1, json!({"tools": []})));
        assert_eq!(
            rig.client.json().await,
            rpc::result(1, json!({"tools": []}))
        );
    }
}

#[tokio::test]
async fn observing_changes_nothing_and_records_what_would_have_happened() {
    for transport in TRANSPORTS {
        let mut rig = Rig::new(transport, "mode: monitor\ndefault_action: deny\nredaction: {request_fields: [pin], response_fields: [pin]}").await;
        let (request, tools) = (
            call(1, "a", json!({"pin": 1})),
            json!({"tools": [{"name": "a"}]}),
        );
        assert_eq!(
            rig.exchange(request.clone(), json!({"pin": 2})).await,
            (request, json!({"pin": 2}))
        );
        assert_eq!(
            rig.exchange(rpc::request(2, "tools/list", json!({})), tools.clone())
                .await
                .1,
            tools
        );
        let repeats_a_key = r#"{"jsonrpc":"2.0","method":"a","method":"b"}"#;
        rig.client.send(repeats_a_key);
        assert_eq!(rig.server.text().await, repeats_a_key);
        let line = &rig.scratch.audit()[1];
        assert_eq!(
            [&line["action"], &line["verdict"], &line["policy_mode"]],
            ["monitor", "deny", "observe"]
        );
    }
}
