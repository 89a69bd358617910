//! PNG pictures, as arrays of `[height, width]` or `[height, width, channels]`.

use super::format::{Format, Named, only_one};
use super::reader::Single;
use super::stream::{Input, Stream};
use super::{Fault, MAX_DEFLATE_RATIO, Options, npy};
use crate::data::Array;
use crate::limits::Limit;
use lanevm_isa::DType;
use png::{BitDepth, ColorType, Compression, Decoder, DecodingError, Encoder, EncodingError, Transformations};
use std::fs::File;
use std::io::{BufWriter, Write};

pub(super) const FORMAT: Format = Format {
    extension: "png",
    is_marked: |start| start.starts_with(b"\x89PNG"),
    open: |input, stem, _| Single::open(input, stem, read),
    check: |arrays| only_one("a .png file", arrays),
    write,
    holds_complex: false,
    holds_metadata: false,
};

/// By the number of channels, from 1.
const COLOURS: [ColorType; 4] = [ColorType::Grayscale, ColorType::GrayscaleAlpha, ColorType::Rgb, ColorType::Rgba];

/// A picture that stays below this share of white was most likely meant on another scale, such as 0 to 1.
const DARK: f64 = 0.01;

impl From<DecodingError> for Fault {
    fn from(error: DecodingError) -> Fault {
        match error {
            DecodingError::IoError(error) => error.into(),
            DecodingError::LimitsExceeded => Fault::memory("decoding it takes more than the limit on file-size"),
            other if other.to_string().starts_with("CRC") => Fault::new("the picture is damaged: a checksum is wrong"),
            other => Fault::new(format!("the picture is damaged: {other}")),
        }
    }
}

impl From<EncodingError> for Fault {
    fn from(error: EncodingError) -> Fault {
        match error {
            EncodingError::IoError(error) => error.into(),
            other => Fault::new(other.to_string()),
        }
    }
}

fn decoder<'a>(stream: &'a mut dyn Stream, options: &Options) -> Decoder<&'a mut dyn Stream> {
    let mut decoder = Decoder::new_with_limits(stream, png::Limits { bytes: options.limits.get(Limit::FileSize) });
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    decoder
}

/// A palette becomes its colours, and fewer than 8 bits are stretched to 0 to 255.
fn read(input: &mut Input, options: &Options) -> Result<Array, Fault> {
    let mut decoder = decoder(&mut *input.stream, options);
    decoder.set_transformations(Transformations::EXPAND);
    let header = decoder.read_header_info()?;
    let (height, width) = (header.height as usize, header.width as usize);
    if (height * width / 8).saturating_mul(header.bits_per_pixel()) as u64 > input.len.saturating_mul(MAX_DEFLATE_RATIO)
    {
        return Err(Fault::new(format!(
            "it is cut short: {width} by {height} pixels do not fit in {} bytes",
            input.len
        )));
    }
    let mut reader = decoder.read_info()?;
    let info = reader.info();
    // A still picture that is no part of the animation comes without a frame control.
    let pictures =
        info.animation_control.map_or(1, |own| u64::from(own.num_frames) + u64::from(info.frame_control.is_none()));
    if pictures > 1 {
        return Err(Fault::unsupported(format!("it is an animation of {pictures} pictures; save one of them as PNG")));
    }
    let palette = info.palette.as_ref().map_or(0, |palette| palette.len());
    // The decoder does not check this, and would panic.
    if palette % 3 != 0 {
        return Err(Fault::new("the picture is damaged: its palette ends within a colour"));
    }
    let lacks_colours = info.color_type == ColorType::Indexed && palette / 3 < 1 << info.bit_depth as u8;
    let (colour, depth) = reader.output_color_type();
    let dtype = if depth == BitDepth::Sixteen { DType::U16 } else { DType::U8 };
    let shape = [height, width, colour.samples()];
    let mut array = options.zeros(dtype, &shape[..if shape[2] == 1 { 2 } else { 3 }])?;
    array.edit_bytes(|bytes| reader.next_frame(bytes).map(|_| npy::swap_bytes(bytes, dtype.size())))?;
    reader.finish()?;
    if lacks_colours {
        check_indices(input, palette / 3, options)?;
    }
    Ok(array)
}

