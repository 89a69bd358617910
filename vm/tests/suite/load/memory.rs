//! What stays resident: weights, the cache and workspaces, each watched in a process that runs nothing else.

use super::process::{alone, footprint};
use crate::configs::engines;
use lanevm::{Array, DType, ErrorKind, Kernel, Limit, Limits, Program, Tensor, Vm};
use std::fs;
use std::path::Path;
use std::time::Duration;

const MB: usize = 1 << 20;

/// The bytes of a large workspace.
const LARGE: usize = 128 * MB;

fn resident() -> usize {
    footprint()[0] << 10
}

#[test]
fn weights_go_with_their_last_user() {
    alone(|| {
        let (vm, before) = (Vm::new(), resident());
        // Tables this small would lie in the allocator's heap, between things that stay.
        let model = |number: i32| {
            let table = |layer: i32| Tensor::from(&Array::from(vec![number + layer; MB / 16]));
            let at = Tensor::input("at", DType::I64, ["n"]);
            vm.compile(&[(1..32).fold(table(0).take(&at, 0), |sum, layer| sum + table(layer).take(&at, 0))]).unwrap()
        };
        let kernels: Vec<Kernel> = (0..8).map(|number| model(100 * number)).collect();
        let outputs: Vec<_> = kernels.iter().map(|kernel| kernel.run((&[5_i64],)).unwrap()).collect();
        assert!(resident() > before + 64 * MB);
        drop(kernels);
        assert!(resident() < before + 16 * MB, "{} MB stay", (resident() - before) / MB);
        assert_eq!(outputs[1]["out"].as_slice::<i32>().unwrap(), [3200 + 31 * 16]);
        assert_eq!(vm.cache_stats().entries, 0);
    });
}

#[test]
fn the_caches_bytes_are_about_what_it_holds() {
    alone(|| {
        let mut kept = Vec::new();
        for (name, builder) in engines() {
            let vm = builder.threads(1).build().unwrap();
            let load = |number: usize| {
                let steps: String = (0..200).map(|k| format!("LDG u, x[i]\nFMA v, v, u, {}\n", number + k)).collect();
                let text = format!(".program p\n.inout x f32[n]\nLOOP.PAR i, n\nMOV.f32 v, 1\n{steps}STG x[i], v\nEND");
                vm.load(&Program::parse(&text).unwrap()).unwrap();
            };
            load(0);
            let before = resident();
            (1..30).for_each(load);
            let (held, counted) = (resident() - before, vm.cache_stats().bytes);
            println!("{name}: {held} bytes are resident, and {counted} are counted");
            assert!(held < 2 * counted && counted < 3 * held);
            kept.push(vm);
        }
    });
}

/// It touches each page of a local of `n` bytes.
fn toucher(vm: &Vm) -> Kernel {
    let text = ".program p\n.param n i64\n.out y u8[]\n.local t u8[n]\nLDG v, t[n-1]\nADD v, v, 7\nSTG y[], v";
    vm.load(&Program::parse(text).unwrap()).unwrap()
}

fn touch(kernel: &Kernel, bytes: usize) {
    assert_eq!(kernel.run((bytes as i64,)).unwrap()["y"].as_bytes(), [7]);
}

fn touch_in_place(kernel: &Kernel, bytes: usize) {
    let mut y = [0_u8];
    kernel.run((bytes as i64, &mut y)).unwrap();
    assert_eq!(y, [7]);
}

fn holds_large() -> bool {
    resident() > LARGE
}

#[test]
fn a_large_workspace_goes_back_after_launches_that_need_less() {
    alone(|| {
        for ((name, builder), threads) in engines().into_iter().zip([1, 2].into_iter().cycle()) {
            let kernel = toucher(&builder.threads(threads).build().unwrap());
            for less in [100, LARGE / 3] {
                (0..2).for_each(|_| touch(&kernel, LARGE));
                assert!(holds_large(), "{name}");
                (0..32).for_each(|_| touch(&kernel, less));
                assert!(!holds_large(), "{name}");
            }
        }
    });
}

#[test]
fn a_large_workspace_goes_back_though_no_launch_follows() {
    alone(|| {
        for threads in [1, 2] {
            let kernel = toucher(&Vm::builder().threads(threads).build().unwrap());
            touch(&kernel, LARGE);
            let has_gone = |_| {
                std::thread::sleep(Duration::from_millis(100));
                !holds_large()
            };
            assert!((0..600).any(has_gone));
            touch(&kernel, LARGE);
        }
    });
}

#[test]
fn a_loop_of_one_large_launch_and_many_small_ones_comes_to_keep_its_workspace() {
    alone(|| {
        let kernel = toucher(&Vm::builder().threads(1).build().unwrap());
        let is_kept = |_| {
            touch(&kernel, LARGE);
            (0..100).for_each(|_| touch(&kernel, 100));
            holds_large()
        };
        assert!((0..20).any(is_kept));
    });
}

#[test]
fn of_real_time_launches_only_the_first_on_its_shapes_gives_memory_back() {
    alone(|| {
        let kernel = toucher(&Vm::builder().threads(1).build().unwrap());
        touch_in_place(&kernel, LARGE);
        assert!(holds_large());
        touch_in_place(&kernel, 100);
        assert!(!holds_large());
        touch_in_place(&kernel, LARGE);
        (0..1000).for_each(|_| touch_in_place(&kernel, 100));
        assert!(holds_large());
    });
}

#[test]
fn a_timeout_stops_the_clearing_of_a_large_local() {
    alone(|| {
        let clearing = ".local t u8[n]\nLDG v, t[n-1]\nRED.ADD y[], v";
        for body in [clearing.into(), format!("LOOP i, n\n{clearing}\nEND")] {
            let program = Program::parse(&format!(".program p\n.param n i64\n.out y u8[]\n{body}")).unwrap();
            for (name, builder) in engines() {
                let vm = builder.memory_limit(usize::MAX).timeout(Duration::from_millis(2)).build().unwrap();
                let error = vm.load(&program).unwrap().run((2048 * MB as i64, &mut [0_u8])).unwrap_err();
                assert_eq!(error.kind(), ErrorKind::Timeout, "{name}");
                assert!(resident() < 1536 * MB, "{name} has cleared {} MB", resident() / MB);
            }
        }
    });
}

#[test]
fn the_memory_limit_is_half_of_the_least_that_the_machine_and_the_control_groups_allow() {
    let number = |text: &str| text.trim().trim_end_matches(" kB").parse::<usize>().ok();
    let meminfo = fs::read_to_string("/proc/meminfo").unwrap();
    let mut least = meminfo.lines().find_map(|line| number(line.strip_prefix("MemTotal:")?)).unwrap() << 10;
    for line in fs::read_to_string("/proc/self/cgroup").unwrap_or_default().lines() {
        let (root, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("/sys/fs/cgroup", "memory.max", group),
            [_, "memory", group] => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        let quota = |group: &Path| number(&fs::read_to_string(format!("{root}{}/{file}", group.display())).ok()?);
        least = Path::new(group).ancestors().filter_map(quota).fold(least, usize::min);
    }
    assert_eq!(Limits::new().get(Limit::Memory), least / 2);
}
