//! Writes the shells: C functions that take Fortran's arguments, convert them and make the one C call.
//!
//! The conversions are in `library/shell.h` and `library/section.h`.

use crate::routine::{Parameter, Routine, Section, Type};
use crate::{Binding, interface};

/// Strings of which leading blanks are no part either.
const TRIMMED: [&str; 4] = ["key", "value", "port_name", "service_name"];

/// The parts of a shell.
#[derive(Default, PartialEq)]
struct Shell {
    parameters: Vec<String>,
    /// The lengths of the strings, which Fortran passes last.
    lengths: Vec<String>,
    before: Vec<String>,
    arguments: Vec<String>,
    after: Vec<String>,
    has_sections: bool,
}

impl Type {
    /// The C type of what Fortran passes the address of.
    fn in_c(&self) -> &'static str {
        match self {
            Self::Address => "MPI_Aint",
            Self::Offset => "MPI_Offset",
            Self::Count => "MPI_Count",
            Self::Double => "double",
            Self::Text => "char",
            Self::Buffer(_) | Self::Pointer | Self::FixedStatus(_) => "void",
            _ => "MPI_Fint",
        }
    }
}

impl Shell {
    fn new(routine: &Routine, binding: Binding) -> Self {
        let mut shell = Self::default();
        for (at, parameter) in routine.parameters.iter().enumerate() {
            if parameter.of != Type::Absent {
                shell.parameters.push(format!("{} *{}", parameter.of.in_c(), parameter.name));
            }
            // A described section brings its own count and datatype.
            if shell.arguments.len() > at {
                continue;
            }
            match parameter.of {
                Type::Buffer(section) if binding == Binding::F08 => shell.section(routine, at, section),
                _ => {
                    let argument = shell.argument(routine, parameter, binding);
                    shell.arguments.push(argument);
                }
            }
        }
        shell
    }

    /// Adds what converts a parameter, and gives the expression that C gets.
    fn argument(&mut self, routine: &Routine, parameter: &Parameter, binding: Binding) -> String {
        let name = &parameter.name;
        let mut around = |before: String, after: String, argument: String| {
            self.before.push(before);
            self.after.push(after);
            argument
        };
        match &parameter.of {
            Type::Absent => "0".into(),
            Type::Buffer(_) => format!("c_buffer({name})"),
            Type::Status => format!("c_status({name})"),
            Type::Handle(handle) => self.handle(routine, parameter, handle),
            Type::Index if parameter.is_array => {
                around("*outcount = 0;".into(), format!("count_from_one({name}, *outcount);"), name.clone())
            }
            Type::Index => {
                around(format!("*{name} = MPI_UNDEFINED;"), format!("count_from_one({name}, 1);"), name.clone())
            }
            // Without `mpi_f08` there is nowhere to put the address of a detached buffer.
            Type::Pointer if name == "buffer_addr" => {
                let store = format!("store_detached({name}, detached);");
                let after = if binding.is_f08() { store } else { format!("(void){name};") };
                around("void *detached = NULL;".into(), after, "&detached".into())
            }
            Type::Text => {
                self.lengths.push(format!("text_length {name}_length"));
                let (before, after) = if parameter.is_written {
                    (
                        format!("char c_{name}[LONGEST_TEXT];"),
                        format!("if (code == MPI_SUCCESS) store_text({name}, {name}_length, c_{name});"),
                    )
                } else {
                    let conversion = if TRIMMED.contains(&&**name) { "c_word" } else { "c_text" };
                    (format!("char *c_{name} = {conversion}({name}, {name}_length);"), format!("free(c_{name});"))
                };
                around(before, after, format!("c_{name}"))
            }
            _ if name.ends_with("weights") => format!("c_weights({name})"),
            _ if name == "ranges" => format!("(int (*)[3]){name}"),
            _ if parameter.by_address => name.clone(),
            _ => format!("*{name}"),
        }
    }

    fn handle(&mut self, routine: &Routine, parameter: &Parameter, handle: &str) -> String {
        let name = &parameter.name;
        let stem = if handle == "Datatype" { "Type" } else { handle };
        let length = match (&parameter.length, &**name, routine.name.to_lowercase().contains("neighbor")) {
            _ if !parameter.is_array => "1".into(),
            (Some(length), ..) => format!("*{length}"),
            (None, _, true) => format!("count_neighbors(comm, {})", name == "sendtypes"),
            (None, "sendtypes", false) => "c_buffer(sendbuf) == MPI_IN_PLACE ? 0 : count_peers(comm)".into(),
            (None, ..) => "count_peers(comm)".into(),
        };

        if parameter.is_array {
            self.before.push(format!("TAKE_HANDLES(MPI_{handle}, {stem}, {name}, {length});"));
            if parameter.is_written {
                self.after.push(format!("UPDATE_HANDLES({stem}, {name});"));
            }
            self.after.push(format!("DROP_HANDLES({name});"));
            format!("c_{name}")
        } else if parameter.is_result {
            self.before.push(format!("MPI_{handle} c_{name} = MPI_{}_NULL;", handle.to_uppercase()));
            self.after.push(format!("*{name} = PMPI_{stem}_c2f(c_{name});"));
            format!("&c_{name}")
        } else if parameter.by_address {
            self.before.push(format!("MPI_{handle} c_{name} = PMPI_{stem}_f2c(*{name});"));
            self.after.push(format!("update({name}, PMPI_{stem}_c2f(c_{name}));"));
            format!("&c_{name}")
        } else {
            format!("PMPI_{stem}_f2c(*{name})")
        }
    }

