//! Reads the settings from an environment, and records what is wrong with it.

use std::ffi::OsStr;
use std::fmt;

use crate::Settings;
use crate::kind::{Kind, Shown};

const PREFIX: &str = "SKEIN_";

/// Starts the names of variables that the launcher passes to ranks, which are not settings.
pub const INTERNAL_PREFIX: &str = "SKEIN__";

/// Lists, with commas between them, the unknown names that the launcher has reported already.
pub const REPORTED_VARIABLE: &str = "SKEIN__REPORTED";

/// Whether a variable belongs to the launcher or to the project's tests.
fn is_reserved(name: &str) -> bool {
    name.starts_with(INTERNAL_PREFIX) || name.starts_with("SKEIN_TEST_") || name == "SKEIN_PREFIX"
}

/// The candidate that `word` is most likely a misspelling of, if any is close.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    /// Two swapped letters in a word of three score 0.67; unrelated names mostly score under 0.4.
    const CLOSE: f64 = 0.55;
    let score = |candidate| strsim::normalized_damerau_levenshtein(word, candidate);
    candidates.into_iter().max_by(|a, b| score(a).total_cmp(&score(b))).filter(|best| score(best) >= CLOSE)
}

/// One setting in the listing.
#[derive(Clone, Debug)]
pub struct Entry {
    /// The environment variable.
    pub name: String,
    /// The title of its subject.
    pub subject: &'static str,
    pub help: &'static str,
    /// Says which values it takes.
    pub accepts: fn() -> String,
    pub default: &'static str,
    pub value: Shown,
    /// Whether the value came from the environment.
    pub is_set: bool,
    /// Whether all ranks of a job must have the same value.
    pub is_shared: bool,
}

/// Something wrong with a `SKEIN_*` variable. It prints as a message for the user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Problem {
    Unknown { name: String, nearest: Option<String> },
    BadValue { name: String, value: String, accepts: String },
}

impl Problem {
    /// Whether the job must not start.
    pub fn is_fatal(&self) -> bool {
        matches!(self, Self::BadValue { .. })
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unknown { name, nearest: Some(nearest) } => {
                write!(out, "{name} is not a setting and has no effect; did you mean {nearest}?")
            }
            Self::Unknown { name, nearest: None } => {
                write!(out, "{name} is not a setting and has no effect; `skein info` lists the settings")
            }
            Self::BadValue { name, value, accepts } => write!(out, "{name} is {value:?}, but must be {accepts}"),
        }
    }
}

/// The settings of one environment.
#[derive(Clone, Debug)]
pub struct Reading {
    pub settings: Settings,
    /// Every setting, in the order of declaration.
    pub entries: Vec<Entry>,
    /// What is wrong, apart from the unknown names that the launcher has reported.
    pub problems: Vec<Problem>,
}

impl Reading {
    /// Reads the `SKEIN_*` variables among `environment`. Of two with one name, the later counts.
    pub fn of<T: AsRef<OsStr>>(environment: impl IntoIterator<Item = (T, T)>) -> Self {
        let mut reader = Reader::default();
        let mut reported = String::new();
        for (name, value) in environment {
            let start = name.as_ref().as_encoded_bytes().get(..PREFIX.len());
            if !start.is_some_and(|start| start.eq_ignore_ascii_case(PREFIX.as_bytes())) {
                continue;
            }
            let name = name.as_ref().to_string_lossy().trim().to_ascii_uppercase();
            let value = value.as_ref().to_string_lossy().trim().to_owned();
            if name == REPORTED_VARIABLE {
                reported = value;
            } else if !is_reserved(&name) {
                reader.unread.retain(|(earlier, _)| *earlier != name);
                reader.unread.push((name, value));
            }
        }
        let settings = Settings::read(&mut reader);
        let Reader { unread, entries, mut problems, .. } = reader;
        for (name, _) in unread.into_iter().filter(|(name, _)| !reported.split(',').any(|known| known == name)) {
            let nearest = nearest(&name[PREFIX.len()..], entries.iter().map(|entry| &entry.name[PREFIX.len()..]));
            problems.push(Problem::Unknown { name, nearest: nearest.map(|rest| format!("{PREFIX}{rest}")) });
        }
        Self { settings, entries, problems }
    }

    /// The settings that all ranks of a job must share.
    pub fn shared(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.is_shared)
    }
}

/// What the declarations read from and list themselves in.
#[derive(Default)]
pub(crate) struct Reader {
    /// The variables that no declaration has claimed yet.
    unread: Vec<(String, String)>,
    subject: &'static str,
    entries: Vec<Entry>,
    problems: Vec<Problem>,
}

impl Reader {
    pub(crate) fn begin(&mut self, subject: &'static str) {
        self.subject = subject.trim().trim_end_matches('.');
    }

    pub(crate) fn read<K: Kind>(
        &mut self,
        field: &str,
        default: &'static str,
        help: &'static str,
        is_shared: bool,
    ) -> K::Value {
        let name = [PREFIX, field].concat().to_ascii_uppercase();
        let text = self.unread.iter().position(|(given, _)| *given == name).map(|at| self.unread.remove(at).1);
        let given = text.filter(|text| !text.is_empty()).and_then(|text| {
            let value = K::parse(&text);
            if value.is_none() {
                self.problems.push(Problem::BadValue { name: name.clone(), value: text, accepts: K::accepts() });
            }
            value
        });
        let is_set = given.is_some();
        let value = given.or_else(|| K::parse(default)).unwrap_or_else(|| panic!("the default of {name} is not valid"));
        self.entries.push(Entry {
            name,
            subject: self.subject,
            help: help.trim(),
            accepts: K::accepts,
            default,
            value: K::show(&value),
            is_set,
            is_shared,
        });
        value
    }
}
