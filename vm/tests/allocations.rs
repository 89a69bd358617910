//! A warm launch allocates nothing. The count covers every thread, so this binary holds one test.

#[allow(dead_code, reason = "the suite uses the rest")]
#[path = "suite/configs.rs"]
mod configs;

use lanevm::nn::*;
use lanevm::train::{Adam, Trainer};
use lanevm::{Arg, CancelToken, DType, Kernel, Program, Tensor, Vm, dims};
use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

struct Counting;

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator; the provided methods call these two.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, SeqCst);
        // SAFETY: the caller's promise is passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise is passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// The allocations of ten launches, after one to warm up. A thread that has just started may allocate at any moment, so
/// this is the least of a few rounds.
fn allocations(mut launch: impl FnMut()) -> usize {
    launch();
    let mut least = usize::MAX;
    for _ in 0..5 {
        let before = ALLOCATIONS.load(SeqCst);
        (0..10).for_each(|_| launch());
        least = least.min(ALLOCATIONS.load(SeqCst) - before);
        if least == 0 {
            break;
        }
    }
    least
}

/// Locals at each level, reductions, a masked loop, a checked subscript, a slow path and a `TRIM`.
const BUSY: &str = "
    .program busy
    .param shift i64 = 0
    .in  x     f32[n]
    .out y     f32[n]
    .out total f32[]
    .local copy f32[n]
    LOOP.PAR i, n
      LDG v, x[i]
      SIN v, v
      STG copy[i], v
    END
    MOV.f32 sum, 0
    MOV.i64 count, 0
    LOOP.PAR i, n
      .local own f32[3]
      REM last, i, 3
      LOOP j, last+1
        LDG v, copy[i]
        RED.ADD own[j], v
      END
      LDG v, own[last]
      RED.ADD sum, v
      RED.ADD count, 1
      STG y[i], v
    END
    LOOP.PAR i, n-shift
      LDG v, y[i]
      STG y[i+shift], v
    END
    STG total[], sum
    TRIM y, count";

fn twelve_arguments() -> String {
    let inputs: String = (0..11).map(|k| format!(".in x{k} f32[n]\n")).collect();
    let terms: String = (0..11).map(|k| format!("LDG v, x{k}[i]\nADD sum, sum, v\n")).collect();
    format!(".program twelve\n{inputs}.out y f32[n]\nLOOP.PAR i, n\nMOV.f32 sum, 0\n{terms}STG y[i], sum\nEND")
}

/// Finding an expression's kernel allocates nothing either, even past an argument that it ignores.
fn expressions_allocate_nothing() {
    let (vm, x, mut out) = (Vm::new(), [1.0_f32; 9], [0.0_f32; 8]);
    let count =
        allocations(|| drop(vm.eval("a * x[1:]", (("a", 2.0), ("x", &x), ("other", &x), ("out", &mut out))).unwrap()));
    assert_eq!((count, out), (0, [2.0; 8]));
}

/// A convolution, a transformer block with a cache, dropout and a recurrent layer, in a row.
fn forward_passes_allocate_nothing() -> lanevm::Result<()> {
    let (weights, mut cache) = (Weights::seeded(0), KvCache::new("past", 64));
    let image = Tensor::input("x", DType::F32, dims![3, "rows", 8]);
    let x = Conv2d::builder(3, 32, 3).padding(1).build(&weights)?.forward(&image).reshape([32, -1]).transpose(..);
    let x = TransformerBlock::builder(32, 4).build(&weights)?.forward_cached(&x, &Mask::causal(), &mut cache);
    let (_, y) = Gru::builder(32, 16).build(&weights)?.forward(&Dropout::new(&weights, 0.1)?.forward(&x), None);
    for config in configs::one_for_each_engine() {
        let kernel = config.vm.compile(&[&[y.named("y")], cache.updates()].concat())?;
        let (x, mut y, mut buffers) = ([0.5_f32; 3 * 6 * 8], [0.0_f32; 16], cache.buffers(1)?);
        let [(keys, key_array), (values, value_array)] = &mut buffers[..] else { panic!("one layer has two buffers") };
        let count = allocations(|| {
            let (keys, values) = (Arg::named(keys, &mut *key_array), Arg::named(values, &mut *value_array));
            kernel.run((("x", Arg::shaped(&x, [3, 6, 8])), ("past", 5_i64), keys, values, ("y", &mut y))).unwrap();
        });
        assert_eq!(count, 0, "{}", config.name);
        assert!(y.iter().all(|value| value.abs() > 0.0));
    }
    Ok(())
}

