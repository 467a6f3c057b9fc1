//! Generates the entry points from `src/table/`, and tells the linker the library's name.

use std::path::Path;
use std::{env, fs};

use skein_generate::Table;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (flavor, soname) = match env::var_os("CARGO_FEATURE_STANDARD_ABI") {
        Some(_) => ("standard", "libmpi_abi.so.1"),
        None => ("mpich", "libmpi.so.12"),
    };
    let shells = Table::read(Path::new("src/table"))?.shells(flavor)?;
    fs::write(Path::new(&env::var("OUT_DIR")?).join("shells.rs"), shells)?;
    println!("cargo::rerun-if-changed=src/table");
    println!("cargo::rustc-check-cfg=cfg(flavor, values(\"mpich\", \"standard\"))");
    println!("cargo::rustc-cfg=flavor=\"{flavor}\"");
    // Functions bind within the library, but data must not: executables get their own copies of it. Helper threads
    // and callbacks may outlive a `dlclose`, so the library is never unloaded.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{soname},-Bsymbolic-functions,-z,nodelete");
    Ok(())
}
