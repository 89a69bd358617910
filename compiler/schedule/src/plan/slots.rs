//! Lets locals that are never live together share memory.
//!
//! The largest are placed first, so that a small one fills a gap in a slot, and never keeps a large one out of it.

use lanevm_isa::{Buf, Draft, RegisterKind, Size};
use std::collections::BTreeMap;

/// What stands for a length that only a launch knows.
const TYPICAL_LENGTH: i64 = 64;

/// The most slots that are tried for one local.
const MAX_TRIED: usize = 256;

/// A local, with the first and the last moment at which it is live.
pub(super) struct Life {
    pub buf: Buf,
    pub span: [usize; 2],
}

/// The bytes of each buffer, with typical lengths.
fn typical_bytes(code: &Draft) -> impl Fn(Buf) -> i64 {
    let typical = |size: &Size, values: &[i64]| {
        let value = size.evaluate(&|reg| values.get(reg.0 as usize).copied().unwrap_or(TYPICAL_LENGTH).into());
        value.unwrap_or(TYPICAL_LENGTH)
    };
    let mut values = Vec::with_capacity(code.registers.len());
    for register in &code.registers {
        values.push(if let RegisterKind::Size(size) = &register.kind {
            typical(size, &values)
        } else {
            TYPICAL_LENGTH
        });
    }
    move |buf| {
        let lengths = code[buf].shape.iter().map(|size| typical(size, &values).max(1));
        lengths.fold(code[buf].ty.bytes() as i64, i64::saturating_mul)
    }
}

/// Gives `place` a slot for each local, counting from `first`. Returns the number after the last slot.
pub(super) fn share(code: &Draft, mut lives: Vec<Life>, first: usize, mut place: impl FnMut(Buf, usize)) -> usize {
    if lives.len() > 1 {
        let bytes = typical_bytes(code);
        lives.sort_by_cached_key(|life| std::cmp::Reverse(bytes(life.buf)));
    }
    // For each slot, the spans of its locals.
    let mut slots: Vec<BTreeMap<usize, usize>> = Vec::new();
    for Life { buf, span: [start, end] } in lives {
        // Of the slots that are free, the one that was used last is the likeliest to be in a cache.
        let last_used = |(slot, spans): (usize, &BTreeMap<usize, usize>)| {
            let before = spans.range(..=end).next_back().map(|span| *span.1);
            before.is_none_or(|before| before < start).then_some((before, slot))
        };
        let found = slots.iter().enumerate().rev().take(MAX_TRIED).filter_map(last_used).max();
        let slot = found.map_or(slots.len(), |found| found.1);
        slots.resize_with(slots.len().max(slot + 1), BTreeMap::new);
        slots[slot].insert(start, end);
        place(buf, first + slot);
    }
    first + slots.len()
}
