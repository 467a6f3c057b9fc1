//! The committed files that follow from the table are current. `UPDATE=1 cargo test -p skein-generate` rewrites them.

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
    assert_current("docs/unsupported.md", &table().unsupported_page().unwrap());
}

#[test]
fn the_prototypes_are_current() {
    let shells = Path::new(env!("CARGO_TARGET_TMPDIR")).join("shells.rs");
    fs::write(&shells, table().shells("mpich").unwrap()).unwrap();
    let config = cbindgen::Config {
        language: cbindgen::Language::C,
        header: Some("/* The prototypes for mpi.h. cbindgen writes this file from src/table/. */".into()),
        include_guard: Some("MPI_PROTO_H_INCLUDED".into()),
        no_includes: true,
        function: cbindgen::FunctionConfig { args: cbindgen::Layout::Horizontal, ..Default::default() },
        ..Default::default()
    };
    let mut header = Vec::new();
    cbindgen::Builder::new().with_config(config).with_src(shells).generate().unwrap().write(&mut header);
    // Stable Rust cannot define a variadic function, and need not: the extra arguments are ignored.
    let header = String::from_utf8(header).unwrap().replace("Pcontrol(int level)", "Pcontrol(const int level, ...)");
    assert_current("include/mpi_proto.h", &header.replace(";\n\n", ";\n"));
}
