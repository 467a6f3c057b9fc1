//! The committed files that follow from the table are current. `UPDATE=1 cargo test -p skein-generate` rewrites them.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::{env, fs};

use skein_generate::Table;

fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn table() -> Table {
    Table::read(&project("src/table")).unwrap()
}

fn assert_current(path: &str, text: &str) {
    if env::var_os("UPDATE").is_some() {
        fs::write(project(path), text).unwrap();
    }
    let current = fs::read_to_string(project(path)).unwrap() == text;
    assert!(current, "{path} is out of date: run `UPDATE=1 cargo test -p skein-generate`");
}

#[test]
fn the_list_of_unsupported_functions_is_current() {
    assert_current("docs/mpi/unsupported.md", &table().unsupported_page().unwrap());
}

/// Each flavor, and what its header defines.
const FLAVORS: [(&str, &str); 3] = [("mpich", "MPICH"), ("standard", "MPI_ABI_VERSION"), ("openmpi", "OPEN_MPI")];

fn prototypes(flavor: &str) -> Vec<String> {
    let shells = Path::new(env!("CARGO_TARGET_TMPDIR")).join("shells.rs");
    fs::write(&shells, table().shells(flavor).unwrap()).unwrap();
    let config = cbindgen::Config {
        language: cbindgen::Language::C,
        no_includes: true,
        function: cbindgen::FunctionConfig { args: cbindgen::Layout::Horizontal, ..Default::default() },
        ..Default::default()
    };
    let mut header = Vec::new();
    cbindgen::Builder::new().with_config(config).with_src(shells).generate().unwrap().write(&mut header);
    // Stable Rust cannot define a variadic function, and need not: the extra arguments are ignored.
    let header = String::from_utf8(header).unwrap().replace("Pcontrol(int level)", "Pcontrol(const int level, ...)");
    header.lines().filter(|line| !line.is_empty()).map(|line| format!("{line}\n")).collect()
}

#[test]
fn the_prototypes_are_current() {
    let lists = FLAVORS.map(|(flavor, _)| prototypes(flavor));
    // The prototypes, by the flavors that lack them.
    let mut groups = BTreeMap::<_, String>::new();
    let mut seen = HashSet::new();
    for prototype in lists.iter().flatten().filter(|prototype| seen.insert(*prototype)) {
        *groups.entry(lists.each_ref().map(|list| !list.contains(prototype))).or_default() += prototype;
    }
    let mut header = String::from("/* The prototypes for mpi.h. cbindgen writes this file from src/table/. */\n\n");
    header += "#ifndef MPI_PROTO_H_INCLUDED\n#define MPI_PROTO_H_INCLUDED\n\n";
    for (lacking, prototypes) in groups {
        let having = FLAVORS.iter().zip(lacking).filter(|(_, lacks)| !lacks);
        let condition = having.map(|((_, name), _)| format!("defined({name})")).collect::<Vec<_>>().join(" || ");
        header += &format!("#if {condition}\n{prototypes}#endif\n\n");
    }
    assert_current("include/mpi_proto.h", &(header + "#endif\n"));
}
