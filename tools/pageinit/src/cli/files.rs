// SPDX-License-Identifier: GPL-2.0

//! `pageinit report` and `pageinit compare`.

use std::path::{Path, PathBuf};

use clap::Args;
use pageinit_results::{self as results, Clock, Document, Format};

use crate::failure::{Failure, Result};
use crate::job::judge;
use crate::{memory, print, units};

#[derive(Args, Debug)]
struct Rendering {
    /// How to render [default: as the name of --output says, or else text]
    #[arg(long, value_parser = units::format(), ignore_case = true)]
    format: Option<Format>,
    /// Print JSON instead
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Write to this file instead of standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The clock of the module's results, whose text names none
    #[arg(long, value_parser = ["metal", "kvm", "tcg", "icount"], ignore_case = true)]
    clock: Option<String>,
}

impl Rendering {
    fn load(&self, path: &Path) -> Result<Document> {
        let mut document = results::load(path)?;
        let unnamed = document
            .runs
            .iter_mut()
            .filter(|run| run.clock == Clock::Unnamed);
        for (run, name) in unnamed.zip(self.clock.iter().cycle()) {
            run.clock = name.to_lowercase().into();
            run.unit = run.clock.unit();
        }
        Ok(document)
    }

    /// The format that was asked for or that the file's name implies. `None` is JSON.
    fn format(&self) -> Option<Format> {
        let path = self.output.as_deref().unwrap_or(Path::new(""));
        let is_json = path
            .extension()
            .is_some_and(|it| it.eq_ignore_ascii_case("json"));
        if self.json || (is_json && self.format.is_none()) {
            return None;
        }
        Some(self.format.or(Format::of_file(path)).unwrap_or_default())
    }

    fn deliver(&self, text: &str, inputs: &[&Path]) -> Result<()> {
        let Some(path) = &self.output else {
            return print::output(text);
        };
        let is_output = |input: &&Path| {
            input
                .canonicalize()
                .is_ok_and(|input| Some(input) == path.canonicalize().ok())
        };
        if inputs.iter().any(is_output) {
            return Err(Failure::refused(format!(
                "--output would replace the results in {}",
                path.display()
            )));
        }
        results::write_atomic(path, text.as_bytes())
    }
}

#[derive(Args, Debug)]
pub struct Report {
    /// Result documents, or the text of the module's results; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    rendering: Rendering,
}

impl Report {
    pub fn run(&self) -> Result<()> {
        memory::bound()?;
        let paths = Vec::from_iter(self.files.iter().map(PathBuf::as_path));
        let load = |path: &&Path| Ok((path.display().to_string(), self.rendering.load(path)?));
        let document = Document::join(paths.iter().map(load).collect::<Result<_>>()?);
        let text = match self.rendering.format() {
            Some(format) => results::render(&document, format),
            None => document.to_json(),
        };
        self.rendering.deliver(&text, &paths)
    }
}

#[derive(Args, Debug)]
pub struct Compare {
    /// The results to compare against; - is standard input
    #[arg(value_name = "A")]
    base: PathBuf,
    /// The results under test [default: the second kernel in A]
    #[arg(value_name = "B")]
    new: Option<PathBuf>,
    /// Exit with 3 if B is slower than A by more than this
    #[arg(long, value_name = "PERCENT", value_parser = units::percent)]
    fail_above: Option<f64>,
    #[command(flatten)]
    rendering: Rendering,
}

impl Compare {
    pub fn run(&self) -> Result<()> {
        memory::bound()?;
        let base = self.rendering.load(&self.base)?;
        let new = self
            .new
            .as_ref()
            .map(|path| self.rendering.load(path))
            .transpose()?;
        let comparison = match &new {
            Some(new) => results::compare(&base, new)?,
            None => results::compare_labels(&base)?,
        };
        let format = self.rendering.format();
        let text = match format {
            Some(Format::Cover) => results::render(&side_by_side(base, new), Format::Cover),
            Some(format) => comparison.render(format),
            None => comparison.to_json(),
        };
        self.rendering.deliver(
            &text,
            &[&self.base, self.new.as_ref().unwrap_or(&self.base)],
        )?;
        if self.rendering.output.is_some()
            || matches!(format, None | Some(Format::Csv | Format::Svg))
        {
            comparison
                .warnings
                .iter()
                .for_each(|warning| print::message(format_args!("warning: {warning}")));
        }
        judge(&comparison, self.fail_above)
    }
}

/// Both documents as one, in which no label is on both sides.
fn side_by_side(mut base: Document, new: Option<Document>) -> Document {
    let taken = Vec::from_iter(base.labels().into_iter().map(str::to_owned));
    for mut run in new.into_iter().flat_map(|new| new.runs) {
        if taken.contains(&run.label) {
            run.label += " (new)";
        }
        base.runs.push(run);
    }
    base
}
