//! `picket scan`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use url::Url;

use super::options::{Inspection, Server};
use super::print;
use crate::say;
use crate::scan::{Format, Scan};

#[derive(clap::Args)]
pub struct Args {
    /// The form of the report
    #[arg(long, default_value = "text")]
    format: Format,
    /// Write the report to this file, and print only the score
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Exit 1 if the score is below this
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(0..=100))]
    fail_under: Option<u8>,
    #[command(flatten)]
    inspection: Inspection,
}

pub async fn main(args: Args) -> anyhow::Result<ExitCode> {
    let survey = args.inspection.survey().await?;
    let scan = Scan::new(target(&args.inspection.server), &survey);
    let report = scan.render(args.format)?;
    match &args.output {
        Some(file) => {
            wire::file::write_atomic(file, report.as_bytes(), wire::file::Readers::Anyone)
                .with_context(|| format!("cannot write `{}`", file.display()))?;
            print(&scan.summary())?;
        }
        None => print(&report)?,
    }
    if let Some(least) = args.fail_under.filter(|least| scan.score() < *least) {
        say!("the score, {}, is under {least}", scan.score());
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}

/// Reports get passed around, so URLs lose the parts that carry credentials.
fn target(server: &Server) -> String {
    let public = |word: &str| match Url::parse(word) {
        Ok(mut url) if url.has_host() => {
            let _ = (url.set_username(""), url.set_password(None));
            url.set_query(None);
            url.into()
        }
        _ => word.to_owned(),
    };
    match &server.target {
        Some(url) => public(url.0.as_str()),
        None => Vec::from_iter(
            server
                .command
                .iter()
                .map(|word| public(&word.to_string_lossy())),
        )
        .join(" "),
    }
}
