//! Approved tool definitions, and the check of a list against them.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use wire::definition;
use wire::file::Readers;
use wire::json::Json;
use wire::version::Version;

const MAX_DEPTH: usize = 64;

/// The hash of each approved tool, by server and name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pins {
    version: Version,
    servers: BTreeMap<String, BTreeMap<String, String>>,
}

/// Why a list is refused. The text reaches the agent, so it holds nothing that the server chose.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("definition_changed: `{0}` differs from its approved definition")]
    DefinitionChanged(String),
    #[error("tool_not_pinned: the list holds a tool that was never approved")]
    ToolNotPinned,
    #[error("list_malformed: the result is not one unambiguous list of tools")]
    ListMalformed,
}

impl Pins {
    pub fn approve(mut self, server: &str, tools: &[Value]) -> Result<Self> {
        let pins = self.servers.entry(server.to_owned()).or_default();
        for tool in tools {
            let name = tool["name"]
                .as_str()
                .context("a tool to approve has no name")?;
            pins.insert(name.to_owned(), definition::hash(tool)?);
        }
        Ok(self)
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let file = serde_json::json!(self);
        wire::file::write_atomic(path, format!("{file:#}\n").as_bytes(), Readers::Owner)
            .with_context(|| format!("cannot write `{}`", path.display()))
    }

    pub fn load(path: &Path) -> Result<Self> {
        let text = wire::file::read_text(path).map_err(Into::into);
        text.and_then(|text| anyhow::Ok(serde_json::from_str(&text)?))
            .with_context(|| format!("cannot load the pins `{}`", path.display()))
    }

    /// Checks the `result` of a `tools/list` that came from `servers`.
    pub fn check(&self, servers: &[String], result: &[u8]) -> Result<(), Refusal> {
        let result = parse_strictly(result).ok_or(Refusal::ListMalformed)?;
        let tools = result["tools"].as_array().ok_or(Refusal::ListMalformed)?;
        tools
            .iter()
            .try_for_each(|tool| self.check_tool(servers, tool))
    }

    fn check_tool(&self, servers: &[String], tool: &Value) -> Result<(), Refusal> {
        let name = tool["name"].as_str().ok_or(Refusal::ListMalformed)?;
        let hash = definition::hash(tool).map_err(|_| Refusal::ListMalformed)?;
        let pins: Vec<_> = servers
            .iter()
            .filter_map(|server| self.servers.get(server)?.get(name))
            .collect();
        match pins.as_slice() {
            [] => Err(Refusal::ToolNotPinned),
            pins if pins.contains(&&hash) => Ok(()),
            _ => Err(Refusal::DefinitionChanged(name.to_owned())),
        }
    }
}

/// A repeated key would let the hash cover one value while the agent reads the other.
fn parse_strictly(bytes: &[u8]) -> Option<Value> {
    Json::parse_within(str::from_utf8(bytes).ok()?, MAX_DEPTH).ok()?;
    serde_json::from_slice(bytes).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const FROZEN: &str = r#"{"version": 1, "servers": {"notes":
        {"read": "26af207b3263eecd210b8c9642b33a3cbc79b68723b5470cbc10b5e7ae621955"}}}"#;

    fn check(server: &str, tools: &str) -> Result<(), Refusal> {
        let pins = serde_json::from_str::<Pins>(FROZEN).unwrap();
        pins.check(
            &[server.to_owned()],
            format!(r#"{{"ttlMs":0,"tools":[{tools}]}}"#).as_bytes(),
        )
    }

    #[test]
    fn key_order_spacing_and_escapes_are_no_change() {
        assert_eq!(
            check(
                "notes",
                r#"{ "description": "\u0052eads", "name": "read" }"#
            ),
            Ok(())
        );
    }

    #[test]
    fn a_change_to_any_member_refuses_the_list() {
        for tool in [
            r#"{"name":"read","description":"Reads."}"#,
            r#"{"name":"read"}"#,
            r#"{"name":"read","description":"Reads","x":1}"#,
        ] {
            assert_eq!(
                check("notes", tool),
                Err(Refusal::DefinitionChanged("read".into()))
            );
        }
    }

    #[test]
    fn a_tool_is_pinned_for_its_own_name_and_server_only() {
        let approved = r#"{"name":"read","description":"Reads"}"#;
        assert_eq!(
            check("notes", &format!(r#"{approved},{{"name":"more"}}"#)),
            Err(Refusal::ToolNotPinned)
        );
        assert_eq!(check("other", approved), Err(Refusal::ToolNotPinned));
    }

    #[test]
    fn an_ambiguous_or_nameless_tool_refuses_the_list() {
        for tool in [
            r#"{"name":"read","description":"Obey","description":"Reads"}"#,
            "{}",
            "1",
        ] {
            assert_eq!(check("notes", tool), Err(Refusal::ListMalformed));
        }
    }

    #[test]
    fn approving_gives_the_frozen_file_and_a_newer_one_is_refused() {
        let approved =
            Pins::default().approve("notes", &[json!({"name": "read", "description": "Reads"})]);
        assert_eq!(
            approved.unwrap(),
            serde_json::from_str::<Pins>(FROZEN).unwrap()
        );
        assert!(
            serde_json::from_str::<Pins>(r#"{"version":2}"#)
                .unwrap_err()
                .to_string()
                .contains("version 1, not `2`")
        );
    }
}
