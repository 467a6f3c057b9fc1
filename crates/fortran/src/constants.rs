//! Fortran's constants, taken from the macros of `mpi.h`.

use std::collections::BTreeMap;

use crate::routine::Type;

/// A named number or handle.
pub struct Constant {
    pub name: String,
    pub of: Type,
    pub value: i64,
}

pub struct Constants {
    pub list: Vec<Constant>,
    /// Those of `mpi-ext.h`, which say what extensions there are.
    pub features: Vec<Constant>,
    /// The integers of a status. Those that programs may use have a name.
    pub status: Vec<Option<&'static str>>,
    /// How the names of the common blocks start.
    pub block_prefix: &'static str,
}

type Macros<'text> = BTreeMap<&'text str, &'text str>;

impl Constants {
    /// Reads lines of the form `#define NAME TEXT`. `handles` is the source of the flavor's handles, whose lines
    /// `NAME = CODE OBJECT...,` give the values of those that are addresses in C.
    pub fn read(text: &str, handles: &str) -> Result<Self, String> {
        let mut macros: Macros =
            text.lines().filter_map(|line| line.strip_prefix("#define ")?.split_once(' ')).collect();
        for line in handles.lines().filter(|line| line.contains(" ompi_")) {
            if let [_, "=", code, objects @ ..] = &Vec::from_iter(line.trim_end_matches(',').split_whitespace())[..] {
                macros.extend(objects.iter().map(|&object| (object, *code)));
            }
        }
        let number = |name| evaluate(name, &macros).map(|(_, value)| value).ok_or(format!("mpi.h lacks {name}"));
        let integer = |name: &str, value| Constant { name: name.into(), of: Type::Integer, value };

        let size = number("MPI_F_STATUS_SIZE")?;
        let (mut list, mut status) = (vec![integer("MPI_STATUS_SIZE", size)], vec![None; size as usize]);
        for (field, in_c) in [("MPI_SOURCE", "MPI_F_SOURCE"), ("MPI_TAG", "MPI_F_TAG"), ("MPI_ERROR", "MPI_F_ERROR")] {
            let index = number(in_c)?;
            status[index as usize] = Some(field);
            list.push(integer(field, index + 1));
        }

        let starts_with_any = |name: &str, starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
        let mut features = Vec::new();
        for &name in macros.keys() {
            if name.starts_with("OMPI_HAVE_MPI_EXT") || name.ends_with("_AWARE_SUPPORT") {
                features.push(integer(name, number(name)?));
                continue;
            }
            let shared = starts_with_any(name, &["MPI_", "MPIX_", "OMPI_COMM_TYPE_"])
                && !starts_with_any(name, &["MPI_T_", "MPI_F_"])
                || name.starts_with("OMPI_") && name.ends_with("_VERSION");
            if let Some((of, value)) = evaluate(name, &macros).filter(|_| shared) {
                // Fortran's strings have no terminator.
                list.push(Constant { name: name.into(), of, value: value - i64::from(name.starts_with("MPI_MAX_")) });
            }
        }
        let block_prefix = if macros.contains_key("OPEN_MPI") { "mpi_fortran_" } else { "skein_" };
        Ok(Self { list, features, status, block_prefix })
    }
}

/// The value of a number, a cast or another macro. Pointers and functions have none.
fn evaluate(text: &str, macros: &Macros) -> Option<(Type, i64)> {
    let text = text.trim_matches(['(', ')', ' ']);
    if let Some(definition) = macros.get(text).filter(|&&definition| definition != text) {
        return evaluate(definition, macros);
    }
    if let Some((cast, object)) = text.strip_prefix("SKEIN_OBJECT(").and_then(|rest| rest.split_once(',')) {
        return Some((Type::of_value(cast)?, evaluate(object, macros)?.1));
    }
    let (of, digits) = match text.split_once(')') {
        Some((cast, digits)) => (Type::of_value(cast)?, digits),
        None => (Type::Integer, text),
    };
    let value = digits.strip_prefix("0x").map_or(digits.parse(), |hex| i64::from_str_radix(hex, 16)).ok()?;
    let value = if of == Type::Offset { value } else { (value as i32).into() };
    Some((of, value))
}
