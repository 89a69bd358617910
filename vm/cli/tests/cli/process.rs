//! Engines, limits and pipes.

use crate::Scratch;

const MANDELBROT: &str = "run vm/examples/programs/mandelbrot.lasm";

#[test]
fn engines_and_thread_counts_write_the_same_file() {
    let scratch = Scratch::new();
    scratch.run(&format!("{MANDELBROT} size=100 -o auto.npy"));
    for options in ["--engine interpreter --threads 1", "--engine interpreter --threads 5", "--threads 2 --repeat 2"] {
        scratch.run(&format!("{MANDELBROT} size=100 -o other.npy {options}"));
        assert_eq!(scratch.read("auto.npy"), scratch.read("other.npy"), "{options}");
    }
}

#[test]
fn only_a_native_engine_has_native_stages() {
    let scratch = Scratch::new();
    for command in [MANDELBROT, "eval 'x + 1' x=[1]"] {
        for stage in ["clif", "native"] {
            scratch.fails(&format!("{command} --emit {stage} --engine interpreter"), "only the assembly can be listed");
            let native = format!("{command} --emit {stage} --engine cranelift");
            if cfg!(feature = "jit") {
                assert!(scratch.run(&native).lines().count() > 5);
            } else {
                scratch.fails(&native, "this build has no cranelift engine");
            }
        }
    }
}

#[test]
fn limits_stop_a_run() {
    let scratch = Scratch::new();
    let endless = format!("{MANDELBROT} size=64 limit=1000000000000");
    scratch.fails(&format!("{endless} --timeout 0.05"), "timeout of 50ms");
    scratch.fails(&format!("{MANDELBROT} --memory-limit 100kB"), "limit");
    scratch.fails(&format!("{MANDELBROT} size=10000000"), "limit");
    scratch
        .fails(&format!("{MANDELBROT} --limit nesting=2"), "more than 2 deep, the limit that --limit nesting=N sets");
    scratch.fails("eval x x=numpy/vector.npy --limit file-size=2", "more than 2 bytes");
    scratch.fails(&format!("{endless} -o absent/count.npy"), "there is no directory absent");
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let scratch = Scratch::new();
    for arguments in ["eval 'a = 1; b = 2'", "check vm/examples/programs/blur.lasm", "eval 1 --stats /dev/stdout"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = scratch.command(arguments).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
    }
}

#[cfg(unix)]
#[test]
fn files_may_be_pipes() {
    use std::io::Write;
    use std::process::Stdio;

    let scratch = Scratch::new();
    let mut command = scratch.command("eval 'sum(x)' x=/dev/stdin --stats /dev/stdout");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(&scratch.read("numpy/vector.npy")).unwrap();
    let printed = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    assert!(printed.contains("\"median_ns\"") && printed.starts_with("10\n{"), "{printed}");
}

#[cfg(unix)]
#[test]
fn a_write_that_fails_midway_keeps_the_old_file_and_gives_one_message() {
    let scratch = Scratch::new();
    for name in ["count.npy", "count.npz", "count.safetensors", "count.csv"] {
        scratch.write(name, "old");
        let script = format!("ulimit -f 8; trap '' XFSZ; exec \"$0\" {MANDELBROT} size=100 -o {name}");
        let message = String::from_utf8(shell(&scratch, &script).stderr).unwrap();
        assert!(
            message.starts_with(&format!("error: cannot write {name}: ")) && message.lines().count() == 1,
            "{message}"
        );
        assert_eq!(scratch.read(name), b"old");
    }
    assert_eq!(crate::files_in(&scratch.path("")).len(), 4);
}

#[cfg(unix)]
#[test]
fn a_redirected_standard_output_is_added_to_and_not_replaced() {
    let scratch = Scratch::new();
    let log = std::fs::File::create(scratch.path("log")).unwrap();
    assert!(scratch.command("eval 7 --stats /dev/stdout").stdout(log).status().unwrap().success());
    assert!(scratch.read("log").starts_with(b"7\n{\n  \"version\": 1"));
}

#[cfg(unix)]
#[test]
fn an_archive_may_go_to_a_stream() {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink("/dev/stdout", scratch.path("out.npz")).unwrap();
    for redirection in ["> got.npz", "| cat > got.npz"] {
        shell(&scratch, &format!("\"$0\" eval 'a = arange(3); b = a * 2' -o out.npz {redirection}"));
        assert_eq!(scratch.run("eval 'a + b' got.npz"), "[0 3 6]\n");
    }
}

#[test]
fn a_profile_names_the_nodes_of_each_nest() {
    let (scratch, command) = (Scratch::new(), "run vm/examples/models/classifier.onnx x=[[3,1],[0,2]]");
    let output = scratch.command(&format!("{command} --profile --repeat 2")).output().unwrap();
    assert_eq!(String::from_utf8(output.stdout).unwrap(), scratch.run(command));

    let (table, program) = (String::from_utf8(output.stderr).unwrap(), scratch.run(&format!("{command} --emit asm")));
    if crate::default_engine() != "interpreter" {
        assert!(["hidden", "active", "scores", "label"].iter().all(|node| table.contains(node)), "{table}");
        let line = table.lines().find(|row| row.contains("scores")).unwrap().split_whitespace().next().unwrap();
        assert!(program.lines().nth(line.parse::<usize>().unwrap() - 1).unwrap().starts_with("LOOP"), "{table}");
    }
    assert!(table.lines().last().unwrap().trim_start().starts_with("total"), "{table}");
}

