//! What a launch works out from its arguments' types and sizes, kept so that a launch with like ones need not.

use super::Choice;
use super::staging::Staged;
use crate::data::strided::Strided;
use crate::data::{Arg, Block, Source};
use crate::outputs::INLINE_EXTENTS;
use crate::program::Program;
use lanevm_isa::{Buf, DType, Decl, Draft, MAX_RANK, Reg, Scalar};
use lanevm_schedule::Extent;
use smallvec::SmallVec;
use std::mem::{Discriminant, discriminant};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicU64, Ordering};

/// Where a root buffer is.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub base: *mut u8,
    /// Bytes from one worker's copy to the next; 0 if workers share the buffer.
    pub worker_stride: usize,
    /// The number of elements, which views have too.
    pub len: usize,
}

/// The registers outside threaded loops, as [bits](Scalar::bits). They are atomic so that workers can read them.
#[derive(Default)]
pub(super) struct Words(pub Vec<AtomicU64>);

impl Words {
    #[inline]
    pub fn get(&self, reg: Reg) -> u64 {
        self.0[reg.0 as usize].load(Ordering::Relaxed)
    }

    #[inline]
    pub fn set(&self, reg: Reg, bits: u64) {
        self.0[reg.0 as usize].store(bits, Ordering::Relaxed);
    }

    /// The exact value of an integer register.
    #[inline]
    pub fn integer(&self, code: &Draft, reg: Reg) -> i128 {
        Scalar::from_bits(code[reg].ty, self.get(reg)).to_i128()
    }

    #[inline]
    pub fn extent(&self, extent: Extent) -> usize {
        match extent {
            Extent::Constant(value) => value as usize,
            Extent::Reg(reg) => self.get(reg) as usize,
        }
    }
}

/// What an argument is for.
#[derive(Clone, Copy)]
enum Purpose {
    Buffer(Buf),
    /// A float parameter, on which no size or plan depends.
    Float(Reg),
    /// Any other parameter, with the bits that it had.
    Fixed(u64),
}

/// All of an argument that the checks of a launch depend on.
struct Seen {
    dtype: DType,
    source: Discriminant<Source>,
    len: usize,
    /// Whether it was given neither a name nor a shape.
    bare: bool,
    /// The rank of the shape that it was given.
    rank: Option<u8>,
    shape: [usize; MAX_RANK],
    strided: Option<Strided>,
    /// Its position in the signature, if it came by name.
    named: Option<u32>,
    purpose: Purpose,
}

impl Seen {
    #[inline(always)]
    fn describes(&self, program: &Program, arg: &Arg) -> bool {
        (self.dtype == arg.dtype && self.len == arg.len && self.source == discriminant(&arg.source))
            && if arg.is_bare() { self.bare } else { self.has_name_and_shape_of(program, arg) }
    }

    /// Sets a float parameter, or says whether any other has the value that it had.
    #[inline]
    fn takes_scalar(&self, arg: &Arg, words: &Words) -> bool {
        match self.purpose {
            Purpose::Float(reg) => words.set(reg, arg.scalar().bits()),
            Purpose::Fixed(bits) => return bits == arg.scalar().bits(),
            Purpose::Buffer(_) => {}
        }
        true
    }

    #[inline]
    fn has_name_and_shape_of(&self, program: &Program, arg: &Arg) -> bool {
        let same_shape = match (self.rank, arg.given_shape()) {
            (Some(rank), Some(given)) => are_equal(&self.shape[..usize::from(rank)], given),
            (rank, given) => rank.is_none() && given.is_none(),
        };
        let same_name = match (self.named, arg.name) {
            (Some(slot), Some(name)) => {
                are_equal(program.signature()[slot as usize].name().as_bytes(), name.as_bytes())
            }
            (slot, name) => slot.is_none() && name.is_none(),
        };
        same_shape && same_name && self.strided.as_ref() == arg.strides()
    }
}

/// For a few elements, a call of `memcmp` would take longer.
#[inline(always)]
fn are_equal<T: PartialEq>(a: &[T], b: &[T]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a == b)
}

/// One kernel's registers and buffers, as its last launch in this workspace had them.
#[derive(Default)]
pub(super) struct Binding {
    /// The [kernel](super::Launched) for which all of this holds, given arguments like those `seen`.
    kernel: Option<u64>,
    seen: Vec<Seen>,
    /// Counts the times that it has been forgotten.
    pub edition: u64,
    /// For each entry of the signature, its position among the arguments.
    pub slots: SmallVec<[Option<u32>; 16]>,
    pub words: Words,
    /// The number of launch-time registers and of buffers in the program itself. Those after them belong to a plan.
    pub bound: [u32; 2],
    /// What the plan computes at launch.
    pub values: Vec<i64>,
    /// By buffer.
    pub places: Vec<Place>,
    pub staged: Vec<Staged>,
    /// The first of the [outputs' extents](super::LaunchPlan::extents).
    pub extents: [usize; INLINE_EXTENTS],
    pub choice: Choice,
    pub grant: Grant,
    /// See the methods of these names on [`Frame`](super::Frame).
    pub direct_calls: Option<u8>,
    pub contexts: Block,
    /// The same calls, if the runtime has nothing to do before or after them.
    pub bare_calls: Option<u8>,
    /// Whether the launch goes through the host's [wrapper](super::Wrapper).
    pub wrapped: bool,
}

