//! The files that commands read and write.

use crate::{Scratch, default_engine, files_in};
use lanevm::files::Reader;
use serde_json::{Value, json};

const SAXPY: &str = "vm/examples/programs/saxpy.lasm";

#[test]
fn an_input_changes_only_if_the_output_names_it() {
    let scratch = Scratch::new();
    scratch.run("eval 'float32(x)' x=[1,2] -o y.npy");
    let before = scratch.read("y.npy");
    assert_eq!(scratch.run(&format!("run {SAXPY} a=2 x=y.npy y.npy")), "[3. 6.]\n");
    scratch.fails(&format!("run {SAXPY} a=2 x=[1] y.npy -o y.npy"), "shape");
    assert_eq!(scratch.read("y.npy"), before);
    assert_eq!(scratch.run(&format!("run {SAXPY} a=2 x=y.npy y.npy -o y.npy")), "");
    assert_eq!(scratch.run("eval y y.npy"), "[3. 6.]\n");
}

#[test]
fn an_archive_gets_every_result_by_name() {
    let scratch = Scratch::new();
    scratch.write("p.lasm", ".program p\n.out a i8[2]\n.in b u8[]\n.inout c f16[n]\n");
    scratch.run("run p.lasm b=1 c=[0.5] -o all.npz");
    let mut all = Reader::open(scratch.path("all.npz")).unwrap();
    assert_eq!(all.names(), ["a", "c"]);
    assert_eq!(all.read("c").unwrap().to_string(), "[0.5]");
}

#[test]
fn every_example_survives_bytecode_and_back() {
    let scratch = Scratch::new();
    for program in files_in(&scratch.path("vm/examples/programs")) {
        scratch.run(&format!("asm vm/examples/programs/{} -o first.any", program.file_name().unwrap().display()));
        scratch.write("text.lbc", scratch.run("disasm first.any"));
        scratch.run("asm text.lbc -o second.any");
        assert_eq!(scratch.read("first.any"), scratch.read("second.any"));
    }
}

#[test]
fn run_takes_the_assembly_and_the_arguments_of_eval() {
    let scratch = Scratch::new();
    for (expression, arguments) in [
        ("a * x + y", "a=0.1 x=numpy/fortran.npy y=[1,2,3]"),
        ("m = mean(x, axis=0); d = x - m", "x=[[1,2],[4,8],[0,1]]"),
        ("where(p, u1 + k, 7)", "p=True k=3 numpy/types.npz"),
        ("x + 1", "x=[[1],[2]] unused=[[1.5]] spare=-2"),
        ("z = x * 2; y = u", "x=[1] u=18446744073709551615"),
        ("sum(x)", "x=[]"),
    ] {
        scratch.write("emitted.lasm", scratch.run(&format!("eval '{expression}' {arguments} --emit asm")));
        scratch.run(&format!("eval '{expression}' {arguments} -o direct.npz"));
        scratch.run(&format!("run emitted.lasm {arguments} -o again.npz"));
        assert_eq!(scratch.read("direct.npz"), scratch.read("again.npz"), "{expression}");
    }
}

#[test]
fn stats_describe_the_runs() {
    let scratch = Scratch::new();
    let printed = scratch.run(&format!("run {SAXPY} a=2 x=[1,2] y=[1,1] --repeat 4 --threads 3 --stats s.json"));
    assert_eq!(printed, "[3. 5.]\n");
    let mut stats: Value = serde_json::from_slice(&scratch.read("s.json")).unwrap();
    let mut time = |key| stats.as_object_mut().unwrap().remove(key).unwrap().as_u64().unwrap();
    assert!(time("compile_ns") > 0 && time("min_ns") <= time("median_ns"));
    let wanted = json!({
        "version": 1, "engine": default_engine(), "threads": 3, "runs": 4,
        "instructions": 5, "loop_nests": 1, "workspace_bytes": 0,
    });
    assert_eq!(stats, wanted);
}

#[test]
fn a_source_that_is_no_program_says_what_it_is() {
    let scratch = Scratch::new();
    scratch.run(&format!("asm {SAXPY} -o whole.lbc"));
    for (content, cause) in [
        (&b""[..], "it is empty"),
        (b".program p\n; caf\xe9\n", "neither bytecode nor UTF-8 text: line 2 has the byte 0xe9"),
        (b"; old\r.program p\r", "its lines end in a bare CR"),
        (b"\xff\xfe.\0p\0", "it is UTF-16 text"),
        (b".\0p\0r\0", "it is UTF-16 text"),
        (&scratch.read("whole.lbc")[..30], "the bytecode is cut short"),
        (&scratch.read("numpy/vector.npy"), "it holds data, not a program"),
    ] {
        scratch.write("source", content);
        for command in ["run", "check", "disasm"] {
            scratch.fails(&format!("{command} source"), cause);
        }
    }
    scratch.fails("run absent.lasm", "cannot read absent.lasm: ");
    scratch.fails("eval x x=absent.npy", "cannot read absent.npy: ");
    scratch.write("table.csv", "a,b\n1,2\n");
    scratch.fails("eval a table.csv", ".csv files are not supported");
    scratch.fails("eval a a=table.csv:a", ".csv files are not supported");
}

#[cfg(unix)]
#[test]
fn a_path_may_hold_any_bytes() {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    let scratch = Scratch::new();
    scratch.run("eval 'x = 1; y = 2' -o 'rate=0.1 at 12:30.npz'");
    assert_eq!(scratch.run("eval 'x + y' 'rate=0.1 at 12:30.npz'"), "3\n");
    assert_eq!(scratch.run("eval z 'z=rate=0.1 at 12:30.npz:y'"), "2\n");
    // Some file systems take only UTF-8 names.
    if std::fs::copy(scratch.path("numpy/scalar.npy"), scratch.0.path().join(OsStr::from_bytes(b"\xe9.npy"))).is_ok() {
        assert_eq!(scratch.command("eval x").arg(OsStr::from_bytes(b"x=\xe9.npy")).output().unwrap().stdout, b"2.5\n");
    }
}
