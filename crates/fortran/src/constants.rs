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
}

type Macros<'text> = BTreeMap<&'text str, &'text str>;

impl Constants {
    /// Reads lines of the form `#define NAME TEXT`.
    pub fn read(text: &str) -> Result<Self, String> {
        let macros: Macros = text.lines().filter_map(|line| line.strip_prefix("#define ")?.split_once(' ')).collect();
        let number = |name| evaluate(name, &macros).map(|(_, value)| value).ok_or(format!("mpi.h lacks {name}"));
        let integer = |name: &str, value| Constant { name: name.into(), of: Type::Integer, value };

        let size = number("MPI_F_STATUS_SIZE")?;
        let (mut list, mut status) = (vec![integer("MPI_STATUS_SIZE", size)], vec![None; size as usize]);
        for (field, in_c) in [("MPI_SOURCE", "MPI_F_SOURCE"), ("MPI_TAG", "MPI_F_TAG"), ("MPI_ERROR", "MPI_F_ERROR")] {
            let index = number(in_c)?;
            status[index as usize] = Some(field);
            list.push(integer(field, index + 1));
        }

        let starts_with_any = |name: &str, starts: [&str; 2]| starts.iter().any(|start| name.starts_with(start));
        let mut features = Vec::new();
        for &name in macros.keys() {
            if name.starts_with("OMPI_HAVE_MPI_EXT") || name.ends_with("_AWARE_SUPPORT") {
                features.push(integer(name, number(name)?));
                continue;
            }
            let shared = starts_with_any(name, ["MPI_", "MPIX_"]) && !starts_with_any(name, ["MPI_T_", "MPI_F_"]);
            if let Some((of, value)) = evaluate(name, &macros).filter(|_| shared) {
                // Fortran's strings have no terminator.
                list.push(Constant { name: name.into(), of, value: value - i64::from(name.starts_with("MPI_MAX_")) });
            }
        }
        Ok(Self { list, features, status })
    }
}

/// The value of a number, a cast or another macro. Pointers and functions have none.
fn evaluate(text: &str, macros: &Macros) -> Option<(Type, i64)> {
    let text = text.trim_matches(['(', ')', ' ']);
    if let Some(definition) = macros.get(text).filter(|&&definition| definition != text) {
        return evaluate(definition, macros);
    }
    let (of, digits) = match text.split_once(')') {
        Some((cast, digits)) => (Type::of_value(cast)?, digits),
        None => (Type::Integer, text),
    };
    let value = digits.strip_prefix("0x").map_or(digits.parse(), |hex| i64::from_str_radix(hex, 16)).ok()?;
    let value = if of == Type::Offset { value } else { (value as i32).into() };
    Some((of, value))
}
