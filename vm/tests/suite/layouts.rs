//! The ways through memory that engines treat specially, at the sizes where each treatment starts and ends.

use crate::case::Case;
use crate::configs::configs;
use crate::values::Values;
use lanevm_isa::{Scalar, Type};
use std::fmt::Write;

fn case(name: &str, text: String, ty: Type, shape: &[usize]) -> Case {
    let mut rng = fastrand::Rng::with_seed(shape.iter().sum::<usize>() as u64);
    let element = |_| match ty {
        Type::F32 | Type::F64 => Scalar::from_f64(ty, rng.f64() - 0.4),
        _ => Scalar::from_i64(ty, rng.i64(..)),
    };
    let x = Values::new(ty, shape, (0..shape.iter().product::<usize>()).map(element));
    Case {
        name: format!("{name} of {ty}{shape:?}"),
        text: format!(".program {name}\n{text}"),
        inputs: vec![("x".into(), x)],
    }
}

/// Widens some channels of each pixel, forwards and backwards.
fn channels(from: Type, to: Type, count: usize) -> impl Iterator<Item = Case> {
    let mut text = format!(".in x {from}[n, {count}]\n.out y {to}[4, {count}, n]\n");
    for (row, (pixel, first)) in [("i", 0), ("i", 1), ("n-1-i", 0), ("n-1-i", count - 1)].into_iter().enumerate() {
        text += "LOOP.PAR i, n\n";
        for channel in first..count {
            writeln!(text, "LDG v, x[{pixel}, {channel}]\nCVT.{to} w, v\nSTG y[{row}, {channel}, i], w").unwrap();
        }
        text += "END\n";
    }
    [3, 32, 71].into_iter().map(move |n| case("channels", text.clone(), from, &[n, count]))
}

fn transposes(ty: Type) -> impl Iterator<Item = Case> {
    let text = format!(
        ".in x {ty}[h, w]\n.out y {ty}[w, h]\nLOOP.PAR c, w\nLOOP.PAR r, h\nLDG v, x[r, c]\nSTG y[c, r], v\nEND\nEND"
    );
    [[1, 9], [32, 4], [33, 7], [5, 40], [301, 18]]
        .into_iter()
        .map(move |shape| case("transpose", text.clone(), ty, &shape))
}

/// Rows that start anywhere in a cache line, and that hold up to several pairs of a fold's blocks.
fn rows(ty: Type) -> impl Iterator<Item = Case> {
    let text = format!(
        ".in x {ty}[h, w]\n.out y {ty}[h, w+1]\n.out sums {ty}[h]\n.out tops {ty}[h]\n.out lows {ty}[h]
         LOOP.PAR r, h\nMOV.{ty} sum, 0\nMOV.{ty} top, 0
         LOOP.PAR i, w\nLDG v, x[r, i]\nSTG y[r, i+1], v\nEND
         LOOP.PAR i, w\nLDG v, x[r, i]\nRED.ADD sum, v\nRED.MAX top, v\nEND
         MOV.{ty} low, 0\nLOOP.PAR i, w\nLDG v, x[r, i]\nRED.MIN low, v\nEND
         STG sums[r], sum\nSTG tops[r], top\nSTG lows[r], low\nEND"
    );
    let shapes = [[17, 256], [17, 258], [2, 1023], [2, 1024], [2, 1025], [1, 1600], [1, 3072], [1, 7681]];
    shapes.into_iter().map(move |shape| case("rows", text.clone(), ty, &shape))
}

/// Stores whole pixels out of order, then all but one channel, then whole ones that it reads back in between.
fn painted(ty: Type, count: usize) -> impl Iterator<Item = Case> {
    let mut text = format!(".in x {ty}[{count}, n]\n.out y {ty}[3, n, {count}]\n");
    for (row, channels) in [(0, count), (1, count - 1), (2, count)] {
        text += "LOOP.PAR i, n\n";
        for channel in 0..channels {
            let to = (channel + 1) % count;
            writeln!(text, "LDG v, x[{channel}, i]").unwrap();
            if row == 2 {
                writeln!(text, "LDG w, y[2, i, {channel}]\nADD v, v, w").unwrap();
            }
            writeln!(text, "STG y[{row}, i, {to}], v").unwrap();
        }
        text += "END\n";
    }
    [3, 32, 199].into_iter().map(move |n| case("painted", text.clone(), ty, &[count, n]))
}

pub fn cases() -> impl Iterator<Item = Case> {
    use Type::*;
    let widenings = [(U8, U16), (U8, F32), (U8, I64), (I8, I32), (U16, U32), (U32, U64), (F32, F32)];
    let pixels = widenings.into_iter().flat_map(|(from, to)| (2..=4).flat_map(move |count| channels(from, to, count)));
    let paintings = [U8, I16, F32, F64].into_iter().flat_map(|ty| (2..=4).flat_map(move |count| painted(ty, count)));
    pixels.chain(paintings).chain([U8, F32, F64].into_iter().flat_map(|ty| transposes(ty).chain(rows(ty))))
}

#[test]
fn special_layouts_agree_with_the_oracle() {
    let configs = configs();
    cases().for_each(|case| assert!(case.check(&configs).result.is_ok(), "{} fails", case.name));
}
