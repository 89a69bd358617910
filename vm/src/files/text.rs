//! Turns a file's bytes into text.

use super::Fault;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// The encoding that a byte-order mark names, or UTF-16 if it starts as ASCII does in that. With the mark's length.
fn marked(bytes: &[u8]) -> Option<(&'static Encoding, usize)> {
    Encoding::for_bom(bytes).or(match bytes {
        [1..=127, 0, 1..=127, 0, ..] => Some((UTF_16LE, 0)),
        [0, 1..=127, 0, 1..=127, ..] => Some((UTF_16BE, 0)),
        _ => None,
    })
}

/// Whether a file that starts so may be text.
pub(super) fn may_start(start: &[u8]) -> bool {
    marked(start).is_some() || !start.iter().any(|byte| matches!(byte, 0..=8 | 14..=25))
}

/// Unmarked text that is not UTF-8 is taken for Windows-1252. Digits and delimiters are the same in its relatives.
pub(super) fn decode(mut bytes: Vec<u8>) -> Result<String, Fault> {
    if bytes.starts_with(b"\xff\xfe\0\0") || bytes.starts_with(b"\0\0\xfe\xff") {
        return Err(Fault::unsupported("it is UTF-32 text; save it as UTF-8"));
    }
    let (encoding, mark) = marked(&bytes).unwrap_or((UTF_8, 0));
    bytes.drain(..mark);
    if encoding != UTF_8 {
        return convert(encoding, &bytes);
    }
    String::from_utf8(bytes).or_else(|error| convert(if mark == 0 { WINDOWS_1252 } else { UTF_8 }, error.as_bytes()))
}

fn convert(encoding: &'static Encoding, bytes: &[u8]) -> Result<String, Fault> {
    let (mut decoder, mut text, mut rest) = (encoding.new_decoder_without_bom_handling(), String::new(), bytes);
    loop {
        text.try_reserve_exact(rest.len() + size_of::<char>())?;
        let (outcome, read) = decoder.decode_to_string_without_replacement(rest, &mut text, true);
        rest = &rest[read..];
        match outcome {
            encoding_rs::DecoderResult::InputEmpty => return Ok(text),
            encoding_rs::DecoderResult::OutputFull => {}
            encoding_rs::DecoderResult::Malformed(..) => {
                let line = text.matches('\n').count() + 1;
                return Err(Fault::new(format!("it starts as {} text, but line {line} is not", encoding.name())));
            }
        }
    }
}
