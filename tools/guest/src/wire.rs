// SPDX-License-Identifier: GPL-2.0

//! The messages between the host and the agent in the guest.
//!
//! Each is a tag byte, a little-endian 32-bit length, and that many bytes.
//!
//! A suspend resets the port, which drops whatever waits in its queues. So output never waits
//! there: the host reads it at once, and the agent limits how far it runs ahead of
//! [`Message::Delivered`]. Input comes only on request, which the agent repeats until it is met.

use std::io::{self, Read, Write};

/// The port's name in the guest's sysfs.
pub const PORT_NAME: &str = "pageinit";
/// The most output in one message, which then fits the 32 KiB that the driver writes at once.
pub const OUTPUT_CHUNK: usize = 32_000;

/// One message, in either direction.
#[derive(Debug, PartialEq, Eq)]
pub enum Message {
    /// The guest is ready. The command starts once the host has sent this back.
    Started,
    /// Asks for the chunk of input with this number, and for [`Self::Delivered`].
    Wants(u64),
    /// A numbered chunk of the command's standard input. Empty at its end.
    Stdin(u64, Vec<u8>),
    /// The bytes of output that the host has passed on.
    Delivered(u64),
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
            Self::Wants(number) => (b'w', &number.to_le_bytes()),
            Self::Stdin(number, data) => (b'0', &[&number.to_le_bytes()[..], data].concat()),
            Self::Delivered(total) => (b'd', &total.to_le_bytes()),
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
        if length > OUTPUT_CHUNK {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut data = vec![0; length];
        from.read_exact(&mut data)?;
        let numbered = data.split_first_chunk();
        let numbered = numbered.map(|(number, rest)| (u64::from_le_bytes(*number), rest));
        match (tag, data.as_slice(), numbered) {
            (b's', [], _) => Ok(Self::Started),
            (b'w', _, Some((number, []))) => Ok(Self::Wants(number)),
            (b'0', _, Some((number, rest))) => Ok(Self::Stdin(number, rest.to_vec())),
            (b'd', _, Some((total, []))) => Ok(Self::Delivered(total)),
            (b'1', ..) => Ok(Self::Stdout(data)),
            (b'2', ..) => Ok(Self::Stderr(data)),
            (b'x', &[status], _) => Ok(Self::Exited(status)),
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }
}

/// Reads what is there, up to `limit` bytes. Empty at the end, or on an error.
pub fn read_chunk(from: &mut impl Read, limit: usize) -> Vec<u8> {
    let mut data = vec![0; limit];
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
        let sent = [
            Message::Stdout(vec![0, 255, b'\n']),
            Message::Stdin(3, vec![9]),
            Message::Exited(7),
        ];
        sent.iter().for_each(|m| m.send(&mut bytes).unwrap());
        let mut rest = bytes.as_slice();
        for message in sent {
            assert_eq!(Message::receive(&mut rest).unwrap(), message);
        }
        assert!(Message::receive(&mut &bytes[..6]).is_err());
        assert!(Message::receive(&mut &b"1\xff\xff\xff\xff"[..]).is_err());
    }
}
