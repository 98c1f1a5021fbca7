// SPDX-License-Identifier: GPL-2.0

//! The messages between the host and the agent in the guest.
//!
//! Each is a tag byte, a little-endian 32-bit length, and that many bytes.
//! The agent compiles this same file, so it uses only the standard library.

use std::io::{self, Read, Write};

/// The most data that one message carries.
pub const CHUNK: usize = 32 * 1024;

/// One message, in either direction.
#[derive(Debug, PartialEq, Eq)]
pub enum Message {
    /// The guest is ready, and the command is about to start.
    Started,
    /// Data for the command's standard input. Empty at its end.
    Stdin(Vec<u8>),
    /// Data from the command's standard output.
    Stdout(Vec<u8>),
    /// Data from the command's standard error.
    Stderr(Vec<u8>),
    /// The command's exit status, after all of its output.
    Exited(u8),
}

impl Message {
    /// Writes the message.
    pub fn send(&self, to: &mut impl Write) -> io::Result<()> {
        let (tag, data): (u8, &[u8]) = match self {
            Self::Started => (b's', &[]),
            Self::Stdin(data) => (b'0', data),
            Self::Stdout(data) => (b'1', data),
            Self::Stderr(data) => (b'2', data),
            Self::Exited(status) => (b'x', &[*status]),
        };
        to.write_all(&[&[tag][..], &(data.len() as u32).to_le_bytes(), data].concat())
    }

    /// Reads one message.
    pub fn receive(from: &mut impl Read) -> io::Result<Self> {
        let mut header = [0; 5];
        from.read_exact(&mut header)?;
        let [tag, length @ ..] = header;
        let length = u32::from_le_bytes(length) as usize;
        if length > CHUNK {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut data = vec![0; length];
        from.read_exact(&mut data)?;
        match (tag, data.as_slice()) {
            (b's', []) => Ok(Self::Started),
            (b'0', _) => Ok(Self::Stdin(data)),
            (b'1', _) => Ok(Self::Stdout(data)),
            (b'2', _) => Ok(Self::Stderr(data)),
            (b'x', &[status]) => Ok(Self::Exited(status)),
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }
}

/// Reads what is there, up to one message's worth. Empty at the end, or on an error.
pub fn read_chunk(from: &mut impl Read) -> Vec<u8> {
    let mut data = vec![0; CHUNK];
    let length = loop {
        match from.read(&mut data) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            result => break result.unwrap_or(0),
        }
    };
    data.truncate(length);
    data
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_survive_the_trip_and_damage_is_noticed() {
        let mut bytes = Vec::new();
        let sent = [Message::Stdout(vec![0, 255, b'\n']), Message::Exited(7)];
        sent.iter().for_each(|m| m.send(&mut bytes).unwrap());
        let mut rest = bytes.as_slice();
        for message in sent {
            assert_eq!(Message::receive(&mut rest).unwrap(), message);
        }
        assert!(Message::receive(&mut &bytes[..6]).is_err());
        assert!(Message::receive(&mut &b"1\xff\xff\xff\xff"[..]).is_err());
    }
}
