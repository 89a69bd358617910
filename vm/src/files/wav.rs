//! WAV sounds, as arrays of `[frames]` or `[frames, channels]` whose full scale is -1 to 1.
//!
//! The chunks are walked here because `hound` loses its place after one of odd length and has no 64-bit floats, and
//! `symphonia` knows only one of the lengths that are written into a pipe.

use super::format::{Format, Named, Opened, only_one};
use super::reader::Content;
use super::stream::{Input, Metered};
use super::{Fault, Options};
use crate::data::Array;
use audio_codec_algorithms::{decode_alaw, decode_ulaw};
use lanevm_isa::DType;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};

pub(super) const FORMAT: Format = Format {
    extension: "wav",
    is_marked: |start| start.get(8..12) == Some(b"WAVE") && start.starts_with(b"R"),
    open: Sound::open,
    check,
    write,
    holds_complex: false,
    holds_metadata: false,
};

/// The name of the array that holds the frames in a second.
const RATE: &str = "sample_rate";

/// That of a compact disc.
const DEFAULT_RATE: u32 = 44_100;

const PCM: u16 = 1;
const FLOAT: u16 = 3;
const A_LAW: u16 = 6;
const MU_LAW: u16 = 7;
/// The real code then opens the last field of a longer `fmt ` chunk.
const EXTENSIBLE: u16 = 0xfffe;

/// A writer that cannot seek, as into a pipe, claims about the most data that there can be: at most this much less than
/// 2 or 4 GiB. GStreamer's 0x7FFF0000 is the farthest, and may be rounded down to whole frames.
const CLAIM_MARGIN: u64 = 1 << 17;

/// The most bytes of tags that are looked for behind samples of unknown length.
const MAX_TAG_BYTES: u64 = 1 << 16;

/// The samples that are converted at a time.
const BATCH: usize = 1 << 14;

/// The `fmt ` chunk.
#[derive(Clone, Copy)]
struct Encoding {
    code: u16,
    channels: usize,
    rate: u32,
    /// Of one sample, in bytes. Fewer valid bits lie at its top.
    width: usize,
}

impl Encoding {
    fn parse(chunk: &[u8]) -> Result<Encoding, Fault> {
        let field = |at: usize| chunk.get(at..).and_then(<[u8]>::first_chunk).map(|&bytes| u16::from_le_bytes(bytes));
        let field = |at| field(at).ok_or_else(|| Fault::new("its `fmt ` chunk is too short"));
        let code = if field(0)? == EXTENSIBLE { field(24)? } else { field(0)? };
        let (channels, frame, bits) = (usize::from(field(2)?), usize::from(field(12)?), usize::from(field(14)?));
        let (rate, width) = (u32::from(field(4)?) | u32::from(field(6)?) << 16, frame / channels.max(1));
        match (code, width) {
            (PCM, 1..=4) | (FLOAT, 4 | 8) | (A_LAW | MU_LAW, 1)
                if channels * width == frame && bits.div_ceil(8) == width && rate > 0 =>
            {
                Ok(Encoding { code, channels, rate, width })
            }
            (PCM | FLOAT | A_LAW | MU_LAW, _) => Err(Fault::unsupported(format!(
                "it claims {channels} channel(s) of {bits} bits in frames of {frame} bytes at {rate} Hz, which cannot be read"
            ))),
            _ => Err(Fault::unsupported(format!("its samples are compressed (format {code:#x}); save it as PCM"))),
        }
    }

    /// The narrowest float that holds each sample exactly.
    fn dtype(self) -> DType {
        if self.width >= if self.code == FLOAT { 8 } else { 4 } { DType::F64 } else { DType::F32 }
    }

    /// The value of a sample that is no float.
    fn level(self, sample: &[u8]) -> f64 {
        let mut word = [0; 4];
        match (self.code, sample) {
            (A_LAW, &[byte]) => word[2..].copy_from_slice(&decode_alaw(byte).to_le_bytes()),
            (MU_LAW, &[byte]) => word[2..].copy_from_slice(&decode_ulaw(byte).to_le_bytes()),
            // PCM of 8 bits is unsigned.
            (_, &[byte]) => word[3] = byte ^ 0x80,
            _ => word[4 - self.width..].copy_from_slice(sample),
        }
        f64::from(i32::from_le_bytes(word)) / -f64::from(i32::MIN)
    }
}

struct Sound {
    input: Input,
    name: String,
    encoding: Encoding,
    /// Where the samples start.
    start: u64,
    frames: usize,
}

