//! What a function of the table is in Fortran (MPI 4.1 §19.1).
//!
//! A parameter's C type decides most of it. Where C says only `int` or `void *`, the standard's name for it decides.

use skein_generate::{Argument, Signature};

use crate::Binding;

/// The types of handle.
pub const HANDLES: [&str; 11] =
    ["Comm", "Datatype", "Errhandler", "File", "Group", "Info", "Message", "Op", "Request", "Session", "Win"];

const LOGICALS: [&str; 8] =
    ["flag", "commute", "periods", "remain_dims", "weighted", "is_set", "logical_true", "logical_false"];
/// The conversions that only C has.
const C_ENDINGS: [&str; 6] = ["_c2f", "_f2c", "_c2f08", "_f082c", "_toint", "_fromint"];
/// Deprecated before `mpi_f08` was made. Their attributes are default integers.
const MPI_1_ATTRIBUTES: [&str; 5] =
    ["MPI_Keyval_create", "MPI_Keyval_free", "MPI_Attr_put", "MPI_Attr_get", "MPI_Attr_delete"];
/// Those whose string has a length among the parameters.
const SIZED_TEXTS: [&str; 3] = ["MPI_Info_get", "MPI_Info_get_string", "MPI_Session_get_nth_pset"];

#[derive(Clone, PartialEq)]
pub enum Type {
    Integer,
    Address,
    Offset,
    Count,
    Double,
    Logical,
    /// A place in an array of requests, which Fortran counts from 1.
    Index,
    /// One of [`HANDLES`].
    Handle(&'static str),
    Status,
    /// A status that has this form in both bindings.
    FixedStatus(Binding),
    Buffer(Section),
    /// Receives an address.
    Pointer,
    Text,
    /// A callback, with the name of its interface.
    Procedure(String),
    /// C's `argc` or `argv`.
    Absent,
}

/// What `mpi_f08` does with a buffer that is not contiguous.
#[derive(Clone, Copy, PartialEq)]
pub enum Section {
    /// The next two parameters are its count and datatype, which may be replaced by ones that describe it.
    Described,
    Copied,
    Refused,
    /// Only its first element matters.
    First,
}

pub struct Parameter {
    pub name: String,
    pub of: Type,
    pub is_array: bool,
    /// The parameter that gives an array's length, if one does.
    pub length: Option<String>,
    /// Whether C takes its address.
    pub by_address: bool,
    pub is_written: bool,
    /// Whether its value on entry means nothing.
    pub is_result: bool,
}

pub struct Routine {
    /// The C function.
    pub name: String,
    pub parameters: Vec<Parameter>,
    pub returns: Option<Type>,
}

impl Type {
    /// The type for a C type that is not a pointer.
    pub fn of_value(c_type: &str) -> Option<Self> {
        Some(match c_type {
            "int" => Self::Integer,
            "double" => Self::Double,
            "MPI_Aint" => Self::Address,
            "MPI_Offset" => Self::Offset,
            "MPI_Count" => Self::Count,
            _ => Self::Handle(HANDLES.into_iter().find(|&name| c_type.strip_prefix("MPI_") == Some(name))?),
        })
    }
}

impl Section {
    fn of(function: &str, argument: &Argument, next: Option<&Argument>) -> Self {
        let is_counted = next.is_some_and(|next| next.name.ends_with("count"));
        match (function.trim_end_matches("_c"), &*argument.name) {
            ("MPI_Reduce_local", _) => Self::Copied,
            ("MPI_Fetch_and_op" | "MPI_Compare_and_swap" | "MPI_Free_mem" | "MPI_Win_detach", _) => Self::First,
            (function, name) if function.ends_with("_end") || name == "location" => Self::First,
            (_, "base") => Self::Refused,
            _ if argument.kind == "attachment" || argument.kind.ends_with("partitions") => Self::Refused,
            (_, "buffer" | "origin_addr") if is_counted => Self::Described,
            _ if argument.kind.ends_with("_buf") && is_counted => Self::Described,
            _ => Self::Copied,
        }
    }
}

impl Parameter {
    fn new(function: &str, argument: &Argument, next: Option<&Argument>) -> Option<Self> {
        let Argument { name, kind, c_type, .. } = argument;
        let base = c_type.trim_start_matches("const ").trim_end_matches([' ', '*']);
        let by_address = c_type.ends_with('*');
        let of = match (base, &**name) {
            (_, "argc" | "argv") if !function.contains("spawn") => Type::Absent,
            (_, "flag") if function.ends_with("agree") => Type::Integer,
            _ if kind == "bool" || LOGICALS.contains(&&**name) => Type::Logical,
            ("int", "indx" | "array_of_indices") if kind.starts_with("out") && !function.contains("Graph") => {
                Type::Index
            }
            ("int[3]", _) => Type::Integer,
            ("void", "attribute_val" | "extra_state") if MPI_1_ATTRIBUTES.contains(&function) => Type::Integer,
            ("void", "attribute_val" | "extra_state") => Type::Address,
            ("void", "baseptr" | "buffer_addr") => Type::Pointer,
            ("void", _) => Type::Buffer(Section::of(function, argument, next)),
            ("char", _) => Type::Text,
            ("MPI_Status", _) => Type::Status,
            ("MPI_Fint", "f_status") => Type::FixedStatus(Binding::Classic),
            ("MPI_F08_status", _) => Type::FixedStatus(Binding::F08),
            _ if base.contains("_function") => Type::Procedure(base.into()),
            _ => Type::of_value(base)?,
        };
        let is_plural =
            kind.ends_with('s') && !kind.ends_with("status") || kind.ends_with("array") || kind == "per_dim";
        let is_written = match of {
            // A generalized request's callbacks may change the program's own variable.
            _ if name == "extra_state" => function == "MPI_Grequest_start",
            _ if name == "attribute_val" => argument.is_result,
            _ if function == "MPI_Cancel" || function == "MPI_Abi_set_fortran_booleans" || kind == "ranges" => false,
            Type::Text => kind == "chars",
            _ => by_address && !c_type.starts_with("const"),
        };
        Some(Self {
            name: match &**name {
                "indx" => "index",
                "file" if function == "MPI_File_call_errhandler" => "fh",
                "error" => "err",
                name => name,
            }
            .into(),
            is_array: by_address && is_plural && !matches!(of, Type::Buffer(_)) && kind != "chars",
            length: argument.needs.first().cloned(),
            is_result: argument.is_result,
            of,
            by_address,
            is_written,
        })
    }
}

impl Routine {
    /// The functions that Fortran has. `library/removed.c` has those of MPI-1, whose parameters differ from C's.
    pub fn all(signatures: Vec<Signature>) -> Result<Vec<Self>, String> {
        let in_fortran = |Signature { name, subject, is_supported, .. }: &Signature| {
            let is_standard = name.starts_with("MPI_") && !name.starts_with("MPI_T_") && subject != "removed";
            let is_conversion = C_ENDINGS.iter().any(|ending| name.ends_with(ending));
            let is_extension = subject == "recovery" || name.starts_with("MPIX_Delete_error");
            *is_supported && !is_conversion && (is_standard || is_extension)
        };
        signatures.into_iter().filter(in_fortran).map(Self::new).collect()
    }

