//! Keeps the order of the engine's layers, as the table in `lib.rs` gives it, and of the parts within a layer, as a
//! table in its `mod.rs` does.

use std::collections::HashMap;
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

/// The level of each part that the layer's `mod.rs` lists.
fn levels(layer: &str) -> HashMap<String, u32> {
    let map = fs::read_to_string(source_folder().join(layer).join("mod.rs")).unwrap_or_default();
    let rows = map.lines().filter_map(|line| {
        let mut cells = line.strip_prefix("//! | ")?.split(" | ");
        Some((cells.next()?.parse().ok()?, cells.next()?))
    });
    rows.flat_map(|(level, parts)| parts.split(", ").map(move |part| (part.trim_matches('`').into(), level))).collect()
}

/// What the code of `module` names directly within its layer. A group or a glob there gives an empty name.
fn parts_reached<'a>(module: &[&str], code: &'a str) -> Vec<&'a str> {
    let (from_root, mut depth) = (format!("crate::{}::", module[0]), module.len());
    let mut parts = Vec::new();
    for line in code.lines().map(|line| line.split("//").next().unwrap()) {
        if line.contains("mod ") && line.ends_with('{') && !line.starts_with(' ') {
            depth += 1;
        } else if line == "}" {
            depth = module.len();
        }
        let from_here = "super::".repeat(depth - 1);
        for (at, prefix) in line.match_indices(&from_root).chain(line.match_indices(&from_here)) {
            let name = line[at + prefix.len()..].split(|c: char| !c.is_alphanumeric() && c != '_').next();
            parts.extend(name.filter(|&name| name != "super"));
        }
    }
    parts
}

#[test]
fn the_scan_finds_the_parts_of_a_layer() {
    let reached = |code| parts_reached(&["rma", "wire", "batch"], code);
    assert_eq!(reached("use crate::rma::messages::helper; // crate::rma::sync"), ["messages"]);
    assert_eq!(reached("use super::order;\nuse super::super::Window;"), ["Window"]);
    assert_eq!(reached("use crate::rma::{sync, window};"), [""]);
    assert_eq!(reached("mod tests {\n    use super::super::order;\n}\nuse super::super::sync;"), ["sync"]);
}

/// Whatever a table does not list, such as the layer's own exports, is on its highest level.
#[test]
fn no_part_of_a_layer_uses_a_higher_one() {
    let mut faults = Vec::new();
    for layer in layers() {
        let (folder, levels) = (source_folder().join(&layer), levels(&layer));
        let Some(&highest) = levels.values().max() else {
            assert!(!["rma", "coll", "progress"].contains(&&*layer), "`{layer}` has lost its table of parts");
            continue;
        };
        let level = |part: &str| levels.get(part).copied().unwrap_or(highest);
        for file in rust_files(&folder) {
            let name = file.strip_prefix(source_folder()).unwrap().to_str().unwrap();
            let module = Vec::from_iter(name.trim_end_matches(".rs").trim_end_matches("/mod").split('/'));
            let Some(&part) = module.get(1) else { continue };
            assert!(levels.contains_key(part) || !folder.join(part).is_dir(), "{layer}/mod.rs does not list `{part}`");
            let code = fs::read_to_string(&file).unwrap();
            let higher = parts_reached(&module, &code).into_iter().filter(|used| level(used) > level(part));
            faults.extend(higher.map(|used| format!("{name}: `{layer}::{used}` is above `{part}`")));
        }
    }
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}
