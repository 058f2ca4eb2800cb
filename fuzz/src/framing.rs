//! JSON-RPC frames, event streams and stdio lines.

use serde_json::{Value, json};
use wire::json::{Patch, without_lone_surrogates};
use wire::rpc::Frame;
use wire::skim::{Outline, Skimmer};
use wire::{lines, sse};

const LIMIT: usize = 200;

/// What is accepted means the same to another parser, to the skimmer, and after framing or an edit.
pub fn frames(input: &[u8]) {
    let mut skimmer = Skimmer::default();
    input.chunks(3).for_each(|piece| skimmer.feed(piece));
    assert_eq!(skimmer.outline, Outline::of(input));
    if let Some(mended) = without_lone_surrogates(input) {
        assert!(Frame::parse(input, 32).is_err() && without_lone_surrogates(&mended).is_none());
    }
    let Ok(frame) = Frame::parse(input, 32) else {
        return;
    };
    for message in &frame.messages {
        let mut value = json!(message.json);
        assert_eq!(
            serde_json::from_slice::<Value>(&lines::encode(message.text.as_bytes())).unwrap(),
            value
        );
        let outline = Outline::of(message.text.as_bytes());
        assert_eq!(outline.has_method, message.method().is_some());
        assert!(outline.id.as_ref() == message.id() || message.text.len() > 512);
        let edited = Patch::Remove
            .at(&message.json, &["jsonrpc"])
            .unwrap()
            .apply(message.text)
            .unwrap();
        value.as_object_mut().unwrap().remove("jsonrpc");
        assert_eq!(serde_json::from_str::<Value>(&edited).unwrap(), value);
    }
}

/// How a stream is cut changes nothing, and an event survives being written again.
pub fn streams(input: &[u8]) {
    let cut = 1 + input.len() % 7;
    let whole = events(input, usize::MAX);
    assert_eq!(events(input, cut), whole);
    assert_eq!(
        events(
            &whole
                .iter()
                .flat_map(sse::Event::encode)
                .collect::<Vec<_>>(),
            usize::MAX
        ),
        whole
    );

    let fitting = input
        .split_inclusive(|byte| *byte == b'\n')
        .filter_map(|line| line.strip_suffix(b"\n"));
    let fitting: Vec<_> = fitting
        .filter(|line| line.len() <= LIMIT && !line.trim_ascii().is_empty())
        .collect();
    let (mut decoder, mut found) = (lines::Decoder::new(LIMIT), Vec::new());
    for piece in input.chunks(cut) {
        decoder.push(piece);
        while let Some(line) = decoder.next_line() {
            if let lines::Line::Whole(line) = line {
                found.push(line);
            }
        }
    }
    assert_eq!(found, fitting);
}

fn events(input: &[u8], cut: usize) -> Vec<sse::Event> {
    let (mut decoder, mut events) = (sse::Decoder::new(input.len()), Vec::new());
    for piece in input.chunks(cut) {
        decoder.push(piece);
        events.extend(std::iter::from_fn(|| decoder.next_event().unwrap()));
    }
    events
}
