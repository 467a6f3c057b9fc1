//! The syntax of a table file.

use crate::{Form, Kind, Line, Parameter, Role, Subject, Table};

impl Table {
    /// Adds the text of the file `name.api`.
    pub fn add(&mut self, name: &str, text: &str) -> Result<(), String> {
        let mut subject = Subject { name: name.into(), ..Subject::default() };
        for (number, entry) in entries(text) {
            self.add_entry(&mut subject, &entry).map_err(|problem| format!("{name}.api:{number}: {problem}"))?;
        }
        self.subjects.push(subject);
        Ok(())
    }

    fn add_entry(&mut self, subject: &mut Subject, entry: &str) -> Result<(), String> {
        let (head, tail) = cut(entry, "=>");
        let (keyword, rest) = first_word(head);
        let (name, declaration) = first_word(rest);
        let mut declare = |role| {
            let (c_type, large_type) = cut(declaration, "|");
            let (c_type, large_type) = (c_type.into(), large_type.unwrap_or(c_type).into());
            let earlier =
                self.kinds.insert(name.into(), Kind { role, c_type, large_type, conversion: tail.map(Into::into) });
            earlier.map_or(Ok(()), |_| Err(format!("the kind `{name}` is declared twice")))
        };
        match keyword {
            "in" => declare(Role::In)?,
            "owner" => declare(Role::Owner)?,
            "out" => declare(Role::Out)?,
            "use" => subject.imports.push(entry.into()),
            "flavors" => subject.flavors = rest.split_whitespace().map(Into::into).collect(),
            "observe" => {
                for target in rest.split_whitespace() {
                    if self
                        .observations
                        .insert(target.into(), tail.ok_or("an observation needs `=> call`")?.into())
                        .is_some()
                    {
                        return Err(format!("`{target}` is observed twice"));
                    }
                }
            }
            "holdable" => self.holdable.extend(rest.split_whitespace().map(Into::into)),
            "quiet" => self.quiet.extend(rest.split_whitespace().map(Into::into)),
            "hold" => self.holders.extend(rest.split_whitespace().map(Into::into)),
            "narrow" => self.narrow.push(name.into()),
            "form" => {
                let (pattern, parameters) = first_word(declaration);
                let parameters = parameters.split_whitespace().map(parameter).collect();
                let form =
                    Form { pattern: pattern.into(), parameters, call: tail.ok_or("a form needs `=> call`")?.into() };
                if self.forms.insert(name.into(), form).is_some() {
                    return Err(format!("the form `{name}` is declared twice"));
                }
            }
            _ if keyword.starts_with("MPI") => {
                subject.lines.push(line(keyword, rest, tail.ok_or("a function needs `=> call` or `=> unsupported`")?));
            }
            _ => return Err(format!("`{keyword}` is neither a keyword nor an MPI function")),
        }
        Ok(())
    }
}

/// The entries with their line numbers: no comments, and each indented line joined to the one before.
fn entries(text: &str) -> Vec<(usize, String)> {
    let mut entries: Vec<(usize, String)> = Vec::new();
    for (index, line) in text.lines().enumerate() {
        match (cut(line, "#").0, entries.last_mut()) {
            ("", _) => {}
            (content, Some((_, entry))) if line.starts_with(char::is_whitespace) => *entry += &format!(" {content}"),
            (content, _) => entries.push((index + 1, content.into())),
        }
    }
    entries
}

fn line(name: &str, signature: &str, call: &str) -> Line {
    let (words, returns) = cut(signature, "->");
    let call = (call != "unsupported").then(|| call.into());
    let mut line = Line { name: name.into(), returns: returns.map(Into::into), call, ..Line::default() };
    for word in words.split_whitespace() {
        if word == "+large" {
            line.large = true;
        } else if let Some(form) = word.strip_prefix('+') {
            line.forms.push(form.into());
        } else if let Some(blame) = word.strip_prefix('@') {
            line.blame = Some(blame.into());
        } else {
            line.parameters.push(parameter(word));
        }
    }
    line
}

/// Reads `name:kind(needs,...)`. The kind defaults to the name.
fn parameter(word: &str) -> Parameter {
    let (head, needs) = cut(word.trim_end_matches(')'), "(");
    let (name, kind) = cut(head, ":");
    let needs = needs.into_iter().flat_map(|needs| needs.split(',')).map(Into::into).collect();
    Parameter { name: name.into(), kind: kind.unwrap_or(name).into(), needs }
}

fn cut<'a>(text: &'a str, separator: &str) -> (&'a str, Option<&'a str>) {
    text.split_once(separator).map_or((text.trim(), None), |(head, tail)| (head.trim(), Some(tail.trim())))
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim()))
}
