//! The tuning table: rules for each collective, and the TOML file that holds them.

use std::collections::BTreeMap;
use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::Spanned;

use super::{Collective, Rule};

/// Changes when a file would mean something else to this build than to the one that wrote it.
const VERSION: u32 = 1;

/// Hundreds of times the largest table that tuning writes.
const MAX_FILE_BYTES: u64 = 4 << 20;

/// Rules by collective. Of a collective's rules, the first that fits a call decides.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Table([Vec<Rule>; Collective::COUNT]);

#[derive(Deserialize)]
struct Header {
    version: Spanned<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: u32,
    #[serde(default)]
    rules: BTreeMap<Spanned<String>, Vec<WrittenRule>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenRule {
    max_ranks: Option<usize>,
    max_bytes: Option<usize>,
    algorithm: Spanned<String>,
}

impl Table {
    /// Where `skein tune` writes and jobs look, unless they are told otherwise.
    pub fn default_path() -> Option<PathBuf> {
        Some(std::env::home_dir()?.join(".config/skein/collectives.toml"))
    }

    pub fn rules(&self, collective: Collective) -> &[Rule] {
        &self.0[collective as usize]
    }

    /// Adds a rule after the collective's others.
    pub fn push(&mut self, collective: Collective, rule: Rule) {
        self.0[collective as usize].push(rule);
    }

    /// Reads a file. The error names the file, and the line if one is at fault.
    pub fn load(path: &Path) -> Result<Self, String> {
        let mut bytes = Vec::new();
        let read = std::fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
        let path = path.display();
        if read.map_err(|cause| format!("cannot read the tuning table {path}: {cause}"))? as u64 > MAX_FILE_BYTES {
            return Err(format!("{path} is not a tuning table: it is larger than {} MiB", MAX_FILE_BYTES >> 20));
        }
        Self::parse(&String::from_utf8_lossy(&bytes))
            .map_err(|(line, what)| format!("{path}:{line}: {what} (`skein tune` writes a new tuning table)"))
    }

    /// The error is a line number and what is wrong there.
    fn parse(text: &str) -> Result<Self, (usize, String)> {
        let at =
            |offset: usize, what: String| (1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count(), what);
        let syntax = |error: toml::de::Error| at(error.span().map_or(0, |span| span.start), error.message().into());

        // The version comes first, since another version's rules may not be readable.
        let Header { version } = toml::from_str(text).map_err(syntax)?;
        if *version.get_ref() != VERSION {
            let what = format!("the table has version {version}, but this library reads version {VERSION}");
            return Err(at(version.span().start, what));
        }
        let mut table = Self::default();
        for (name, rules) in toml::from_str::<File>(text).map_err(syntax)?.rules {
            let collective = Collective::named(name.get_ref()).map_err(|what| at(name.span().start, what))?;
            for WrittenRule { max_ranks, max_bytes, algorithm } in rules {
                let rule = Rule {
                    max_ranks: max_ranks.unwrap_or(usize::MAX),
                    max_bytes: max_bytes.unwrap_or(usize::MAX),
                    algorithm: collective
                        .algorithm_named(algorithm.get_ref())
                        .map_err(|what| at(algorithm.span().start, what))?,
                };
                table.push(collective, rule);
            }
        }
        Ok(table)
    }
}

/// The text of the file.
impl fmt::Display for Table {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "# Algorithms for Skein MPI's collectives. The first rule that fits a call decides.")?;
        writeln!(out, "version = {VERSION}\n\n[rules]")?;
        for collective in Collective::ALL.into_iter().filter(|&collective| !self.rules(collective).is_empty()) {
            writeln!(out, "{} = [", collective.name())?;
            for rule in self.rules(collective) {
                write!(out, "    {{ ")?;
                for (key, limit) in [("max_ranks", rule.max_ranks), ("max_bytes", rule.max_bytes)] {
                    if limit != usize::MAX {
                        write!(out, "{key} = {limit}, ")?;
                    }
                }
                writeln!(out, "algorithm = {:?} }},", rule.algorithm.name())?;
            }
            writeln!(out, "]")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::coll::select::builtin;

    #[test]
    fn a_written_table_reads_back_with_any_line_ends() {
        let table = Table(Collective::ALL.map(builtin::rules));
        assert_eq!(Table::parse(&table.to_string()).as_ref(), Ok(&table));
        assert_eq!(Table::parse(&table.to_string().replace('\n', "\r\n\t\r\n")), Ok(table));
    }

    #[test]
    fn names_take_any_letter_case() {
        let table = Table::parse("version = 1\n[[rules.Bcast]]\nalgorithm = 'Scatter-Allgather'").unwrap();
        assert_eq!(table.rules(Collective::Bcast)[0].algorithm.name(), "scatter_allgather");
    }

    #[test]
    fn damage_is_reported_with_its_line() {
        for (text, line, cause) in [
            ("", 1, "version"),
            ("\nversion = 7\nrules = 3", 2, "version 7"),
            ("version = 1\n[rules]\nbcast = [\n{ algorithm = 'tre", 4, "unclosed"),
            ("version = 1\n[rules]\n\nbroadcast = []", 4, "\"broadcast\" is not a collective"),
            ("version = 1\n[rules]\nbcast = [\n{ algorithm = 'ring' }]", 4, "not an algorithm of bcast"),
            ("version = 1\n[[rules.bcast]]\nmax_bytes = -1\nalgorithm = 'tree'", 3, "-1"),
            ("version = 1\n[[rules.bcast]]\nalgorithm = 'tree'\nbytes = 1", 4, "bytes"),
        ] {
            let (found, what) = Table::parse(text).unwrap_err();
            assert!(found == line && what.contains(cause), "{text:?} gave line {found}: {what}");
        }
    }

    #[test]
    fn an_endless_file_is_refused() {
        assert!(Table::load(Path::new("/dev/zero")).unwrap_err().contains("larger than 4 MiB"));
    }
}
