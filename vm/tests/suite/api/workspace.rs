//! No launch sees what another has left in, or is doing to, a workspace.

use crate::configs::configs;
use lanevm::{ErrorKind, Kernel};

/// Adds `mark` to a shared and a private local, and sums what they then hold. It fails if `mark` is negative.
const MARK: &str = "
    .program mark
    .param mark i64
    .param n    i64
    .out total  i64[]
    .local shared i64[n]
    MOV.i64 sum, 0
    LOOP.PAR i, n
      .local own i64[5]
      REM slot, i, 5
      RED.ADD own[slot], mark
      RED.ADD shared[i], mark
      LOOP j, 5
        LDG v, own[j]
        RED.ADD sum, v
      END
    END
    SET.GE fine, mark, 0
    ASSERT fine, \"negative\"
    LOOP.PAR i, n
      LDG v, shared[n-1-i]
      RED.ADD sum, v
    END
    STG total[], sum";

fn assert_marks(kernel: &Kernel, mark: i64, n: i64) {
    let total = kernel.run((mark, n)).map(|outputs| outputs["total"].as_slice::<i64>().unwrap()[0]);
    let wanted = if mark < 0 { Err(ErrorKind::Assertion) } else { Ok(2 * mark * n) };
    assert_eq!(total.map_err(|error| error.kind()), wanted, "{kernel:?}, mark {mark}, {n} elements");
}

#[test]
fn a_dirty_workspace_changes_nothing() {
    let soil = ".program soil\n.local t u8[2000000]\nLOOP.PAR i, 2000000\nSTG t[i], 255\nEND";
    for config in configs() {
        let kernel = config.load(MARK);
        for (mark, n) in [(3, 40_001), (-1, 40_001), (5, 7), (0, 1000), (1, 60_000)] {
            assert_marks(&kernel, mark, n);
            assert_marks(&kernel, 2, n);
            config.load(soil).run(()).unwrap();
        }
    }
}

#[test]
fn one_kernel_runs_on_many_threads_at_once() {
    for config in configs() {
        let kernel = &config.load(MARK);
        std::thread::scope(|scope| {
            for mark in -1..5 {
                let lengths = [30_000, 1, 500, 17].into_iter().cycle().skip(mark as usize % 4).take(16);
                scope.spawn(move || lengths.for_each(|n| assert_marks(kernel, mark, n)));
            }
        });
    }
}
