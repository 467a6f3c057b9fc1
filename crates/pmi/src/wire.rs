//! Messages and their framing.
//!
//! A message is one line of `key=value` fields with spaces between them, in any order. A message that starts with
//! `mcmd=` instead has a field on each line, whose value may hold spaces, and ends with the line `endcmd`.

use std::fmt::{self, Display, Write};
use std::str::FromStr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

/// One request or reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    /// Without the final newline or `endcmd`.
    text: String,
    separator: char,
}

impl Message {
    /// A message of one line.
    pub fn new(command: &str) -> Self {
        Self { text: format!("cmd={command}"), separator: ' ' }
    }

    /// A message with a field on each line.
    pub fn multiline(command: &str) -> Self {
        Self { text: format!("mcmd={command}"), separator: '\n' }
    }

    /// Adds a field. The value must be free of the message's separator and of newlines: see [`escape`].
    #[must_use]
    pub fn with(mut self, key: impl Display, value: impl Display) -> Self {
        write!(self.text, "{}{key}={value}", self.separator).expect("a string takes any text");
        self
    }

    /// The command, or nothing if the message has none.
    pub fn command(&self) -> &str {
        self.get(if self.separator == ' ' { "cmd" } else { "mcmd" }).unwrap_or_default()
    }

    /// The value of a field.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.text.split(self.separator).find_map(|field| field.strip_prefix(key)?.strip_prefix('='))
    }

    /// The value of a field, if it is a number that fits.
    pub fn number<T: FromStr>(&self, key: &str) -> Option<T> {
        self.get(key)?.trim().parse().ok()
    }

    /// Whether a reply says that its request succeeded. `rc` may be absent, and Slurm says `info=fail` instead.
    pub fn is_success(&self) -> bool {
        self.get("rc").is_none_or(|code| code == "0") && self.get("info") != Some("fail")
    }
}

/// Prints the message as it travels.
impl Display for Message {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{}{}", self.text, if self.separator == ' ' { "" } else { "\nendcmd" })
    }
}

/// Cuts a stream of bytes into messages.
#[derive(Default)]
pub struct Framer {
    pending: Vec<u8>,
    /// No message ends before this offset. It keeps a long one from being searched again as each part arrives.
    searched: usize,
}

impl Framer {
    /// Adds bytes that have arrived.
    pub fn feed(&mut self, bytes: &[u8]) {
        self.pending.extend_from_slice(bytes);
    }

    /// How many bytes have arrived and not been taken.
    pub fn pending(&self) -> usize {
        self.pending.len()
    }

    /// The next message, if all of it has arrived.
    pub fn take(&mut self) -> Option<Message> {
        let (separator, end) = if self.pending.starts_with(b"mcmd=") { ('\n', "\nendcmd\n") } else { (' ', "\n") };
        let start = self.searched.saturating_sub(end.len());
        let found = self.pending[start..].windows(end.len()).position(|window| window == end.as_bytes());
        self.searched = if found.is_some() { 0 } else { self.pending.len() };
        let length = start + found?;
        let text = String::from_utf8_lossy(&self.pending[..length]).into_owned();
        self.pending.drain(..length + end.len());
        Some(Message { text, separator })
    }
}

/// Writes any bytes as text that every launcher carries unchanged in a value. It has no comma.
pub fn escape(bytes: &[u8]) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'/').remove(b':');
    percent_encode(bytes, ESCAPED).to_string()
}

/// Undoes [`escape`].
pub fn unescape(text: &str) -> Vec<u8> {
    percent_decode_str(text).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(text: &str) -> Message {
        let mut framer = Framer::default();
        framer.feed(text.as_bytes());
        framer.take().unwrap()
    }

    #[test]
    fn fields_come_in_any_order() {
        let reply = parse("values=no  value=a=b cmd=get_result \n");
        assert_eq!((reply.command(), reply.get("value"), reply.get("key")), ("get_result", Some("a=b"), None));
    }

    #[test]
    fn each_launchers_way_to_fail_is_understood() {
        assert!(parse("cmd=put_result\n").is_success());
        assert!(parse("cmd=put_result rc=0 msg=success\n").is_success());
        assert!(!parse("cmd=get_result rc=-1 value=unknown\n").is_success());
        assert!(!parse("cmd=lookup_result info=fail\n").is_success());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_field_is_found_among_any_others(fields in prop::collection::btree_map("[a-c_]{1,3}", "[a-c=%]{0,4}", 0..6)) {
            let line: String = fields.iter().map(|(key, value)| format!(" {key}={value} ")).collect();
            let message = parse(&format!("{line}cmd=x\n"));
            for key in fields.keys().map(String::as_str).chain(["a", "ab", "_"]) {
                prop_assert_eq!(message.get(key), fields.get(key).map(String::as_str));
            }
        }

        #[test]
        fn messages_survive_any_cutting(values: Vec<(bool, Vec<u8>)>, cut in 1..40usize) {
            let make = |multiline| if multiline { Message::multiline("m") } else { Message::new("m") };
            let stream: String =
                values.iter().map(|(long, value)| make(*long).with("v", escape(value)).to_string()).collect();
            let mut framer = Framer::default();
            let mut arrived = Vec::new();
            for piece in stream.as_bytes().chunks(cut) {
                framer.feed(piece);
                arrived.extend(std::iter::from_fn(|| framer.take()).map(|message| unescape(message.get("v").unwrap())));
            }
            prop_assert_eq!(arrived, values.into_iter().map(|(_, value)| value).collect::<Vec<_>>());
        }

        #[test]
        fn rubbish_is_consumed_without_a_panic(mut bytes: Vec<u8>) {
            bytes.extend(b"\nendcmd\n");
            let mut framer = Framer::default();
            framer.feed(&bytes);
            while let Some(message) = framer.take() {
                prop_assert!(crate::spawn::Part::decode(&message).is_none());
            }
            prop_assert_eq!(framer.pending(), 0);
        }
    }
}
