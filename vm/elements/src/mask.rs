//! Sets of lanes.

use std::ops::Range;

/// Element loops take this many lanes at a time, and so need no code for a remainder.
pub const GROUP: usize = 32;

/// The most lanes in a block.
pub const MAX_LANES: usize = 1024;

/// A set of lanes, with the window that holds it. Work outside the window is skipped.
#[derive(Clone, Copy)]
pub struct Mask {
    /// One bit for each lane. Only the words of [`groups`](Self::groups) have meaning.
    bits: [u32; MAX_LANES / GROUP],
    /// The lowest lane.
    start: usize,
    /// One past the highest lane; 0 if there is none.
    end: usize,
    /// Whether every lane of the window is in the set.
    dense: bool,
}

/// The bits of `group` that stand for lanes below `end`.
#[inline]
fn below(end: usize, group: usize) -> u32 {
    ((1_u64 << end.saturating_sub(group * GROUP).min(GROUP)) - 1) as u32
}

impl Mask {
    /// The lanes below `count`.
    #[inline]
    pub fn first(count: usize) -> Mask {
        let mut bits = [u32::MAX; _];
        if let Some(partial) = bits.get_mut(count / GROUP) {
            *partial = below(count % GROUP, 0);
        }
        Mask { bits, start: 0, end: count, dense: true }
    }

    /// Whether it has no lane.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.end == 0
    }

    /// Whether it has every lane of its window.
    #[inline]
    pub fn is_dense(&self) -> bool {
        self.dense
    }

    /// Whether the set is exactly the lanes of its [`groups`](Self::groups).
    #[inline]
    pub fn fills_groups(&self) -> bool {
        self.dense && (self.start | self.end).is_multiple_of(GROUP)
    }

    /// From its lowest lane to one past its highest.
    #[inline]
    pub fn window(&self) -> Range<usize> {
        self.start..self.end
    }

    /// The groups that the window touches.
    #[inline]
    pub fn groups(&self) -> Range<usize> {
        self.start / GROUP..self.end.div_ceil(GROUP)
    }

    /// The lanes of one of the [`groups`](Self::groups).
    #[inline]
    pub fn bits(&self, group: usize) -> u32 {
        self.bits[group]
    }

    /// Calls `visit` on each lane, from the lowest.
    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut(usize)) {
        if self.dense {
            return self.window().for_each(visit);
        }
        for group in self.groups() {
            let mut bits = self.bits[group];
            while bits != 0 {
                visit(group * GROUP + bits.trailing_zeros() as usize);
                bits &= bits - 1;
            }
        }
    }

    /// The lowest lane that passes `test`.
    pub fn find(&self, test: impl Fn(usize) -> bool) -> Option<usize> {
        self.window().find(|&lane| self.bits[lane / GROUP] >> (lane % GROUP) & 1 != 0 && test(lane))
    }

    /// Keeps the lanes whose bits `kept` gives for each group.
    #[inline(always)]
    fn retain(&mut self, mut kept: impl FnMut(usize) -> u32) {
        let mut changed = 0;
        for group in self.groups() {
            let lost = if self.bits[group] == 0 { 0 } else { self.bits[group] & !kept(group) };
            self.bits[group] ^= lost;
            changed |= lost;
        }
        if changed != 0 {
            self.fit_window();
        }
    }

    /// Keeps the lanes in which the `bool` is `wanted`.
    ///
    /// # Safety
    /// `conditions` must be valid over the [`groups`](Self::groups).
    pub unsafe fn keep_where(&mut self, conditions: *const [u8; GROUP], wanted: bool) {
        let flip = if wanted { 0 } else { u32::MAX };
        // SAFETY: the caller's promise.
        self.retain(|group| pack(unsafe { &*conditions.wrapping_add(group) }) ^ flip);
    }

    /// Keeps the lanes whose count is above `floor`, and returns the least of those counts.
    ///
    /// # Safety
    /// `counts` must be valid over the [`groups`](Self::groups).
    pub unsafe fn keep_above(&mut self, counts: *const [u64; GROUP], floor: u64) -> u64 {
        let (before, mut least) = (self.bits, u64::MAX);
        self.retain(|group| {
            // SAFETY: the caller's promise.
            let counts = unsafe { &*counts.wrapping_add(group) };
            (0..GROUP).fold(0, |kept, lane| {
                let stays = (before[group] >> lane & 1 != 0) & (counts[lane] > floor);
                least = least.min(if stays { counts[lane] } else { u64::MAX });
                kept | u32::from(stays) << lane
            })
        });
        least
    }

    /// Removes the lanes of `other`.
    pub fn remove(&mut self, other: &Mask) {
        self.retain(|group| if other.groups().contains(&group) { !other.bits[group] } else { u32::MAX });
    }

    /// Keeps the lanes of `other`.
    pub fn intersect(&mut self, other: &Mask) {
        self.retain(|group| if other.groups().contains(&group) { other.bits[group] } else { 0 });
    }

    /// Removes the lanes from `end` up.
    pub fn truncate(&mut self, end: usize) {
        if end < self.end {
            self.retain(|group| below(end, group));
        }
    }

    fn fit_window(&mut self) {
        let mut filled = self.groups().filter(|&group| self.bits[group] != 0);
        let Some(first) = filled.next() else {
            (self.start, self.end) = (0, 0);
            return;
        };
        let last = filled.next_back().unwrap_or(first);
        self.start = first * GROUP + self.bits[first].trailing_zeros() as usize;
        self.end = (last + 1) * GROUP - self.bits[last].leading_zeros() as usize;
        self.dense = self.groups().all(|group| self.bits[group] == below(self.end, group) & !below(self.start, group));
    }
}

/// The low bit of each byte.
#[inline(always)]
fn pack(bytes: &[u8; GROUP]) -> u32 {
    // The product has a copy of byte k's low bit at position 56 + k, and no two copies collide.
    let eight = |bytes| (u64::from_le_bytes(bytes) & 0x0101_0101_0101_0101).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    bytes.as_chunks().0.iter().rev().fold(0, |bits, &chunk| bits << 8 | eight(chunk) as u32)
}