fn steps_of_training_allocate_nothing() -> lanevm::Result<()> {
    for config in configs::one_for_each_engine() {
        let (weights, x) = (Weights::seeded(0).trainable()?, Tensor::input("x", DType::F32, dims!["batch", 2, 4, 4]));
        let x =
            BatchNorm::new(&weights.scope("norm"), 8)?.forward(&Conv2d::builder(2, 8, 3).build(&weights)?.forward(&x));
        let logits = Dropout::new(&weights, 0.1)?.forward(&x).mean([2, 3]);
        let loss = cross_entropy(&logits, &Tensor::input("labels", DType::I64, ["batch"]), Reduction::Mean);
        let mut trainer =
            Trainer::builder(Adam::default()).clip_norm(1.0).result(&logits).build(&config.vm, &weights, &loss)?;
        let (pixels, mut logits): ([f32; 64], _) = (std::array::from_fn(|at| at as f32), [0.0_f32; 16]);
        let count = allocations(|| {
            trainer.set_learning_rate(trainer.learning_rate() * 0.9).unwrap();
            assert!(trainer.step((Arg::shaped(&pixels, [2, 2, 4, 4]), &[1_i64, 5], &mut logits)).unwrap() > 0.0);
        });
        assert_eq!(count, 0, "{}", config.name);
    }
    Ok(())
}

fn launches_with_a_large_workspace_allocate_nothing() -> lanevm::Result<()> {
    let program = Program::parse(".program p\n.param n i64\n.out y u8[]\n.local t u8[n]\nLDG v, t[n-1]\nSTG y[], v")?;
    for threads in [1, 2] {
        let kernel = Vm::builder().threads(threads).build()?.load(&program)?;
        let launch = |bytes: i64| drop(kernel.run((bytes, &mut [1_u8])).unwrap());
        assert_eq!(allocations(|| launch(40 << 20)), 0);
        assert_eq!(allocations(|| [40 << 20, 100].into_iter().for_each(launch)), 0);
        let before = ALLOCATIONS.load(SeqCst);
        (0..1000).for_each(|_| launch(100));
        // On one thread, these launches are fit for real time, and the large one has to stay so.
        if threads == 1 {
            launch(40 << 20);
        }
        assert_eq!(ALLOCATIONS.load(SeqCst), before);
    }
    Ok(())
}

#[test]
fn a_warm_launch_allocates_nothing() {
    assert_eq!(allocations(|| drop(std::hint::black_box(Box::new(0)))), 10, "the allocator counts");
    let [saxpy, softmax] =
        [include_str!("../examples/programs/saxpy.lasm"), include_str!("../examples/programs/softmax.lasm")];
    let histogram = include_str!("../examples/programs/histogram.lasm");
    let programs = [saxpy, softmax, histogram, BUSY, &twelve_arguments()].map(|text| Program::parse(text).unwrap());
    let (with_timeout, without) = (configs::configs(), configs::configs_with(|builder| builder));
    for (config, n) in with_timeout.iter().chain(&without).flat_map(|config| [(config, 96), (config, 96_000)]) {
        let [saxpy, softmax, histogram, busy, twelve]: [Kernel; 5] =
            programs.each_ref().map(|p| config.vm.load(p).unwrap());
        let cancellable = saxpy.with_cancel(&CancelToken::new());
        let (mut x, mut y, mut total) = (vec![0.5_f32; n], vec![0.0_f32; n], [0.0_f32]);
        x[7] = 1e30;
        let (x, shape) = (&x, [n / 32, 32]);
        let counts = [
            ("positional", allocations(|| drop(saxpy.run((2.0_f32, x, &mut y)).unwrap()))),
            ("named", allocations(|| drop(saxpy.run((("y", &mut y), ("a", 2.0_f32), ("x", x))).unwrap()))),
            ("cancellable", allocations(|| drop(cancellable.run((2.0_f32, x, &mut y)).unwrap()))),
            ("shaped", allocations(|| drop(softmax.run((Arg::shaped(x, shape), &mut y)).unwrap()))),
            ("one row", allocations(|| drop(softmax.run((Arg::shaped(x, [1, n]), &mut y)).unwrap()))),
            ("copies", allocations(|| drop(histogram.run((("x", x), ("counts", &mut [0_i64; 16]))).unwrap()))),
            ("busy", allocations(|| drop(busy.run((0, x, &mut y, &mut total)).unwrap()))),
            ("checked", allocations(|| drop(busy.run((1, x, &mut y, &mut total)).unwrap()))),
            ("twelve", allocations(|| drop(twelve.run((x, x, x, x, x, x, x, x, x, x, x, &mut y)).unwrap()))),
            ("cache hit", allocations(|| drop(config.vm.load(&programs[0]).unwrap()))),
        ];
        assert_eq!(counts, counts.map(|(name, _)| (name, 0)), "{}, {n} elements", config.name);
        assert_eq!(y[0], 5.5);
    }
    expressions_allocate_nothing();
    forward_passes_allocate_nothing().unwrap();
    steps_of_training_allocate_nothing().unwrap();
    launches_with_a_large_workspace_allocate_nothing().unwrap();
}