impl Sound {
    fn open(mut input: Input, stem: &str, _: &Options) -> Opened {
        let mut head = [0; 12];
        input.stream.read_exact(&mut head)?;
        match (&head[..4], &head[8..]) {
            (b"RIFF", b"WAVE") => {}
            (b"RF64" | b"RIFX", _) => {
                return Err(Fault::unsupported("RF64 and big-endian WAV files are not supported"));
            }
            _ => return Err(Fault::new("it is not a WAV file")),
        }
        let (mut start, mut encoding) = (head.len() as u64, None);
        loop {
            let mut chunk = [0; 8];
            input.stream.seek(SeekFrom::Start(start))?;
            input.stream.read_exact(&mut chunk)?;
            let [_, _, _, _, length @ ..] = chunk;
            let length = u64::from(u32::from_le_bytes(length));
            start += chunk.len() as u64;
            if chunk.starts_with(b"fmt ") {
                let mut fields = Vec::new();
                (&mut input.stream).take(length.min(40)).read_to_end(&mut fields)?;
                encoding = Some(Encoding::parse(&fields)?);
            } else if chunk.starts_with(b"data") {
                let encoding = encoding.ok_or_else(|| Fault::new("its samples come before their `fmt ` chunk"))?;
                let frames = frames(&mut input, start, length, (encoding.channels * encoding.width) as u64)?;
                let name = if stem == RATE { "samples" } else { stem }.into();
                return Ok(Box::new(Sound { input, name, encoding, start, frames }));
            }
            start += length.next_multiple_of(2);
        }
    }
}

/// Whether a tag lies at `position`, and a length that fits in the file.
fn starts_chunk(input: &mut Input, position: u64) -> bool {
    let mut chunk = [0; 8];
    let read = input.stream.seek(SeekFrom::Start(position)).and_then(|_| input.stream.read_exact(&mut chunk));
    let [tag @ .., a, b, c, d] = chunk;
    read.is_ok()
        && tag.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b' ')
        && position + u64::from(u32::from_le_bytes([a, b, c, d])) <= input.len
}

/// The length of the `LIST` chunk that ends the last `room` bytes of the file, or 0. GStreamer writes one into a pipe.
fn trailing_tags(input: &mut Input, room: u64) -> Result<u64, Fault> {
    let mut tail = Vec::new();
    input.stream.seek(SeekFrom::Start(input.len - room.min(MAX_TAG_BYTES)))?;
    input.stream.read_to_end(&mut tail)?;
    let is_list =
        |rest: &&[u8]| rest.starts_with(b"LIST") && rest[4..].starts_with(&(rest.len() as u32 - 8).to_le_bytes());
    Ok((0..tail.len().saturating_sub(7)).map(|at| &tail[at..]).find(is_list).map_or(0, |list| list.len() as u64))
}

/// The frames of `frame` bytes in a `data` chunk that begins at `start` and claims `length` bytes.
fn frames(input: &mut Input, start: u64, length: u64, frame: u64) -> Result<usize, Fault> {
    let room = input.len.saturating_sub(start);
    // A recorder that was cut off has left 0. Such a length is true only if the file or another chunk bears it out.
    let may_be_unknown =
        length == 0 || [1 << 31, 1 << 32].iter().any(|&most| (most - CLAIM_MARGIN..=most).contains(&length));
    if may_be_unknown && length != room && !starts_chunk(input, start + length.next_multiple_of(2)) {
        return Ok(((room - trailing_tags(input, room)?) / frame) as usize);
    }
    if length > room {
        return Err(Fault::new(format!("it is cut short: its samples take {length} bytes, but it has {room}")));
    } else if !length.is_multiple_of(frame) {
        return Err(Fault::new(format!("it is damaged: {length} bytes are no whole number of frames of {frame}")));
    }
    Ok((length / frame) as usize)
}

impl Content for Sound {
    fn names(&self) -> Vec<String> {
        vec![self.name.clone(), RATE.into()]
    }

    fn has_whole(&self) -> bool {
        true
    }

