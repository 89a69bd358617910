//! Puts a thread in the IEEE floating-point mode, for a launch and for whatever reads, prints or folds a literal.
//! Audio hosts, for one, run with subnormals flushed.

/// Whether the thread is in that mode already.
#[inline(always)]
pub(crate) fn is_standard() -> bool {
    control::read() & control::MODE == control::STANDARD
}

/// Restores the thread's own mode when dropped.
pub(crate) struct Standard(Option<control::Word>);

impl Standard {
    #[inline]
    pub fn enter() -> Standard {
        let own = control::read();
        // Writing the register stalls the pipeline, so the usual case skips it.
        let differs = own & control::MODE != control::STANDARD;
        if differs {
            control::write(own & !control::MODE | control::STANDARD);
        }
        Standard(differs.then_some(own))
    }
}

impl Drop for Standard {
    #[inline]
    fn drop(&mut self) {
        if let Some(own) = self.0 {
            control::write(own);
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod control {
    use std::arch::asm;

    pub type Word = u32;
    /// All of MXCSR but its sticky exception flags.
    pub const MODE: Word = 0xffc0;
    /// Round to nearest, keep subnormals, mask every exception.
    pub const STANDARD: Word = 0x1f80;

    #[inline]
    pub fn read() -> Word {
        let mut word = 0;
        // SAFETY: this stores four bytes into `word`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut word, options(nostack, preserves_flags)) };
        word
    }

    #[cold]
    pub fn write(word: Word) {
        // SAFETY: entering sets the mode that Rust assumes. Leaving restores the host's, which Rust does not define, but
        // in which the host has already called. No float is computed across either write.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const word, options(nostack)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod control {
    use std::arch::asm;

    pub type Word = u64;
    /// FPCR holds nothing but modes.
    pub const MODE: Word = u64::MAX;
    pub const STANDARD: Word = 0;

    #[inline]
    pub fn read() -> Word {
        let word;
        // SAFETY: this only reads a register.
        unsafe { asm!("mrs {}, fpcr", out(reg) word, options(nomem, nostack, preserves_flags)) };
        word
    }

    #[cold]
    pub fn write(word: Word) {
        // SAFETY: entering sets the mode that Rust assumes. Leaving restores the host's, which Rust does not define, but
        // in which the host has already called. No float is computed across either write.
        unsafe { asm!("msr fpcr, {}", in(reg) word, options(nostack, preserves_flags)) };
    }
}

/// Elsewhere the mode is left as the host set it.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod control {
    pub type Word = u8;
    pub const MODE: Word = 1;
    pub const STANDARD: Word = 0;

    pub fn read() -> Word {
        STANDARD
    }

    pub fn write(_: Word) {}
}
