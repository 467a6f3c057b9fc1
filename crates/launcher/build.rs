//! Compiles what debuggers read in `mpiexec`, and keeps it where they look.

fn main() {
    let (source, symbols) = ("src/mpiexec/mpir.c", "src/mpiexec/mpir.symbols");
    println!("cargo::rerun-if-changed={source}\ncargo::rerun-if-changed={symbols}");
    // Tools learn the table's layout from the debug information, whatever the profile.
    cc::Build::new().file(source).debug(true).opt_level(0).flag("-g").flag("-fno-lto").compile("skein_mpir");
    // No stripping removes dynamic symbols.
    println!("cargo::rustc-link-arg-bin=mpiexec=-Wl,--dynamic-list={}/{symbols}", env!("CARGO_MANIFEST_DIR"));
    if std::env::var("DEBUG").is_ok_and(|debug| debug == "false") {
        // The release profile strips nothing from this package, for the sake of the other program.
        println!("cargo::rustc-link-arg-bin=skein=-Wl,--strip-debug");
    }
}
