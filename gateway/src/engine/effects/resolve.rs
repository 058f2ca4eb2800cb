//! Every file that a string could name.
//!
//! Servers differ in what they expand and in whether they follow links before `..`. picket cannot
//! know which kind it guards, so it takes each reading, and each link on the way, as touched.

use std::borrow::Cow;
use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

use super::Host;
use super::budget::Budget;
use super::candidates::Candidate;

/// Linux gives up after as many.
const MAX_LINKS: usize = 40;

/// Where the server runs.
#[derive(Debug, Default, Clone)]
pub struct Place {
    pub is_windows: bool,
    pub home: Option<String>,
    /// Its working folder first, then the folders on its command line.
    pub folders: Vec<String>,
    pub variables: HashMap<String, String>,
    /// Patterns for the policy, lock and logs in use.
    pub own_files: Vec<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Entry {
    Missing,
    Present,
    /// A symbolic link, a junction or a Windows short name, and what it stands for.
    Link(String),
}

/// The names from the root down. On Windows the first is `C:/` or `//server/`, which no name can be.
pub type Names = Vec<String>;

pub struct Resolver<'a> {
    place: &'a Place,
    host: &'a dyn Host,
    bases: Cow<'a, [Names]>,
    pub budget: Budget,
}

impl Place {
    /// Relative paths are read against `bases` and `more`.
    pub fn resolver<'a>(
        &'a self,
        host: &'a dyn Host,
        bases: &'a [Names],
        more: &[String],
        budget: Budget,
    ) -> Resolver<'a> {
        let mut resolver = Resolver {
            place: self,
            host,
            bases: Cow::Borrowed(bases),
            budget,
        };
        let mut added = Vec::new();
        for spelling in more
            .iter()
            .flat_map(|folder| self.spellings(folder, &resolver.budget))
        {
            resolver.resolve(&spelling, false, &mut added);
        }
        for base in added {
            if resolver.budget.spend(resolver.bases.len()).is_some()
                && !resolver.bases.contains(&base)
            {
                resolver.bases.to_mut().push(base);
            }
        }
        resolver
    }

    pub fn home_depth(&self) -> usize {
        let names = self.home.iter().flat_map(|home| home.split(['/', '\\']));
        names.filter(|name| !name.is_empty()).count()
    }

    /// The server's folders and home, resolved.
    pub fn bases(&self, host: &dyn Host) -> Vec<Names> {
        let folders: Vec<_> = self.folders.iter().chain(&self.home).cloned().collect();
        let mut bases = self
            .resolver(host, &[Names::new()], &folders, Budget::unlimited())
            .bases
            .into_owned();
        // The root was only needed to resolve them, unless it is all there is.
        bases.drain(..usize::from(bases.len() > 1 && !folders.iter().any(|folder| folder == "/")));
        bases
    }

    /// The root that `text` starts from, if it is absolute, and the names after it.
    fn split<'t>(&self, text: &'t str, base: &[String]) -> (Option<Names>, Vec<&'t str>) {
        if !self.is_windows {
            return (
                text.starts_with('/').then(Names::new),
                text.split('/').collect(),
            );
        }
        let is_slash = |letter| matches!(letter, '/' | '\\');
        let mut names: Vec<&str> = text.split(is_slash).collect();
        let drive = |letter: &str| vec![format!("{}:/", letter.to_ascii_uppercase())];
        match names[..] {
            ["", "", "?" | ".", unc, ..] if unc.eq_ignore_ascii_case("unc") => {
                drop(names.drain(2..4))
            }
            ["", "", "?" | ".", ..] => drop(names.drain(..3)),
            ["", "??", ..] => drop(names.drain(..2)),
            ["", first, ..] if matches!(first.as_bytes(), [_, b':']) => drop(names.remove(0)),
            _ => {}
        }
        let (root, used) = match names[..] {
            // An administrative share such as `\\localhost\C$` is the drive.
            ["", "", _, share, ..] if matches!(share.as_bytes(), [_, b'$']) => {
                (Some(drive(&share[..1])), 4)
            }
            ["", "", server, ..] => (Some(vec![format!("//{server}/")]), 3),
            ["", ..] => (Some(base.iter().take(1).cloned().collect()), 1),
            [first, ..] if matches!(first.as_bytes(), [_, b':']) => (Some(drive(&first[..1])), 1),
            [first, ..] if matches!(first.as_bytes(), [letter, b':', ..] if letter.is_ascii_alphabetic()) =>
            {
                names[0] = &first[2..];
                (None, 0)
            }
            _ => (None, 0),
        };
        (
            root,
            names[used..]
                .iter()
                .map(|name| windows_name(name))
                .collect(),
        )
    }
}

