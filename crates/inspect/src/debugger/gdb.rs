//! One gdb, driven through its machine interface (the chapter "GDB/MI" of its manual).
//!
//! gdb reads no command while the program runs. So each is followed by one that does nothing, whose answer says that
//! the first is over, however often it made the program stop and go on.

use std::io::{self, BufRead, BufReader, PipeReader, Write};
use std::process::{Child, Command, Stdio};

/// The tokens of a command, and of the one that follows it.
const COMMAND: &str = "1";
const MARKER: &str = "2";

pub struct Gdb {
    child: Child,
    output: BufReader<PipeReader>,
}

#[derive(Default)]
pub struct Reply {
    /// What gdb would have shown.
    pub text: String,
    pub has_failed: bool,
    /// The record of the result, and that of the program's last stop.
    pub result: String,
    pub stop: Option<String>,
}

impl Gdb {
    pub fn start(mut command: Command) -> io::Result<Self> {
        let (output, writer) = io::pipe()?;
        command.args(["--quiet", "--interpreter=mi"]).stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer);
        Ok(Self { child: command.spawn()?, output: BufReader::new(output) })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Runs a command of the usual kind.
    pub fn console(&mut self, command: &str, on_motion: impl FnMut(bool)) -> io::Result<Reply> {
        let quoted = command.replace('\\', "\\\\").replace('"', "\\\"");
        self.ask(&format!("-interpreter-exec console \"{quoted}\""), on_motion)
    }

    /// `on_motion` is told whenever the program begins or ceases to run. An error means that gdb has ended.
    pub fn ask(&mut self, command: &str, mut on_motion: impl FnMut(bool)) -> io::Result<Reply> {
        self.send(COMMAND, command)?;
        let mut reply = Reply::default();
        loop {
            let mut line = Vec::new();
            if self.output.read_until(b'\n', &mut line)? == 0 {
                return Err(io::Error::other(reply.text));
            }
            let line = String::from_utf8_lossy(&line);
            let (token, record) = line.split_at(line.bytes().take_while(u8::is_ascii_digit).count());
            match (token, record.as_bytes()) {
                (MARKER, [b'^', ..]) => return Ok(reply),
                (COMMAND | "", [b'^', ..]) => {
                    if let Some(why) = record.strip_prefix("^error").and_then(|rest| field(rest, "msg")) {
                        reply.has_failed = true;
                        reply.text.extend((!reply.text.contains(&why)).then(|| why + "\n"));
                    }
                    if std::mem::replace(&mut reply.result, record.into()).is_empty() {
                        self.send(MARKER, "-list-features")?;
                    }
                }
                ("", [b'~' | b'&' | b'@', b'"', ..]) => reply.text += &unquote(&record[2..]),
                _ if record.starts_with("*running") => on_motion(true),
                _ if record.starts_with("*stopped") => {
                    on_motion(false);
                    reply.stop = Some(record.into());
                }
                ("", [b'=', b'a'..=b'z', ..]) => {}
                _ if record.trim_end() == "(gdb)" => {}
                // What `shell` prints comes as it is.
                _ => reply.text += &line,
            }
        }
    }

    fn send(&mut self, token: &str, command: &str) -> io::Result<()> {
        self.child.stdin.as_mut().expect("it is a pipe").write_all(format!("{token}{command}\n").as_bytes())
    }

    /// At the end of its input gdb takes its breakpoints out, and lets the program go.
    pub fn finish(mut self) {
        drop(self.child.stdin.take());
        let _ = (io::copy(&mut self.output, &mut io::sink()), self.child.wait());
    }
}

/// The first string with this name in a record, however deep.
pub fn field(record: &str, name: &str) -> Option<String> {
    let key = format!("{name}=\"");
    let (at, _) = record.match_indices(&key).find(|(at, _)| *at == 0 || record[..*at].ends_with([',', '{']))?;
    Some(unquote(&record[at + key.len()..]))
}

/// A string as C writes it, from after its opening quote.
fn unquote(rest: &str) -> String {
    let (mut bytes, mut text) = (rest.bytes().peekable(), Vec::new());
    while let Some(byte) = bytes.next().filter(|byte| *byte != b'"') {
        text.push(match bytes.next_if(|_| byte == b'\\') {
            None => byte,
            Some(b'n') => b'\n',
            Some(b't') => b'\t',
            Some(b'r' | b'f' | b'b' | b'a' | b'e') => continue,
            Some(first @ b'0'..=b'3') => {
                let digits = (0..2).map_while(|_| bytes.next_if(|digit| (b'0'..=b'7').contains(digit)));
                digits.fold(first - b'0', |value, digit| value * 8 + (digit - b'0'))
            }
            Some(other) => other,
        });
    }
    String::from_utf8_lossy(&text).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_found_by_their_whole_name_and_unquoted() {
        let record = r#"*stopped,fullname="/a",frame={name="say \"h\303\251\"\t\\\n",line="7"}"#;
        assert_eq!(field(record, "name").unwrap(), "say \"hé\"\t\\\n");
        assert_eq!((field(record, "line").unwrap(), field(record, "frame")), ("7".into(), None));
    }
}
