// SPDX-License-Identifier: GPL-2.0

//! `pageinit generate`: the manual page and shell completions, from the grammar itself.

use std::io::{self, Write};

use clap::{Command, ValueEnum};
use clap_complete::Shell;
use clap_mangen::Man;

use crate::failure::{Context, Result};

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum What {
    Man,
    Bash,
    Zsh,
    Fish,
}

pub fn run(what: What, all: &Command) -> Result<()> {
    // The completion scripts would offer hidden subcommands too.
    let visible = all
        .get_subcommands()
        .filter(|command| !command.is_hide_set())
        .cloned();
    let mut command = Command::new("pageinit")
        .version(env!("CARGO_PKG_VERSION"))
        .about(all.get_about().cloned().unwrap_or_default())
        .disable_help_subcommand(true)
        .subcommand_required(true)
        .subcommands(visible);

    let mut text = Vec::new();
    let mut complete = |shell| clap_complete::generate(shell, &mut command, "pageinit", &mut text);
    match what {
        What::Bash => complete(Shell::Bash),
        What::Zsh => complete(Shell::Zsh),
        What::Fish => complete(Shell::Fish),
        What::Man => manual(command, all, &mut text).or_cannot("write the manual page")?,
    }
    crate::print::output(text)
}

/// One page, with a section for each subcommand.
fn manual(mut command: Command, all: &Command, page: &mut Vec<u8>) -> io::Result<()> {
    command.build();
    let top = Man::new(command.clone());
    top.render_title(page)?;
    top.render_name_section(page)?;
    top.render_synopsis_section(page)?;
    top.render_description_section(page)?;
    for subcommand in command.get_subcommands() {
        let about = subcommand.get_about().cloned().unwrap_or_default();
        writeln!(
            page,
            ".SH \"PAGEINIT {}\"\n{about}.",
            subcommand.get_name().to_uppercase()
        )?;
        let (man, mut section) = (Man::new(subcommand.clone()), Vec::new());
        man.render_synopsis_section(&mut section)?;
        man.render_options_section(&mut section)?;
        page.extend(
            String::from_utf8_lossy(&section)
                .replace("\n.SH ", "\n.SS ")
                .bytes(),
        );
    }
    let notes = all.get_after_help().cloned().unwrap_or_default();
    writeln!(
        page,
        ".SH NOTES\n.nf\n{notes}\n.fi\n.SH \"SEE ALSO\"\nndctl(1), daxctl(1)"
    )
}
