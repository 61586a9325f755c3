fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libdnnl.so.3");
    // Parked pool threads and fork handlers point into the library, so `dlclose` must leave it mapped.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // Entry points call each other, and must not reach those of a stock oneDNN in the same process.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic-functions");
}
