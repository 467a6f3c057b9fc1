//! Open MPI's `--output`, which puts a label together from parts and copies output to files.

use std::ffi::OsString;

use super::lower;
use crate::options::Options;

pub fn output(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    let text = values[0].to_string_lossy();
    let mut items = Vec::from_iter(text.split([',', ':']).map(str::trim).filter(|item| !item.is_empty()));
    let is_copy = items.extract_if(.., |item| item.eq_ignore_ascii_case("nocopy")).count() == 0;
    for item in items {
        let (word, path) = item.split_once('=').map_or((item, ""), |(word, path)| (word, path.trim()));
        // Any start of a word will do.
        let is = |whole: &str| !word.is_empty() && whole.starts_with(&lower(word.as_ref()));
        let files = if is_copy { &mut options.streams.copies } else { &mut options.files };
        match () {
            () if is("tag-fullname") => options.label = "[%g,%r]<%s>:".into(),
            () if is("tag-detailed") => options.label = "[%g,%r][%h]<%s>:".into(),
            () if is("rank") => options.label = "[%r]<%s>:".into(),
            () if is("timestamp") => options.streams.stamp = "[%c]",
            () if is("xml") => options.streams.is_xml = true,
            () if is("merge-stderr-to-stdout") => options.streams.is_merged = true,
            () if is("raw") => options.streams.is_raw = true,
            () if is("copy") => {}
            () if is("directory") && !path.is_empty() => files.fill(Some(format!("{path}/%g/rank.%r/%s"))),
            () if is("filename") && !path.is_empty() => {
                *files = ["out", "err"].map(|ending| Some(format!("{path}.%g.%r.{ending}")))
            }
            () => {
                return Err(format!(
                    "has {item:?}, but takes tag, rank, timestamp, xml, merge, raw, dir=DIR or file=FILE"
                ));
            }
        }
    }
    Ok(())
}

/// `--output-directory`
pub fn folder(options: &mut Options, values: &[OsString]) -> Result<(), String> {
    output(options, &[format!("dir={}", values[0].display()).into()])
}
