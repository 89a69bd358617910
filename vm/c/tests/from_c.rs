//! The header, and C programs that are built against the installed library.

use std::path::Path;

const HERE: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn the_header_is_current() {
    let config = cbindgen::Config::from_file(Path::new(HERE).join("cbindgen.toml")).unwrap();
    let bindings = cbindgen::Builder::new().with_config(config).with_src(Path::new(HERE).join("src/lib.rs"));
    let (mut generated, header) = (Vec::new(), Path::new(HERE).join("include/lanevm.h"));
    bindings.generate().unwrap().write(&mut generated);
    if std::env::var_os("LANEVM_BLESS").is_some() {
        std::fs::write(&header, &generated).unwrap();
    }
    assert!(std::fs::read(header).unwrap() == generated, "LANEVM_BLESS=1 writes the header anew");
}

#[cfg(unix)]
mod installed {
    use super::{HERE, Path};
    use std::process::Command;

    #[track_caller]
    fn output(command: &mut Command) -> String {
        let output = command.output().unwrap();
        assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// What the program prints, once it is linked with `library`.
    fn run(source: &str, library: &str) -> String {
        let (prefix, test) = (tempfile::tempdir().unwrap(), std::env::current_exe().unwrap());
        let (prefix, here) = (prefix.path(), Path::new(HERE));
        output(Command::new("sh").arg(here.join("install.sh")).arg(prefix).env("LANEVM_BUILT", test.parent().unwrap()));
        let mut compiler = Command::new(std::env::var_os("CC").unwrap_or("cc".into()));
        compiler.current_dir(prefix).args(["-std=c99", "-Wall", "-Wextra", "-Werror", "-Iinclude", "-Llib"]);
        compiler.arg(here.join(source)).args([library, "-lpthread", "-lm", "-ldl", "-o", "program"]);
        output(compiler.arg(format!("-Wl,-rpath,{}/lib", prefix.display())));
        let model = cfg!(feature = "onnx").then(|| here.join("../examples/models/classifier.onnx"));
        output(Command::new(prefix.join("program")).current_dir(prefix).args(model))
    }

    #[test]
    fn the_example_runs_on_both_libraries() {
        let printed = "takes a[]\ntakes x[n]\ntakes y[n]\ny = 12 14 16\n\
            refused: argument 3 overlaps argument 2, and one of them may be written\n\
            row 0: 3\nrow 1: 7.5\nstopped: `endless` was cancelled\n";
        let labels = if cfg!(feature = "onnx") { "labels = 0 1\n" } else { "" };
        for library in ["-llanevm", "lib/liblanevm.a"] {
            assert_eq!(run("examples/tour.c", library), [printed, labels].concat());
        }
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_host_may_unload_the_library() {
        assert_eq!(run("tests/unload.c", "-ldl"), "still mapped\n");
    }

    #[test]
    fn every_function_works_and_refuses_bad_arguments() {
        assert_eq!(run("tests/checks.c", "-llanevm"), "all hold\n");
    }
}
