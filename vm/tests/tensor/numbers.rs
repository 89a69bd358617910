//! Arithmetic on lengths and scalar arguments, which is Python's and never wraps.

use super::vms;
use lanevm::{Array, DType, Dim, Tensor, Vm};

fn eval(vm: &Vm, source: &str, [a, b]: [i64; 2]) -> lanevm::Result<Array> {
    vm.eval(source, (("a", a), ("b", b), ("k", &[1_i64]), ("u", &[1_u64])))?.into_single()
}

fn float(array: &Array) -> f64 {
    array.as_slice::<f64>().unwrap()[0]
}

#[test]
fn spearman_s_coefficient_is_right_for_millions_of_rows() {
    let (source, rows) = ("1 - 6 * sum(d**2) / (len(d) * (len(d)**2 - 1))", vec![1e6_f64; 3_000_000]);
    let expected = 1.0 - 6.0 * 3e18 / (27_000_000_000_000_000_000_u128 - 3_000_000) as f64;
    let (d, n) = (Tensor::input("d", DType::F64, ["n"]), Dim::from("n"));
    let denominators = [Tensor::from(&n * (&n * &n - 1)), Tensor::from(&n) * (Tensor::from(&n).pow(2) - 1)];
    for vm in vms() {
        // A kernel that was compiled for a few rows serves them all.
        let mut kernels = vec![vm.compile_expression(source, (("d", &rows[..9]),)).unwrap()];
        kernels.extend(denominators.iter().map(|by| vm.compile(&[1.0 - 6.0 * d.pow(2).sum(..) / by]).unwrap()));
        for kernel in kernels {
            assert_eq!(float(&kernel.run((&rows[..],)).unwrap()["out"]), expected);
        }
    }
}

#[test]
fn a_quotient_of_lengths_may_pass_64_bits_on_the_way() {
    let sum_of_squares = "_n = len(d); 1.0 * (_n * (_n + 1) * (2 * _n + 1) // 6)";
    for vm in vms() {
        let outputs = vm.eval(sum_of_squares, (("d", &vec![0_u8; 3_000_000]),)).unwrap();
        assert_eq!(float(&outputs["out"]), 9_000_004_500_000_500_000.0);
    }
}

#[test]
fn a_float_has_python_s_value() {
    let cases = [
        ("1.0 / 2 ** a", [64, 0], 2_f64.powi(-64)),
        ("1.0 / (1 << a)", [1000, 0], 2_f64.powi(-1000)),
        ("(b << a) * 1.0", [2000, 0], 0.0),
        ("2 ** -a", [3, 0], 0.125),
        ("1.0 * 10 ** a", [25, 0], 1e25),
        ("1.0 * b ** a", [41, -3], -36472996377170786403.0),
        ("1.0 * (-1) ** a", [i64::MAX, 0], -1.0),
        ("-a * 1.0", [i64::MIN, 0], 9223372036854775808.0),
        ("a // b * 1.0", [i64::MIN, -1], 9223372036854775808.0),
        ("(a ** 3 + 1 - a ** 3) / 2", [3_000_000, 0], 0.5),
        ("(a - b) ** 20 * 1.0", [i64::MAX, i64::MAX - 2], 1048576.0),
        ("a / b", [9007199254740993, 3], 3002399751580331.0),
        ("(a * b) % 2 ** 64 / 2 ** 64", [1 << 62, (1 << 62) + 1], 0.25),
        ("a ** 5 // 2 ** b * 1.0", [1 << 20, 10], 2_f64.powi(90)),
        ("a / 2 ** 200", [3, 0], 3.0 * 2_f64.powi(-200)),
        ("a / 1361129467683753853853498429727072845824", [1, 0], 2_f64.powi(-130)),
        ("1.0 * abs(b) ** 3 + int(a) ** 3", [3_000_000, -3_000_000], 5.4e19),
        ("1.0 * (k < a ** 3) + (b ** 3 < u) + (k == a ** 3 - a ** 3 + 1)", [3_000_000, -3_000_000], 3.0),
        ("sqrt(a ** 4)", [1 << 20, 0], 2_f64.powi(40)),
    ];
    for vm in vms() {
        for (source, arguments, expected) in cases {
            let found = eval(&vm, source, arguments).unwrap_or_else(|error| panic!("{source}: {error}"));
            assert_eq!(float(&found), expected, "{source}");
        }
    }
}

