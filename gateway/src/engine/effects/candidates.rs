//! Which strings in a call may be paths, and what the call may do to them.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use wire::json::{Json, fold_key};

/// Windows's limit; other systems' are lower.
const LONGEST_PATH: usize = 32_767;
const TEXT_KEYS: [&str; 14] = [
    "content",
    "text",
    "body",
    "message",
    "query",
    "pattern",
    "description",
    "observation",
    "comment",
    "title",
    "subject",
    "_str",
    "prompt",
    "thought",
];
const PATH_KEYS: [&str; 12] = [
    "path", "file", "dir", "folder", "source", "src", "dest", "target", "uri", "cwd", "location",
    "attach",
];
const FOLDER_KEYS: [&str; 6] = ["dir", "folder", "cwd", "repo", "root", "base"];

#[derive(Debug)]
pub struct Candidate<'a> {
    pub text: &'a str,
    /// A bare word under an unrevealing key may be only a name. It can be refused, but is not asked about.
    pub is_surely_path: bool,
    /// It may be a sentence, so it counts only where its first name exists.
    pub must_exist: bool,
    /// It is an argument by itself, not an item or a member of one.
    stands_alone: bool,
    key: Key,
}

impl Candidate<'_> {
    /// Whether the call's relative paths may be meant against it, as a `filename` is against a `path`.
    pub fn may_be_folder(&self) -> bool {
        let is_path =
            self.key.is_path() || (self.is_surely_path && self.text.len() <= LONGEST_PATH);
        self.key == Key::Folder || (self.stands_alone && is_path)
    }

    /// Whether carrying it would carry a home folder, if it is one. Files are moved into that all the time.
    pub fn may_be_carried_home(&self) -> bool {
        self.key != Key::Destination && is_rooted(unwrapped(self.text))
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Key {
    Path,
    Folder,
    Destination,
    Text,
    Other,
}

impl Key {
    fn of(key: &str) -> Self {
        static FINDERS: LazyLock<[Vec<Finder>; 4]> = LazyLock::new(|| {
            [
                &TEXT_KEYS[..],
                &PATH_KEYS,
                &FOLDER_KEYS,
                &["dest", "target"],
            ]
            .map(|words| words.iter().map(Finder::new).collect())
        });
        let [text, path, folder, destination] = &*FINDERS;
        let key = fold_key(key);
        let has = |words: &[Finder]| words.iter().any(|word| word.find(key.as_bytes()).is_some());
        // `content_path` is a path and `file_content` is not: the last word decides.
        let ends_as_path = || {
            PATH_KEYS
                .iter()
                .any(|word| key.trim_end_matches('s').ends_with(word))
        };
        if has(text) && !ends_as_path() {
            Self::Text
        } else if !has(path) {
            Self::Other
        } else if has(destination) {
            Self::Destination
        } else if has(folder) {
            Self::Folder
        } else {
            Self::Path
        }
    }

    fn is_path(self) -> bool {
        matches!(self, Self::Path | Self::Folder | Self::Destination)
    }
}

pub fn find<'a>(arguments: &'a Json) -> Vec<Candidate<'a>> {
    let mut found = Vec::new();
    gather(arguments, Key::Path, 0, &mut found);
    // Beside the file that a call works on, a search pattern or new content is only text.
    if found.iter().any(|candidate| candidate.key.is_path()) {
        found.retain(|candidate| candidate.key != Key::Text);
    }
    found
}

fn gather<'a>(json: &'a Json, key: Key, depth: usize, found: &mut Vec<Candidate<'a>>) {
    match json {
        Json::String(text) => found.extend(candidate(text, key, depth == 1)),
        Json::Array(items) => items
            .iter()
            .for_each(|item| gather(item, key, depth + 1, found)),
        Json::Object(members) => {
            for (name, value) in members {
                // Some tools take a map from path to content.
                if name.contains(['/', '\\', '.']) {
                    found.extend(candidate(name, Key::Other, false));
                    let key = if value.as_str().is_some() {
                        Key::Text
                    } else {
                        Key::Other
                    };
                    gather(value, key, depth + 1, found);
                } else {
                    gather(value, Key::of(name), depth + 1, found);
                }
            }
        }
        _ => {}
    }
}

