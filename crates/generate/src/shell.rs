//! Writes the Rust entry points: convert the arguments, make one call, store its results, route its error.

use crate::{Function, Kind, Parameter, Role, Table};

impl Table {
    /// The source of one ABI's entry points, a module for each subject, and the list of their names.
    pub fn shells(&self, flavor: &str) -> Result<String, String> {
        let mut source = String::new();
        let mut names = Vec::new();
        for subject in self.subjects_of(flavor) {
            source += &format!("mod {} {{\nuse super::prelude::*;\n{}\n", subject.name, subject.imports.join("\n"));
            for function in self.functions(subject)? {
                let locate = |problem| format!("{}.api: {}: {problem}", subject.name, function.line.name);
                names.push(function.line.name.clone());
                source += &self.shell(&function, names.len()).map_err(locate)?;
            }
            source += "}\n\n";
        }
        Ok(format!("{source}pub const CALL_NAMES: &str = {:?};\n", names.join("\n") + "\n"))
    }

    fn kind(&self, parameter: &Parameter) -> Result<&Kind, String> {
        self.kinds.get(&parameter.kind).ok_or_else(|| format!("there is no kind `{}`", parameter.kind))
    }

    /// The function under its `PMPI_` name, and its `MPI_` name as a jump to that. `number` is its line in
    /// `CALL_NAMES`. Functions that return a value, such as `MPI_Wtime`, neither wait nor fail, and leave no record.
    fn shell(&self, function: &Function, number: usize) -> Result<String, String> {
        let Function { line, large } = function;
        let mut parameters = Vec::new();
        let mut owner = None;
        for parameter in &line.parameters {
            let kind = self.kind(parameter)?;
            let c_type = if *large { &kind.large_type } else { &kind.c_type };
            parameters.push(format!("{}: {}", parameter.name, rust_type(c_type)));
            owner = owner.or((kind.role == Role::Owner).then_some(parameter));
        }
        let name = &line.name;
        let blame = line.blame.as_deref().or(owner.map(|owner| &*owner.name)).unwrap_or("()");
        let body = match (&line.call, &line.returns) {
            (Some(call), Some(_)) => format!("unsafe {{ {call} }}"),
            (Some(call), None) => {
                let steps = self.steps(function, owner, &call.replace("LARGE", &large.to_string()))?;
                format!(
                    "entry::enter({number});\nlet outcome = (|| unsafe {{\n{steps}Ok(())\n}})();\n\
                     entry::leave({number}, entry::finish(\"{name}\", outcome, {blame}))"
                )
            }
            (None, None) => format!("entry::unsupported(\"{name}\", {blame})"),
            (None, Some(_)) => format!("entry::unsupported(\"{name}\", {blame});\nDefault::default()"),
        };
        let returns = rust_type(line.returns.as_deref().unwrap_or("int"));
        let signature = format!("{name}({}) -> {returns}", parameters.join(", "));
        Ok(format!(
            "\n#[unsafe(no_mangle)]\n#[unsafe(naked)]\n\
             pub unsafe extern \"C-unwind\" fn {signature} {{ naked_asm!(jump!(), sym P{name}) }}\n\
             #[unsafe(no_mangle)]\npub unsafe extern \"C-unwind\" fn P{signature} {{\n{body}\n}}\n"
        ))
    }