/// What the memory limit allows a launch.
#[derive(Clone, Copy, Default)]
pub(super) struct Grant {
    pub workers: usize,
    /// Whether any output is to be allocated.
    pub allocates: bool,
    /// Whether the launch has [regions](super::regions) or [staged](super::staging) arguments, and so has work to do
    /// before and after the program.
    pub is_elaborate: bool,
    pub local_bytes: usize,
    /// What the [regions](super::regions) took in the last launch.
    pub grown_bytes: usize,
    /// All that it needs of the workspace, but for the helpers' copies.
    pub workspace_bytes: usize,
    /// Whether the VM has one thread and every output is given, so that a warm launch may not call on the system.
    pub real_time: bool,
    pub limit: usize,
    /// What is left of the limit.
    pub spare_bytes: usize,
}

impl Binding {
    /// Makes room for the registers and buffers of `code`.
    pub fn fit(&mut self, code: &Draft) {
        if self.words.0.len() < code.registers.len() {
            self.words.0.resize_with(code.registers.len(), AtomicU64::default);
        }
        if self.places.len() < code.buffers.len() {
            self.places.resize(code.buffers.len(), Place { base: null_mut(), worker_stride: 0, len: 0 });
        }
    }

    /// The size of a root buffer.
    #[inline]
    pub fn bytes(&self, code: &Draft, buf: Buf) -> usize {
        self.places[buf.0 as usize].len * code[buf].ty.bytes()
    }

    pub fn forget(&mut self) {
        (self.kernel, self.edition) = (None, self.edition + 1);
    }

    /// What each [remembered](Self::remember) argument stands for, unless its value has to stay as it is.
    pub fn arguments(&self) -> impl Iterator<Item = Option<Decl>> {
        self.seen.iter().map(|seen| match seen.purpose {
            Purpose::Buffer(buf) => Some(Decl::Buf(buf)),
            Purpose::Float(reg) => Some(Decl::Reg(reg)),
            Purpose::Fixed(_) => None,
        })
    }

    /// The shape of the [remembered](Self::remember) argument at `position`, unless it is a plain slice.
    pub fn given_shape(&self, position: u32) -> Option<&[usize]> {
        let seen = &self.seen[position as usize];
        seen.rank.map(|rank| &seen.shape[..usize::from(rank)])
    }

    /// Records that `args` have passed every check of `kernel`, and that this binding was made from them.
    pub fn remember(&mut self, kernel: u64, program: &Program, args: &[Arg]) {
        self.seen.clear();
        self.seen.reserve(program.signature().len());
        for (position, arg) in args.iter().enumerate() {
            let given_at = |slot: &usize| self.slots[*slot] == Some(position as u32);
            let slot = (position..self.slots.len()).chain(0..position).find(given_at).expect("each has a slot");
            let purpose = match program.signature()[slot].decl {
                Decl::Buf(buf) => Purpose::Buffer(buf),
                Decl::Reg(reg) if arg.dtype.is_float() => Purpose::Float(reg),
                Decl::Reg(_) => Purpose::Fixed(arg.scalar().bits()),
            };
            let (mut shape, rank) = ([0; MAX_RANK], arg.given_shape().map(|shape| shape.len() as u8));
            shape.iter_mut().zip(arg.shape()).for_each(|(kept, &extent)| *kept = extent);
            let (source, named) = (discriminant(&arg.source), arg.name.map(|_| slot as u32));
            let (dtype, bare, strided) = (arg.dtype, arg.is_bare(), arg.strides().cloned());
            self.seen.push(Seen { dtype, source, len: arg.len, bare, rank, shape, strided, named, purpose });
        }
        // A launch that draws its own seed is like no other.
        let draws = program.signature().iter().zip(&self.slots).any(|(own, slot)| own.is_random() && slot.is_none());
        self.kernel = (!draws).then_some(kernel);
    }

    /// Binds `args`, if they differ from the remembered ones only in their addresses and float values.
    #[inline(always)]
    pub fn recall(&mut self, kernel: u64, program: &Program, args: &[Arg]) -> bool {
        if self.kernel != Some(kernel) || self.seen.len() != args.len() {
            return false;
        }
        for (seen, arg) in self.seen.iter().zip(args) {
            if !seen.describes(program, arg) {
                return false;
            }
            if let Purpose::Buffer(buf) = seen.purpose {
                self.places[buf.0 as usize].base = arg.as_ptr().cast_mut();
            } else if !seen.takes_scalar(arg, &self.words) {
                return false;
            }
        }
        true
    }
}
