//! Writes the manual's list of unsupported functions.

use crate::Table;

const INTRODUCTION: &str = "# Unsupported functions

The library exports these functions so that programs which import them load. Calling one raises
`MPI_ERR_UNSUPPORTED_OPERATION` with the function's name. This page is generated from `src/table/`.
";

impl Table {
    /// The text of `docs/mpi/unsupported.md`.
    pub fn unsupported_page(&self) -> Result<String, String> {
        let mut page = String::from(INTRODUCTION);
        for subject in &self.subjects {
            let unsupported = self.functions(subject)?.into_iter().filter(|function| function.line.call.is_none());
            let list: String = unsupported.map(|function| format!("- `{}`\n", function.line.name)).collect();
            if !list.is_empty() {
                page += &format!("\n## `{}.api`\n\n{list}", subject.name);
            }
        }
        Ok(page)
    }
}
