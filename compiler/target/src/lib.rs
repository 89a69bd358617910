//! The machine that a program is compiled for. This crate is internal and its API may change in any release: depend on
//! `lanevm`.
//!
//! Lowering, the kernels, the schedule and the emitters all read one [`Target`], and none asks the CPU for itself. So a
//! test can make one up. No field changes a bit of any result.

#![forbid(unsafe_code)]

mod cost;

pub use cost::{cost, latency};

/// Bytes in a cache line.
pub const LINE_BYTES: usize = 64;

/// A lane that is loaded or stored by itself costs the access, and a move into or out of the vector.
const SCATTER_COST: f32 = 1.5;

/// An engine on a CPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Target {
    /// Whether it runs machine code, in which registers, caches and latencies count.
    pub native: bool,
    /// How many lanes of 4 bytes run for the price of one instruction. With 1, no loop gets lanes.
    pub lanes: u32,
    /// The cost of a strided or gathered access over that of a contiguous one.
    pub scatter_cost: f32,
    /// The time that an instruction takes for one lane, over its time outside a lane loop.
    pub lane_share: f32,
    /// Bytes in a vector register.
    pub register_bytes: usize,
    /// The number of vector registers.
    pub registers: usize,
    /// Bytes in one core's second-level cache.
    pub core_cache_bytes: usize,
    /// More bytes than the last-level cache holds for a loop.
    pub shared_cache_bytes: usize,
    /// Whether it converts between floats and all integers of 32 and 64 bits, and not only the signed ones.
    pub full_conversions: bool,
    /// Whether it converts between vectors of `f16` and `f32`.
    pub half_conversions: bool,
    /// Whether contiguous loads and stores of 4- and 8-byte lanes may have a mask.
    pub masked_access: bool,
    /// Whether it loads a tile of a few rows as its transpose.
    pub transposed_loads: bool,
    /// Whether it can prefetch, and store past the caches.
    pub cache_hints: bool,
    /// Whether it has the integer instructions of image and signal processing: saturating arithmetic and narrowing,
    /// averages, rotations, and sums of neighbouring products or differences.
    pub integer_idioms: bool,
    /// Whether it adds four products of bytes to each lane of 32 bits in one instruction, as VNNI does.
    pub byte_products: bool,
    /// Whether it has AVX-512 (F, CD, VL, DQ and BW): mask registers, masked accesses to lanes of any width, compression,
    /// two-source permutes, and all arithmetic and conversions on 64-bit lanes.
    pub avx512: bool,
    /// Whether it permutes and compresses single bytes too, as VBMI and VBMI2 do.
    pub byte_permutes: bool,
    /// Whether it lowers its clock for registers of 512 bits.
    pub throttles: bool,
}

impl Target {
    /// The interpreter. On Zen 3, a step on scalars takes about 2.3 ns. One on `f32` lanes takes 10 ns, and 8 more for
    /// every 128 lanes.
    pub const INTERPRETER: Target =
        Target { native: false, lanes: 128, scatter_cost: 8.0, lane_share: 0.04, ..Target::portable(16) };

    /// x86-64 with AVX2.
    pub const AVX2: Target = Target {
        full_conversions: false,
        half_conversions: true,
        masked_access: true,
        transposed_loads: true,
        cache_hints: true,
        integer_idioms: true,
        register_bytes: 32,
        ..Target::portable(16).with_lanes(8)
    };

    /// x86-64 with AVX-512. Most such CPUs run two instructions of 256 bits in the time of one of 512, so a lane costs the same.
    pub const AVX512: Target = Target { avx512: true, register_bytes: 64, registers: 32, ..Target::AVX2 };

    /// Any CPU with this many registers of 128 bits.
    pub const fn portable(registers: usize) -> Target {
        let scalar = Target {
            native: true,
            lanes: 1,
            scatter_cost: SCATTER_COST,
            lane_share: 1.0,
            register_bytes: 16,
            registers,
            core_cache_bytes: 512 << 10,
            shared_cache_bytes: 30 << 20,
            full_conversions: true,
            half_conversions: false,
            masked_access: false,
            transposed_loads: false,
            cache_hints: false,
            integer_idioms: false,
            byte_products: false,
            avx512: false,
            byte_permutes: false,
            throttles: false,
        };
        scalar.with_lanes(4)
    }

    /// Whether contiguous loads and stores of lanes of `width` bytes may have a mask.
    pub const fn has_masked_access(&self, width: usize) -> bool {
        self.avx512 || (self.masked_access && width >= 4)
    }

    /// The same machine, if no vector may be wider than `bits`. Below 512, one with AVX-512 uses only AVX2. Below the width
    /// of its narrowest registers, its code is scalar.
    #[must_use]
    pub const fn within_bits(self, bits: u32) -> Target {
        match bits as usize / 8 >= self.register_bytes {
            true => self,
            false if self.avx512 => Target::AVX2.within_bits(bits),
            false => self.with_lanes(1),
        }
    }

    const fn with_lanes(self, lanes: u32) -> Target {
        Target { lanes, scatter_cost: SCATTER_COST * lanes as f32, lane_share: 1.0 / lanes as f32, ..self }
    }
}
