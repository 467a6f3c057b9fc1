//! The request to start more processes: one multi-line message for each program.
//!
//! The plain form cannot carry a newline or bytes that are not UTF-8. Our launcher also takes an escaped form.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

use crate::wire::{Message, escape, unescape};

/// A program to start, and how many times.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Program {
    pub count: usize,
    pub command: OsString,
    pub arguments: Vec<OsString>,
    /// Hints for the launcher, such as `wdir`.
    pub info: Vec<(OsString, OsString)>,
}

/// One message of a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    pub program: Program,
    /// Which of the request's programs this is, counted from 1.
    pub number: usize,
    /// How many programs the request has.
    pub total: usize,
    /// The keys and values that the new job starts with.
    pub preput: Vec<(OsString, OsString)>,
}

impl Part {
    /// Fails if the plain form cannot carry some text.
    pub fn encode(&self, escaped: bool) -> io::Result<Message> {
        let text = |text: &OsStr| match text.to_str() {
            _ if escaped => Ok(escape(text.as_bytes())),
            Some(plain) if !plain.contains('\n') => Ok(plain.to_owned()),
            _ => Err(io::Error::other(format!("this launcher cannot be sent the text {text:?}"))),
        };
        let mut message = Message::multiline("spawn")
            .with("nprocs", self.program.count)
            .with("execname", text(&self.program.command)?)
            .with("totspawns", self.total)
            .with("spawnssofar", self.number)
            .with("argcnt", self.program.arguments.len());
        for (index, argument) in self.program.arguments.iter().enumerate() {
            message = message.with(format_args!("arg{}", index + 1), text(argument)?);
        }
        for (list, pairs) in [("preput", &self.preput), ("info", &self.program.info)] {
            message = message.with(format_args!("{list}_num"), pairs.len());
            for (index, (key, value)) in pairs.iter().enumerate() {
                message = message.with(format_args!("{list}_key_{index}"), text(key)?);
                message = message.with(format_args!("{list}_val_{index}"), text(value)?);
            }
        }
        Ok(if escaped { message.with("skein_escaped", 1) } else { message })
    }

    /// `None` if a field is missing.
    pub fn decode(message: &Message) -> Option<Self> {
        let escaped = message.get("skein_escaped").is_some();
        let text = |key: &str| {
            message.get(key).map(|text| if escaped { OsString::from_vec(unescape(text)) } else { text.into() })
        };
        let count = |key: &str| message.number::<usize>(key).unwrap_or(0);
        let pairs = |list: &str| -> Option<Vec<_>> {
            (0..count(&format!("{list}_num")))
                .map(|index| Some((text(&format!("{list}_key_{index}"))?, text(&format!("{list}_val_{index}"))?)))
                .collect()
        };
        let program = Program {
            count: message.number("nprocs")?,
            command: text("execname")?,
            arguments: (1..=count("argcnt")).map(|index| text(&format!("arg{index}"))).collect::<Option<_>>()?,
            info: pairs("info")?,
        };
        Some(Self {
            program,
            number: message.number("spawnssofar")?,
            total: message.number("totspawns")?,
            preput: pairs("preput")?,
        })
    }
}

/// Finds a program's file. A bare name is sought along `paths`, which are lists like `PATH`. Then any name is sought in
/// `folder`, where the program will run, and last in the working folder.
pub fn locate(name: &Path, folder: Option<&Path>, paths: impl Iterator<Item: AsRef<OsStr>>) -> io::Result<PathBuf> {
    let is_bare = !name.as_os_str().as_bytes().contains(&b'/');
    let base = folder.unwrap_or(Path::new("."));
    let searched = paths.filter(|_| is_bare).flat_map(|list| Vec::from_iter(std::env::split_paths(&list)));
    let places = if is_bare { " in PATH or the working folder" } else { "" };
    let mut error = io::Error::new(ErrorKind::NotFound, format!("cannot find the program {name:?}{places}"));
    for file in searched.map(|entry| base.join(entry)).chain([base.into(), ".".into()]).map(|place| place.join(name)) {
        if file.is_file() && access(&file, AccessFlags::X_OK).is_ok() {
            return std::path::absolute(file);
        } else if file.is_file() || (!is_bare && file.exists()) {
            error = io::Error::other(format!("cannot run {name:?}: it is not an executable file"));
        }
    }
    Err(error)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn part(arguments: &[&[u8]]) -> Part {
        let arguments = arguments.iter().map(|bytes| OsStr::from_bytes(bytes).into()).collect();
        let program =
            Program { count: 2, command: "./a b".into(), arguments, info: vec![("wdir".into(), "/x y".into())] };
        Part { program, number: 1, total: 3, preput: vec![("k".into(), "v".into())] }
    }

    #[test]
    fn the_plain_form_keeps_spaces_and_refuses_newlines() {
        let plain = part(&[b"a b", b"", b"50%41", b"endcmd"]);
        assert_eq!(Part::decode(&plain.encode(false).unwrap()), Some(plain));
        assert!(part(&[b"a\nnprocs=9"]).encode(false).is_err());
    }

    #[test]
    fn the_escaped_form_keeps_any_bytes() {
        let awkward = part(&[b"a\nendcmd\n", b"\xff%41"]);
        assert_eq!(Part::decode(&awkward.encode(true).unwrap()), Some(awkward));
    }
}
