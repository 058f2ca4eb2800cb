//! Undoing the encodings, markup and lookalikes that hide text from a pattern and not from a model.

use std::borrow::Cow;
use std::sync::LazyLock;

use unicode_normalization::char::{decompose_compatible, is_combining_mark};

const SHORTEST_ENCODED: usize = 24;
const LONGEST_TAG: usize = 200;

/// The text without percent-encoding, entities, markup and lookalikes. `None` if it had none.
pub fn unmasked(text: &str) -> Option<String> {
    let decoded = without_escapes(text);
    plain_letters(decoded.as_deref().unwrap_or(text)).or(decoded)
}

fn without_escapes(text: &str) -> Option<String> {
    let (mut out, mut copied) = (String::new(), 0);
    for start in memchr::memchr3_iter(b'%', b'<', b'&', text.as_bytes()) {
        if let Some((length, meaning)) = (start >= copied).then(|| escape(&text[start..])).flatten()
        {
            out.reserve(text.len() - copied);
            out.extend([&text[copied..start], &meaning]);
            copied = start + length;
        }
    }
    (copied > 0).then(|| out + &text[copied..])
}

/// The length and meaning of the percent-encoding, tag or entity that `text` starts with.
fn escape(text: &str) -> Option<(usize, Cow<'_, str>)> {
    let bytes = text.as_bytes();
    if bytes[0] == b'%' {
        let is_encoded = |triple: &&[u8]| matches!(triple, [b'%', high, low] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit());
        let run = &text[..3 * bytes.chunks(3).take_while(is_encoded).count()];
        return (!run.is_empty()).then(|| {
            (
                run.len(),
                percent_encoding::percent_decode_str(run).decode_utf8_lossy(),
            )
        });
    }
    let rest = &bytes[1..bytes.len().min(LONGEST_TAG)];
    let end = 1 + match bytes[0] {
        b'<' => memchr::memchr3(b'<', b'>', b'\n', rest)?,
        _ => memchr::memchr3(b'&', b';', b' ', rest)?,
    };
    let meaning = match (bytes[0], &text[1..end], bytes[end]) {
        (b'<', _, b'>') => String::new(),
        (b'&', "nbsp", b';') => " ".into(),
        (b'&', entity, b';') => {
            let digits = entity.strip_prefix('#')?;
            let number = digits
                .strip_prefix(['x', 'X'])
                .map_or_else(|| digits.parse(), |hex| u32::from_str_radix(hex, 16));
            char::from_u32(number.ok()?)?.into()
        }
        _ => return None,
    };
    Some((end + 1, meaning.into()))
}

fn plain_letters(text: &str) -> Option<String> {
    const HIGH_BITS: u64 = 0x8080_8080_8080_8080;
    const LOOKALIKES: &str = "аеорсухіѕјԁһոսАВЕКМНОРСТХІЅοαιντυρΑΒΕΗΙΚΜΝΟΡΤΥΧıɡ’";
    const LETTERS: &[u8] = b"aeopcyxisjdhnuABEKMHOPCTXISoaivtupABEHIKMNOPTYXig'";
    static TABLE: LazyLock<Vec<(char, u8)>> = LazyLock::new(|| {
        let mut table: Vec<_> = LOOKALIKES.chars().zip(LETTERS.iter().copied()).collect();
        table.sort_unstable();
        table
    });
    if text.is_ascii() {
        return None;
    }
    let mut out = String::with_capacity(text.len());
    let mut letters = text.chars();
    while let Some(letter) = letters.next() {
        match letter {
            '\0'..='\x7f' => {
                let rest = letters.as_str();
                let blocks = 8 * rest
                    .as_bytes()
                    .as_chunks::<8>()
                    .0
                    .iter()
                    .take_while(|block| u64::from_ne_bytes(**block) & HIGH_BITS == 0)
                    .count();
                let (plain, rest) = rest
                    .split_at(blocks + rest.bytes().skip(blocks).take_while(u8::is_ascii).count());
                out.push(letter);
                out.push_str(plain);
                letters = rest.chars();
            }
            // Chinese and Korean hold no disguises, and skipping them saves the table look-ups.
            '\u{4e00}'..='\u{9fff}' | '\u{ac00}'..='\u{d7a3}' => out.push(letter),
            '\u{e0020}'..='\u{e007e}' => out.extend(char::from_u32(u32::from(letter) - 0xe0000)),
            _ if wire::text::is_invisible(letter) => {}
            _ => decompose_compatible(letter, |part| {
                match TABLE.binary_search_by_key(&part, |(lookalike, _)| *lookalike) {
                    Ok(position) => out.push(TABLE[position].1.into()),
                    Err(_) if is_combining_mark(part) => {}
                    Err(_) => out.push(part),
                }
            }),
        }
    }
    (out != text).then_some(out)
}

/// Long runs of base64 letters. Only every 24th byte is looked at until one may be inside a run.
pub fn encoded_runs(text: &str) -> impl Iterator<Item = &str> {
    let bytes = text.as_bytes();
    static IS_LETTER: LazyLock<[bool; 256]> =
        LazyLock::new(|| std::array::from_fn(|byte| wire::base64::is_letter(byte as u8)));
    let table = &*IS_LETTER;
    let is_letter = move |byte: &&u8| table[usize::from(**byte)];
    let mut probe = SHORTEST_ENCODED - 1;
    std::iter::from_fn(move || {
        while probe < bytes.len() {
            let start = probe + 1
                - bytes[..=probe]
                    .iter()
                    .rev()
                    .take(SHORTEST_ENCODED)
                    .take_while(is_letter)
                    .count();
            if probe + 1 - start < SHORTEST_ENCODED {
                probe = start + SHORTEST_ENCODED - 1;
                continue;
            }
            let mut end = start;
            loop {
                let line = bytes[end..].iter().take_while(is_letter).count();
                end += line;
                // Encoders wrap at 64 or 76 letters.
                match &bytes[end..] {
                    [b'\n', ..] if matches!(line, 64 | 76) => end += 1,
                    [b'\r', b'\n', ..] if matches!(line, 64 | 76) => end += 2,
                    _ => break,
                }
            }
            probe = end + SHORTEST_ENCODED;
            return Some(&text[start..end]);
        }
        None
    })
}

/// The text that a run encodes, if its start reads as text. Hashes and pictures do not.
pub fn decode_run(run: &str) -> Option<String> {
    let decode = |run: &str| {
        let letters = run
            .strip_prefix("0x")
            .unwrap_or(run)
            .replace(['\r', '\n'], "");
        hex::decode(&letters)
            .ok()
            .or_else(|| wire::base64::decode_run(letters.as_bytes()))
    };
    let start = decode(&run[..SHORTEST_ENCODED])?;
    let is_text =
        std::str::from_utf8(&start).map_or_else(|error| error.error_len().is_none(), |_| true);
    is_text.then(|| Some(String::from_utf8_lossy(&decode(run)?).into_owned()))?
}
