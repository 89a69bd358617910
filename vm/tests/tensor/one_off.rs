//! `vm.add` and its kin.

use super::vms;
use lanevm::{Arg, Array, DType, ErrorKind, Result, Vm};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: every call is passed on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise is passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise is passed on.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn each_operation_equals_its_expression() {
    let (vm, a, b) = (Vm::new(), [0.25_f32, 3.0, 1.5], [2.0_f32, -0.5, 7.0]);
    let check = |source: &str, call: &dyn Fn(&mut [f32]) -> Result<()>| {
        let mut out = [0.0; 3];
        call(&mut out).unwrap();
        assert_eq!(vm.eval(source, (("a", &a), ("b", &b))).unwrap()["out"].as_slice::<f32>().unwrap(), out, "{source}");
    };
    macro_rules! check {
        ($($method:ident $source:literal)*) => { $(check($source, &|out| vm.$method(&a, &b, out));)* };
        ($operand:ident: $($method:ident)*) => {
            $(check(concat!(stringify!($method), "(", stringify!($operand), ")"), &|out| vm.$method(&$operand, out));)*
        };
    }
    check!(add "a + b" sub "a - b" mul "a * b" div "a / b" minimum "minimum(a, b)" maximum "maximum(a, b)" pow "a ** b");
    check!(a: sqrt rsqrt log);
    check!(b: abs exp sin cos tanh erf relu sigmoid gelu silu);
    check("-b", &|out| vm.neg(&b, out));
}

#[test]
fn every_way_of_broadcasting() {
    let full = [2, 5, 3];
    let masked = |mask: usize| (0..3).map(|axis| if (mask >> axis) & 1 == 1 { full[axis] } else { 1 }).collect();
    let shapes: Vec<Vec<usize>> = (0..8).map(masked).chain([vec![], vec![3], vec![5, 1], vec![0, 1, 1, 1]]).collect();
    let numbered = |shape: &[usize], step: i32| {
        Array::from_vec((0..shape.iter().product::<usize>() as i32).map(|n| n * step + 1).collect(), shape).unwrap()
    };
    let reference = &vms()[0];
    for vm in vms() {
        for (a, b) in shapes.iter().flat_map(|a| shapes.iter().map(move |b| (numbered(a, 100), numbered(b, 1)))) {
            let expected = reference.eval("a - b", (("a", &a), ("b", &b))).unwrap().into_single().unwrap();
            let mut out = Array::zeros(DType::I32, expected.shape()).unwrap();
            vm.sub(&a, &b, &mut out).unwrap();
            assert_eq!(out.as_bytes(), expected.as_bytes(), "{a:?} - {b:?}");
        }
    }
}

#[test]
fn types_promote_and_scalars_are_weak() {
    let (vm, mut floats, mut wide, mut single) = (Vm::new(), [0.0_f32; 2], [0_i16; 2], [0.0_f64]);
    vm.div(1.0, &[2.0_f32, 4.0], &mut floats).unwrap();
    vm.mul(&[200_u8, 3], &[-2_i8, 5], &mut wide).unwrap();
    vm.add(1, 0.5, &mut single).unwrap();
    assert_eq!((floats, wide, single), ([0.5, 0.25], [-400, 15], [1.5]));
}

#[test]
fn warm_calls_neither_compile_nor_allocate() {
    let (a, mut out) = (vec![1.0_f32; 8000], vec![0.0_f32; 8000]);
    for vm in vms() {
        let mut calls = |len: usize| {
            vm.add(&a[..len], &a[..len], &mut out[..len]).unwrap();
            vm.mul(&a[..len], len as f64, &mut out[..len]).unwrap();
            vm.sub(Arg::shaped(&a[..(len + 1) * 7], [len + 1, 7]), &a[..7], &mut out[..(len + 1) * 7]).unwrap();
        };
        calls(1000);
        let before = ALLOCATIONS.get();
        (1..1000).for_each(calls);
        assert_eq!((ALLOCATIONS.get() - before, vm.cache_stats().misses), (0, 3));
    }
}

