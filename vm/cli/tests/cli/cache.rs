//! The cache on disk, between processes.

use crate::{Scratch, files_in};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

const MODEL: &str = "run vm/examples/models/classifier.onnx x=[[3,1],[0,2]]";

/// The hits, misses and writes in a file of `--stats`.
fn counts(scratch: &Scratch, name: &str) -> [u64; 3] {
    let stats: serde_json::Value = serde_json::from_slice(&scratch.read(name)).unwrap();
    ["disk_hits", "disk_misses", "disk_writes"].map(|key| stats[key].as_u64().unwrap())
}

#[test]
fn the_flag_and_the_variable_name_the_folder() {
    let scratch = Scratch::new();
    let wanted = scratch.run(MODEL);
    let run = |variable: &str, flags: &str| {
        let mut command = scratch.command(&format!("{MODEL} --stats s.json {flags}"));
        let output = command.env("LANEVM_CACHE_DIR", variable).env("HOME", scratch.path("home")).output().unwrap();
        assert_eq!((output.stdout, output.stderr), (wanted.clone().into(), vec![]));
        counts(&scratch, "s.json")
    };
    assert_eq!([run("", ""), run("unused", "--cache ''")], [[0, 0, 0]; 2]);
    assert_eq!(run("unused", "--cache home/code"), [0, 1, 1]);
    assert_eq!([run("home/code", ""), run("~/code", ""), run("", "--cache=~/code")], [[1, 0, 0]; 3]);
    assert!(!scratch.path("unused").exists() && !scratch.path("~").exists());

    let check = "check vm/examples/programs/matmul.lasm --json";
    assert_eq!(
        [(); 2].map(|()| scratch.run(&format!("{check} --cache checked"))),
        [(); 2].map(|()| scratch.run(check))
    );
    assert_eq!(files_in(&scratch.path("checked")).len(), 1);
}

#[test]
fn an_entry_holds_no_address_of_the_process_that_wrote_it() {
    let scratch = Scratch::new();
    // These values take the paths that call out of the kernel.
    let rare = "eval 'a = sin(x); b = cos(float32(x)); c = tan(x); d = x % 7' x=[1e30,2.0]";
    for engine in ["auto", "cranelift"] {
        let wanted = scratch.run(&format!("{rare} --engine interpreter"));
        let [first, second] = ["first", "second"].map(|name| {
            let folder = format!("{engine}/{name}");
            for _ in ["a miss", "a hit"] {
                assert_eq!(scratch.run(&format!("{rare} --engine {engine} --cache {folder}")), wanted);
            }
            fs::read(&files_in(&scratch.path(&folder))[0]).unwrap()
        });
        assert!(first == second, "{engine}");
    }
}

#[test]
fn bad_settings_are_refused_by_name() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("open")).unwrap();
    fs::set_permissions(scratch.path("open"), Permissions::from_mode(0o777)).unwrap();
    scratch.fails("eval 1 --cache open", "open is refused: others can write to it (mode 777)");
    for (folder, bytes, cause) in [
        ("open", "", "open, which LANEVM_CACHE_DIR names, is refused"),
        ("new", "lots", "LANEVM_CACHE_DIR_BYTES must be a number of bytes, not `lots`"),
    ] {
        let variables = [("LANEVM_CACHE_DIR", folder), ("LANEVM_CACHE_DIR_BYTES", bytes)];
        let output = scratch.command("eval 1").envs(variables).output().unwrap();
        assert!(
            output.status.code() == Some(1) && String::from_utf8_lossy(&output.stderr).contains(cause),
            "{output:?}"
        );
    }
    assert!(files_in(&scratch.path("open")).is_empty());
}

#[test]
fn eight_processes_share_a_folder() {
    let scratch = Scratch::new();
    let wanted = scratch.run(MODEL);
    let at_once = || {
        let start = |number| scratch.command(&format!("{MODEL} --cache code --stats {number}.json"));
        let children = Vec::from_iter((0..8).map(|number| start(number).stdout(Stdio::piped()).spawn().unwrap()));
        for child in children {
            assert_eq!(child.wait_with_output().unwrap().stdout, wanted.as_bytes());
        }
        assert_eq!(files_in(&scratch.path("code")).len(), 1);
        Vec::from_iter((0..8).map(|number| counts(&scratch, &format!("{number}.json"))))
    };
    for _ in ["an empty folder", "a damaged entry"] {
        assert!(at_once().iter().all(|own| [[1, 0, 0], [0, 1, 1]].contains(own)));
        assert_eq!(at_once(), [[1, 0, 0]; 8]);
        fs::write(&files_in(&scratch.path("code"))[0], "damaged").unwrap();
    }
}

#[test]
fn a_full_disk_costs_only_time_and_leaves_no_file() {
    let (scratch, arguments) = (Scratch::new(), "run vm/examples/programs/matmul.lasm a=[[1,2]] b=[[3],[4]]");
    fs::create_dir(scratch.path("disk")).unwrap();
    let shell = |start: &[&str], script: &str| {
        let mut command = Command::new(start[0]);
        command.args(&start[1..]).args(["-fc", script, env!("CARGO_BIN_EXE_lanevm")]).current_dir(&scratch.0);
        command.output().ok().filter(|output| output.status.success()).map(|output| output.stdout)
    };
    let wanted = Some(scratch.run(arguments).into_bytes());
    let run = format!("\"$0\" {arguments} --cache disk/code && if test -d disk/code; then ls -A disk/code; fi");
    assert_eq!(shell(&["sh"], &format!("ulimit -f 1 && {run}")), wanted);

    // A file system of one page, where the system lets a process have mounts of its own.
    let (private, mount) = (["unshare", "-rm", "sh"], "mount -t tmpfs -o size=1,mode=700 none disk");
    if shell(&private, mount).is_some() {
        assert_eq!(shell(&private, &format!("{mount} && {run}")), wanted);
        assert_eq!(shell(&private, &format!("{mount} && echo > disk/filler && {run}")), wanted);
    }
}
