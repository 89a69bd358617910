//! The cache on disk. Each new VM stands for a later process.

use super::SAXPY;
use crate::case::Outputs;
use crate::configs::engines;
use crate::files::{Run, runs};
use lanevm::{Array, DType, Engine, ErrorKind, Program, Stage, Tensor, Vm, VmBuilder};
use std::fs::{self, File, FileTimes, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use tempfile::TempDir;

/// The counts of a VM's hits, misses and writes.
const HIT: [u64; 3] = [1, 0, 0];
const WRITTEN: [u64; 3] = [0, 1, 1];
const UNWRITTEN: [u64; 3] = [0, 1, 0];

/// A cache folder that does not exist at first.
struct Folder(TempDir);

impl Folder {
    fn new() -> Folder {
        Folder(tempfile::tempdir().unwrap())
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("new/cache")
    }

    fn settings(&self) -> VmBuilder {
        Vm::builder().cache_dir(self.path())
    }

    fn files(&self) -> Vec<PathBuf> {
        fs::read_dir(self.path()).unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    /// Compiles a program that is new to the folder, and gives its entry.
    fn add(&self, factor: i32) -> PathBuf {
        let before = if self.path().exists() { self.files() } else { Vec::new() };
        assert_eq!(scale(self.settings(), factor), WRITTEN);
        self.files().into_iter().find(|path| !before.contains(path)).unwrap()
    }
}

fn counts(vm: &Vm) -> [u64; 3] {
    let stats = vm.cache_stats();
    [stats.disk_hits, stats.disk_misses, stats.disk_writes]
}

/// Runs a small program in a new VM, checks its result, and gives the VM's counts.
#[track_caller]
fn scale(settings: VmBuilder, factor: i32) -> [u64; 3] {
    let (vm, mut x) = (settings.build().unwrap(), [1; 37]);
    let text = format!(".program scale\n.inout x i32[n]\nLOOP.PAR i, n\nRED.MUL x[i], {factor}\nEND");
    vm.load(&Program::parse(&text).unwrap()).unwrap().run((&mut x,)).unwrap();
    assert_eq!(x, [factor; 37]);
    counts(&vm)
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

fn native_engines() -> impl Iterator<Item = (&'static str, VmBuilder)> {
    engines().into_iter().filter(|engine| engine.0 != "interpreter")
}

#[test]
fn stored_code_gives_the_same_results_errors_and_reports() {
    let runs = runs();
    for (name, settings) in native_engines().filter(|engine| ["cranelift", "wide"].contains(&engine.0)) {
        let folder = Folder::new();
        let [cold, warm] = [(); 2].map(|()| settings.clone().cache_dir(folder.path()).build().unwrap());
        for Run { case, .. } in &runs {
            let (program, verdict) = (Program::parse(&case.text).unwrap(), case.verdict());
            let [first, second] = [&cold, &warm].map(|vm| {
                assert_eq!(case.compare(&program, vm, Outputs::Supplied, &verdict), Ok(()), "{}, {name}", case.name);
                let kernel = vm.load(&program).unwrap();
                (kernel.report().to_string(), kernel.listing(Stage::Scheduled).ok())
            });
            assert_eq!(first, second, "{}, {name}", case.name);
        }
        let [hits, _, writes] = counts(&cold);
        assert!(writes > cold.cache_stats().misses, "some launch needs a second plan");
        assert_eq!(counts(&warm), [hits + writes, 0, 0], "{name}");
    }
}

#[test]
fn each_engine_has_entries_of_its_own_and_the_same_profile_from_them() {
    let (folder, x) = (Folder::new(), vec![1.0_f32; super::THREADED]);
    for (name, settings) in native_engines() {
        let [cold, warm] = [WRITTEN, HIT].map(|wanted| {
            let vm = settings.clone().cache_dir(folder.path()).build().unwrap();
            let kernel = vm.compile_expression("exp(x - x.max()) / x.sum()", (("x", &x),)).unwrap();
            let (outputs, timings) = kernel.profile((("x", &x),)).unwrap();
            assert_eq!(counts(&vm), wanted, "{name}");
            (outputs["out"].as_bytes().to_vec(), Vec::from_iter(timings.iter().map(|timing| timing.line())))
        });
        assert!(cold == warm && cold.1.len() > 1, "{name}");
    }
    assert_eq!(scale(folder.settings().engine(Engine::Interpreter), 2), [0; 3]);
    assert_eq!(scale(folder.settings().cache_dir(""), 2), [0; 3]);
}

#[test]
fn programs_share_an_entry_if_only_their_weights_differ() {
    let folder = Folder::new();
    let element = |dtype, length: usize, value: u8| {
        let table = Array::from(Vec::from_iter((0..length).map(|at| if at == 1 { value } else { 0 })));
        let found = Tensor::from(&table.cast(dtype).unwrap()).take(Tensor::input("at", DType::I64, ["n"]), 0);
        let vm = folder.settings().build().unwrap();
        let out = vm.compile(&[found]).unwrap().run((&[1_i64],)).unwrap().into_single().unwrap();
        assert_eq!(out.cast(DType::U8).unwrap().as_bytes(), [value]);
        counts(&vm)
    };
    for (dtype, length) in [(DType::F32, 100), (DType::I8, 500_000)] {
        assert_eq!([element(dtype, length, 5), element(dtype, length, 6)], [WRITTEN, HIT]);
    }
    assert!(folder.files().iter().all(|path| path.metadata().unwrap().len() < 50_000));

    // These elements become literals of the code.
    for value in [5, 6] {
        let text = format!(".program p\n.const t i64[2] = [0, {value}]\n.out y i64[]\nLDG v, t[1]\nSTG y[], v");
        let outputs = folder.settings().build().unwrap().load(&Program::parse(&text).unwrap()).unwrap().run(());
        assert_eq!(outputs.unwrap()["y"].as_slice::<i64>().unwrap(), [value]);
    }
}

#[test]
fn a_plan_for_given_sizes_is_found_whatever_the_seed_and_the_floats() {
    let text = ".program p\n.param seed u64 = random\n.param a f32\n.inout x f32[n, k]
        LOOP.PAR i, n\nLOOP.PAR j, k\nRED.ADD x[i, j], a\nEND\nEND";
    let (folder, program) = (Folder::new(), Program::parse(text).unwrap());
    let launch = |a: f32, k: usize| {
        let (vm, mut x) = (folder.settings().build().unwrap(), Array::zeros(DType::F32, [1 << 18, k]).unwrap());
        vm.load(&program).unwrap().run((("a", a), ("x", &mut x))).unwrap();
        assert!(x.as_slice::<f32>().unwrap().iter().all(|&sum| sum == a));
        counts(&vm)
    };
    assert_eq!([launch(1.0, 3), launch(2.0, 3), launch(2.0, 2)], [[0, 2, 2], [2, 0, 0], [1, 1, 1]]);
}

#[test]
fn a_damaged_cut_or_foreign_entry_is_replaced() {
    let folder = Folder::new();
    let (entry, other) = (folder.add(2), folder.add(3));
    let (sound, copy) = (fs::read(&entry).unwrap(), folder.0.path().join("copy"));
    let is_replaced = |what: &str| {
        assert_eq!([scale(folder.settings(), 2), scale(folder.settings(), 2)], [WRITTEN, HIT], "{what}");
        assert!(entry.symlink_metadata().unwrap().is_file() && folder.files().len() == 2, "{what}");
    };
    for position in [0, 8, 15, 16, 47, 48, sound.len() / 2, sound.len() - 1] {
        let mut damaged = sound.clone();
        damaged[position] ^= 0x40;
        fs::write(&entry, damaged).unwrap();
        is_replaced(&format!("byte {position} is changed"));
        fs::write(&entry, &sound[..position]).unwrap();
        is_replaced(&format!("it is cut at {position}"));
    }
    fs::write(&entry, [&sound[..], &[0]].concat()).unwrap();
    is_replaced("it is too long");
    fs::copy(&other, &entry).unwrap();
    is_replaced("it is another program's");
    set_mode(&entry, 0o606);
    is_replaced("others can write it");
    if entry.metadata().unwrap().uid() == 0 && chown(&entry, Some(12345), None).is_ok() {
        is_replaced("another user owns it");
    }
    fs::rename(&entry, &copy).and_then(|()| symlink(&copy, &entry)).unwrap();
    is_replaced("it is a link");
    fs::remove_file(&entry).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(&entry).status().unwrap().success());
    is_replaced("it is a FIFO");

    fs::remove_file(&entry).and_then(|()| fs::create_dir(&entry)).unwrap();
    assert_eq!((scale(folder.settings(), 2), folder.files().len()), (UNWRITTEN, 2));
}

#[test]
fn the_least_recently_used_entries_go_and_no_file_of_others() {
    let folder = Folder::new();
    let entries = [2, 3, 4].map(|factor| folder.add(factor));
    let [stale, recent] = ["0", "1"].map(|digit| folder.path().join(digit.repeat(64) + ".lanevm-part"));
    let others = ["notes.txt", "mine.lanevm-code", &"2".repeat(64)].map(|name| folder.path().join(name));
    others.iter().chain([&stale, &recent]).for_each(|path| fs::write(path, vec![0; 200_000]).unwrap());
    for (path, hours) in others.iter().chain([&stale]).chain(&entries).zip((1..10).rev()) {
        let time = SystemTime::now() - Duration::from_secs(3600 * hours);
        File::open(path).unwrap().set_times(FileTimes::new().set_accessed(time).set_modified(time)).unwrap();
    }

    // Each of these small entries counts for 32 KB, so three fit.
    let bounded = || folder.settings().cache_dir_bytes(128 << 10);
    assert_eq!([scale(bounded(), 2), scale(bounded(), 5)], [HIT, WRITTEN]);
    assert_eq!(entries.map(|path| path.exists()), [true, false, true]);
    assert!(!stale.exists() && recent.exists() && others.iter().all(|path| path.exists()));
    (6..20).for_each(|factor| assert_eq!(scale(bounded(), factor), WRITTEN));
    assert_eq!(folder.files().len(), 3 + others.len() + 1);

    let only_read = || folder.settings().cache_dir_bytes(0);
    assert_eq!([scale(only_read(), 2), scale(only_read(), 19)], [UNWRITTEN, HIT]);
}

#[test]
fn the_folder_is_made_private_and_refused_if_others_can_write_it() {
    let folder = Folder::new();
    let entry = folder.add(2);
    let mode = |path: &Path| path.metadata().unwrap().mode() & 0o777;
    assert_eq!([mode(folder.path().parent().unwrap()), mode(&folder.path()), mode(&entry)], [0o700, 0o700, 0o600]);

    let link = folder.0.path().join("link");
    symlink(folder.path(), &link).unwrap();
    assert_eq!(scale(Vm::builder().cache_dir(&link), 2), HIT);
    let earlier = folder.settings().build().unwrap();
    let is_refused = |cause: &str| {
        for path in [&folder.path(), &link] {
            let error = Vm::builder().cache_dir(path).build().unwrap_err();
            let start = format!("the cache folder {} is refused: {cause}", path.display());
            assert!(error.kind() == ErrorKind::File && error.to_string().starts_with(&start), "{error}");
        }
    };
    for mode in [0o770, 0o702, 0o1777] {
        set_mode(&folder.path(), mode);
        is_refused(&format!("others can write to it (mode {mode:o})"));
    }
    earlier.load(&Program::parse(SAXPY).unwrap()).unwrap();
    assert_eq!(counts(&earlier), UNWRITTEN);

    set_mode(&folder.path(), 0o755);
    assert_eq!(scale(folder.settings(), 2), HIT);
    if entry.metadata().unwrap().uid() == 0 && chown(folder.path(), Some(12345), None).is_ok() {
        is_refused("another user (12345) owns it");
    }
}

#[test]
fn a_folder_that_cannot_be_made_or_is_removed_costs_only_time() {
    let folder = Folder::new();
    let entry = folder.add(2);
    for path in [entry.clone(), entry.join("below"), "null\0".into()] {
        assert_eq!(scale(Vm::builder().cache_dir(path), 2), UNWRITTEN);
    }
    let vm = folder.settings().build().unwrap();
    fs::remove_dir_all(folder.path()).unwrap();
    vm.load(&Program::parse(SAXPY).unwrap()).unwrap();
    assert_eq!((counts(&vm), folder.files().len()), (WRITTEN, 1));
}
