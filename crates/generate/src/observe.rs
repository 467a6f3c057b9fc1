//! Writes the wrappers through which checking, profiling and tracing see the program's calls.

use crate::shell::mentions;
use crate::{Function, Parameter, Role, Table};

impl Table {
    /// The statements of the wrapper of `body_NAME`, which is call `number`.
    pub(crate) fn wrapper(&self, function: &Function, number: usize) -> Result<String, String> {
        let line = &function.line;
        let mut before: String = line.observation.iter().map(|observation| format!("{observation};\n")).collect();
        let (mut replacements, mut after) = (String::new(), String::new());
        for parameter in &line.parameters {
            if let Some(observation) = self.observations.get(&format!("={}", parameter.kind)) {
                let (name, length) = (&parameter.name, parameter.needs.first().map_or("1", String::as_str));
                let value = observation.replace("$N", length).replace('$', name);
                replacements += &format!("let {name} = unsafe {{ {value} }};\n");
            }
            if let Some(observation) = self.observations.get(&format!(":{}", parameter.kind)) {
                let statements = if self.kind(parameter)?.role == Role::Out { &mut after } else { &mut before };
                *statements += &format!("{};\n", observation.replace('$', &parameter.name));
            }
        }
        if !before.is_empty() {
            let is_used = |name: &str| {
                let needs_it = |user: &Parameter| user.needs.iter().any(|need| need == name);
                mentions(&before, name)
                    || line.parameters.iter().any(|user| needs_it(user) && mentions(&before, &user.name))
            };
            let used = line.parameters.iter().filter(|parameter| is_used(&parameter.name)).collect();
            // The body finds a bad argument again, and reports it.
            before =
                format!("let _: observed::Result = (|| unsafe {{\n{}{before}Ok(())\n}})();\n", self.conversions(used)?);
        }
        if !after.is_empty() {
            after = format!("if code == MPI_SUCCESS {{ unsafe {{\n{after}}} }}\n");
        }
        let (name, arguments) = (&line.name, line.parameters.iter().map(|parameter| &*parameter.name));
        Ok(format!(
            "let mut observer = observed::Observer::begin({number}, \"{name}\");\n{before}{replacements}\
             let code = unsafe {{ body_{name}({}) }};\n{after}observer.end(code == MPI_SUCCESS);\ncode",
            arguments.collect::<Vec<_>>().join(", ")
        ))
    }

    /// Fails if an `observe` entry names nothing, which would quietly leave a call unchecked.
    pub(crate) fn check_observations(&self) -> Result<(), String> {
        let mut functions = Vec::new();
        for subject in &self.subjects {
            functions.extend(self.functions(subject)?.into_iter().map(|function| function.line.name));
        }
        let exists = |target: &&String| match target.split_at(1) {
            (":" | "=", kind) => self.kinds.contains_key(kind),
            ("+", form) => self.forms.contains_key(form),
            _ => functions.contains(target),
        };
        let missing = self.observations.keys().find(|target| !exists(target));
        missing.map_or(Ok(()), |target| Err(format!("`{target}` is observed, but does not exist")))
    }
}
