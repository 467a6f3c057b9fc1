//! Writes the Rust entry points: convert the arguments, make one call, store its results, route its error.

use crate::{Function, Kind, Parameter, Role, Table};

const FN: &str = "unsafe extern \"C-unwind\" fn";

impl Table {
    /// The source of one ABI's entry points, a module for each subject, and the list of their names.
    pub fn shells(&self, flavor: &str) -> Result<String, String> {
        self.check_observations()?;
        self.check_holders()?;
        let (mut source, mut switches, mut quiet_switches) = (String::new(), String::new(), String::new());
        let mut names = Vec::new();
        for subject in self.subjects_of(flavor) {
            source += &format!("mod {} {{\nuse super::prelude::*;\n{}\n", subject.name, subject.imports.join("\n"));
            let (mut stores, mut swaps) = (String::new(), String::new());
            for function in self.functions_of(subject, flavor)? {
                let locate = |problem| format!("{}.api: {}: {problem}", subject.name, function.line.name);
                names.push(function.line.name.clone());
                source += &self.shell(&function, names.len()).map_err(locate)?;
                if function.is_observed() {
                    stores += &format!("slot_{0}.store(observed_{0} as _, Relaxed);\n", function.line.name);
                }
                if self.is_quiet(&function) {
                    // A tool's wrapper stays.
                    let name = &function.line.name;
                    swaps += &format!(
                        "_ = slot_{name}.compare_exchange(body_{name} as _, quiet_{name} as _, Relaxed, Relaxed);\n"
                    );
                }
            }
            source += &format!("\npub fn use_quiet_bodies() {{\n{swaps}}}\n");
            quiet_switches += &format!("{}::use_quiet_bodies();\n", subject.name);
            source += &format!("\npub fn use_wrappers() {{\n{stores}}}\n}}\n\n");
            switches += &format!("{}::use_wrappers();\n", subject.name);
        }
        source += &format!("#[cold]\npub fn use_wrappers() {{\n{switches}}}\n");
        source += &format!("#[cold]\npub fn use_quiet_bodies() {{\n{quiet_switches}}}\n");
        Ok(format!("{source}pub const CALL_NAMES: &str = {:?};\n", names.join("\n") + "\n"))
    }

    pub(crate) fn kind(&self, parameter: &Parameter) -> Result<&Kind, String> {
        self.kinds.get(&parameter.kind).ok_or_else(|| format!("there is no kind `{}`", parameter.kind))
    }

    /// The function's body and wrapper, and its two names as jumps through a slot. `number` is its line in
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
        let jump = |prefix: &str, how: String| {
            format!("\n#[unsafe(no_mangle)]\n#[unsafe(naked)]\npub {FN} {prefix}{signature} {{ naked_asm!({how}) }}\n")
        };
        if !function.is_observed() {
            let jump = jump("", format!("jump!(), sym P{name}"));
            return Ok(format!("{jump}#[unsafe(no_mangle)]\npub {FN} P{signature} {{\n{body}\n}}\n"));
        }
        let jumps = ["", "P"].map(|prefix| jump(prefix, format!("jump_through!(), sym slot_{name}"))).concat();
        let quiet_body =
            body.replace("entry::enter(", "entry::enter_quietly(").replace("entry::leave(", "entry::leave_quietly(");
        let quiet = if self.is_quiet(function) {
            format!("{FN} quiet_{signature} {{\n{quiet_body}\n}}\n")
        } else {
            String::new()
        };
        Ok(format!(
            "{jumps}{quiet}static slot_{name}: AtomicPtr<()> = AtomicPtr::new(body_{name} as _);\n\
             #[inline(never)]\n{FN} body_{signature} {{\n{body}\n}}\n\
             #[cold]\n{FN} observed_{signature} {{\n{}\n}}\n",
            self.wrapper(function, number)?
        ))
    }

    fn is_quiet(&self, function: &Function) -> bool {
        function.is_observed() && self.quiet.iter().any(|name| function.is_named_by(name))
    }

    /// The owner is converted first, so that a bad one is the error that gets reported.
    fn steps(&self, function: &Function, owner: Option<&Parameter>, call: &str) -> Result<String, String> {
        let parameters = &function.line.parameters;
        let mut waiting: Vec<_> = parameters.iter().collect();
        waiting.sort_by_key(|parameter| owner.is_none_or(|owner| owner.name != parameter.name));
        let steps = self.holds(function)? + &self.conversions(waiting)?;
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

    /// Keeps the objects of a call that waits, since another thread may free their handles meanwhile.
    fn holds(&self, function: &Function) -> Result<String, String> {
        let mut steps = String::new();
        if self.holders.iter().any(|holder| function.is_named_by(holder)) {
            for parameter in &function.line.parameters {
                if self.holdable.contains(&self.kind(parameter)?.c_type) {
                    steps += &format!("let _held = args::handle::find({}).cloned();\n", parameter.name);
                }
            }
        }
        Ok(steps)
    }

    /// Fails if a `hold` or `quiet` entry names nothing, which would quietly leave a call unprotected.
    fn check_holders(&self) -> Result<(), String> {
        let functions = self.subjects.iter().map(|subject| self.functions(subject)).collect::<Result<Vec<_>, _>>()?;
        let exists = |holder: &&String| functions.iter().flatten().any(|function| function.is_named_by(holder));
        let missing = self.holders.iter().chain(&self.quiet).find(|holder| !exists(holder));
        missing.map_or(Ok(()), |holder| Err(format!("`{holder}` holds its objects, but does not exist")))
    }

    /// Converts the parameters in order, but each after those that it needs.
    pub(crate) fn conversions(&self, mut waiting: Vec<&Parameter>) -> Result<String, String> {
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
        Ok(steps)
    }
}

