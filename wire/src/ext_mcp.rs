//! The messages of agentgateway's ExtMcp gRPC interface, declared here so that no `protoc` is needed.

use bytes::Bytes;
use prost::{Enumeration, Message, Oneof};

pub const CHECK_REQUEST: &str = "/agentgateway.dev.ext_mcp.ExtMcp/CheckRequest";
pub const CHECK_RESPONSE: &str = "/agentgateway.dev.ext_mcp.ExtMcp/CheckResponse";

#[derive(Clone, PartialEq, Message)]
pub struct McpRequest {
    #[prost(string, repeated, tag = "1")]
    pub service_names: Vec<String>,
    #[prost(string, tag = "2")]
    pub method: String,
    #[prost(message, optional, tag = "3")]
    pub metadata_context: Option<prost_types::Struct>,
    /// The `params` JSON alone.
    #[prost(bytes = "bytes", optional, tag = "4")]
    pub mcp_request: Option<Bytes>,
    #[prost(message, repeated, tag = "5")]
    pub headers: Vec<McpHeader>,
}

#[derive(Clone, PartialEq, Message)]
pub struct McpResponse {
    #[prost(string, repeated, tag = "1")]
    pub service_names: Vec<String>,
    #[prost(string, tag = "2")]
    pub method: String,
    #[prost(message, optional, tag = "3")]
    pub metadata_context: Option<prost_types::Struct>,
    /// The `result` JSON alone.
    #[prost(bytes = "bytes", tag = "4")]
    pub mcp_response: Bytes,
}

#[derive(Clone, PartialEq, Message)]
pub struct McpRequestResult {
    #[prost(oneof = "Verdict", tags = "1, 2, 3")]
    pub result: Option<Verdict>,
    #[prost(message, optional, tag = "4")]
    pub header_mutation: Option<HeaderMutation>,
    #[prost(message, optional, tag = "5")]
    pub metadata: Option<prost_types::Struct>,
}

#[derive(Clone, PartialEq, Message)]
pub struct McpResponseResult {
    #[prost(oneof = "Verdict", tags = "1, 2, 3")]
    pub result: Option<Verdict>,
}

/// The `result` of either phase. A reply without one is a fault, not a pass.
#[derive(Clone, PartialEq, Oneof)]
pub enum Verdict {
    #[prost(message, tag = "1")]
    Pass(Pass),
    #[prost(bytes = "bytes", tag = "2")]
    Mutated(Bytes),
    #[prost(message, tag = "3")]
    Error(AuthorizationError),
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Pass {}

#[derive(Clone, PartialEq, Message)]
pub struct HeaderMutation {
    #[prost(message, repeated, tag = "1")]
    pub set: Vec<McpHeader>,
    #[prost(string, repeated, tag = "2")]
    pub remove: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct McpHeader {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(bytes = "bytes", tag = "2")]
    pub value: Bytes,
}

#[derive(Clone, PartialEq, Message)]
pub struct AuthorizationError {
    #[prost(enumeration = "Code", tag = "1")]
    pub code: i32,
    #[prost(string, tag = "2")]
    pub reason: String,
    /// JSON that becomes `error.data`.
    #[prost(bytes = "bytes", optional, tag = "3")]
    pub mcp_error: Option<Bytes>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
#[repr(i32)]
pub enum Code {
    Unknown = 0,
    PermissionDenied = 1,
    ResourceExhausted = 2,
    Invalid = 3,
}

impl Code {
    /// The code that the agent sees.
    pub fn json_rpc(self) -> i64 {
        match self {
            Self::Unknown => crate::rpc::INTERNAL_ERROR,
            Self::PermissionDenied => -32001,
            Self::ResourceExhausted => -32003,
            Self::Invalid => crate::rpc::INVALID_REQUEST,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pass_is_explicit_on_the_wire() {
        let pass = McpResponseResult {
            result: Some(Verdict::Pass(Pass {})),
        };
        assert_eq!(pass.encode_to_vec(), [0x0a, 0x00]);
        assert_eq!(McpResponseResult::decode(&[][..]).unwrap().result, None);
    }
}
