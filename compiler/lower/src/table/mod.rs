//! Lays a constant matrix out in the panels that a product's tiles read.

mod codes;
mod copy;
#[cfg(test)]
mod tests;

use copy::Copier;
use lanevm_isa::{Block, Data, Original, Type, stop};
use std::sync::{Mutex, PoisonError};
use std::thread;

/// Panels are handed to threads in parts of about this size, between which a request to stop is heard.
const PART_BYTES: usize = 256 << 10;

/// Starting a thread costs about as much as packing a part.
const LEAST_PARTS_PER_THREAD: usize = 4;

/// The most bytes that are set aside while their panels overwrite them. A larger table is packed into fresh huge pages
/// just as quickly.
const MOST_SET_ASIDE: usize = 16 << 20;

/// The length and the step of each axis of a view along its stack, its terms and its columns.
pub(crate) type Axes = [Vec<(usize, i64)>; 3];

type Fill<'a> = dyn Fn(&mut [u8], usize, &mut Block) + Sync + 'a;

/// The row-major positions `start + index * step + ...` along axes that each have a length and a step.
pub(crate) fn offsets(start: i64, axes: impl IntoIterator<Item = (usize, i64)>) -> Vec<usize> {
    axes.into_iter().fold(vec![start as usize], |outer, (length, step)| {
        let mut all = Vec::with_capacity(outer.len() * length);
        for start in outer {
            all.extend((0..length).map(|index| start.wrapping_add(index.wrapping_mul(step as usize))));
        }
        all
    })
}

/// The form of a panel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Panel {
    /// Its columns.
    pub width: usize,
    /// The terms that each column has side by side in a row.
    pub group: usize,
    /// Whether the top bit of each element is inverted.
    pub inverts: bool,
}

impl Panel {
    pub fn plain(width: usize) -> Panel {
        Panel { width, group: 1, inverts: false }
    }

    /// The panels of a matrix, their rows, and the elements of a row.
    pub fn shape(self, terms: usize, columns: usize) -> [usize; 3] {
        [columns.div_ceil(self.width), terms.div_ceil(self.group), self.width * self.group]
    }
}

/// Packs one constant after another. Fresh pages cost more than copying does, so panels overwrite their table if they can.
pub(crate) struct Packer {
    threads: usize,
    /// Holds what is being overwritten.
    aside: Block,
}

/// A copy of `bytes` in `block`, which grows if it must.
fn set_aside<'a>(block: &'a mut Block, bytes: &[u8]) -> &'a [u8] {
    if block.len() < bytes.len() {
        *block = Block::zeroed(bytes.len());
    }
    block[..bytes.len()].copy_from_slice(bytes);
    &block[..bytes.len()]
}

impl Packer {
    /// It uses up to so many `threads`, this one included.
    pub fn new(threads: usize) -> Packer {
        Packer { threads, aside: Block::default() }
    }

    /// The matrices of a view of `data` in panels, with zeros after the last term and the last column. The view begins at
    /// `start`.
    pub fn panels(&mut self, data: &Data, ty: Type, panel: Panel, start: i64, axes: Axes) -> Data {
        let bytes = ty.bytes();
        if axes.iter().flatten().any(|axis| axis.0 == 0) {
            return Data::from_bytes(&[]);
        }
        let copier = Copier::new(bytes, panel, start, axes.clone());
        let (each, size) = (copier.panel_bytes(), copier.panels() * copier.panel_bytes());
        let is_whole = start == 0 && meets_each_once(axes.concat(), data.size() / bytes);
        let are_apart = is_whole && copier.are_panels_apart();
        let pack = |original: Original, to: &mut [u8]| match original {
            Original::Bytes(from) => self.share(to, each, true, &|part, first, _| copier.copy(from, 0, part, first)),
            Original::Repeated(value) => self.share(to, each, true, &|part, first, _| {
                value.fill(part);
                copier.finish(part, first);
            }),
            Original::InPlace if are_apart => self.share(to, each, false, &|part, first, aside| {
                for (own, number) in part.chunks_mut(each).zip(first..) {
                    copier.copy(set_aside(aside, own), number * each, own, number);
                }
            }),
            Original::InPlace => {
                let mut aside = std::mem::take(&mut self.aside);
                let from = set_aside(&mut aside, &to[..data.size()]);
                self.share(to, each, false, &|part, first, _| copier.copy(from, 0, part, first));
                self.aside = aside;
            }
        };
        if !is_whole {
            return data.arranged(size, pack);
        }
        let sides = axes.iter().flat_map(|side| side.iter().flat_map(|axis| [axis.0 as i64, axis.1]).chain([0, 0]));
        let form = [panel.width, panel.group, panel.inverts.into(), bytes].map(|number| number as i64);
        let (order, may_overwrite) =
            (sides.chain(form).collect(), if are_apart { each } else { size } <= MOST_SET_ASIDE);
        let restore = move |from: &[u8], to: &mut [u8]| Copier::new(bytes, panel, 0, axes.clone()).restore(from, to);
        data.rearranged(order, size, may_overwrite, pack, restore)
    }