impl Function {
    fn is_named_by(&self, pattern: &str) -> bool {
        let name = self.line.name.trim_end_matches("_c");
        pattern.strip_suffix('*').map_or(name == pattern, |start| name.starts_with(start))
    }

    fn is_observed(&self) -> bool {
        self.line.call.is_some() && self.line.returns.is_none()
    }
}

/// Whether a call uses a variable, as opposed to a field, function or module of that name.
pub(crate) fn mentions(call: &str, variable: &str) -> bool {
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
            "fn body_MPI_Icast_now_c(buf: *const c_void, count: MPI_Count, comm: MPI_Comm, done: *mut c_int) -> c_int {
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
    fn a_wrapper_converts_what_its_observations_use() {
        let lines =
            "MPI_Cast +later buf(count) count comm => Cast(buf)\nobserve +later => see($)\nobserve :flag => got($)\n";
        let expected = "let _: observed::Result = (|| unsafe {
let count = args::count(\"count\", count)?;
let buf = args::buf(\"buf\", buf, count)?;
see(Cast(buf));
Ok(())
})();
let code = unsafe { body_MPI_Icast_now(buf, count, comm, done) };
if code == MPI_SUCCESS { unsafe {
got(done);";
        let source = shells(lines).unwrap();
        assert!(source.contains(expected), "{source}");
    }

    #[test]
    fn a_holder_keeps_its_objects() {
        let lines = "holdable MPI_Comm\nhold MPI_Slow*\nMPI_Slow_one count comm => x()\nMPI_Quick comm => x()\n";
        let source = shells(lines).unwrap();
        assert!(source.contains("let _held = args::handle::find(comm).cloned();\nlet comm = "), "{source}");
        assert_eq!(source.matches("_held").count(), 1);
        assert_eq!(shells("hold MPI_X").unwrap_err(), "`MPI_X` holds its objects, but does not exist");
    }

    #[test]
    fn mistakes_are_located() {
        let problem = |line| shells(line).unwrap_err();
        assert_eq!(problem("MPI_X rank => x()"), "test.api: MPI_X: there is no kind `rank`");
        assert_eq!(problem("MPI_X +soon => x()"), "test.api: MPI_X: there is no form `soon`");
        assert_eq!(problem("MPI_X buf(count) count(buf) => x()"), "test.api: MPI_X: parameters need each other");
        assert_eq!(problem("observe MPI_X => x()"), "`MPI_X` is observed, but does not exist");
        assert_eq!(problem("in buf int"), "test.api:6: the kind `buf` is declared twice");
    }
}
