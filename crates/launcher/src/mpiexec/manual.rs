//! The help, the manual page and the shells' completions, all made from the table of flags.

use crate::flags::{self, Flag, OPTIONAL_FILE, SECTIONS};

const USAGE: &str = "[FLAGS] PROGRAM [ARGUMENTS] [: [FLAGS] PROGRAM [ARGUMENTS]]...";
const SUMMARY: &str = "Starts an MPI job on this machine or on several. Any flag may have one dash or two.";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Help,
    Man,
    Bash,
    Zsh,
    Fish,
}

impl Form {
    pub fn named(name: &str) -> Option<Self> {
        let forms = [("man", Self::Man), ("bash", Self::Bash), ("zsh", Self::Zsh), ("fish", Self::Fish)];
        forms.into_iter().find_map(|(known, form)| name.eq_ignore_ascii_case(known).then_some(form))
    }

    pub fn text(self) -> String {
        match self {
            Self::Help => help(),
            Self::Man => man(),
            Self::Bash => bash(),
            Self::Zsh => zsh(),
            Self::Fish => fish(),
        }
    }
}

/// Such as `-n, -np N`.
fn heading(flag: &Flag) -> String {
    let space = if flag.values.is_empty() || flag.values == OPTIONAL_FILE { "" } else { " " };
    format!("{}{space}{}", flag.names.join(", "), flag.values.join(" "))
}

/// The words that a flag's value may be, with spaces between them.
fn choices(flag: &Flag) -> String {
    let words = flag.values.iter().flat_map(|value| value.split('|'));
    Vec::from_iter(words.filter(|word| word.bytes().all(|byte| byte.is_ascii_lowercase()))).join(" ")
}

/// The flags that are worth offering.
fn effective() -> impl Iterator<Item = &'static Flag> {
    flags::all().filter(|flag| flag.effect.is_some())
}

fn quoted(text: &str) -> String {
    shlex::try_quote(text).expect("our own text has no zero byte").into()
}

fn help() -> String {
    let mut text = format!("Usage: mpiexec {USAGE}\n\n{SUMMARY}\n");
    for (title, flags) in SECTIONS {
        text += &format!("\n{title}:\n");
        for flag in flags {
            text += format!("  {}\n        {}", heading(flag), flag.help).trim_end();
            text.push('\n');
        }
    }
    text
}

fn man() -> String {
    let line = |text: &str| format!("\\&{}\n", text.replace('\\', "\\e").replace('-', "\\-"));
    let item = |heading: &str, body: &str| format!(".TP\n.B\n{}{}", line(heading), line(body));
    let mut text = format!(".TH MPIEXEC 1 \"\" \"Skein MPI {}\"\n", env!("CARGO_PKG_VERSION"));
    text += ".SH NAME\nmpiexec, mpirun \\- start an MPI job\n";
    text += &format!(".SH SYNOPSIS\n.B mpiexec\n{}.SH DESCRIPTION\n{}.SH OPTIONS\n", line(USAGE), line(SUMMARY));
    for (title, flags) in SECTIONS {
        text += &format!(".SS {title}\n");
        text.extend(flags.iter().map(|flag| item(&heading(flag), flag.help)));
    }
    text += ".SH ENVIRONMENT\nThese are the launcher's settings.\n.B skein info\nlists all.\n";
    for entry in skein_settings::reading().entries.iter().filter(|entry| entry.subject == "The launcher") {
        let default = if entry.default.is_empty() { String::new() } else { format!(" Default: {}", entry.default) };
        text += &item(&entry.name, &format!("{}{default}", entry.help.replace('`', "")));
    }
    text
}

fn bash() -> String {
    let offer = |words: &str| format!("mapfile -t COMPREPLY < <(compgen -W {} -- \"$2\")", quoted(words));
    let mut text = String::from("_mpiexec() {\n    case $3 in\n");
    for flag in effective().filter(|flag| !choices(flag).is_empty()) {
        text += &format!("    {}) {} ;;\n", flag.names.join("|"), offer(&choices(flag)));
    }
    let names = Vec::from_iter(effective().flat_map(|flag| flag.names).copied()).join(" ");
    text += &format!("    *) if [[ $2 == -* ]]; then {}; fi ;;\n    esac\n}}\n", offer(&names));
    text + "complete -o default -F _mpiexec mpiexec mpirun\n"
}

fn zsh() -> String {
    let mut text = String::from("#compdef mpiexec mpirun\n_arguments -A '-*' \\\n");
    for flag in effective() {
        let action = if choices(flag).is_empty() { "_files".into() } else { format!("({})", choices(flag)) };
        let values = flag.values.iter().filter(|_| flag.values != OPTIONAL_FILE);
        let values = String::from_iter(values.map(|value| format!(":{}:{action}", value.replace(':', "\\:"))));
        let help = flag.help.replace('[', "\\[").replace(']', "\\]").replace(':', "\\:");
        text.extend(flag.names.iter().map(|name| format!("    {} \\\n", quoted(&format!("*{name}[{help}]{values}")))));
    }
    text + "    '*:program:_files'\n"
}

fn fish() -> String {
    let line = |flag: &Flag| {
        let spelling =
            |name: &&str| name.strip_prefix("--").map_or(format!(" -o {}", &name[1..]), |long| format!(" -l {long}"));
        let value = match choices(flag) {
            _ if flag.values.is_empty() || flag.values == OPTIONAL_FILE => String::new(),
            words if words.is_empty() => " -r".into(),
            words => format!(" -x -a {}", quoted(&words)),
        };
        let names = String::from_iter(flag.names.iter().map(spelling));
        format!("complete -c mpiexec -c mpirun{names}{value} -d {}\n", quoted(flag.help))
    };
    effective().map(line).collect()
}
