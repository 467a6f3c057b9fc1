//! Writes the modules' interfaces. They hold no code: a call goes straight to its shell.
//!
//! A line `!anything[, ATTRIBUTE]... :: NAME` declares the address of any variable. Each compiler has its own way to say
//! that, which `packaging/modules.bash` puts in.

use crate::Binding;
use crate::routine::{Parameter, Routine, Section, Type};

impl Type {
    /// How Fortran declares it.
    pub fn declared(&self, binding: Binding) -> String {
        match (self, binding.is_f08()) {
            (Self::Address, _) | (Self::Pointer, false) => "integer(MPI_ADDRESS_KIND)".into(),
            (Self::Offset, _) => "integer(MPI_OFFSET_KIND)".into(),
            (Self::Count, _) => "integer(MPI_COUNT_KIND)".into(),
            (Self::Double, _) => "double precision".into(),
            (Self::Logical, _) => "logical".into(),
            (Self::Text, _) => "character(*)".into(),
            (Self::Buffer(_), _) => "type(*)".into(),
            (Self::Handle(name), true) => format!("type(MPI_{name})"),
            (Self::Status, true) | (Self::FixedStatus(Binding::F08), _) => "type(MPI_Status)".into(),
            (Self::Pointer, true) => "type(c_ptr)".into(),
            (Self::Procedure(interface), true) => format!("procedure({interface})"),
            (Self::Procedure(_), false) => "external".into(),
            _ => "integer".into(),
        }
    }
}

fn declaration(routine: &Routine, parameter: &Parameter, binding: Binding) -> String {
    let Parameter { name, of, is_array, is_written, .. } = parameter;
    let is_classic = binding == Binding::Classic;
    // Programs written for MPICH pass scalars for the ignored arrays of a collective, and arrays for its datatypes.
    let is_varied = routine.has_buffer() && routine.dummies().any(|parameter| parameter.is_array);
    let is_lax = is_varied && (*is_array || *of == Type::Handle("Datatype"));
    if is_classic && (matches!(of, Type::Buffer(_)) || name == "buffer_addr" || is_lax) {
        return format!("!anything :: {name}\n");
    }
    // Without `target`, the optimiser may assume that the library forgets the address.
    let lasts = matches!(of, Type::Buffer(_)) && routine.is_asynchronous()
        || routine.name == "MPIX_Comm_iagree" && *name == "flag";
    let lasting = if lasts { ", asynchronous, target" } else { "" };
    if binding == Binding::PlainF08 && matches!(of, Type::Buffer(_)) {
        return format!("!anything{lasting} :: {name}\n");
    }
    let shape = match of {
        Type::Buffer(_) => "(..)",
        Type::Status if is_classic && *is_array => "(MPI_STATUS_SIZE, *)",
        Type::Status if is_classic => "(MPI_STATUS_SIZE)",
        Type::FixedStatus(Binding::Classic) => "(MPI_STATUS_SIZE)",
        _ if name == "ranges" => "(3, *)",
        _ if name == "array_of_argv" => "(count, *)",
        _ if *is_array => "(*)",
        _ => "",
    };
    // No result is `intent(out)`, since a call may leave it, or part of it, as it was.
    let intent = match of {
        Type::Procedure(_) | Type::Buffer(Section::First | Section::Refused) => "",
        _ if !is_written => ", intent(in)",
        _ if is_classic || matches!(of, Type::Buffer(_)) => "",
        _ => ", intent(inout)",
    };
    format!("{}{intent}{lasting} :: {name}{shape}\n", of.declared(binding))
}

fn declarations(routine: &Routine, binding: Binding) -> String {
    let mut text: String = routine.dummies().map(|parameter| declaration(routine, parameter, binding)).collect();
    if routine.has_ierror() {
        text += if binding.is_f08() { "integer, optional, intent(out) :: ierror\n" } else { "integer :: ierror\n" };
    }
    text
}

/// gfortran copies a section such as `points%x` for a call, unless the procedure is `bind(C)`. The others stay plain
/// procedures, which a profiler written in Fortran can replace.
pub fn is_bound_to_c(routine: &Routine, binding: Binding) -> bool {
    binding == Binding::F08 && routine.is_asynchronous()
}

fn body(routine: &Routine, name: &str, binding: Binding) -> String {
    let names = routine.dummies().map(|parameter| &*parameter.name).chain(routine.has_ierror().then_some("ierror"));
    // A line may have 132 characters.
    let names = Vec::from_iter(Vec::from_iter(names).chunks(3).map(|line| line.join(", "))).join(", &\n");
    let bind = if is_bound_to_c(routine, binding) { " bind(C)" } else { "" };
    let (keyword, result) = match &routine.returns {
        Some(of) => ("function", format!("{} :: {name}\n", of.declared(binding))),
        None => ("subroutine", String::new()),
    };
    format!("{keyword} {name}({names}){bind}\nimport\n{}{result}end {keyword}\n", declarations(routine, binding))
}

/// The interfaces of a routine in `use mpi`, under both its names.
fn classic(routine: &Routine) -> String {
    let name = &routine.name;
    if !routine.has("baseptr") {
        return format!(
            "interface\n{}end interface\nprocedure({name}) :: P{name}\n",
            body(routine, name, Binding::Classic)
        );
    }
    let overloaded = |name: &str| {
        let with_pointer = body(routine, &format!("{name}_cptr"), Binding::Classic)
            .replace("integer(MPI_ADDRESS_KIND) :: baseptr", "type(c_ptr) :: baseptr");
        format!("interface {name}\n{}{with_pointer}end interface\n", body(routine, name, Binding::Classic))
    };
    overloaded(name) + &overloaded(&format!("P{name}"))
}

/// The same in `use mpi_f08`, where large counts overload the plain name.
fn f08(routine: &Routine, routines: &[Routine], binding: Binding) -> String {
    // Addresses and counts are of one kind, so some large forms are no different.
    let seen = |routine| declarations(routine, binding).replace("MPI_ADDRESS_KIND", "MPI_COUNT_KIND");
    let is_twin = |plain: &Routine| plain.name == routine.stem() && plain.name != routine.name;
    if routines.iter().any(|plain| is_twin(plain) && seen(plain) == seen(routine)) {
        return String::new();
    }
    // Fortran cannot tell procedures apart by their callbacks.
    let generic = if routine.has_callback() { &routine.name } else { routine.stem() };
    let specific = routine.specific(binding);
    let bind = if is_bound_to_c(routine, binding) { ", bind(C)" } else { "" };
    format!(
        "interface {generic}\n{}end interface\n\
         procedure({specific}){bind} :: P{specific}\n\
         interface P{generic}\nprocedure P{specific}\nend interface\n",
        body(routine, &specific, binding)
    )
}

/// The interfaces of all routines of a binding.
pub fn all(routines: &[Routine], binding: Binding) -> String {
    let interface = |routine| if binding.is_f08() { f08(routine, routines, binding) } else { classic(routine) };
    routines.iter().filter(|routine| routine.is_in(binding)).map(interface).collect()
}
