//! PNG files.

use crate::{assert_fails, assert_same, counting, fixture, open, through};
use lanevm::files::{Options, load};
use lanevm::{Array, DType};

#[test]
fn each_kind_is_read_as_pillow_wrote_it() {
    for (name, shape) in [("grey", &[2, 3][..]), ("grey_alpha", &[2, 3, 2]), ("rgb", &[2, 3, 3]), ("rgba", &[2, 3, 4])]
    {
        assert_same(&load(fixture(&format!("{name}.png"))).unwrap(), &counting(shape, DType::U8));
    }
    assert_same(&load(fixture("palette.png")).unwrap(), &counting(&[2, 3, 3], DType::U8));
    assert_same(&load(fixture("deep.png")).unwrap(), &Array::parse("[[1, 256, 65535]]", DType::U16).unwrap());
    assert_same(&load(fixture("bits.png")).unwrap(), &Array::parse("[[0, 255, 0]]", DType::U8).unwrap());
}

#[test]
fn integers_come_back_as_they_were() {
    for (dtype, shape) in
        [(DType::U8, &[5, 7][..]), (DType::U8, &[5, 7, 3]), (DType::U16, &[9, 20, 2]), (DType::U16, &[1, 1, 4])]
    {
        let (mut reader, _) = through("p.png", &[("x", &counting(shape, dtype))], Options::new()).unwrap();
        assert_same(&reader.read("p").unwrap(), &counting(shape, dtype));
    }
}

#[test]
fn other_types_are_rounded_and_clipped_with_a_warning() {
    for (values, white, levels, warning) in [
        ("[[0.4, 99.5, 255]]", None, "[[0, 100, 255]]", ""),
        ("[[true, false]]", None, "[[255, 0]]", ""),
        ("[[-3, 300, nan]]", None, "[[0, 255, 0]]", "3 value(s) of `x` lie outside 0 to 255"),
        ("[[0.25, 1]]", None, "[[0, 1]]", "`x` is nearly black"),
        ("[[0.25, 1]]", Some(1.0), "[[64, 255]]", ""),
    ] {
        let options = white.into_iter().fold(Options::new(), Options::white);
        let (mut reader, heard) = through("p.png", &[("x", &values.parse().unwrap())], options).unwrap();
        assert_same(&reader.read_whole().unwrap(), &Array::parse(levels, DType::U8).unwrap());
        assert!(heard.starts_with(warning) && heard.is_empty() == warning.is_empty(), "{heard}");
    }
    for shape in [&[4][..], &[0, 3], &[3, 8, 8], &[1, 2, 2, 3]] {
        assert_fails(
            through("p.png", &[("x", &counting(shape, DType::U8))], Options::new()),
            "but a picture is [height, width]",
        );
    }
}

#[test]
fn damage_is_an_error() {
    let read = |bytes: &[u8]| open("p.png", bytes, &Options::new())?.read_whole();
    let whole = std::fs::read(fixture("rgb.png")).unwrap();
    (1..whole.len()).for_each(|len| assert_fails(read(&whole[..len]), "cut short"));
    for position in 0..whole.len() {
        let mut changed = whole.clone();
        changed[position] ^= 4;
        read(&changed).iter().for_each(|array| assert_same(array, &counting(&[2, 3, 3], DType::U8)));
    }
    let mut vast = Vec::new();
    drop(png::Encoder::new(&mut vast, 100_000, 100_000).write_header());
    assert_fails(read(&vast), "100000 by 100000 pixels do not fit");
}

#[test]
fn a_palette_holds_whole_colours() {
    for len in [3, 4, 5, 6, 61, 767, 768] {
        let mut bytes = Vec::new();
        let mut encoder = png::Encoder::new(&mut bytes, 1, 1);
        encoder.set_color(png::ColorType::Indexed);
        encoder.set_palette(vec![7; len]);
        encoder.write_header().unwrap().write_image_data(&[0]).unwrap();
        let read = open("p.png", &bytes, &Options::new()).and_then(|mut reader| reader.read_whole());
        match len % 3 {
            0 => assert_same(&read.unwrap(), &Array::parse("[[[7, 7, 7]]]", DType::U8).unwrap()),
            _ => assert_fails(read, "its palette ends within a colour"),
        }
    }
}

#[test]
fn a_pixel_beyond_the_palette_is_an_error() {
    let read = |depth, row: &[u8]| {
        let mut bytes = Vec::new();
        let mut encoder = png::Encoder::new(&mut bytes, 3, 1);
        encoder.set_color(png::ColorType::Indexed);
        encoder.set_depth(depth);
        encoder.set_palette(vec![7; 9]);
        encoder.write_header().unwrap().write_image_data(row).unwrap();
        open("p.png", &bytes, &Options::new())?.read_whole()
    };
    assert_fails(read(png::BitDepth::Eight, &[0, 2, 3]), "pixel [0, 2] has colour 3, but its palette has only 3");
    assert_fails(read(png::BitDepth::Two, &[0b0011_0000]), "pixel [0, 1] has colour 3");
    // The last two bits only fill the byte.
    assert_eq!(read(png::BitDepth::Two, &[0b0001_1011]).unwrap().as_bytes(), [7; 9]);
}

#[test]
fn an_animation_is_no_picture() {
    let read = |frames: u32, has_still: bool| {
        let mut bytes = Vec::new();
        let mut encoder = png::Encoder::new(&mut bytes, 1, 1);
        encoder.set_animated(frames, 0).and_then(|()| encoder.set_sep_def_img(has_still)).unwrap();
        let mut writer = encoder.write_header().unwrap();
        (0..frames + u32::from(has_still)).for_each(|_| writer.write_image_data(&[9]).unwrap());
        writer.finish().unwrap();
        open("p.png", &bytes, &Options::new())?.read_whole()
    };
    assert_fails(read(3, false), "it is an animation of 3 pictures");
    assert_fails(read(1, true), "it is an animation of 2 pictures");
    assert_eq!(read(1, false).unwrap().as_bytes(), [9]);
}
