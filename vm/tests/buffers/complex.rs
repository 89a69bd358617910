//! Complex numbers in arguments, results, text and files.

use crate::{kernels, message};
use lanevm::{Arg, Array, Complex32, Complex64, DType, ErrorKind, Program, Tensor, Vm, files};

const TURN: &str = ".program turn
    .in z f64[n, 2] strides(s, 1) complex
    .in by f64[2] complex
    .out w f64[n, 2] complex
    .out first f64[?, ?] complex
    LDG c, by[0]
    LDG d, by[1]
    LOOP.PAR i, n
      LDG a, z[i, 0]
      LDG b, z[i, 1]
      MUL re, b, d
      NEG re, re
      FMA re, a, c, re
      MUL im, a, d
      FMA im, b, c, im
      STG w[i, 0], re
      STG w[i, 1], im
    END
    .view one f64[1, 2] = first
    LDG v, z[0, 1]
    STG one[0, 1], v";

#[test]
fn a_complex_array_is_a_real_buffer_with_one_more_axis() {
    let z: Vec<Complex64> = (1..=99).map(|k| Complex64::new(k.into(), (-2 * k).into())).collect();
    let by = Complex64::new(2.0, 3.0);
    for kernel in kernels(TURN) {
        let outputs = kernel.run((&z, by)).unwrap();
        assert_eq!(outputs["w"].as_slice::<Complex64>().unwrap(), Vec::from_iter(z.iter().map(|z| z * by)));
        assert_eq!(outputs["first"].as_slice::<Complex64>().unwrap(), [Complex64::new(0.0, -2.0)]);
        assert_eq!([outputs.shape("w").unwrap(), outputs.shape("first").unwrap()], [[99], [1]]);

        let (mut w, mut first) = ([Complex64::ZERO; 3], [by; 2]);
        let (every_third, spaced) =
            (Arg::strided(&z, 3, [2], [-3]).unwrap(), Arg::strided(&mut w, 0, [2], [2]).unwrap());
        kernel.run((every_third, by, spaced, &mut first)).unwrap();
        assert_eq!((w, first), ([z[3] * by, Complex64::ZERO, z[0] * by], [Complex64::new(0.0, -8.0), by]));

        assert_eq!(
            message(kernel.run((Arg::shaped(&[0.0; 4], [2, 2]), by))),
            "`z` must be c128, but the argument is f64"
        );
        assert_eq!(message(kernel.run((&z, Complex32::ONE))), "`by` must be c128, but the argument is c64");
    }
}

#[test]
fn the_signature_has_the_hosts_view() {
    let program = Program::parse(TURN).unwrap();
    let [z, by, _, first] = program.signature() else { panic!() };
    assert_eq!(
        (z.dtype(), z.shape(), by.shape(), first.shape()),
        (DType::C128, &["n".into()][..], &[][..], &["?".into()][..])
    );
    assert_eq!(z.to_string(), ".in z f64[n, 2] strides(s, 1) complex");
    assert!(message(Program::parse(".program p\n.out z f32[2] complex\nTRIM z, 1")).contains("rank 1 or more"));
    assert!(message(Program::parse(".program p\n.out z f32[?] complex")).contains("one complex number"));
}

#[test]
fn what_is_real_refuses_a_complex_number() {
    let (vm, z) = (Vm::new(), Array::from(vec![Complex32::I]));
    let tensors = [
        Tensor::input("z", DType::C64, [3]),
        Tensor::zeros(DType::C64, [3]),
        Tensor::eye(DType::C128, 2, 2, 0),
        Tensor::normal(DType::C128, [3], 1),
        Tensor::ones(DType::F32, [3]).astype(DType::C64),
        Tensor::from(&z),
    ];
    for tensor in tensors {
        assert!(message(vm.compile(&[tensor])).contains("tensors are real"));
    }
    assert_eq!(vm.neg(&z, &mut [Complex32::I]).unwrap_err().kind(), ErrorKind::Type);
    assert_eq!(vm.add(&[1.0], Complex64::I, &mut [0.0]).unwrap_err().kind(), ErrorKind::Type);
    assert_eq!(message(z.cast(DType::F32)), "converting c64 to f32 would lose the imaginary parts");
    let scale = &kernels(".program p\n.param a f32")[0];
    assert_eq!(message(scale.run((Complex32::ONE,))), "`a` must be f32, but the argument is c64");
}

#[test]
fn casts_keep_both_parts() {
    let widened = Array::from(vec![-3_i8, 4]).cast(DType::C64).unwrap();
    assert_eq!(widened.as_slice::<Complex32>().unwrap(), [(-3.0).into(), 4.0.into()]);
    let narrowed = Array::from(vec![Complex64::new(0.1, -2.0)]).cast(DType::C64).unwrap();
    assert_eq!(narrowed.as_slice::<Complex32>().unwrap(), [Complex32::new(0.1, -2.0)]);
}

/// The right sides are what NumPy prints.
#[test]
fn text_is_read_as_python_writes_it_and_printed_as_numpy_does() {
    let cases = [
        ("1+2j", "(1+2j)"),
        ("-2.5J", "-2.5j"),
        ("(-0-1e-7j)", "(-0-1e-07j)"),
        ("1e+20+infj", "(1e+20+infj)"),
        ("[1+2j, 3]", "[1.+2.j 3.+0.j]"),
        ("[[1.5-20j], [-30+0.25j]]", "[[  1.5-20.j  ]\n [-30.  +0.25j]]"),
        ("[1e-9+1j, nan+nanj]", "[1.e-09 +1.j    nan+nanj]"),
    ];
    for (text, printed) in cases {
        let array: Array = text.parse().unwrap();
        assert_eq!((array.dtype(), array.to_string()), (DType::C128, printed.into()));
    }
    assert_eq!(Array::parse("[0.1j, 2]", DType::C64).unwrap().to_string(), "[0.+0.1j 2.+0.j ]");
    for text in ["j", "1+j", "1j+2", "1+2+3j", "(1j", "1 + 2j"] {
        assert!(text.parse::<Array>().is_err(), "{text}");
    }
    assert_eq!(Array::parse("1j", DType::F64).unwrap_err().kind(), ErrorKind::Type);
}

#[test]
fn numpys_formats_hold_complex_arrays_and_the_others_refuse() {
    let (folder, z) = (tempfile::tempdir().unwrap(), Array::parse("[[1+2j, 3+4j], [5+6j, 7+8j]]", DType::C64).unwrap());
    for name in ["z.npy", "z.npz"] {
        files::save(folder.path().join(name), &[("z", &z)]).unwrap();
        let read = files::load(folder.path().join(name)).unwrap();
        assert_eq!((read.dtype(), read.shape(), read.as_bytes()), (DType::C64, z.shape(), z.as_bytes()));
    }
    for name in ["z.csv", "z.png", "z.wav", "z.safetensors"] {
        assert!(message(files::save(folder.path().join(name), &[("z", &z)])).ends_with("saved only as .npy or .npz"));
    }

    let header = b"{'descr': '>c16', 'fortran_order': True, 'shape': (2, 2), }\n";
    let parts = (1..=8).flat_map(|part| f64::from(part).to_be_bytes()).collect::<Vec<_>>();
    let path = folder.path().join("swapped.npy");
    std::fs::write(&path, [&b"\x93NUMPY\x01\x00"[..], &[header.len() as u8, 0], header, &parts].concat()).unwrap();
    assert_eq!(files::load(path).unwrap().to_string(), "[[1.+2.j 5.+6.j]\n [3.+4.j 7.+8.j]]");
}
