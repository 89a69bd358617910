//! Gives the shared library the name that it is installed under, and keeps it loaded.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let target = |fact: &str| std::env::var(format!("CARGO_CFG_TARGET_{fact}")).unwrap_or_default();
    if target("VENDOR") == "apple" {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-install_name,@rpath/liblanevm.dylib");
    } else if target("FAMILY") == "unix" {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,liblanevm.so.0");
        // Idle threads outlast the handles, and would crash a host whose `dlclose` took their code away.
        println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    }
}
