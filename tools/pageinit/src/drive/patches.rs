// SPDX-License-Identifier: GPL-2.0

//! The patches in what `b4 am` or `git format-patch` wrote. Git splits and decodes the mails.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::git::Scratch;
use crate::failure::{Context, Failure, Result};
use crate::print;

/// An editor may put this before the first mail, which git would then not recognize.
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The ends of the names of backups, and of what a failed `patch` leaves.
const LEFTOVERS: [&str; 3] = ["~", ".orig", ".rej"];

/// One mail that holds a diff.
pub struct Patch {
    pub subject: Subject,
    /// The file that it came from.
    pub source: PathBuf,
    /// Its diff, decoded.
    pub diff: PathBuf,
}

/// A subject such as `[PATCH v2 3/8] mm: do this`.
#[derive(Debug, PartialEq)]
pub struct Subject {
    /// What follows the brackets.
    pub title: String,
    /// Its number, and that of the last patch.
    place: Option<(u32, u32)>,
}

impl Subject {
    fn parse(mut text: &str) -> Self {
        let place_in = |word: &str| {
            let (number, last) = word.split_once('/')?;
            Some((number.parse().ok()?, last.parse().ok()?))
        };
        let mut place = None;
        while let Some((tags, rest)) = text.strip_prefix('[').and_then(|it| it.split_once(']')) {
            place = place.or(tags.split([' ', ',']).find_map(place_in));
            text = rest.trim_start();
        }
        let title = text.to_owned();
        Self { title, place }
    }

    /// Whether it is a cover letter or a reply. Either may quote a diff that is not to be applied.
    fn is_talk(&self) -> bool {
        matches!(self.place, Some((0, _))) || self.title.to_lowercase().starts_with("re:")
    }
}

/// The patches of a file or a directory, in the order of the series. Their diffs lie in `scratch`.
pub fn read(path: &Path, scratch: &Scratch) -> Result<Vec<Patch>> {
    let refuse = |why| Failure::refused(format!("--patches {}: {why}", path.display()));
    let mut patches = Vec::new();
    for (index, file) in files(path).map_err(refuse)?.into_iter().enumerate() {
        let text = fs::read(&file).map_err(refuse)?;
        for mail in split(&text, &format!("mails-{index}"), scratch)? {
            patches.extend(decode(&mail, &file, scratch)?);
        }
    }
    if patches.is_empty() {
        return Err(Failure::refused(format!(
            "{} holds no patch; give what b4 am or git format-patch wrote",
            path.display()
        )));
    }
    put_in_order(&mut patches, path)?;
    Ok(patches)
}

/// A file itself, or the files of a directory or a maildir by their names.
fn files(path: &Path) -> io::Result<Vec<PathBuf>> {
    if path == Path::new("-") {
        return Ok(vec!["/dev/stdin".into()]);
    }
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = Vec::new();
    for directory in [path.into(), path.join("cur"), path.join("new")] {
        if !directory.is_dir() {
            continue;
        }
        for entry in fs::read_dir(directory)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let is_leftover = LEFTOVERS.iter().any(|end| name.ends_with(end));
            if entry.path().is_file() && !name.starts_with('.') && !is_leftover {
                files.push(entry.path());
            }
        }
    }
    files.sort();
    Ok(files)
}

/// Writes each mail of `text` into `directory` in `scratch`, and returns their names there.
fn split(text: &[u8], directory: &str, scratch: &Scratch) -> Result<Vec<String>> {
    let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
    if text.trim_ascii().is_empty() {
        return Ok(Vec::new());
    }
    fs::create_dir(scratch.path(directory)).or_cannot("make a temporary directory")?;
    fs::write(scratch.path("mbox"), text).or_cannot("write a temporary file")?;
    let count = scratch.run(
        &["mailsplit", "-b", &format!("-o{directory}"), "mbox"],
        None,
    )?;
    let count: u32 = count.parse().or_cannot("read git's count of mails")?;
    let name = |number| format!("{directory}/{number:04}");
    Ok((1..=count).map(name).collect())
}

/// The patch in a `mail` of the file `source`, if it is one.
fn decode(mail: &str, source: &Path, scratch: &Scratch) -> Result<Option<Patch>> {
    let refuse = |why: &str| Failure::refused(format!("{}: {why}", source.display()));
    let diff = format!("{mail}.diff");
    let arguments = ["mailinfo", "-k", "--quoted-cr=strip", "message", &diff];
    let headers = scratch.run(&arguments, Some(&scratch.path(mail)));
    let headers = headers.map_err(|failure| refuse(&failure.message))?;
    // A bare diff has no subject.
    let name = source.file_name().unwrap_or_default().to_string_lossy();
    let line = headers.lines().find_map(|it| it.strip_prefix("Subject: "));
    let subject = Subject::parse(line.unwrap_or(&name));
    if subject.is_talk() {
        return Ok(None);
    }

    let diff = scratch.path(&diff);
    let text = fs::read(&diff).or_cannot("read a temporary file")?;
    let mut lines = text.split(|&byte| byte == b'\n');
    if lines.any(|line| line.starts_with(b"diff -") || line.starts_with(b"@@ -")) {
        let source = source.to_owned();
        return Ok(Some(Patch {
            subject,
            source,
            diff,
        }));
    }
    match subject.place {
        Some((number, last)) => Err(refuse(&format!("patch {number}/{last} has no diff"))),
        None => Ok(None),
    }
}

/// Sorts the patches of one series by their numbers, since mails arrive in any order. Those of
/// several series, of different lengths, stay as they are.
fn put_in_order(patches: &mut [Patch], path: &Path) -> Result<()> {
    let places = Option::<Vec<_>>::from_iter(patches.iter().map(|it| it.subject.place));
    let Some(mut places) = places else {
        return Ok(());
    };
    let last = places[0].1;
    if places.iter().any(|place| place.1 != last) {
        return Ok(());
    }
    places.sort();
    if let Some(pair) = places.windows(2).find(|pair| pair[0] == pair[1]) {
        return Err(Failure::refused(format!(
            "{} holds patch {}/{last} twice; give one version of one series",
            path.display(),
            pair[0].0
        )));
    }
    if places.len() < last as usize {
        let count = places.len();
        print::message(format_args!(
            "warning: {} holds only {count} of the series' {last} patches",
            path.display()
        ));
    }
    patches.sort_by_key(|it| it.subject.place);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subject_has_a_title_and_perhaps_a_place() {
        for (text, title, place) in [
            ("[PATCH] mm: use a[1/2]", "mm: use a[1/2]", None),
            ("[RFC PATCH mm/next v2 03/12] mm: a", "mm: a", Some((3, 12))),
            ("[list] [PATCH,v2,1/2] mm: a", "mm: a", Some((1, 2))),
            ("mm: 1/2 of it", "mm: 1/2 of it", None),
        ] {
            let title = title.to_owned();
            assert_eq!(Subject::parse(text), Subject { title, place });
        }
        let is_talk = |text| Subject::parse(text).is_talk();
        assert!(is_talk("[PATCH 00/12] mm: a") && is_talk("Re: [PATCH 1/2] mm: a"));
        assert!(!is_talk("[PATCH 10/12] mm: a"));
    }
}
