//! A value as a short string of bytes, by which it can be found again after it has gone.

use std::hash::{Hash, Hasher};

/// Equal for two values only if those are: a derived `Hash` gives every field, each variant and each length.
pub(crate) fn spelling(value: &impl Hash) -> Box<[u8]> {
    let mut writer = Writer(Vec::with_capacity(1 << 10));
    value.hash(&mut writer);
    writer.0.into()
}

/// Keeps what it is given, with numbers in LEB128.
struct Writer(Vec<u8>);

impl Hasher for Writer {
    fn finish(&self) -> u64 {
        unreachable!("the bytes are the result")
    }

    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn write_u8(&mut self, byte: u8) {
        self.0.push(byte);
    }

    fn write_u32(&mut self, number: u32) {
        self.write_u64(number.into());
    }

    fn write_usize(&mut self, number: usize) {
        self.write_u64(number as u64);
    }

    #[inline]
    fn write_u64(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
    }
}
