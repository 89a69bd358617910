//! A user's formula over an image: `cargo run --release --example image -- IN.png OUT.png 'where(g > r, 1 - rgb, rgb)'`.
//!
//! The formula sees `rgb`, of shape `[height, width, 3]`, its channels `r`, `g` and `b`, and the coordinates `x` and `y`,
//! all from 0 to 1. It is fused with the conversions from and to bytes, so no array of floats is ever made.

use lanevm::{Arg, Vm};
use png::{BitDepth, ColorType, Decoder, Encoder, Transformations};
use std::error::Error;
use std::io::Cursor;
use std::time::Duration;

const BEFORE: &str = "_h, _w = pixels.shape[:2]
_rgb = float32(broadcast_to(pixels[..., :colours], (_h, _w, 3))) / 255";

const NAMES: [(&str, &str); 6] = [
    ("rgb", "_rgb"),
    ("r", "_rgb[..., 0:1]"),
    ("g", "_rgb[..., 1:2]"),
    ("b", "_rgb[..., 2:3]"),
    ("x", "linspace(0, 1, _w, dtype=float32)[:, None]"),
    ("y", "linspace(0, 1, _h, dtype=float32)[:, None, None]"),
];

/// The whole program. A name that starts with `_` is no result, so the formula's names get that mark.
fn program(formula: &str) -> String {
    let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
    let mark = |piece: &str| {
        let is_ours = NAMES.iter().any(|&(name, _)| name == piece.trim_end_matches(|c| !is_in_name(c)));
        format!("{}{piece}", if is_ours { "_" } else { "" })
    };
    let marked: String = formula.split_inclusive(|c| !is_in_name(c)).map(mark).collect();
    let names: String = NAMES.iter().map(|(name, value)| format!("_{name} = {value}\n")).collect();
    format!("{BEFORE}\n{names}_new = {marked}\nout = uint8(rint(255 * full_like(_rgb, _new)))")
}

fn apply(formula: &str, file: &[u8]) -> Result<Vec<u8>, Box<dyn Error>> {
    let mut decoder = Decoder::new(Cursor::new(file));
    decoder.set_transformations(Transformations::normalize_to_color8());
    let mut reader = decoder.read_info()?;
    let mut pixels = vec![0; reader.output_buffer_size().ok_or("the image is too large")?];
    let frame = reader.next_frame(&mut pixels)?;
    let shape = [frame.height as usize, frame.width as usize, frame.color_type.samples()];

    // A formula from a stranger can neither run for ever nor take all the memory.
    let vm = Vm::builder().timeout(Duration::from_secs(10)).memory_limit(1 << 30).build()?;
    let pixels = Arg::shaped(&pixels[..frame.buffer_size()], shape);
    let outputs = vm.eval(&program(formula), (("pixels", pixels), ("colours", if shape[2] < 3 { 1 } else { 3 })))?;

    let mut encoded = Vec::new();
    let mut encoder = Encoder::new(&mut encoded, frame.width, frame.height);
    encoder.set_color(ColorType::Rgb);
    encoder.set_depth(BitDepth::Eight);
    encoder.write_header()?.write_image_data(outputs["out"].as_slice()?)?;
    Ok(encoded)
}

fn main() -> std::process::ExitCode {
    let run = || -> Result<(), Box<dyn Error>> {
        let [from, to, formula] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else {
            return Err("usage: image IN.png OUT.png FORMULA".into());
        };
        let file = std::fs::read(from).map_err(|error| format!("cannot read {from}: {error}"))?;
        Ok(std::fs::write(to, apply(formula, &file)?)?)
    };
    u8::from(run().inspect_err(|error| eprintln!("error: {error}")).is_err()).into()
}

#[test]
fn a_formula_sees_channels_and_coordinates() {
    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, 2, 1);
    encoder.set_color(ColorType::Rgba);
    encoder.write_header().unwrap().write_image_data(&[10, 20, 30, 255, 200, 100, 50, 255]).unwrap();
    let pixels = |formula: &str| {
        let mut pixels = [0; 6];
        let changed = Cursor::new(apply(formula, &file).unwrap());
        Decoder::new(changed).read_info().unwrap().next_frame(&mut pixels).unwrap();
        pixels
    };
    assert_eq!(pixels("where(g > r, 1 - rgb, rgb)"), [245, 235, 225, 200, 100, 50]);
    assert_eq!(pixels("b + 2*x + y"), [30, 30, 30, 255, 255, 255]);
    assert!(apply("red", &file).unwrap_err().to_string().contains("unknown name `red`"));
}
