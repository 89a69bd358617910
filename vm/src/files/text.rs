//! Turns a file's bytes into text.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;
use std::borrow::Cow;

/// The end of the message for a file that is not text.
pub(super) const ADVICE: &str = ", or is UTF-32, or UTF-16 without a byte-order mark; save it as UTF-8";

/// The bytes from the first that is not ASCII on which the detector sees. It is too slow for all of a large table.
const SAMPLE_BYTES: usize = 1 << 16;

/// The detector's hint for text that shows too little, as `µg` alone does. It then takes Windows-1252.
const WESTERN_DOMAIN: &[u8] = b"uk";

/// The text in the encoding that a byte-order mark names, or else in the one that `chardetng` finds.
pub(super) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let (mut detector, seen) = (EncodingDetector::new(Iso2022JpDetection::Deny), Encoding::ascii_valid_up_to(bytes));
    detector.feed(&bytes[..bytes.len().min(seen + SAMPLE_BYTES)], bytes.len() <= seen + SAMPLE_BYTES);
    detector.guess(Some(WESTERN_DOMAIN), Utf8Detection::Allow).decode(bytes).0
}

/// Whether a file that starts so has none of the control characters that only binary files have.
pub(super) fn is_text(start: &[u8]) -> bool {
    !decode(start).bytes().any(|byte| matches!(byte, 0..=8 | 14..=25))
}
