//! `picket verify` and `watch`, in scratch homes.

use std::collections::HashSet;

use rustix::process::Signal;
use tokio::io::{AsyncBufReadExt, BufReader};
use wire::file::Readers;

use crate::support::{Picket, Scratch, soon};

const CONFIG: &str = ".cursor/mcp.json";
const BASELINE: &str = ".local/state/picket/baseline.json";
const DECLARED: &str = r#"{"theme": "dark", "mcpServers": {
  "db": {"command": "db", "args": ["--password=hunter2"], "env": {"PIN": "tulip", "SAME": "tulip"}, "envFile": "vars"},
  "docs": {"url": "https://docs.example", "headers": {"Authorization": "Bearer opal"}}
}}"#;

async fn recorded() -> Scratch {
    let scratch = Scratch::new();
    scratch.write(CONFIG, DECLARED);
    scratch.write("vars", "A=quartz");
    assert_eq!(scratch.run(&["verify", "--write"]).await.0, 0);
    scratch
}

#[tokio::test]
async fn each_change_to_a_declaration_is_named_without_its_value() {
    let scratch = recorded().await;
    for (old, new, told) in [
        ("hunter2", "velvet", "`db`: args changed"),
        (
            r#""command": "db""#,
            r#""command": "velvet""#,
            "`db`: command changed",
        ),
        (
            r#""PIN": "tulip""#,
            r#""PIN": "velvet""#,
            "`db`: env.PIN changed",
        ),
        (
            r#""SAME""#,
            r#""NODE_OPTIONS""#,
            "env.NODE_OPTIONS added, env.SAME removed",
        ),
        (r#""vars""#, r#""vars", "cwd": "velvet""#, "`db`: cwd added"),
        (
            r#""tulip", "SAME": "tulip"}"#,
            r#""velvet", "SAME": "tulip"}, "env.PIN": "tulip""#,
            "env.PIN changed",
        ),
        ("opal", "velvet", "`docs`: headers.Authorization changed"),
        (
            r#""docs": {"#,
            r#""db": {"command": "velvet"}, "docs": {"#,
            "`db #2`: added",
        ),
        (r#""docs": {"#, r#""\u001b[2J": {"#, r"`\u{1b}[2J`: added"),
    ] {
        scratch.write(CONFIG, DECLARED.replace(old, new));
        let (code, out, _) = scratch.run(&["verify"]).await;
        assert!(
            code == 1 && out.contains(told) && !out.contains("velvet"),
            "{told}: {out}"
        );
    }
}

#[tokio::test]
async fn a_changed_env_file_a_new_config_and_a_deleted_one_are_changes() {
    let scratch = recorded().await;
    scratch.write("vars", "A=velvet");
    scratch.write(".mcp.json", r#"{"mcpServers": {"new": {"command": "x"}}}"#);
    let (code, out, _) = scratch.run(&["verify"]).await;
    assert!(
        code == 1 && out.contains("envFile.contents changed") && out.contains("`new`: added"),
        "{out}"
    );
    std::fs::remove_file(scratch.path(CONFIG)).unwrap();
    let (code, out, _) = scratch.run(&["verify"]).await;
    assert!(code == 1 && out.contains("`docs`: removed"), "{out}");
}

#[tokio::test]
async fn layout_comments_and_other_settings_are_no_change() {
    let scratch = recorded().await;
    let reordered = DECLARED.replace(
        r#""PIN": "tulip", "SAME": "tulip""#,
        r#""SAME": "tul\u0069p", "PIN": "tulip","#,
    );
    scratch.write(
        CONFIG,
        format!(
            "\u{feff}// mine\n{}",
            reordered.replace("dark", "light").replace('\n', "\r\n")
        ),
    );
    let (code, out, _) = scratch
        .run(&["verify", "./.cursor/../.cursor/mcp.json"])
        .await;
    assert_eq!((code, &*out), (0, "Servers checked: 2. Changes: 0.\n"));
}

#[tokio::test]
async fn accepting_one_config_accepts_no_other() {
    let scratch = recorded().await;
    scratch.write(CONFIG, DECLARED.replace("opal", "velvet"));
    scratch.write("other.json", "{}");
    assert_eq!(scratch.run(&["verify", "--write", "other.json"]).await.0, 0);
    assert!(
        scratch
            .run(&["verify"])
            .await
            .1
            .contains("Authorization changed")
    );
}

#[tokio::test]
async fn the_baseline_holds_no_value_and_nothing_to_test_a_guess_against() {
    let scratch = recorded().await;
    let first = scratch.read(BASELINE);
    assert!(
        ["hunter2", "tulip", "opal", "quartz", "docs.example"]
            .iter()
            .all(|value| !first.contains(value))
    );
    std::fs::remove_dir_all(scratch.path(".local")).unwrap();
    scratch.run(&["verify", "--write"]).await;
    let both = first + &scratch.read(BASELINE);
    let is_digest = |word: &&str| word.len() == 64 && hex::decode(word).is_ok();
    let digests = Vec::from_iter(both.split('"').filter(is_digest));
    assert_eq!(
        (digests.len(), HashSet::<_>::from_iter(&digests).len()),
        (18, 18)
    );
}

#[tokio::test]
async fn what_cannot_be_checked_is_an_error_and_never_a_pass() {
    for (file, spoil, cause) in [
        (CONFIG, (r#""docs":"#, "docs"), "mcp.json:3:"),
        (
            BASELINE,
            (r#""version": 1"#, r#""version": 2"#),
            "needs a newer release",
        ),
        (
            BASELINE,
            (r#""key_check": ""#, r#""key_check": "0"#),
            "written with a key",
        ),
    ] {
        let scratch = recorded().await;
        scratch.write(file, scratch.read(file).replace(spoil.0, spoil.1));
        let (code, _, errors) = scratch.run(&["verify"]).await;
        assert!(code == 2 && errors.contains(cause), "{errors}");
    }
    for command in ["verify", "watch"] {
        let (code, _, errors) = Scratch::new().run(&[command]).await;
        assert!(code == 2 && errors.contains("verify --write"), "{errors}");
    }
}

#[tokio::test]
async fn watch_checks_at_the_start_and_after_each_kind_of_change() {
    let scratch = recorded().await;
    scratch.write(CONFIG, DECLARED.replace("opal", "onyx"));
    let mut picket = Picket::start(&mut scratch.picket(&["watch"]));
    let mut rows = BufReader::new(picket.child.stdout.take().unwrap()).lines();
    let mut tells = async |words: &str| {
        while !soon(rows.next_line())
            .await
            .unwrap()
            .unwrap()
            .contains(words)
        {}
    };
    tells("headers.Authorization changed").await;
    wire::file::write_atomic(&scratch.path(CONFIG), DECLARED.as_bytes(), Readers::Owner).unwrap();
    tells("matches the baseline").await;
    scratch.write("vars", "A=velvet");
    tells("envFile.contents changed").await;
    scratch.write(CONFIG, "{\n,");
    tells("mcp.json:2:").await;
    scratch.write(CONFIG, DECLARED);
    scratch.write(
        ".vscode/mcp.json",
        r#"{"servers": {"new": {"command": "x"}}}"#,
    );
    tells("`new`: added").await;
    scratch.run(&["verify", "--write"]).await;
    tells("the baseline was rewritten").await;
    tells(".vscode/mcp.json: matches the baseline").await;
    picket.signal(Signal::TERM);
    assert_eq!(picket.exit_code().await, Some(0));
}