    /// Has `fill` write all of `to`, which is panels of `each` bytes. It gets some of those, the number of the first, and
    /// memory of its thread's own. If the work `may_stop`, a request to stop leaves it unfinished.
    fn share(&mut self, to: &mut [u8], each: usize, may_stop: bool, fill: &Fill) {
        let together = PART_BYTES.div_ceil(each.max(1));
        let threads = self.threads.min(to.len() / (LEAST_PARTS_PER_THREAD * PART_BYTES));
        let parts = Mutex::new(to.chunks_mut(together * each.max(1)).enumerate());
        // Threads that start from both ends wait for different huge pages to be cleared.
        let next = |thread: usize| {
            let mut parts = parts.lock().unwrap_or_else(PoisonError::into_inner);
            if thread.is_multiple_of(2) { parts.next() } else { parts.next_back() }
        };
        let take_parts = &|thread: usize, aside: &mut Block| {
            while let Some((number, part)) = next(thread) {
                if !may_stop || stop::check().is_ok() {
                    fill(part, number * together, aside);
                }
            }
        };
        thread::scope(|scope| {
            // If the system refuses a thread, the others do more.
            for number in 1..threads {
                _ = thread::Builder::new().spawn_scoped(scope, move || take_parts(number, &mut Block::default()));
            }
            take_parts(0, &mut self.aside);
        });
    }
}

/// Whether `axes` reach all the positions below `count`, and no other.
fn meets_each_once(mut axes: Vec<(usize, i64)>, count: usize) -> bool {
    axes.retain(|axis| axis.0 != 1);
    axes.sort_unstable_by_key(|axis| axis.1);
    axes.iter().try_fold(1, |stride, &(length, step)| (step == stride as i64).then(|| stride * length)) == Some(count)
}

/// The `i32` sum of each column of `panels`, which have so many `rows` of integers.
pub(crate) fn column_sums(panels: &Data, ty: Type, panel: Panel, rows: usize) -> Data {
    fn sums<const BYTES: usize>(from: &[u8], panel: Panel, rows: usize, value: impl Fn([u8; BYTES]) -> i32) -> Vec<u8> {
        let (mut all, length) = (Vec::new(), panel.width * panel.group);
        for own in from.as_chunks::<BYTES>().0.chunks(rows * length) {
            let mut sums = vec![0_i32; length];
            for row in own.chunks(length) {
                sums.iter_mut().zip(row).for_each(|(sum, &element)| *sum = sum.wrapping_add(value(element)));
            }
            let columns = sums.chunks(panel.group).map(|group| group.iter().fold(0, |a: i32, &b| a.wrapping_add(b)));
            all.extend(columns.flat_map(i32::to_le_bytes));
        }
        all
    }
    Data::from_bytes(&panels.read(|from| match ty {
        Type::U8 => sums(from, panel, rows, |[byte]| byte.into()),
        Type::I8 => sums(from, panel, rows, |bytes| i8::from_le_bytes(bytes).into()),
        _ => sums(from, panel, rows, |bytes| i16::from_le_bytes(bytes).into()),
    }))
}
