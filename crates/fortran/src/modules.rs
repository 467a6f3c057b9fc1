//! Writes `mpif.h` and the modules. What follows from neither the table nor `mpi.h` is in `library/*.inc`.

use crate::constants::{Constant, Constants};
use crate::routine::{HANDLES, Routine, Type};
use crate::{Binding, interface};

const NOTICE: &str = "! Part of Skein MPI. Generated from its table of functions and mpi.h.\n";

const KINDS: [(&str, usize); 4] = [
    ("MPI_INTEGER_KIND", size_of::<i32>()),
    ("MPI_ADDRESS_KIND", size_of::<isize>()),
    ("MPI_OFFSET_KIND", size_of::<i64>()),
    ("MPI_COUNT_KIND", size_of::<i64>()),
];

/// Two statements that suit both fixed and free form.
fn parameter(declared: &str, name: &str, value: impl std::fmt::Display) -> String {
    format!("      {declared} {name}\n      parameter ({name} = {value})\n")
}

fn kinds() -> String {
    KINDS.map(|(name, bytes)| parameter("integer", name, bytes)).concat()
}

/// The constants whose form depends on the binding, or else the others.
fn constants(constants: &Constants, binding: Option<Binding>) -> String {
    let wanted = |constant: &&Constant| matches!(constant.of, Type::Handle(_)) == binding.is_some();
    let statement = |Constant { name, of, value }: &Constant| match (of, binding) {
        (Type::Handle(handle), Some(binding)) if binding.is_f08() => {
            format!("type(MPI_{handle}), parameter :: {name} = MPI_{handle}({value})\n")
        }
        _ => parameter(&of.declared(Binding::Classic), name, value),
    };
    let mut text: String = constants.list.iter().filter(wanted).map(statement).collect();
    if let Some(binding) = binding {
        for name in ["MPI_SUBARRAYS_SUPPORTED", "MPI_ASYNC_PROTECTS_NONBLOCKING"] {
            text += &parameter("logical", name, format!(".{}.", binding == Binding::F08));
        }
    }
    text
}

/// The handles and special variables of a binding.
fn values(all: &Constants, binding: Binding) -> String {
    let particular = match binding {
        Binding::Classic => include_str!("../library/classic.inc"),
        Binding::F08 | Binding::PlainF08 => include_str!("../library/f08.inc"),
    };
    let sentinels = include_str!("../library/sentinels.inc").replace("skein_", all.block_prefix);
    constants(all, Some(binding)) + particular + &sentinels
}

/// `mpif.h`
pub fn header(all: &Constants, routines: &[Routine]) -> String {
    let mut text = format!("{NOTICE}{}{}{}", kinds(), constants(all, None), values(all, Binding::Classic));
    for Routine { name, returns, .. } in routines {
        if let Some(of) = returns {
            text +=
                &format!("      {} {name}, P{name}\n      external {name}, P{name}\n", of.declared(Binding::Classic));
        }
    }
    text
}

/// The module of what `mpi` and `mpi_f08` share, so that a program may mix them.
pub fn types(all: &Constants) -> String {
    let mut text = format!("{NOTICE}module skein_mpi_types\nimplicit none\n{}{}", kinds(), constants(all, None));
    text += "type, bind(C) :: MPI_Status\n";
    for (index, field) in all.status.iter().enumerate() {
        text += &format!("integer :: {}\n", field.map_or(format!("hidden_{index}"), Into::into));
    }
    text += "end type\n";

    let mut procedures = String::new();
    for handle in HANDLES {
        text += &format!("type, bind(C) :: MPI_{handle}\ninteger :: MPI_VAL\nend type\n");
        for (operator, word) in [("==", "same"), ("/=", "other")] {
            let name = format!("{word}_{handle}");
            text +=
                &format!("interface operator({operator})\nmodule procedure {name}\nend interface\nprivate {name}\n");
            procedures += &format!(
                "elemental logical function {name}(left, right)\ntype(MPI_{handle}), intent(in) :: left, right\n\
                 {name} = left%MPI_VAL {operator} right%MPI_VAL\nend function\n"
            );
        }
    }
    format!("{text}include 'intrinsic.inc'\ncontains\n{procedures}end module\n")
}

/// `mpif-ext.h`. The extensions themselves are in `mpif.h`.
pub fn extension_header(all: &Constants) -> String {
    let features = all.features.iter().map(|Constant { name, value, .. }| parameter("integer", name, value));
    NOTICE.to_string() + &features.collect::<String>()
}

/// The module `mpi` or `mpi_f08`, and those with parts of it that programs written for other libraries name.
pub fn modules(all: &Constants, routines: &[Routine], binding: Binding) -> String {
    let whole = if binding.is_f08() { "mpi_f08" } else { "mpi" };
    let module = |name: &str, used: &str, body: &str| {
        format!(
            "module {whole}{name}\nuse, intrinsic :: iso_c_binding, only: c_ptr\n{used}implicit none\n\
             private c_ptr\n{body}end module\n"
        )
    };
    let functions = routines.iter().filter(|routine| routine.is_in(binding)).map(Routine::stem);
    let names = all.list.iter().map(|constant| &*constant.name).chain(functions);
    let extensions: String =
        names.filter(|name| name.starts_with("MPIX_")).map(|name| format!("use {whole}, only: {name}\n")).collect();
    let (values, interfaces) = (values(all, binding), interface::all(routines, binding));
    let main = match binding {
        Binding::Classic => module("", "use skein_mpi_types\n", &(values + &interfaces)),
        Binding::F08 | Binding::PlainF08 => {
            module("_types", "use skein_mpi_types\n", &values) + &module("", "use mpi_f08_types\n", &interfaces)
        }
    };
    format!("{NOTICE}{main}{}", module("_ext", &extensions, &extension_header(all)))
}
