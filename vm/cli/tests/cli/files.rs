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
fn statistics_and_listings_replace_no_data_or_source() {
    let scratch = Scratch::new();
    scratch.fails("eval 1 -o q.npy --stats ./q.npy", "--stats would replace ./q.npy");
    scratch.fails("eval x x=numpy/vector.npy --stats numpy/vector.npy", "--stats would replace numpy/vector.npy");
    scratch.fails(&format!("run {SAXPY} --emit asm -o {SAXPY}"), "--emit would replace");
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
        scratch.run(&format!("eval '{expression}' {arguments} --emit asm -o emitted.lasm"));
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
        "disk_hits": 0, "disk_misses": 0, "disk_writes": 0,
    });
    assert_eq!(stats, wanted);
}

#[test]
fn a_source_that_is_no_program_says_what_it_is() {
    let scratch = Scratch::new();
    scratch.run(&format!("asm {SAXPY} -o whole.lbc"));
    for (content, cause) in [
        (&b""[..], "it is empty"),
        (b"\x7fELF\x02\x01\x01\0", "it is neither bytecode nor text"),
        (b"\xff\xfe.\0\0\xd8", "\u{fffd}"),
        (b".\0p\0", "UTF-16 without a byte-order mark"),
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
}

#[test]
fn assembly_runs_as_editors_save_it() {
    let (scratch, text) = (Scratch::new(), "; größe, café\n.program p\n.out y i8[]\n\tSTG\ty[], 7 ; à la fin");
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    for content in [
        text.into(),
        format!("\u{feff}{text}\n").replace('\n', "\r\n").into(),
        text.replace('\n', "\r").into(),
        text.chars().map(|c| c as u8).collect(),
        utf16(&format!("\u{feff}{text}")),
    ] {
        scratch.write("p.lasm", content);
        assert_eq!(scratch.run("run p.lasm"), "7\n");
    }
}

#[test]
fn tables_bind_by_column_or_whole() {
    let scratch = Scratch::new();
    scratch.write("t.csv", "Stock\n\nsum;Unit Price;X;Y;E;axis\nnails;1,5;1;10;3;a\nbolts;2;2;20;4;b\n");
    assert_eq!(scratch.run("eval 'sum(unit_price * x, axis=0) + 0 * np.e' t.csv"), "5.5\n");
    scratch.fails("eval 'x + y + e' t.csv", "`e` may be the constant or the column `E`; write np.e, or `E`");
    assert_eq!(scratch.run("eval 'x + y + e' t.csv e=1"), "[12 23]\n");
    assert_eq!(scratch.run("eval p 'p=t.csv:Unit Price'"), "[1.5 2. ]\n");
    assert_eq!(scratch.run(&format!("run {SAXPY} a=2 t.csv")), "[12. 24.]\n");
    scratch.fails("eval 'sum + 1' t.csv", "cannot read t.csv: line 4, column `sum`: `nails` is not a number");
    scratch.fails("eval stock t.csv", "line 1 has that name, but line 3 is taken for the header; set --header-line");
    assert_eq!(scratch.run("eval 'axis = sum(x, axis=0); y = y * axis' t.csv"), "axis = 3\ny = [30 60]\n");
    assert_eq!(scratch.run("eval y t.csv --first-line 5"), "[20]\n");
    scratch.fails("eval 'x' t.csv --header-line 2", "the header cannot be line 2");

    scratch.write("column.csv", "1\n2\n");
    assert_eq!(scratch.run(&format!("run {SAXPY} a=2 x=column.csv y=t.csv:Y -o column.csv")), "");
    assert_eq!(scratch.read("column.csv"), b"y\n12.0\n24.0\n");
    assert_eq!(scratch.run("eval m m=column.csv"), "[[12.]\n [24.]]\n");
}

#[test]
fn backticks_name_any_column() {
    let scratch = Scratch::new();
    scratch.write("t.csv", "Unit price,n; #,2020,None,a`b,pi\n1.5,2,10,3,4,x\n2.5,4,20,5,6,y\n");
    assert_eq!(scratch.run("eval '`Unit price` * `n; #` + `2020`' t.csv"), "[13. 30.]\n");
    assert_eq!(
        scratch.run("eval '`a sum` = `None`.sum(); `x``y` = `a``b` + `a sum`' t.csv"),
        "a sum = 8\nx`y = [12 14]\n"
    );
    assert_eq!(scratch.run("eval '`a b` * 2' 'a b=3'"), "6\n");
    for expression in ["`Unit price`", "`unit price`", "unit_price"] {
        for key in ["Unit price", "unit_price", "0"] {
            assert_eq!(scratch.run(&format!("eval '{expression}' 't.csv:{key}'")), "[1.5 2.5]\n");
        }
    }
    scratch.run("eval '`Unit price` + 1' t.csv --emit asm -o p.lasm");
    assert_eq!(scratch.run("run p.lasm t.csv"), "[2.5 3.5]\n");
    scratch.fails("eval '`Unit prize`' t.csv", "unknown name `Unit prize`; did you mean `Unit price`?");
    scratch.fails("eval '`e`' t.csv", "unknown name `e`");
    scratch.fails("eval '`Unit price + 1' t.csv", "never closed by a backtick");
    scratch.fails("eval '`` + 1'", "a name cannot be empty");
}

#[test]
fn blank_lines_in_one_column_are_settled_by_a_flag() {
    let scratch = Scratch::new();
    scratch.write("t.csv", "x\n1\n\n2\n");
    scratch.fails("eval x t.csv", "line 3 is blank, which may stand for missing values; set --blank-lines");
    assert_eq!(scratch.run("eval x t.csv --blank-lines missing"), "[ 1. nan  2.]\n");
    assert_eq!(scratch.run("eval x t.csv --blank-lines skip"), "[1 2]\n");
}

#[test]
fn pictures_and_sounds_go_in_and_out() {
    let scratch = Scratch::new();
    scratch.run("eval '255 - rgb[::-1]' numpy/rgb.png -o negative.png");
    assert_eq!(scratch.run("eval 'x[0, 0]' x=negative.png"), "[246 245 244]\n");
    scratch.run("eval 'x / 255' x=negative.png -o same.png --white 1");
    assert_eq!(scratch.read("same.png"), scratch.read("negative.png"));

    scratch.run("eval 'x.mean(1)' x=numpy/pcm_16.wav -o mono.wav");
    assert_eq!(scratch.run("eval 'a = mono; b = sample_rate' mono.wav"), "a = [-0.5     0.125   0.4375]\nb = 8000\n");
    scratch.run("eval x x=mono.wav -o fast.wav --sample-rate 16000");
    assert_eq!(scratch.run("eval r r=fast.wav:sample_rate"), "16000\n");
    scratch.run("eval 'x / sample_rate' x=mono.wav sample_rate=500 -o slow.wav");
    assert_eq!(scratch.run("eval r r=slow.wav:sample_rate"), "500\n");
    scratch.run("eval 'y = x; sample_rate = 100' x=mono.wav -o slow.wav --sample-rate 200");
    assert_eq!(scratch.run("eval r r=slow.wav:sample_rate"), "200\n");
    scratch.fails("eval 'x + y' x=mono.wav y=fast.wav -o mixed.wav", "sample rates of 8000 and 16000");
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

/// Scripts read these keys, so none may go. New ones may come.
#[test]
fn the_report_keeps_its_keys() {
    let scratch = Scratch::new();
    scratch.write("p.lasm", ".program p\n.out y i8[4]\nLOOP.PAR i, 4\n.local t i8[]\nIF true\nSTG y[0], 1\nEND\nEND");
    let report: Value = serde_json::from_str(&scratch.run("check p.lasm --json")).unwrap();
    let statements = &report["statements"];
    for (object, keys) in [
        (&report, "version program engine signature statements"),
        (&report["signature"][0], "name role dtype shape default cleared text"),
        (
            &statements[0],
            "line text depth notes kind parallel threaded lanes masked launch_test vector_bits collapsed_into shared conflict",
        ),
        (&statements[0]["conflict"], "write other"),
        (&statements[1], "cleared"),
        (&statements[2], "masked"),
        (&statements[3], "buffer pattern range"),
    ] {
        keys.split(' ').for_each(|key| assert!(object.get(key).is_some(), "{key} in {object}"));
    }
}
