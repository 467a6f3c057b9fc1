//! Generates the entry points from `src/table/`, and tells the linker the library's name.
//!
//! The crates in `crates/flavor-*` share this script and the sources. The package's name picks the flavor.

use std::path::Path;
use std::{env, fs};

use skein_generate::Table;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (flavor, soname, table) = match env!("CARGO_PKG_NAME") {
        "skein-mpi-standard" => ("standard", "libmpi_abi.so.1", "../../src/table"),
        "skein-mpi-openmpi" => ("openmpi", "libmpi.so.40", "../../src/table"),
        _ => ("mpich", "libmpi.so.12", "src/table"),
    };
    println!("cargo::rerun-if-changed={table}");
    println!("cargo::rustc-check-cfg=cfg(flavor, values(\"mpich\", \"standard\", \"openmpi\"))");
    if flavor != "mpich" && env::var_os("CARGO_FEATURE_ENABLED").is_none() {
        return Ok(());
    }
    let shells = Table::read(Path::new(table))?.shells(flavor)?;
    fs::write(Path::new(&env::var("OUT_DIR")?).join("shells.rs"), shells)?;
    println!("cargo::rustc-cfg=flavor=\"{flavor}\"");
    // Functions bind within the library, but data must not: executables get their own copies of it. Helper threads
    // and callbacks may outlive a `dlclose`, so the library is never unloaded.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{soname},-Bsymbolic-functions,-z,nodelete");
    Ok(())
}
