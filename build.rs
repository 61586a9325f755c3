fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libdnnl.so.3");
    // Parked pool threads and fork handlers point into the library, so `dlclose` must leave it mapped.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // Entry points call each other, and must not reach those of a stock oneDNN in the same process.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic-functions");
    // The version of the symbols in src/capi/underlinked.rs. Only LLD takes it beside the script that rustc writes.
    let script = std::path::Path::new(&std::env::var_os("OUT_DIR").unwrap()).join("versions");
    std::fs::write(&script, "OXIDNN { omp_get_max_threads; omp_set_num_threads; };").unwrap();
    println!("cargo::rustc-cdylib-link-arg=-fuse-ld=lld");
    println!("cargo::rustc-cdylib-link-arg=-Wl,--version-script={}", script.display());
}
