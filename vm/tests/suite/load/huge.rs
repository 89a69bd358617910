//! Arrays whose positions do not fit 31 or 32 bits.

use crate::configs::one_for_each_engine;
use lanevm::{Arg, ErrorKind, Program};

/// The elements repeat with a period that divides no power of two, so a position that wraps finds another value.
const PERIOD: usize = 251;

const PICK: &str = ".program pick\n.in x u8[n]\n.param k i64\n.out y u8[1]\nLDG v, x[k]\nSTG y[0], v";

#[test]
#[ignore = "takes 9 GB"]
fn more_than_four_billion_elements_are_added_summed_and_indexed() {
    const ROWS: usize = (1 << 32) / PERIOD + 1000;
    let row: Vec<u8> = (0..PERIOD as u8).collect();
    let (x, mut y) = (row.repeat(ROWS), vec![0_u8; ROWS * PERIOD]);
    let (doubled, last) = (row.iter().map(|v| v.wrapping_add(*v)).collect::<Vec<_>>(), x.len() - 1);
    let places = [0, (1 << 31) - 1, 1 << 31, (1 << 31) + 1, (1 << 32) - 1, 1 << 32, last].map(|place| place as i64);
    for config in one_for_each_engine().into_iter().filter(|config| !config.name.starts_with("scalar")) {
        let (vm, name) = (config.vm.with_timeout(std::time::Duration::MAX), &config.name);
        y.fill(1);
        vm.add(&x, &x, &mut y).unwrap();
        assert!(y.chunks(PERIOD).all(|found| found == doubled), "{name}");

        y[last - 5] = 255;
        let expression = "total = x.sum(); picked = x[i]; tail = x[-3:]; sparse = x[::2**30]; peak = y.argmax()";
        let found = vm.eval(expression, (("x", &x), ("i", &places), ("y", &y))).unwrap();
        assert_eq!(found["total"].as_slice::<u64>().unwrap(), [(ROWS * PERIOD * (PERIOD - 1) / 2) as u64], "{name}");
        assert_eq!(found["picked"].as_bytes(), places.map(|place| x[place as usize]), "{name}");
        assert_eq!(found["tail"].as_bytes(), &x[last - 2..], "{name}");
        assert!(found["sparse"].as_bytes().iter().eq(x.iter().step_by(1 << 30)), "{name}");
        assert_eq!(found["peak"].as_slice::<i64>().unwrap(), [last as i64 - 5], "{name}");

        let columns = vm.eval("x.sum(axis=0)", (("x", Arg::shaped(&x, [ROWS, PERIOD])),)).unwrap();
        assert!(
            columns["out"].as_slice::<u64>().unwrap().iter().copied().eq((0..PERIOD).map(|v| (v * ROWS) as u64)),
            "{name}"
        );

        let (end, mut element) = (x.len() as i64, [0_u8]);
        assert_eq!(vm.eval("x[i]", (("x", &x), ("i", &[end]))).unwrap_err().kind(), ErrorKind::Assertion, "{name}");
        let pick = vm.load(&Program::parse(PICK).unwrap()).unwrap();
        pick.run((&x, end - 1, &mut element)).unwrap();
        assert_eq!(element, [x[last]], "{name}");
        let error = pick.run((&x, end, &mut element)).unwrap_err().to_string();
        assert!(error.contains(&format!("{end} is out of range for axis 0 of `x`, which has size {end}")), "{error}");
    }
}
