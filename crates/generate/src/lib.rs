//! Reads the table of functions in `src/table/` and writes what follows from it. `docs/internals/bindings.md` gives the
//! syntax.
//!
//! Nothing here knows a function, a parameter kind or an ABI: those are all in the table.

#![forbid(unsafe_code)]

mod observe;
mod page;
mod parse;
mod shell;
mod signature;

use std::collections::HashMap;
use std::fs;
use std::path::Path;

pub use signature::{Argument, Signature};

/// All files of the table.
#[derive(Default)]
pub struct Table {
    subjects: Vec<Subject>,
    kinds: HashMap<String, Kind>,
    forms: HashMap<String, Form>,
    /// By function, `+form` or `:kind`: what its wrapper tells the tools.
    observations: HashMap<String, String>,
    /// The C types of the handles that a call can hold.
    holdable: Vec<String>,
    /// The functions that hold the objects which they are given. A name may end in `*`.
    holders: Vec<String>,
    /// The functions that have a second body, which leaves no record of the call.
    quiet: Vec<String>,
    /// The ABIs that have no `_c` functions.
    narrow: Vec<String>,
}

/// One file of the table.
#[derive(Default)]
struct Subject {
    name: String,
    /// The ABIs that have these functions. Empty means all.
    flavors: Vec<String>,
    /// Rust `use` declarations for the calls.
    imports: Vec<String>,
    lines: Vec<Line>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    In,
    /// An input whose error handler gets the call's errors.
    Owner,
    /// Receives a result of the call, unless the call names it.
    Out,
}

/// What a parameter means: its C type, and the Rust function that checks and converts it.
struct Kind {
    role: Role,
    c_type: String,
    /// The type in a `_c` function.
    large_type: String,
    conversion: Option<String>,
}

/// A way to derive a function from a line: a name pattern, more parameters, and a call around the line's own.
struct Form {
    pattern: String,
    parameters: Vec<Parameter>,
    call: String,
}

#[derive(Clone)]
struct Parameter {
    name: String,
    kind: String,
    /// Parameters whose converted values the conversion also takes.
    needs: Vec<String>,
}

/// A line of the table. Its forms and `large` make one or more C functions of it.
#[derive(Clone, Default)]
struct Line {
    name: String,
    large: bool,
    forms: Vec<String>,
    parameters: Vec<Parameter>,
    /// Whose handler gets the errors, if not the first owner's.
    blame: Option<String>,
    /// The C type returned in place of an error code.
    returns: Option<String>,
    /// `None` if the function is unsupported.
    call: Option<String>,
    /// The observation of the function or of its form, once the line has been expanded.
    observation: Option<String>,
}

/// One C function.
struct Function {
    line: Line,
    large: bool,
}

impl Table {
    /// Reads every `.api` file in a folder. An error names the file and line.
    pub fn read(folder: &Path) -> Result<Self, String> {
        let entries = fs::read_dir(folder).map_err(|error| format!("{}: {error}", folder.display()))?;
        let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
        paths.sort();
        let mut table = Self::default();
        for path in paths.iter().filter(|path| path.extension().is_some_and(|extension| extension == "api")) {
            let text = fs::read_to_string(path).map_err(|error| format!("{}: {error}", path.display()))?;
            table.add(&path.file_stem().unwrap_or_default().to_string_lossy(), &text)?;
        }
        Ok(table)
    }

    fn subjects_of(&self, flavor: &str) -> impl Iterator<Item = &Subject> {
        let has = move |subject: &&Subject| subject.flavors.is_empty() || subject.flavors.iter().any(|f| f == flavor);
        self.subjects.iter().filter(has)
    }

    /// Those of a subject's functions that an ABI has.
    fn functions_of(&self, subject: &Subject, flavor: &str) -> Result<Vec<Function>, String> {
        let has_large = !self.narrow.iter().any(|narrow| narrow == flavor);
        Ok(self.functions(subject)?.into_iter().filter(|function| has_large || !function.large).collect())
    }

    /// Expands the lines of a subject into C functions.
    fn functions(&self, subject: &Subject) -> Result<Vec<Function>, String> {
        let mut functions = Vec::new();
        for line in &subject.lines {
            let mut lines = if line.forms.is_empty() { vec![line.clone()] } else { Vec::new() };
            for name in &line.forms {
                let unknown = || format!("{}.api: {}: there is no form `{name}`", subject.name, line.name);
                let observation = self.observations.get(&format!("+{name}")).zip(line.call.as_ref());
                let observation = observation.map(|(observation, call)| observation.replace('$', call));
                lines.push(Line { observation, ..self.forms.get(name).ok_or_else(unknown)?.apply(line) });
            }
            for mut line in lines {
                line.observation = self.observations.get(&line.name).cloned().or(line.observation);
                let large = line.large.then(|| Line { name: format!("{}_c", line.name), ..line.clone() });
                functions.push(Function { line, large: false });
                functions.extend(large.map(|line| Function { line, large: true }));
            }
        }
        Ok(functions)
    }
}

impl Form {
    fn apply(&self, line: &Line) -> Line {
        let (prefix, stem) = line.name.split_once('_').unwrap_or(("", &line.name));
        let name = self.pattern.replace('*', &stem.to_lowercase());
        Line {
            name: format!("{prefix}_{}{}", name[..1].to_uppercase(), &name[1..]),
            parameters: [&line.parameters[..], &self.parameters].concat(),
            call: line.call.as_ref().map(|call| self.call.replace('$', call)),
            ..line.clone()
        }
    }
}
