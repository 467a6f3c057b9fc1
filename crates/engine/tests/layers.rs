//! Keeps the order of the engine's layers, as the table in `lib.rs` gives it.

use std::fs;
use std::path::{Path, PathBuf};

fn source_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// The layers, from the highest down.
fn layers() -> Vec<String> {
    let map = fs::read_to_string(source_folder().join("lib.rs")).unwrap();
    let rows = map.lines().filter_map(|line| line.strip_prefix("//! | `"));
    rows.map(|row| row.split('`').next().unwrap().to_owned()).collect()
}

fn rust_files(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| rust_files(&entry.unwrap().path())).collect(),
        Err(_) if path.extension().is_some_and(|extension| extension == "rs") => vec![path.to_owned()],
        Err(_) => Vec::new(),
    }
}

/// The first segment of each path in a line of code that starts at the crate's root or climbs upwards.
/// A group, as in `crate::{a, b}`, gives `{`.
fn reached_from(line: &str) -> Vec<&str> {
    let code = line.split("//").next().unwrap();
    let starts = code.match_indices("crate::").chain(code.match_indices("super::super::"));
    starts
        .map(|(at, prefix)| {
            let rest = code[at + prefix.len()..].trim_start_matches("super::");
            let length = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
            if prefix == "crate::" && rest.starts_with('{') { "{" } else { &rest[..length] }
        })
        .collect()
}

#[test]
fn the_scan_finds_paths_in_code_only() {
    assert_eq!(reached_from("use crate::coll::barrier; // crate::io"), ["coll"]);
    assert_eq!(reached_from("crate::rma::f(super::super::io::g())"), ["rma", "io"]);
    assert_eq!(reached_from("use crate::{coll, io};"), ["{"]);
}

#[test]
fn each_layer_uses_only_those_below_it() {
    let layers = layers();
    let mut faults = Vec::new();
    for file in rust_files(&source_folder()) {
        let name = file.strip_prefix(source_folder()).unwrap();
        if name == Path::new("lib.rs") {
            continue;
        }
        let layer = Path::new(name.iter().next().unwrap()).with_extension("");
        let depth = layers.iter().position(|known| Path::new(known) == layer);
        let above = &layers[..depth.unwrap_or_else(|| panic!("{} is in no layer that lib.rs lists", name.display()))];
        for (index, line) in fs::read_to_string(&file).unwrap().lines().enumerate() {
            for used in reached_from(line) {
                if used == "{" {
                    faults.push(format!("{}:{}: name one layer per `use`", name.display(), index + 1));
                } else if above.iter().any(|higher| higher == used) {
                    faults.push(format!("{}:{}: `{used}` is a higher layer", name.display(), index + 1));
                }
            }
        }
    }
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}
