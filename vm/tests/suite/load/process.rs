//! Memory, mappings and threads, each watched in a process that runs nothing else.

use crate::configs::engines;
use lanevm::{Engine, ErrorKind, Program, Vm};
use std::fs;
use std::process::Command;

const CHILD: &str = "LANEVM_TEST_CHILD";

/// Runs the present test again in a process of its own, and there `test`.
pub(super) fn alone(test: impl FnOnce()) {
    if std::env::var_os(CHILD).is_some() {
        return test();
    }
    let name = std::thread::current().name().unwrap().to_owned();
    let mut command = Command::new(std::env::current_exe().unwrap());
    let output = command.args(["--exact", &name, "--include-ignored", "--nocapture"]).env(CHILD, "1").output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    println!("{printed}");
    assert!(output.status.success() && printed.contains("1 passed"), "{}", output.status);
}

/// Compiles a kernel that no other number gives, and checks a launch of it.
fn use_kernel(vm: &Vm, number: i32) -> Engine {
    let (mut x, twice) = ([1; 19], [2; 19]);
    let kernel = if number % 2 == 0 {
        let text =
            format!(".program p\n.in t i32[n]\n.inout x i32[n]\nLOOP.PAR i, n\nRED.ADD x[i], {}\nEND", 2 * number - 1);
        vm.load(&Program::parse(&text).unwrap())
    } else {
        vm.compile_expression(&format!("t * {number}"), (("t", &twice),))
    };
    kernel.as_ref().unwrap().run((&twice, &mut x)).unwrap();
    assert_eq!(x, [2 * number; 19]);
    kernel.unwrap().engine()
}

/// The resident kilobytes that are no file's, and the number of mappings.
pub(super) fn footprint() -> [usize; 2] {
    let maps = fs::read_to_string("/proc/self/smaps").unwrap();
    let sizes = maps
        .lines()
        .filter_map(|line| line.strip_prefix("Anonymous:")?.trim_end_matches("kB").trim().parse::<usize>().ok());
    [sizes.clone().sum(), sizes.count()]
}

fn check_flat(count: i32) {
    /// Enough kernels to fill the cache several times.
    const WARM: i32 = 200;
    for (name, builder) in engines().into_iter().filter(|(name, _)| ["interpreter", "cranelift", "wide"].contains(name))
    {
        let vm = builder.cache_capacity(32).build().unwrap();
        (0..WARM).for_each(|number| _ = use_kernel(&vm, number));
        let before = footprint();
        (WARM..WARM + count).for_each(|number| _ = use_kernel(&vm, number));
        let after = footprint();
        println!("{name}: kilobytes and mappings {before:?}, and after {count} kernels {after:?}");
        assert!(after[0] < before[0] + 512 && after[1] < before[1] + 40);
    }
}

#[test]
fn six_hundred_kernels_leave_memory_and_mappings_flat() {
    alone(|| check_flat(600));
}

#[test]
#[ignore = "takes minutes"]
fn fifty_thousand_kernels_leave_memory_and_mappings_flat() {
    alone(|| check_flat(50_000));
}

#[test]
fn one_thread_starts_no_other() {
    alone(|| {
        let x = vec![1.0_f32; 1 << 21];
        let many_nests: Vec<String> = (1..20).map(|step| format!("cumsum(x[::{step}]).sum()")).collect();
        filter(&[libc::SYS_clone, libc::SYS_clone3], 0, libc::SECCOMP_RET_KILL_PROCESS);
        for (_, builder) in engines() {
            let total = builder.threads(1).build().unwrap().eval(&many_nests.join(" + "), (("x", &x),)).unwrap();
            assert!(total["out"].as_slice::<f32>().unwrap()[0] > 2e12);
        }
    });
}

#[test]
fn no_page_is_ever_writable_and_executable() {
    alone(|| {
        filter(&MAPPING, libc::PROT_WRITE | libc::PROT_EXEC, libc::SECCOMP_RET_KILL_PROCESS);
        for (name, builder) in engines() {
            let vm = builder.build().unwrap();
            assert_eq!(use_kernel(&vm, 2) == Engine::Interpreter, name == "interpreter");
            assert!(!fs::read_to_string("/proc/self/maps").unwrap().contains(" rwx"));
        }
    });
}

#[test]
fn without_executable_memory_auto_interprets() {
    alone(|| {
        filter(&MAPPING, libc::PROT_EXEC, libc::SECCOMP_RET_ERRNO | libc::EACCES as u32);
        assert_eq!([2, 3].map(|number| use_kernel(&Vm::new(), number)), [Engine::Interpreter; 2]);
        let named =
            Vm::builder().engine(Engine::Cranelift).build().and_then(|vm| vm.eval("arange(9)", ())).unwrap_err();
        assert_eq!(named.kind(), ErrorKind::Unsupported);
        assert_eq!(named.to_string().contains("the system refuses executable memory"), cfg!(feature = "jit"));
    });
}

const MAPPING: [libc::c_long; 2] = [libc::SYS_mmap, libc::SYS_mprotect];

/// From now on, gives `verdict` on either of `calls` from this thread or a new one, if its third argument has all `bits`.
fn filter(calls: &[libc::c_long; 2], bits: i32, verdict: u32) {
    use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W, seccomp_data, sock_filter};
    let step = |code: u32, k: u32, [jt, jf]: [u8; 2]| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset: usize| step(BPF_LD | BPF_W | BPF_ABS, offset as u32, [0, 0]);
    let mut steps = [
        load(std::mem::offset_of!(seccomp_data, nr)),
        step(BPF_JMP | BPF_JEQ, calls[0] as u32, [1, 0]),
        step(BPF_JMP | BPF_JEQ, calls[1] as u32, [0, 4]),
        load(std::mem::offset_of!(seccomp_data, args) + 2 * size_of::<u64>()),
        step(BPF_ALU | BPF_AND, bits as u32, [0, 0]),
        step(BPF_JMP | BPF_JEQ, bits as u32, [0, 1]),
        step(BPF_RET, verdict, [0, 0]),
        step(BPF_RET, libc::SECCOMP_RET_ALLOW, [0, 0]),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: the kernel copies the program, which is whole, and the process exists only for this test.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_u64, 0_u64, 0_u64, 0_u64), 0);
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, u64::from(libc::SECCOMP_MODE_FILTER), &raw const program), 0);
    }
}