    fn section(&mut self, routine: &Routine, at: usize, section: Section) {
        let Parameter { name, is_written, .. } = &routine.parameters[at];
        if section == Section::First {
            if routine.name.ends_with("_end") {
                self.after.push("end_copies(*fh);".into());
            }
            return self.arguments.push(format!("first_element({name})"));
        }
        let uses = [
            ("BOUND_TO_C", interface::is_bound_to_c(routine, Binding::F08)),
            ("WRITTEN", *is_written),
            // No single call ends a one-sided operation, so none could end a copy.
            ("MAY_COPY", section != Section::Refused && !routine.has("win")),
            ("SPLIT", routine.stem().ends_with("_begin")),
        ];
        let uses: String = uses.iter().filter(|(_, holds)| *holds).map(|(flag, _)| format!(" | {flag}")).collect();
        self.arguments.push(format!("c_{name}.address"));
        let mut elements = "0, MPI_DATATYPE_NULL".into();
        if let (Section::Described, [_, count, datatype, ..]) = (section, &routine.parameters[at..]) {
            elements = format!("*{}, PMPI_Type_f2c(*{})", count.name, datatype.name);
            self.arguments.extend([format!("c_{name}.count"), format!("c_{name}.datatype")]);
        }
        self.before.push(format!("struct section c_{name};"));
        self.before.push(format!("open_section(&c_{name}, &call, \"{name}\", {name}, 0{uses}, {elements});"));
        let keeper = match routine.stem() {
            _ if routine.has("request") => "code == MPI_SUCCESS ? &(MPI_Fint){PMPI_Request_c2f(c_request)} : NULL",
            stem if stem.ends_with("_begin") => "code == MPI_SUCCESS ? fh : NULL",
            _ => "NULL",
        };
        self.after.push(format!("close_section(&c_{name}, {keeper});"));
        self.has_sections = true;
    }

    /// The C function, under each of these symbols.
    fn text(&self, routine: &Routine, symbol: &str, aliases: &str) -> String {
        let ierror = routine.has_ierror().then(|| "MPI_Fint *ierror".to_string());
        let parameters: Vec<_> =
            self.parameters.iter().chain(&ierror).chain(&self.lengths).map(|text| &**text).collect();
        let parameters = if parameters.is_empty() { "void".into() } else { parameters.join(", ") };
        let call = format!("CALL({})({})", routine.name, self.arguments.join(", "));

        let mut lines = self.before.clone();
        if routine.returns.is_some() {
            lines.push(format!("return {call};"));
        } else if !routine.has_ierror() {
            lines.push(format!("{call};"));
        } else {
            let mut refusal = "";
            if self.has_sections {
                let owner = ["comm", "fh", "win"].into_iter().find(|owner| routine.has(owner));
                let owner = owner.map_or("PMPI_Comm_c2f(MPI_COMM_NULL)".into(), |owner| format!("*{owner}"));
                lines.insert(0, format!("struct call call = {{\"{}\", {owner}, MPI_SUCCESS}};", routine.name));
                refusal = "call.code ? call.code : ";
            }
            lines.push(format!("int code = {refusal}{call};"));
            lines.extend(self.after.iter().cloned());
            lines.push("report(ierror, code);".into());
        }
        let returns = routine.returns.as_ref().map_or("void", Type::in_c);
        format!("\n{returns} SHELL({symbol})({parameters})\n{{\n    {}\n}}\n{aliases}", lines.join("\n    "))
    }
}

/// Whether `mpi_f08` without descriptors passes the same arguments as `mpif.h`, so that one shell serves them.
fn is_shared(routine: &Routine) -> bool {
    let shell = |binding| routine.is_in(binding).then(|| Shell::new(routine, binding));
    shell(Binding::Classic) == shell(Binding::PlainF08)
}

/// The shells of those routines of a binding that `wanted` picks.
fn shells(routines: &[Routine], binding: Binding, wanted: impl Fn(&Routine) -> bool) -> String {
    let mut text = String::new();
    for routine in routines.iter().filter(|routine| routine.is_in(binding) && !routine.is_manual() && wanted(routine)) {
        let name = routine.specific(binding).to_lowercase();
        let mut aliases = String::new();
        if binding == Binding::Classic && is_shared(routine) {
            aliases += &format!("ALSO_IN_F08({name})\n");
        }
        if binding == Binding::Classic && routine.has("baseptr") {
            aliases += &format!("ALIAS({name}_cptr_, {name}_)\n");
        }
        let symbol = if interface::is_bound_to_c(routine, binding) { name } else { name + "_" };
        text += &Shell::new(routine, binding).text(routine, &symbol, &aliases);
    }
    text
}

const HEADING: &str = "/* Generated from the table of functions. */\n#include \"section.h\"\n";

/// The shells of `mpif.h` and `use mpi`, with those that `mpi_f08` shares.
pub fn classic_file(routines: &[Routine]) -> String {
    format!("{HEADING}{}", shells(routines, Binding::Classic, |_| true))
}

/// The other shells of `mpi_f08`. Its two forms differ only where there is a buffer.
pub fn f08_file(routines: &[Routine]) -> String {
    let plain = shells(routines, Binding::PlainF08, |routine| !is_shared(routine));
    format!("{HEADING}{plain}{}", shells(routines, Binding::F08, Routine::has_buffer))
}