/// Refuses a pixel beyond a palette of so many `colours`, which the decoder has made black.
fn check_indices(input: &mut Input, colours: usize, options: &Options) -> Result<(), Fault> {
    input.stream.rewind()?;
    let mut reader = decoder(&mut *input.stream, options).read_info()?;
    let mut packed = options.zeros(DType::U8, &[reader.output_buffer_size().unwrap_or(usize::MAX)])?;
    let frame = packed.edit_bytes(|bytes| reader.next_frame(bytes))?;
    let bits = frame.bit_depth as usize;
    for (y, row) in packed.as_bytes().chunks(frame.line_size).enumerate() {
        let index = |x: usize| usize::from(row[x * bits / 8] << (x * bits % 8) >> (8 - bits));
        if let Some(x) = (0..frame.width as usize).find(|&x| index(x) >= colours) {
            return Err(Fault::new(format!(
                "the picture is damaged: pixel [{y}, {x}] has colour {}, but its palette has only {colours}",
                index(x)
            )));
        }
    }
    Ok(())
}

fn write(file: &mut File, arrays: &Named, options: &Options) -> Result<(), Fault> {
    let (name, array) = arrays[0];
    let side = |length: usize| i32::try_from(length).ok().filter(|&length| length > 0).map(i32::cast_unsigned);
    let sides = match *array.shape() {
        [height, width] => side(height).zip(side(width)).zip(Some(1)),
        [height, width, channels @ 1..=4] => side(height).zip(side(width)).zip(Some(channels)),
        _ => None,
    };
    let Some(((height, width), channels)) = sides else {
        return Err(Fault::new(format!(
            "`{name}` has the shape {:?}, but a picture is [height, width], or [height, width, channels] with 1 to 4 \
             channels, and is not empty",
            array.shape()
        )));
    };
    let is_deep = array.dtype() == DType::U16;
    let top = if is_deep { f64::from(u16::MAX) } else { f64::from(u8::MAX) };
    let white = options.white.unwrap_or(if array.dtype() == DType::Bool { 1.0 } else { top });
    if !(white.is_finite() && white > 0.0) {
        return Err(Fault::new(format!("white must be a positive number, not {white}")));
    }

    let mut output = BufWriter::new(file);
    let mut encoder = Encoder::new(&mut output, width, height);
    encoder.set_color(COLOURS[channels - 1]);
    encoder.set_depth(if is_deep { BitDepth::Sixteen } else { BitDepth::Eight });
    encoder.set_compression(Compression::Fast);
    let mut writer = encoder.write_header()?;
    let mut stream = writer.stream_writer()?;
    let (mut line, mut clipped, mut brightest) = (Vec::new(), 0_usize, 0.0_f64);
    let row_len = width as usize * channels;
    for (y, row) in array.as_bytes().chunks(row_len * array.dtype().size()).enumerate() {
        line.clear();
        for value in Array::from_bytes(array.dtype(), [row_len], row)?.cast(DType::F64)?.as_slice::<f64>()? {
            let level = (value * (top / white)).round_ties_even();
            clipped += usize::from(!(0.0..=top).contains(&level));
            brightest = brightest.max(*value);
            line.extend_from_slice(&(level.clamp(0.0, top) as u16).to_be_bytes()[usize::from(!is_deep)..]);
        }
        stream.write_all(&line)?;
        options.report(y + 1, height as usize);
    }
    stream.finish()?;
    writer.finish()?;
    output.flush()?;

    if clipped > 0 {
        options.warn(&format!(
            "{clipped} value(s) of `{name}` lie outside 0 to {white} and are clipped; set the white level"
        ));
    } else if brightest > 0.0 && brightest < DARK * white {
        options.warn(&format!("`{name}` is nearly black: it reaches {brightest} of {white}; set the white level"));
    }
    Ok(())
}
