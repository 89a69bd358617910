//! Selecting, checking and measuring benchmarks.

use crate::{Folder, assert_contains};

#[test]
fn every_benchmark_gives_the_right_result() {
    let folder = Folder::new();
    let count = folder.succeed("--list").lines().count();
    assert_eq!(folder.succeed("--check"), format!("{count} benchmarks checked, 0 failures\n"));
}

#[test]
fn the_rust_peers_agree_on_one_thread_and_on_several() {
    let filter = "core/.*/(256|64K|256x256|256K.*|64Kx16|2048|1080x1920|2048x2048)$|reductions/(row|column)|histogram";
    let printed = Folder::new().succeed(&format!("--check --peers=rust,gemm --threads 3 --filter {filter}"));
    assert!(printed.starts_with("rust loop\ngemm crate\n") && printed.ends_with(" 0 failures\n"), "{printed}");
}

#[test]
fn each_c_compiler_that_is_installed_agrees_on_every_twin() {
    let printed = Folder::new().succeed("--check --peers=gcc,clang --filter loops/[^/]*/written");
    assert!(printed.ends_with(" 0 failures\n"), "{printed}");
}

#[test]
fn a_kernel_that_works_in_place_is_timed_beside_c() {
    let folder = Folder::new();
    folder.succeed("--filter loops/particles/plain --time 2 --peers=gcc,clang --json out.json");
    let run = folder.json("out.json");
    let one = &run["suites"][0]["benchmarks"][0];
    assert_eq!((&one["threads"], &one["peer_errors"]), (&1.into(), &serde_json::json!({})));
    for compiler in ["gcc", "clang"] {
        assert_ne!(one["peers"].get(compiler).is_some(), run["absent_peers"].get(compiler).is_some(), "{compiler}");
    }
}

#[test]
fn filters_and_categories_select() {
    let folder = Folder::new();
    let matmuls = "core/samples/matmul/256x256\ncore/samples/matmul/1024x1024\ncore/samples/matmul_packed/1024x1024\n";
    assert_eq!(folder.succeed("--list --category core --filter s/matmul"), matmuls);
    assert_eq!(folder.succeed("--list samples/matmul"), matmuls);
    assert_eq!(
        folder.succeed("--list --filter cache/hit --filter sub/256$"),
        "core/elementwise/sub/256\nvm/cache/hit\n"
    );
}

#[test]
fn bad_requests_are_explained() {
    let folder = Folder::new();
    folder.refuse("--filter matmol", 1, "no benchmark matches `matmol`; --list prints their names");
    folder.refuse("--category vm --filter stencil", 1, "no benchmark in vm matches `stencil`");
    folder.refuse("--category cor", 1, "no benchmark is in the category `cor`; there are autograd, core, ");
    folder.refuse("--json missing/out.json", 1, "cannot write missing/out.json: its folder does not exist");
    folder.refuse("--html .", 1, "cannot write .: it is a folder");
    folder.refuse("--filter add(", 2, "invalid value 'add(' for '--filter <PATTERN>'");
    folder.refuse("--time 0", 2, "invalid value '0' for '--time <MS>'");
    folder.refuse("--threads 0", 2, "invalid value '0' for '--threads <N>'");
    folder.refuse("--threshold -1", 2, "write a share, such as 0.05 for 5%");
    folder.refuse("--peers=nunpy", 2, "a similar value exists: 'numpy'");
}

#[test]
fn a_measurement_has_consistent_figures_and_shows_absent_peers() {
    let folder = Folder::new();
    let printed =
        folder.succeed("--filter elementwise/add/1024 --time 2 --no-warmup --threads 1 --peers --json out.json");
    assert_contains(&printed, "numpy is absent: cannot make a virtual environment: cannot run ./no-python");
    assert_contains(&printed, "absent  absent");

    let run = folder.json("out.json");
    let (suite, one) = (&run["suites"][0], &run["suites"][0]["benchmarks"][0]);
    assert_eq!([&suite["category"], &suite["name"], &one["name"]], ["core", "elementwise", "add/1024"]);
    let number = |key: &str| one[key].as_f64().unwrap();
    let mut samples: Vec<f64> = one["samples_ns"].as_array().unwrap().iter().map(|x| x.as_f64().unwrap()).collect();
    samples.sort_by(f64::total_cmp);
    assert!((samples[(samples.len() - 1) / 2]..=samples[samples.len() / 2]).contains(&number("median_ns")));
    assert_eq!(number("ops_per_sec"), 1e9 / number("median_ns"));
    assert_eq!(number("gb_per_sec"), 3.0 * 4096.0 / number("median_ns"));
    assert_eq!(number("allocated_bytes_per_op"), 0.0);
    assert_eq!(Vec::from_iter(one["peers"].as_object().unwrap().keys()), ["rust"]);
    let absent = run["absent_peers"].as_object().unwrap().keys();
    assert_eq!(absent.filter(|name| !["gcc", "clang"].contains(&name.as_str())).count(), 7);
}

#[test]
fn allocations_are_counted() {
    let folder = Folder::new();
    folder.succeed("--filter buffers/allocate/64KB --time 1 --json out.json");
    let bytes = folder.json("out.json")["suites"][0]["benchmarks"][0]["allocated_bytes_per_op"].as_f64().unwrap();
    assert!((65536.0..66000.0).contains(&bytes), "{bytes}");
}
