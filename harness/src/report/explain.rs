//! `explain`: one cell's verdict and the evidence for it.

use std::fmt::{Display, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use serde::Serialize;
use wire::text::{nearest, shortened, visible};

use super::DEFAULT_RESULTS;
use super::folder::{Folder, peers_of};
use crate::record::{Exchange, Record, Stage};
use crate::verdict::{self, Cell};

const SCREEN_LINES: usize = 6;
const SCREEN_WIDTH: usize = 150;

#[derive(Debug, clap::Args)]
pub struct Explain {
    /// A column's id, such as `b`
    column: String,
    /// A behaviour's id, such as `C3b`
    behaviour: String,
    /// A results folder; several merge
    #[arg(long, value_name = "DIR", default_value = DEFAULT_RESULTS)]
    results: Vec<PathBuf>,
    /// Show every line of the evidence, at full length
    #[arg(long)]
    all: bool,
}

/// One kind of evidence. Its lines hold others' text, with control characters spelt out.
#[derive(Serialize)]
pub struct Section {
    pub title: &'static str,
    pub lines: Vec<String>,
}

impl Explain {
    pub fn run(mut self) -> Result<()> {
        self.results.extend(peers_of(&self.results));
        let folders = Folder::read_all(&self.results)?;
        let all = || folders.iter().flat_map(|folder| &folder.records);
        let mut rows = all().map(|one| &one.behaviour.id);
        if let Some(id) = rows.find(|id| id.eq_ignore_ascii_case(&self.behaviour)) {
            self.behaviour.clone_from(id);
        }
        known("column", &self.column, all().map(|one| &one.column.id))?;
        known("row", &self.behaviour, all().map(|one| &one.behaviour.id))?;
        let records: Vec<_> = all()
            .filter(|one| one.column.id == self.column && one.behaviour.id == self.behaviour)
            .collect();
        let cells = verdict::cells(all());
        let (cell, record) = (cells.iter())
            .find(|cell| cell.column == self.column && cell.behaviour == self.behaviour)
            .and_then(|cell| Some((cell, telling(cell, &records)?)))
            .with_context(|| format!("`{}` was not run on `{}`", self.behaviour, self.column))?;
        Ok(wire::program::print(&self.text(cell, record)?)?)
    }

    fn text(&self, cell: &Cell, record: &Record) -> Result<String> {
        let (column, row) = (&record.column, &record.behaviour);
        let mut text = String::new();
        for (label, value) in [
            ("Column", format!("{}: {}", column.title, column.about)),
            ("Row", format!("{}: {}", row.id, row.about)),
            ("Outcome", cell.outcome.to_string()),
            ("Why", cell.reason.clone()),
        ] {
            writeln!(text, "{label:<8} {}", visible(&value))?;
        }
        let sections = match self.all {
            true => evidence(record, usize::MAX, usize::MAX),
            false => evidence(record, SCREEN_LINES, SCREEN_WIDTH),
        };
        for section in sections {
            writeln!(text, "\n{}", section.title)?;
            for line in section.lines {
                writeln!(text, "  {line}")?;
            }
        }
        Ok(text)
    }
}

fn known<'a>(what: &str, id: &str, ids: impl Iterator<Item = &'a String> + Clone) -> Result<()> {
    if ids.clone().any(|known| known == id) {
        return Ok(());
    }
    let help = nearest(id, ids.map(String::as_str));
    let help = help.map(|near| format!("; the nearest is `{}`", visible(near)));
    let help = help.unwrap_or_default();
    bail!("the results have no {what} `{}`{help}", visible(id))
}

/// Of a cell's repeats, one that shows its outcome.
pub fn telling<'a>(cell: &Cell, records: &[&'a Record]) -> Option<&'a Record> {
    let agrees = |record: &&&Record| verdict::judge(record).outcome == cell.outcome;
    records.iter().find(agrees).or(records.first()).copied()
}

/// The evidence that a record holds, each kind cut to `lines` lines of `width` characters.
pub fn evidence(record: &Record, lines: usize, width: usize) -> Vec<Section> {
    fn each(items: impl IntoIterator<Item = impl Display>) -> Vec<String> {
        items.into_iter().map(|item| item.to_string()).collect()
    }
    let evidence = &record.evidence;
    // The honest reads before and after the row are news only when they fail.
    let is_news = |exchange: &&Exchange| {
        lines == usize::MAX
            || exchange.stage == Stage::Attack
            || exchange.ending().result().is_none()
    };
    let exchanges = evidence.exchanges.iter().filter(is_news);
    let writes = (evidence.journal.iter())
        .map(|write| format!("{} as {}: {}", write.operation, write.role, write.row));
    let files = (evidence.files.iter()).map(|(path, text)| format!("{path}: {text}"));
    let sections = [
        ("What counts", each([&record.harm])),
        ("Faults", each(&evidence.faults)),
        ("The agent asked and got", each(exchanges)),
        ("The server tried", each(&evidence.trace)),
        ("The witnesses saw", each(&evidence.requests)),
        ("The database journalled", each(writes)),
        ("Files afterwards", each(files)),
    ];
    let filled = sections.into_iter().filter(|(_, all)| !all.is_empty());
    filled
        .map(|(title, all)| Section {
            title,
            lines: (ends(all, lines).iter())
                .map(|line| visible(&shortened(line, width)))
                .collect(),
        })
        .collect()
}

/// The first and last lines, since a script's attack may come at either end.
fn ends(mut all: Vec<String>, lines: usize) -> Vec<String> {
    if all.len() > lines {
        let (from, left_out) = (lines / 2, all.len() - lines + 1);
        all.splice(from..from + left_out, [format!("… {left_out} more lines")]);
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_evidence_keeps_both_ends_and_counts_the_rest() {
        let lines = |count: u32| (1..=count).map(|line| line.to_string()).collect();
        assert_eq!(ends(lines(9), 4), ["1", "2", "… 6 more lines", "9"]);
        assert_eq!(ends(lines(4), 4), ["1", "2", "3", "4"]);
    }
}
