//! What each official image is started with.

use crate::stack::Port;
use crate::stack::keycloak::{REALM_FILE, arguments};

#[derive(Default)]
pub(in crate::stack) struct Plan {
    /// The image's name in `infra/pins.yaml`.
    pub name: &'static str,
    /// In place of the image's own, unless empty.
    pub command: Vec<String>,
    pub env: Vec<String>,
    /// Each port in the container with its loopback port on this machine; the main one first.
    pub ports: Vec<(u16, u16)>,
    /// A file to put there before the start. A mount would have to suit the image's user.
    pub file: Option<Upload>,
}

pub(in crate::stack) struct Upload {
    /// Exists in the image.
    pub folder: &'static str,
    pub name: &'static str,
    pub content: String,
}

/// The image trusts logins from inside the container unless told otherwise.
pub(in crate::stack) fn postgres(port: &Port, password: &str) -> Plan {
    Plan {
        name: "postgres",
        command: ["postgres", "-c", "fsync=off", "-c", "jit=off"]
            .map(String::from)
            .into(),
        env: vec![
            format!("POSTGRES_PASSWORD={password}"),
            "POSTGRES_INITDB_ARGS=--auth=scram-sha-256".into(),
            "POSTGRES_HOST_AUTH_METHOD=scram-sha-256".into(),
        ],
        ports: vec![(5432, port.number())],
        file: None,
    }
}

pub(in crate::stack) fn keycloak(port: &Port, realm: &str) -> Plan {
    Plan {
        name: "keycloak",
        command: arguments(port),
        // In a container it would start with half of the machine's memory.
        env: vec!["JAVA_OPTS_KC_HEAP=-Xms64m -Xmx512m".into()],
        ports: vec![(8080, port.number())],
        file: Some(Upload {
            folder: "/opt/keycloak",
            name: REALM_FILE,
            content: realm.to_owned(),
        }),
    }
}

pub(in crate::stack) fn postgrest(
    port: &Port,
    admin: &Port,
    settings: &[(&str, &str)],
    jwks: &str,
) -> Plan {
    let own = [
        ("PGRST_JWT_SECRET", jwks),
        ("PGRST_ADMIN_SERVER_PORT", "3001"),
    ];
    Plan {
        name: "postgrest",
        env: settings
            .iter()
            .chain(&own)
            .map(|(name, value)| format!("{name}={value}"))
            .collect(),
        ports: vec![(3000, port.number()), (3001, admin.number())],
        ..Plan::default()
    }
}
