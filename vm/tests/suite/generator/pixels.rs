//! Arithmetic on bytes and 16-bit samples in wide types, as in image and audio code. Native code narrows it again, and
//! finds saturating, averaging and summing instructions in it.

use crate::case::Case;
use crate::values::{Values, awkward};
use fastrand::Rng;
use lanevm_isa::Scalar;
use lanevm_isa::Type::{self, I8, I16, I32, I64, U8, U16, U32};

/// Each makes the register `#` from the earlier ones `A` and `B`, a constant `K`, a count `S`, and limits `L` and `H`.
const FORMS: [&str; 21] = [
    "add #, A, B",
    "sub #, A, B",
    "mul #, A, B",
    "mul #, A, K",
    "add #, A, K",
    "shr #, A, S",
    "shl #, A, S",
    "div #, A, K",
    "rem #, A, K",
    "and #, A, K",
    "xor #, A, B",
    "min #, A, B",
    "max #, A, L\nmin #, #, H",
    "add #, A, B\nmin #, #, H\nmax #, #, L",
    "sub #, A, B\nmax #, #, L\nmin #, #, H",
    "sub #, A, B\nabs #, #",
    "add #, A, B\nadd #, #, 1\nshr #, #, 1",
    "shl #, A, 8\nshr t#, A, 24\nor #, #, t#",
    "sub t#, H, B\nmul u#, A, B\nfma #, r1, t#, u#",
    "mul #, r0, r1",
    "set.gt p#, A, B\nsel #, p#, A, K",
];

pub fn pixels(seed: u64) -> Case {
    let mut rng = Rng::with_seed(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ 2);
    let narrow = rng.choice([U8, U8, I8, I16, I16, U16]).unwrap();
    let wide = rng.choice([I32, I32, I32, I64, I64, U32, I16]).unwrap();
    let other = |rng: &mut Rng| if rng.u32(0..4) > 0 { narrow } else { rng.choice([U8, I8, I16, U16]).unwrap() };
    let (types, stored, len) = ([narrow, other(&mut rng)], other(&mut rng), rng.usize(60..400));
    let mut text = format!(".program pixels{seed}\n.in a {narrow}[n]\n.in b {}[n]\n.out y {stored}[n]\n", types[1]);
    text += &format!(
        ".out sum {wide}[]\nMOV.{wide} total, 0\nLOOP i, n\nLDG u, a[i]\nLDG v, b[i]\nCVT.{wide} r0, u\nCVT.{wide} r1, v\n"
    );
    let last = rng.usize(2..7);
    for reg in 2..=last {
        let (least, greatest) = other(&mut rng).limits().unwrap();
        let slack = rng.choice([0, 0, 0, 0, 1, -1, 16]).unwrap();
        let literal = |value: i128| Scalar::from_bits(wide, value as u64).to_i128().to_string();
        let words = [
            ("A", format!("r{}", reg - 1)),
            ("B", format!("r{}", rng.usize(..reg - 1))),
            ("K", literal(rng.choice([1, 2, 3, 7, 10, 77, 128, 255, 256, 257, 1000, 32767, -3]).unwrap())),
            ("S", rng.choice([1, 2, 4, 7, 8, 15]).unwrap().to_string()),
            ("L", literal(least + slack)),
            ("H", literal(greatest - slack)),
            ("#", format!("r{reg}")),
        ];
        let form =
            words.iter().fold(rng.choice(FORMS).unwrap().to_string(), |form, (word, with)| form.replace(word, with));
        for (mnemonic, operands) in form.lines().filter_map(|line| line.split_once(' ')) {
            text += &format!("{} {operands}\n", mnemonic.to_uppercase());
        }
    }
    let (store, add) = (format!("CVT.{stored} w, r{last}\nSTG y[i], w\n"), format!("ADD total, total, r{last}\n"));
    text += &rng.choice([store.clone(), add.clone(), store + &add]).unwrap();
    text += "END\nSTG sum[], total";

    let extremes = rng.choice([0, 30, 100]).unwrap();
    let input = |(name, ty): (&str, Type)| {
        let (awkward, (least, greatest)) = (awkward(ty), ty.limits().unwrap());
        let element = |_| match rng.u32(0..100) < extremes {
            true if rng.bool() => *rng.choice(&awkward).unwrap(),
            true => Scalar::from_bits(ty, rng.choice([least, greatest]).unwrap() as u64),
            false => Scalar::from_bits(ty, rng.u64(..)),
        };
        (name.into(), Values::new(ty, &[len], (0..len).map(element)))
    };
    Case { name: format!("pixels {seed}"), text, inputs: ["a", "b"].into_iter().zip(types).map(input).collect() }
}