#[test]
fn errors_name_the_operation() {
    let (vm, a, mut out) = (Vm::new(), [1.0_f32; 6], [0.0_f32; 6]);
    let cases = [
        (vm.add(&a, &a[..4], &mut out), ErrorKind::Shape, "add: the shapes [6] and [4] do not broadcast together"),
        (vm.exp(&a, &mut out[..5]), ErrorKind::Shape, "exp: the result has the shape [6], but the output has [5]"),
        (vm.neg(Arg::shaped(&a, [2, 2]), &mut out), ErrorKind::Shape, "neg: 6 elements do not fill the shape [2, 2]"),
        (vm.mul(&a, &[1.0_f64; 6], &mut out), ErrorKind::Type, "mul: `out` must be f64, but the argument is f32"),
        (vm.abs(&a, &out), ErrorKind::Argument, "abs: the program writes to `out`"),
    ];
    for (result, kind, message) in cases {
        let error = result.unwrap_err();
        assert!(error.kind() == kind && error.to_string().starts_with(message), "{error:?}");
    }
}

/// A call on slices like the last one takes a shorter way.
#[test]
fn a_repeated_call_notices_whatever_has_changed() {
    let (a, b): (Vec<f32>, Vec<f32>) = (0..100_u8).map(|n| (f32::from(n), f32::from(n) * 0.5)).unzip();
    for vm in vms() {
        let mut out = [0.0_f32; 100];
        for (start, len) in [(0, 70), (1, 70), (30, 70), (0, 3), (5, 3), (0, 0), (0, 0), (2, 70)] {
            let part = start..start + len;
            out.fill(-1.0);
            vm.add(&a[part.clone()], &b[part.clone()], &mut out[part.clone()]).unwrap();
            assert!((0..100).all(|at| out[at] == if part.contains(&at) { 1.5 * a[at] } else { -1.0 }), "{part:?}");
            // This has the same key, but takes the long way.
            vm.add(Arg::strided(&a, 0, [40], [2]).unwrap(), &b[..40], &mut out[..40]).unwrap();
            assert_eq!(out[..40], Vec::from_iter(a[..40].iter().map(|a| 2.5 * a)));
        }
        for factor in [2_u8, 3, 4] {
            vm.mul(&a, f32::from(factor), &mut out).unwrap();
            assert_eq!(out[7], 7.0 * f32::from(factor));
            let mut whole = [0; 2];
            vm.mul(&[1, 5], i32::from(factor), &mut whole).unwrap();
            assert_eq!(whole[1], 5 * i32::from(factor));
        }

        let token = lanevm::CancelToken::new();
        token.cancel();
        (0..2).for_each(|_| vm.sub(&a, &b, &mut out).unwrap());
        let refusals = [
            (vm.with_cancel(&token).sub(&a, &b, &mut out), ErrorKind::Cancelled),
            (vm.sub(&a, &b[..99], &mut out), ErrorKind::Shape),
            (vm.sub(&a, &b, &mut out[..99]), ErrorKind::Shape),
        ];
        refusals.into_iter().for_each(|(result, kind)| assert_eq!(result.unwrap_err().kind(), kind));
        assert_eq!(vm.sub(&a, &b, &out).unwrap_err().kind(), ErrorKind::Argument);
        vm.sub(&a, &b, &mut out).unwrap();
        assert_eq!(vm.sub(&a, &b, &mut [0_i32; 100]).unwrap_err().kind(), ErrorKind::Type);
    }
}

/// There are more operations than a workspace has bindings, so each loses its own to another.
#[test]
fn repeated_calls_take_turns_with_other_kernels() {
    let (vm, x, mut out) = (Vm::new(), [1.0_f32, 2.0, 3.0], [0.0_f32; 3]);
    for round in 0..40_u8 {
        for _ in 0..2 {
            vm.neg(&x, &mut out).unwrap();
            assert_eq!(out, x.map(|x| -x));
        }
        vm.eval(&format!("x + {round}"), (("x", &x), ("out", &mut out))).unwrap();
        assert_eq!(out, x.map(|x| x + f32::from(round)));
    }
}
