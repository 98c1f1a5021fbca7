// SPDX-License-Identifier: GPL-2.0

//! Progress on standard error: a bar on a terminal, and elsewhere a plain line now and then.

use std::fmt::Display;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::print;

/// The bar is redrawn seldom, since drawing competes with what is measured.
const REDRAW: Duration = Duration::from_secs(1);
const PLAIN_LINE: Duration = Duration::from_secs(10);

/// Shows progress until it is dropped.
pub struct Progress {
    bar: ProgressBar,
    /// The thread that shows signs of life during long steps, and what stops it.
    ticker: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Progress {
    pub fn new() -> Self {
        let bar = ProgressBar::no_length();
        let (stop, stopped) = mpsc::channel();
        let shown = bar.clone();
        let ticker = thread::spawn(move || {
            let period = if shown.is_hidden() {
                PLAIN_LINE
            } else {
                REDRAW
            };
            while stopped.recv_timeout(period) == Err(RecvTimeoutError::Timeout) {
                if shown.is_hidden() {
                    print::message(plain(&shown));
                }
                shown.tick();
            }
        });
        Self {
            bar,
            ticker: Some((stop, ticker)),
        }
    }

    /// Begins a stage whose length is not known yet.
    pub fn stage(&self, text: &str) {
        self.restyle("{spinner} {msg} ({elapsed})");
        self.bar.unset_length();
        self.bar.reset();
        self.bar.set_message(text.to_owned());
        if self.bar.is_hidden() {
            print::message(text);
        }
    }

    /// Says how far the stage has come.
    pub fn advance(&self, done: u64, total: u64) {
        if self.bar.length() != Some(total) {
            self.restyle("{msg} [{bar:30}] {pos}/{len} ({elapsed})");
            self.bar.set_length(total);
        }
        self.bar.set_position(done);
    }

    fn restyle(&self, template: &str) {
        let style = ProgressStyle::with_template(template).expect("the templates are valid");
        self.bar
            .set_style(style.progress_chars("=> ").tick_chars("-\\|/ "));
    }
}

fn plain(bar: &ProgressBar) -> String {
    let count = bar
        .length()
        .map(|total| format!(": {} of {total} done", bar.position()));
    format!(
        "{}{} ({} s)",
        bar.message(),
        count.unwrap_or_default(),
        bar.elapsed().as_secs()
    )
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some((stop, ticker)) = self.ticker.take() {
            drop(stop);
            ticker.join().ok();
        }
        self.bar.finish_and_clear();
    }
}

/// Many long steps, of which only the start is news: one bar on a terminal, and elsewhere a line each.
pub struct Steps(ProgressBar);

impl Steps {
    pub fn new(total: usize) -> Self {
        let style = ProgressStyle::with_template("[{bar:20}] {elapsed:>3} {wide_msg}");
        let style = style.expect("the template is valid").progress_chars("=> ");
        let bar = ProgressBar::new(total as u64).with_style(style);
        bar.enable_steady_tick(REDRAW);
        Self(bar.with_finish(ProgressFinish::AndClear))
    }

    /// Begins the step of this `number`, counted from 1.
    pub fn begin(&self, number: usize, text: String) {
        if self.0.is_hidden() {
            print::message(&text);
        }
        self.0.set_position(number as u64 - 1);
        self.0.set_message(text);
    }

    /// Prints a message that stays.
    pub fn say(&self, text: impl Display) {
        self.0.suspend(|| print::message(text));
    }
}
