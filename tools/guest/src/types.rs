// SPDX-License-Identifier: GPL-2.0

//! The layouts of a few of a kernel's structs, from its DWARF or BTF.

use std::collections::HashMap;

/// A member of a struct, or of a union or struct within it.
#[derive(Clone, Debug)]
pub struct Member {
    /// Its name.
    pub name: String,
    /// Its start in the outermost struct, in bytes.
    pub offset: u64,
    /// Its bytes.
    pub size: u64,
}

/// The members of each struct. One that the kernel does not describe has none.
#[derive(Debug)]
pub struct Types(HashMap<String, Vec<Member>>);

impl Types {
    /// Reads each struct's name, and its members as words `NAME:OFFSET:SIZE`.
    pub fn parse<'a>(structs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let member = |word: &str| {
            let mut parts = word.split(':');
            Some(Member {
                name: parts.next()?.to_owned(),
                offset: parts.next()?.parse().ok()?,
                size: parts.next()?.parse().ok()?,
            })
        };
        let mut all = HashMap::new();
        for (name, words) in structs {
            all.insert(name.into(), words.split(' ').filter_map(member).collect());
        }
        Self(all)
    }

    fn members(&self, of: &str) -> impl Iterator<Item = &Member> {
        self.0.get(of).into_iter().flatten()
    }

    /// The member of that name.
    pub fn member(&self, of: &str, name: &str) -> Option<&Member> {
        self.members(of).find(|it| it.name == name)
    }

    /// The members that hold the byte at `offset`.
    pub fn holding(&self, of: &str, offset: u64) -> impl Iterator<Item = &Member> {
        let holds = move |it: &&Member| (it.offset..it.offset + it.size).contains(&offset);
        self.members(of).filter(holds)
    }

    /// The bytes up to the end of the last member.
    pub fn size(&self, of: &str) -> u64 {
        let ends = self.members(of).map(|it| it.offset + it.size);
        ends.max().unwrap_or(0)
    }
}