    /// The owner is converted first, so that a bad one is the error that gets reported.
    fn steps(&self, function: &Function, owner: Option<&Parameter>, call: &str) -> Result<String, String> {
        let parameters = &function.line.parameters;
        let mut waiting: Vec<_> = parameters.iter().collect();
        waiting.sort_by_key(|parameter| owner.is_none_or(|owner| owner.name != parameter.name));
        let mut steps = String::new();
        while !waiting.is_empty() {
            let ready = |parameter: &&Parameter| waiting.iter().all(|other| !parameter.needs.contains(&other.name));
            let parameter = waiting.remove(waiting.iter().position(ready).ok_or("parameters need each other")?);
            if let Some(conversion) = &self.kind(parameter)?.conversion {
                let name = &parameter.name;
                let needs: String = parameter.needs.iter().map(|need| format!(", {need}")).collect();
                steps += &format!("let {name} = args::{conversion}(\"{name}\", {name}{needs})?;\n");
            }
        }
        let mut results = Vec::new();
        let mut stores = String::new();
        for parameter in parameters {
            if self.kind(parameter)?.role == Role::Out && !mentions(call, &parameter.name) {
                results.push(format!("{}_value", parameter.name));
                stores += &format!("{0}.put({0}_value)?;\n", parameter.name);
            }
        }
        Ok(format!("{steps}let ({}) = {call};\n{stores}", results.join(", ")))
    }
}

/// Whether a call uses a variable, as opposed to a field, function or module of that name.
fn mentions(call: &str, variable: &str) -> bool {
    let in_name = |c: char| c.is_alphanumeric() || c == '_';
    call.match_indices(variable).any(|(start, _)| {
        !call[..start].ends_with(|c| in_name(c) || c == '.' || c == ':')
            && !call[start + variable.len()..].starts_with(|c| in_name(c) || c == '(' || c == ':')
    })
}

/// Translates a C type. `int[3] *` stands for a pointer to triples.
fn rust_type(c_type: &str) -> String {
    if let Some(pointee) = c_type.strip_suffix('*').map(str::trim) {
        return match pointee.strip_prefix("const ") {
            Some(constant) if !pointee.ends_with('*') => format!("*const {}", rust_type(constant)),
            _ => format!("*mut {}", rust_type(pointee)),
        };
    }
    match c_type.split_once('[') {
        Some((element, length)) => format!("[{}; {length}", rust_type(element)),
        None if c_type.starts_with("MPI") => c_type.into(),
        None => format!("c_{c_type}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KINDS: &str = "owner comm MPI_Comm => comm\nin count int | MPI_Count => count\nin buf const void * => buf\n\
                         out flag int * => out\nform later I*_now done:flag => start($)?\n";

    fn shells(lines: &str) -> Result<String, String> {
        let mut table = Table::default();
        table.add("test", &format!("{KINDS}{lines}"))?;
        table.shells("any")
    }

    #[test]
    fn a_line_gives_each_form_in_each_size() {
        let source =
            shells("MPI_Cast +large +later buf(count) count comm # why\r\n\t=> Cast(buf, x.done)\r\n").unwrap();
        let expected =
            "fn PMPI_Icast_now_c(buf: *const c_void, count: MPI_Count, comm: MPI_Comm, done: *mut c_int) -> c_int {
entry::enter(2);
let outcome = (|| unsafe {
let comm = args::comm(\"comm\", comm)?;
let count = args::count(\"count\", count)?;
let buf = args::buf(\"buf\", buf, count)?;
let done = args::out(\"done\", done)?;
let (done_value) = start(Cast(buf, x.done))?;
done.put(done_value)?;
Ok(())
})();
entry::leave(2, entry::finish(\"MPI_Icast_now_c\", outcome, comm))";
        assert!(source.contains(expected), "{source}");
        assert!(source.contains("fn MPI_Icast_now(buf: *const c_void, count: c_int,"));
    }

    #[test]
    fn mistakes_are_located() {
        let problem = |line| shells(line).unwrap_err();
        assert_eq!(problem("MPI_X rank => x()"), "test.api: MPI_X: there is no kind `rank`");
        assert_eq!(problem("MPI_X +soon => x()"), "test.api: MPI_X: there is no form `soon`");
        assert_eq!(problem("MPI_X buf(count) count(buf) => x()"), "test.api: MPI_X: parameters need each other");
        assert_eq!(problem("in buf int"), "test.api:6: the kind `buf` is declared twice");
    }
}
