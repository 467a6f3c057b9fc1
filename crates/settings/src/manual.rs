//! Writes `docs/using/settings.md` from the declarations.

use crate::Reading;

const INTRODUCTION: &str = "\
# Settings

<!-- Generated from crates/settings/src/subjects. To update: UPDATE=1 cargo test -p skein-settings -->

Settings are environment variables. `skein info` prints the values in force.

    SKEIN_GRACE=30s mpiexec -n 4 ./solver

- Surrounding spaces do not matter, nor does letter case outside paths and commands. An empty value means the default.
- A switch takes `on`, `yes`, `true` or `1`, and `off`, `no`, `false` or `0`.
- Sizes count in powers of 1024: `8192`, `8k`, `8 KB` and `8 KiB` are equal. A time without a unit is in seconds.
- A bad value stops the job. An unknown `SKEIN_*` name gets a warning that suggests the nearest setting.
- A setting marked † must have the same value on all ranks of a job.
";

/// The page of the manual that lists every setting.
pub fn manual() -> String {
    let mut page = String::from(INTRODUCTION);
    for subject in Reading::of::<&str>([]).entries.chunk_by(|a, b| a.subject == b.subject) {
        page += &format!("\n## {}\n\n| Setting | Value | Default | Meaning |\n|---|---|---|---|\n", subject[0].subject);
        for entry in subject {
            let mark = if entry.is_shared { " †" } else { "" };
            let default = if entry.default.is_empty() { "not set".into() } else { format!("`{}`", entry.default) };
            page += &format!("| `{}`{mark} | {} | {default} | {} |\n", entry.name, (entry.accepts)(), entry.help);
        }
    }
    page
}