/// Windows ignores trailing dots and spaces, and what follows a colon is a stream of the same file.
fn windows_name(name: &str) -> &str {
    match name.trim_end_matches(' ') {
        dots @ ("." | "..") => dots,
        _ => name
            .split(':')
            .next()
            .unwrap_or(name)
            .trim_end_matches(['.', ' ']),
    }
}

impl Resolver<'_> {
    /// Each as folded names, to be compared with patterns.
    pub fn readings(&self, candidate: &Candidate) -> Vec<Names> {
        let mut paths = self.unfolded_readings(candidate);
        paths.iter_mut().flatten().for_each(fold);
        paths.dedup();
        paths
    }

    /// Whether no file is behind one of the candidate's readings.
    pub fn is_missing(&self, candidate: &Candidate, reading: &[String]) -> bool {
        self.unfolded_readings(candidate)
            .into_iter()
            .all(|mut path| {
                let entry = self.entry(&path);
                path.iter_mut().for_each(fold);
                path != reading || entry == Entry::Missing
            })
    }

    fn unfolded_readings(&self, candidate: &Candidate) -> Vec<Names> {
        let mut paths = Vec::new();
        for spelling in self.place.spellings(candidate.text, &self.budget) {
            self.resolve(&spelling, candidate.must_exist, &mut paths);
        }
        paths
    }

    /// `None` if the budget ran out.
    pub fn resolve(&self, text: &str, must_exist: bool, paths: &mut Vec<Names>) -> Option<()> {
        for base in self.bases.iter() {
            self.budget.spend(base.len())?;
            self.budget.spend_on_text(text)?;
            let (root, names) = self.place.split(text, base);
            let start = root.as_ref().unwrap_or(base);
            if must_exist
                && self.entry(&joined(start.clone(), names.iter().take(1))) == Entry::Missing
            {
                continue;
            }
            self.walk(start.clone(), &names, paths)?;
            if names.contains(&"..") {
                let tidied = joined(start.clone(), &names);
                let (root, names) = tidied.split_at(tidied.len().min(self.place.is_windows.into()));
                self.walk(
                    root.to_vec(),
                    &names.iter().map(String::as_str).collect::<Vec<_>>(),
                    paths,
                )?;
            }
            if root.is_some() {
                break;
            }
        }
        Some(())
    }

    /// Follows links as the kernel would, also dangling ones, through which a write creates the target.
    fn walk(&self, mut here: Names, names: &[&str], paths: &mut Vec<Names>) -> Option<()> {
        let mut ahead: Vec<Cow<str>> = names
            .iter()
            .rev()
            .map(|name| Cow::Borrowed(*name))
            .collect();
        let mut links = 0;
        // Below a missing name there is nothing to look up.
        let mut missing_at = usize::MAX;
        while let Some(name) = ahead.pop() {
            let depth = here.len();
            step(&mut here, &name);
            if here.len() <= depth || depth >= missing_at {
                missing_at = if here.len() < missing_at {
                    usize::MAX
                } else {
                    missing_at
                };
                continue;
            }
            self.budget.spend_on_look_up()?;
            match self.entry(&here) {
                Entry::Link(target) if links < MAX_LINKS => {
                    links += 1;
                    ahead
                        .iter()
                        .try_for_each(|name| self.budget.spend_on_text(name))?;
                    paths.push(joined(here.clone(), ahead.iter().rev()));
                    here.pop();
                    let (root, names) = self.place.split(&target, &here);
                    here = root.unwrap_or(here);
                    ahead.extend(
                        names
                            .iter()
                            .rev()
                            .map(|name| Cow::Owned((*name).to_owned())),
                    );
                }
                Entry::Missing => missing_at = here.len(),
                Entry::Link(_) | Entry::Present => {}
            }
        }
        paths.push(here);
        Some(())
    }

    fn entry(&self, names: &[String]) -> Entry {
        let (first, rest) = names.split_at(names.len().min(self.place.is_windows.into()));
        self.host
            .entry(&[first.first().map_or("/", String::as_str), &rest.join("/")].concat())
    }
}

fn step(here: &mut Names, name: &str) {
    match name {
        "" | "." => {}
        ".." if here.last().is_some_and(|root| root.ends_with('/')) => {}
        ".." => drop(here.pop()),
        _ => here.push(name.to_owned()),
    }
}

fn joined(mut here: Names, names: impl IntoIterator<Item = impl AsRef<str>>) -> Names {
    names
        .into_iter()
        .for_each(|name| step(&mut here, name.as_ref()));
    here
}

/// Case and Unicode form are folded everywhere: any system can mount a disk that folds them.
pub fn fold(name: &mut String) {
    if name.is_ascii() {
        name.make_ascii_lowercase();
    } else {
        let composed: String = name
            .nfkc()
            .filter(|letter| !wire::text::is_invisible(*letter))
            .collect();
        *name = wire::json::fold_key(&composed).into_owned();
    }
}