    fn new(Signature { name, arguments, returns, .. }: Signature) -> Result<Self, String> {
        let parameter = |(at, argument): (usize, &Argument)| {
            let unknown = || format!("{name}: Fortran has no type for `{} {}`", argument.c_type, argument.name);
            Parameter::new(&name, argument, arguments.get(at + 1)).ok_or_else(unknown)
        };
        let parameters = arguments.iter().enumerate().map(parameter).collect::<Result<_, _>>()?;
        Ok(Self { name, parameters, returns: returns.as_deref().and_then(Type::of_value) })
    }

    /// The parameters that Fortran passes, but for `ierror`.
    pub fn dummies(&self) -> impl Iterator<Item = &Parameter> {
        self.parameters.iter().filter(|parameter| parameter.of != Type::Absent)
    }

    pub fn has(&self, name: &str) -> bool {
        self.dummies().any(|parameter| parameter.name == name)
    }

    pub fn has_ierror(&self) -> bool {
        self.returns.is_none() && self.name != "MPI_Pcontrol"
    }

    pub fn has_buffer(&self) -> bool {
        self.dummies().any(|parameter| matches!(parameter.of, Type::Buffer(_)))
    }

    pub fn has_callback(&self) -> bool {
        self.dummies().any(|parameter| matches!(parameter.of, Type::Procedure(_)))
    }

    /// The name without the `_c` of large counts.
    pub fn stem(&self) -> &str {
        self.name.trim_end_matches("_c")
    }

    pub fn is_in(&self, binding: Binding) -> bool {
        match binding {
            Binding::Classic => self.name == self.stem(),
            Binding::F08 | Binding::PlainF08 => !MPI_1_ATTRIBUTES.contains(&&*self.name),
        }
    }

    /// Whether its shell is in `library/`.
    pub fn is_manual(&self) -> bool {
        self.has_callback()
            || self.has("attribute_val")
            || self.has("array_of_errcodes")
            || SIZED_TEXTS.contains(&&*self.name)
    }

    /// Whether the address of a buffer matters after it returns, so that the compiler must not pass a copy.
    pub fn is_asynchronous(&self) -> bool {
        let lasts = |parameter: &Parameter| matches!(parameter.of, Type::Buffer(Section::Refused | Section::First));
        let starts = self.has("request") || self.has("win") || self.stem().ends_with("_begin");
        self.has_buffer() && (starts || self.dummies().any(lasts))
    }

    /// The name of the specific procedure (MPI 4.1 §19.1.5).
    pub fn specific(&self, binding: Binding) -> String {
        match binding {
            Binding::Classic => self.name.clone(),
            Binding::F08 if self.has_buffer() => format!("{}_f08ts", self.name),
            Binding::F08 | Binding::PlainF08 => format!("{}_f08", self.name),
        }
    }
}