#[test]
fn only_a_model_is_compiled_for_inputs() {
    let scratch = Scratch::new();
    let report = scratch.run("check vm/examples/models/classifier.onnx x=[[3,1]]");
    assert!(report.contains(".in x f32[batch, 2]"), "{report}");
    scratch.fails("check vm/examples/models/classifier.onnx x=[3,1]", "`x` must have the shape [batch, 2], not [2]");
    scratch.fails("run vm/examples/models/classifier.onnx", "give x=VALUE for `x f32[batch, 2]`");
    scratch.fails(
        "asm vm/examples/programs/saxpy.lasm a=2 -o saxpy.lbc",
        "only a model or a function is compiled for inputs",
    );
    scratch.write("model.bin", scratch.read("vm/examples/models/classifier.onnx"));
    scratch.fails("run model.bin", "give it a name that ends in .onnx");
}

#[test]
fn check_prints_a_model_s_metadata() {
    let scratch = Scratch::new();
    let entry = b"\x72\x07\x0a\x01k\x12\x02hi";
    scratch.write("model.onnx", [&scratch.read("vm/examples/models/classifier.onnx")[..], entry].concat());
    assert!(scratch.run("check model.onnx").starts_with("metadata \"k\" = \"hi\"\n"));
    let json: serde_json::Value = serde_json::from_str(&scratch.run("check model.onnx --json")).unwrap();
    assert_eq!((&json["metadata"]["k"], &json["version"]), (&"hi".into(), &1.into()));
}

/// A shell that runs `script` in the scratch folder, with `lanevm` as `$0`.
#[cfg(unix)]
fn shell(scratch: &Scratch, script: &str) -> std::process::Output {
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", script, env!("CARGO_BIN_EXE_lanevm")]).current_dir(scratch.path("")).output().unwrap()
}

#[cfg(target_os = "linux")]
#[test]
fn a_kill_in_the_middle_of_a_write_keeps_the_old_file_and_leaves_no_other() {
    use std::os::unix::process::ExitStatusExt;

    let scratch = Scratch::new();
    scratch.write("count.npy", "old");
    let output = shell(&scratch, &format!("ulimit -c 0; ulimit -f 8; exec \"$0\" {MANDELBROT} size=100 -o count.npy"));
    assert!(output.status.signal().is_some());
    assert_eq!((&scratch.read("count.npy")[..], crate::files_in(&scratch.path("")).len()), (&b"old"[..], 1));
}

#[cfg(target_os = "linux")]
#[test]
fn what_is_past_a_limit_is_refused_within_a_gigabyte() {
    let scratch = Scratch::new();
    let doubling: String = (0..60).map(|k| format!(".func f{}()\nCALL f{k}()\nCALL f{k}()\nEND\n", k + 1)).collect();
    scratch.write("calls.lasm", format!(".program p\n.func f0()\nMOV.i8 x, 1\nEND\n{doubling}CALL f60()"));
    scratch.write("long.lasm", format!(".program p\nLOOP i, 9\n{}END", "ADD x, i, 1\n".repeat(1_100_000)));
    scratch.write("deep.lasm", format!(".program p\n{}", "IF true\n".repeat(100_000)));
    let header = b"\x93NUMPY\x01\0\x46\0{'descr': '|u1', 'fortran_order': False, 'shape': (2000000000,), }   \n";
    scratch.write("sparse.npy", header);
    let file = std::fs::File::options().write(true).open(scratch.path("sparse.npy")).unwrap();
    file.set_len(header.len() as u64 + 2_000_000_000).unwrap();
    for (arguments, cause) in [
        ("run calls.lasm", "--limit statements"),
        ("run long.lasm", "--limit statements"),
        ("run deep.lasm", "blocks nest more than 64 deep"),
        (&format!("eval '{}1'", "(".repeat(50_000)), "--limit expression-depth"),
        ("eval 'zeros((1,) * 9)'", "rank 9"),
        ("eval 'ones(2**40)'", "above the memory limit"),
        ("eval x x=sparse.npy", "--limit file-size"),
        ("eval x x=/dev/zero", "it is not an .npy"),
    ] {
        let output = shell(&scratch, &format!("ulimit -v 1000000; exec \"$0\" {arguments}"));
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && message.contains(cause), "{cause}: {message}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_long_run_shows_on_a_terminal() {
    use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
    use std::io::Read;

    let (scratch, flags) = (Scratch::new(), OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC);
    let terminal = openpt(flags).unwrap();
    unlockpt(&terminal).unwrap();
    let mut command = scratch.command(&format!("{MANDELBROT} size=64 limit=1000000000000 --timeout 60"));
    let mut child = command.env("TERM", "xterm").stderr(ioctl_tiocgptpeer(&terminal, flags).unwrap()).spawn().unwrap();
    drop(command);
    let (mut terminal, mut shown, mut byte) = (std::fs::File::from(terminal), Vec::new(), [0]);
    while !shown.ends_with(b"running") && terminal.read_exact(&mut byte).is_ok() {
        shown.extend(byte);
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(shown.ends_with(b"running"), "{}", String::from_utf8_lossy(&shown));
}