fn candidate(text: &str, key: Key, stands_alone: bool) -> Option<Candidate<'_>> {
    let bare = unwrapped(text);
    let rooted = is_rooted(bare);
    let spaced = || bare.contains(char::is_whitespace);
    // `..` can cancel whatever made the text look like something else.
    let climbs = || bare.contains("/../") || bare.contains("\\..\\");
    let is_path = match key {
        _ if bare.is_empty() => false,
        Key::Text => {
            text.len() <= LONGEST_PATH
                && (rooted || text.contains('/'))
                && !text.contains(|letter: char| letter.is_whitespace() || letter == '*')
                && !is_web_address(text)
        }
        _ if text.len() > LONGEST_PATH && is_too_long(text) => false,
        _ if is_web_address(bare) => climbs(),
        Key::Path | Key::Folder | Key::Destination => true,
        Key::Other => !bare.contains('\n') || climbs(),
    };
    is_path.then(|| Candidate {
        text,
        is_surely_path: key.is_path()
            || (key == Key::Other && (rooted || bare.contains(['/', '\\']))),
        must_exist: key == Key::Other && !rooted && spaced() && !climbs(),
        stands_alone,
        key,
    })
}

/// Whether no reading of the text is short enough to be opened, as with a picture in base64.
fn is_too_long(text: &str) -> bool {
    // What stands before the first colon may be a scheme or a revision, and so does not count.
    let rest = text.split_once(':').map_or(text, |(_, rest)| rest);
    let may_shrink =
        text.contains("..") || text.contains(['\0', '%', '$', '~', '?', '#']) || rest.contains(':');
    !may_shrink
        && rest
            .bytes()
            .filter(u8::is_ascii_alphanumeric)
            .nth(LONGEST_PATH)
            .is_some()
}

/// Servers forgive spaces and quotes around a path.
pub fn unwrapped(text: &str) -> &str {
    text.trim_matches(|letter: char| {
        letter.is_whitespace() || matches!(letter, '"' | '\'' | '\u{feff}')
    })
}

fn is_rooted(text: &str) -> bool {
    text.starts_with(['/', '\\', '~', '$', '%'])
        || text
            .get(..5)
            .is_some_and(|start| start.eq_ignore_ascii_case("file:"))
        || matches!(text.as_bytes(), [drive, b':', b'/' | b'\\', ..] if drive.is_ascii_alphabetic())
}

pub fn is_web_address(text: &str) -> bool {
    text.starts_with("https://") || text.starts_with("http://")
}

/// What a tool does to the files that it names, going by its name. The last of these that it names
/// counts, and an unknown tool writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Use {
    Read,
    Write,
    /// Moves or copies a folder with all that is in it.
    Carry,
}

impl Use {
    pub fn of(tool: &str) -> Self {
        let (mut usage, mut is_git, mut stages) = (None, false, false);
        for word in wire::text::words(tool) {
            usage = usage.max(match word.as_str() {
                "move" | "rename" | "copy" | "mv" | "cp" | "zip" | "archive" | "compress" => {
                    Some(Self::Carry)
                }
                "write" | "edit" | "create" | "replace" | "patch" | "apply" | "append"
                | "insert" | "update" | "set" | "save" | "put" | "delete" | "remove" => {
                    Some(Self::Write)
                }
                "read" | "get" | "list" | "search" | "find" | "grep" | "view" | "show" | "stat"
                | "cat" | "info" | "tree" | "diff" | "log" | "status" | "blame" => Some(Self::Read),
                _ => None,
            });
            is_git |= word == "git";
            stages |= word == "add" || word == "commit";
        }
        usage.unwrap_or(if is_git && stages {
            Self::Read
        } else {
            Self::Write
        })
    }
}