#[test]
fn what_cannot_be_computed_names_its_cause() {
    let cases = [
        ("2 ** a", [63, 0], "integer overflow"),
        ("k + a * b", [1 << 32, 1 << 32], "integer overflow"),
        ("u + 2 ** a", [64, 0], "integer overflow"),
        ("-a", [i64::MIN, 0], "integer overflow"),
        ("arange(a, a + 3)", [i64::MAX - 1, 0], "overflow"),
        ("k[a * b]", [1 << 32, 1 << 32], "out of range"),
        ("1.0 * 2 ** a", [1024, 0], "too large to convert to a float"),
        ("1.0 * (2 ** a - (2 ** a - 1))", [200, 0], "integer overflow"),
        ("1.0 * (3 ** a % 7)", [200, 0], "integer overflow"),
        ("a // b", [1, 0], "division by zero"),
        ("a % b", [1, 0], "division by zero"),
        ("a / b", [1, 0], "division by zero"),
        ("a << b", [1, -1], "the shift count is negative"),
        ("average(k, weights=k - a)", [1, 0], "the weights sum to zero"),
        ("y = uint8(k); maximum.at(y, [0], k * a)", [300, 0], "out of range for u8"),
    ];
    for vm in vms() {
        for (source, arguments, cause) in cases {
            let message = eval(&vm, source, arguments).unwrap_err().to_string();
            assert!(message.contains(cause), "{source}: {message}");
        }
        assert_eq!(eval(&vm, "u + 2 ** a", [63, 0]).unwrap().as_slice::<u64>().unwrap(), [(1 << 63) + 1]);
        let least = eval(&vm, "y = uint8(k); minimum.at(y, [0], k * a)", [256, 0]).unwrap();
        assert_eq!(least.as_slice::<u8>().unwrap(), [1]);
    }
}

/// A random expression, with its value for each pair of `arguments` where it and its parts have at most 90 bits.
fn random(rng: &mut fastrand::Rng, depth: u32, arguments: &[[i64; 2]]) -> (String, Vec<Option<i128>>) {
    if depth == 0 {
        let side = rng.usize(..2);
        return (["a", "b"][side].into(), arguments.iter().map(|pair| Some(pair[side].into())).collect());
    }
    fn floor(a: i128, b: i128) -> Option<i128> {
        a.checked_div(b).map(|quotient| quotient - i128::from(a % b != 0 && (a < 0) != (b < 0)))
    }
    type Operator = fn(i128, i128) -> Option<i128>;
    let operators: [(&str, Operator); 11] = [
        ("+", i128::checked_add),
        ("-", i128::checked_sub),
        ("*", i128::checked_mul),
        ("* 1000003 +", |a, b| Some(a * 1_000_003 + b)),
        ("** 2 -", |a, b| Some(a.checked_pow(2).filter(|square| *square < 1 << 90)? - b)),
        ("//", floor),
        ("%", |a, b| Some(a - floor(a, b)? * b)),
        ("&", |a, b| Some(a & b)),
        ("|", |a, b| Some(a | b)),
        ("^", |a, b| Some(a ^ b)),
        (">> 70 &", |a, b| Some((a >> 70) & b)),
    ];
    let (symbol, apply) = operators[rng.usize(..operators.len())];
    let shallower = rng.u32(..depth);
    let [(left, a), (right, b)] = [depth - 1, shallower].map(|depth| random(rng, depth, arguments));
    let values = a.into_iter().zip(b).map(|(a, b)| apply(a?, b?).filter(|value| value.abs() < 1 << 90));
    (format!("({left} {symbol} {right})"), values.collect())
}

#[test]
fn random_arithmetic_agrees_with_128_bit_integers() {
    let (mut rng, mut wide) = (fastrand::Rng::with_seed(0), 0);
    let arguments: Vec<[i64; 2]> = (0..60).map(|_| [(); 2].map(|()| rng.i64(..) >> rng.u32(..64))).collect();
    for vm in vms() {
        for _ in 0..50 {
            let (source, values) = random(&mut rng, 3, &arguments);
            for (&pair, value) in arguments.iter().zip(values) {
                let Some(value) = value else { continue };
                let found = eval(&vm, &format!("{source} * 1.0"), pair);
                let found = found.unwrap_or_else(|error| panic!("{source} for {pair:?}: {error}"));
                assert_eq!(float(&found), value as f64, "{source} for {pair:?}");
                match eval(&vm, &source, pair) {
                    Ok(found) => assert_eq!(i128::from(found.as_slice::<i64>().unwrap()[0]), value, "{source}"),
                    Err(error) => {
                        assert!(i64::try_from(value).is_err() && error.to_string().contains("overflow"), "{error}");
                        wide += 1;
                    }
                }
            }
        }
    }
    assert!(wide > 50, "only {wide} values overflow");
}
