//! The functions' signatures, for those who write the bindings of another language.

use crate::{Role, Table};

/// One C function.
pub struct Signature {
    /// The table's file, without `.api`.
    pub subject: String,
    pub name: String,
    pub arguments: Vec<Argument>,
    /// The C type returned in place of an error code.
    pub returns: Option<String>,
    pub is_supported: bool,
}

/// One parameter of a C function.
pub struct Argument {
    pub name: String,
    pub kind: String,
    pub c_type: String,
    /// Parameters that its conversion also takes. An array's is its length.
    pub needs: Vec<String>,
    pub is_result: bool,
}

impl Table {
    /// The functions of a flavor, in the table's order.
    pub fn signatures(&self, flavor: &str) -> Result<Vec<Signature>, String> {
        let mut signatures = Vec::new();
        for subject in self.subjects_of(flavor) {
            for function in self.functions_of(subject, flavor)? {
                let line = function.line;
                let arguments = line.parameters.into_iter().map(|parameter| {
                    let unknown = || format!("{}: there is no kind `{}`", line.name, parameter.kind);
                    let kind = self.kinds.get(&parameter.kind).ok_or_else(unknown)?;
                    Ok(Argument {
                        name: parameter.name,
                        kind: parameter.kind,
                        c_type: if function.large { &kind.large_type } else { &kind.c_type }.clone(),
                        needs: parameter.needs,
                        is_result: kind.role == Role::Out,
                    })
                });
                signatures.push(Signature {
                    arguments: arguments.collect::<Result<_, String>>()?,
                    subject: subject.name.clone(),
                    name: line.name,
                    returns: line.returns,
                    is_supported: line.call.is_some(),
                });
            }
        }
        Ok(signatures)
    }
}
