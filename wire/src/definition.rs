//! The one form in which definitions are compared, whatever their key order, spacing and escapes.

use aws_lc_rs::digest::{SHA256, digest};
use serde::Serialize;
use serde_json::Value;

use crate::json::Json;

/// The RFC 8785 form.
pub fn canonical(definition: &impl Serialize) -> Result<String, serde_json::Error> {
    serde_json_canonicalizer::to_string(definition)
}

/// SHA-256 of the RFC 8785 form, in hex.
pub fn hash(definition: &impl Serialize) -> Result<String, serde_json::Error> {
    Ok(sha256_hex(canonical(definition)?.as_bytes()))
}

/// Whether both have one RFC 8785 form, found without writing it out.
pub fn same(given: &Json, approved: &Value) -> bool {
    match (given, approved) {
        (Json::Null, Value::Null) => true,
        (Json::Bool(given), Value::Bool(approved)) => given == approved,
        (Json::Number(given), Value::Number(approved)) => given.as_f64() == approved.as_f64(),
        (Json::String(given), Value::String(approved)) => given == approved,
        (Json::Array(given), Value::Array(approved)) => {
            given.len() == approved.len() && given.iter().zip(approved).all(|(a, b)| same(a, b))
        }
        (Json::Object(given), Value::Object(approved)) => {
            given.len() == approved.len()
                && given
                    .iter()
                    .all(|(key, a)| approved.get(&**key).is_some_and(|b| same(a, b)))
        }
        _ => false,
    }
}

pub fn sha256_hex(bytes: &[u8]) -> String {
    // `hex::encode` goes character by character, and takes longer than hashing a small message.
    let mut digits = [0; 64];
    let _ = hex::encode_to_slice(digest(&SHA256, bytes), &mut digits);
    String::from_utf8_lossy(&digits).into_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::json::tests::any_value;

    fn hash_of(text: &str) -> String {
        hash(&Json::parse(text).unwrap()).unwrap()
    }

    #[test]
    fn spelling_does_not_change_the_hash_and_content_does() {
        let plain = hash_of(r#"{"a":1,"b":"A"}"#);
        assert_eq!(plain, sha256_hex(br#"{"a":1,"b":"A"}"#));
        assert_eq!(plain, hash_of(r#"{ "b": "\u0041", "a": 1.0 }"#));
        assert_ne!(plain, hash_of(r#"{"a":1,"b":"A","_meta":{}}"#));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn sameness_agrees_with_the_canonical_form(a in any_value(), b in any_value()) {
            let text = canonical(&a).unwrap();
            let given = Json::parse(&text).unwrap();
            prop_assert!(same(&given, &a));
            prop_assert_eq!(same(&given, &b), text == canonical(&b).unwrap());
        }
    }
}
