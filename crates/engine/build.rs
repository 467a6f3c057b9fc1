//! Compiles the arithmetic that only C has types for.

fn main() {
    let source = "src/op/wide.c";
    println!("cargo::rerun-if-changed={source}");
    cc::Build::new().file(source).warnings_into_errors(true).compile("skein_wide");
}