    fn read(&mut self, part: Option<usize>, _: Option<DType>, options: &Options) -> Result<Array, Fault> {
        let (encoding, dtype, stream) = (self.encoding, self.encoding.dtype(), &mut self.input.stream);
        if part == Some(1) {
            return Ok(Array::from_vec(vec![i64::from(encoding.rate)], [])?);
        }
        let mut array = options.zeros(dtype, &[self.frames, encoding.channels][..encoding.channels.min(2)])?;
        stream.seek(SeekFrom::Start(self.start))?;
        array.edit_bytes(|bytes| {
            if encoding.code == FLOAT {
                return stream.read_exact(bytes);
            }
            let mut stored = Vec::new();
            bytes.chunks_mut(BATCH * dtype.size()).try_for_each(|batch| {
                stored.resize(batch.len() / dtype.size() * encoding.width, 0);
                stream.read_exact(&mut stored)?;
                for (element, sample) in batch.chunks_exact_mut(dtype.size()).zip(stored.chunks_exact(encoding.width)) {
                    match dtype {
                        DType::F32 => element.copy_from_slice(&(encoding.level(sample) as f32).to_le_bytes()),
                        _ => element.copy_from_slice(&encoding.level(sample).to_le_bytes()),
                    }
                }
                Ok(())
            })
        })?;
        Ok(array)
    }
}

fn check(arrays: &[(&str, DType)]) -> Result<(), Fault> {
    let sounds: Vec<_> = arrays.iter().copied().filter(|(name, _)| *name != RATE).collect();
    only_one("besides `sample_rate`, a .wav file", &sounds)?;
    match sounds[0] {
        (_, dtype) if dtype == DType::I16 || dtype.is_float() => Ok(()),
        (name, dtype) => {
            Err(Fault::unsupported(format!("`{name}` is {dtype}, but a sound is floats from -1 to 1, or i16")))
        }
    }
}

/// Floats are written as `f32`, which players take and which clips nothing.
fn write(file: &mut File, arrays: &Named, options: &Options) -> Result<(), Fault> {
    let (rates, sounds): (Vec<_>, Vec<_>) = arrays.iter().partition(|(name, _)| *name == RATE);
    let (name, array): (&str, &Array) = sounds[0];
    let rate = rates.first().map_or(Ok(DEFAULT_RATE), |(_, rate)| rate_of(rate))?;
    let converted = (!matches!(array.dtype(), DType::I16 | DType::F32)).then(|| array.cast(DType::F32)).transpose()?;
    let samples = converted.as_ref().unwrap_or(array);
    let (width, shape) = (samples.dtype().size() as u16, array.shape());
    let (frames, channels) = match *shape {
        [frames] => (frames, 1),
        // With more channels than frames, the axes are the wrong way round.
        [frames, channels @ 1..=256] if channels <= frames.max(8) => (frames, channels as u16),
        _ => {
            return Err(Fault::new(format!(
                "`{name}` has the shape {shape:?}, but a sound is [frames] or [frames, channels]"
            )));
        }
    };
    let (frame, is_float) = (channels * width, samples.dtype() == DType::F32);
    let mut fields = [if is_float { FLOAT } else { PCM }, channels].map(u16::to_le_bytes).concat();
    fields.extend([rate, rate.saturating_mul(frame.into())].map(u32::to_le_bytes).concat());
    fields.extend([frame, 8 * width, 0][..2 + usize::from(is_float)].iter().flat_map(|field| field.to_le_bytes()));

    let chunk = |tag: &[u8], length: usize| match u32::try_from(length) {
        Ok(length) => Ok([tag, &length.to_le_bytes()].concat()),
        Err(_) => Err(Fault::new("a .wav file holds at most 4 GiB")),
    };
    let fact = if is_float { [chunk(b"fact", 4)?, (frames as u32).to_le_bytes().into()].concat() } else { Vec::new() };
    let data = samples.as_bytes();
    let head = [b"WAVE".into(), chunk(b"fmt ", fields.len())?, fields, fact, chunk(b"data", data.len())?].concat();
    let mut output = Metered::writing(file, &[(name, samples)], options);
    [&chunk(b"RIFF", head.len() + data.len())?, &head, data].iter().try_for_each(|part| output.write_all(part))?;

    let loud =
        samples.as_slice::<f32>().unwrap_or_default().iter().filter(|level| !(-1.0..=1.0).contains(*level)).count();
    if loud > 0 {
        options.warn(&format!("{loud} sample(s) of `{name}` lie outside -1 to 1, which a player clips"));
    }
    Ok(())
}

fn rate_of(array: &Array) -> Result<u32, Fault> {
    match *array.cast(DType::F64)?.as_slice::<f64>()? {
        [rate] if rate >= 1.0 && f64::from(rate as u32) == rate => Ok(rate as u32),
        _ => Err(Fault::new(format!("`{RATE}` must be one positive whole number, not {array}"))),
    }
}
