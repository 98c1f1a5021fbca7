// SPDX-License-Identifier: GPL-2.0

//! `pageinit report` and `pageinit compare`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use clap::Args;
use pageinit_results::{self as results, Clock, Document, Format};

use crate::failure::{Failure, Result};
use crate::job::judge;
use crate::{memory, print, units};

#[derive(Args, Debug)]
struct Rendering {
    /// How to render [default: as the name of --output says, or else text]
    #[arg(long, ignore_case = true)]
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
    /// Reads an input. `is_kept` says that the output will hold all of it.
    fn load(&self, path: &Path, is_kept: bool) -> Result<Document> {
        let mut document = results::load(path)?;
        if let Some(output) = self
            .output
            .as_deref()
            .filter(|it| is_source(it, path, Some(&document).filter(|_| !is_kept)))
        {
            return Err(Failure::refused(format!(
                "--output would replace the results in {}",
                output.display()
            )));
        }
        for (run, name) in document.runs.iter_mut().zip(self.clock.iter().cycle()) {
            if run.clock == Clock::Unnamed {
                run.clock = name.to_lowercase().into();
                run.unit = run.clock.unit();
            }
        }
        if let Some(name) = &self.clock {
            let clock = Clock::from(name.to_lowercase());
            if let Some(other) = document.runs.iter().find(|run| run.clock != clock) {
                print::message(format_args!(
                    "warning: --clock has no effect on {}, which names its own: {}",
                    path.display(),
                    other.clock.name().escape_debug()
                ));
            }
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

    fn deliver(&self, text: &str) -> Result<()> {
        match &self.output {
            Some(path) => results::write_atomic(path, text.as_bytes()),
            None => print::output(text),
        }
    }
}

/// Whether `output` is the file behind `input`, or holds the document that was `piped` through it.
fn is_source(output: &Path, input: &Path, piped: Option<&Document>) -> bool {
    let input = if input == Path::new("-") {
        Path::new("/dev/stdin")
    } else {
        input
    };
    match (fs::metadata(input), fs::metadata(output)) {
        (_, Ok(output)) if !output.is_file() => false,
        (Ok(input), Ok(output)) if input.is_file() => {
            (input.dev(), input.ino()) == (output.dev(), output.ino())
        }
        // A pipe does not tell its source, but the content does.
        (_, Ok(_)) => piped.is_some() && results::load(output).ok().as_ref() == piped,
        (_, Err(_)) => false,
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
        let format = self.rendering.format();
        let load = |path: &PathBuf| {
            Ok((
                path.display().to_string(),
                self.rendering.load(path, format.is_none())?,
            ))
        };
        let document = Document::join(self.files.iter().map(load).collect::<Result<_>>()?);
        let text = match format {
            Some(format) => results::render(&document, format),
            None => document.to_json(),
        };
        self.rendering.deliver(&text)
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
        let load = |path: &PathBuf| self.rendering.load(path, false);
        let (base, new) = (load(&self.base)?, self.new.as_ref().map(load).transpose()?);
        let comparison = match &new {
            Some(new) => results::compare(&base, new)?,
            None => results::compare_labels(&base)?,
        };
        let format = self.rendering.format();
        let text = match format {
            Some(Format::Cover) => {
                results::render(&side_by_side(base.clone(), new.clone()), Format::Cover)
            }
            Some(format) => comparison.render(format),
            None => comparison.to_json(),
        };
        self.rendering.deliver(&text)?;
        let shows_warnings = !matches!(format, None | Some(Format::Csv | Format::Svg));
        if self.rendering.output.is_some() || !shows_warnings {
            for warning in &comparison.warnings {
                print::message(format_args!("warning: {warning}"));
            }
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
