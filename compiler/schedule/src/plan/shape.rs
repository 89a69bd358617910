//! Chooses how many lanes a lane loop runs at once, and how it finishes.

use super::Plan;
use crate::cost::statement_cost;
use lanevm_isa::analysis::{FOLD_SLOTS, Lanes, Pattern};
use lanevm_isa::{Loop, Op, Operand, RedOp, Reg, Stmt, StmtKind, Type, walk};
use lanevm_target::Target;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

/// The most lanes that run at once, unless the loop ends under a mask register. More would leave too many single iterations.
const MAX_LANES: usize = 32;
const MAX_UNMASKED_BYTES: usize = 128;

/// The most lanes that run at once in a native loop that has `.local` buffers of its own.
pub const PRIVATE_LANES: usize = 16;

/// Registers that a math instruction's recipe needs beyond its sources.
const MATH_TEMPORARIES: usize = 4;

/// Registers that an `IF` needs: its mask, and a value as it was before.
const BRANCH_TEMPORARIES: usize = 2;

/// Past this cost a body has parallelism enough of its own, and interleaving it would only slow compilation.
const MAX_INTERLEAVED_COST: f32 = 400.0;

/// Past this cost two vectors are interleaved rather than four.
const MAX_FOURFOLD_COST: f32 = 160.0;

/// Up to this cost a float sum waits on its own additions, unless it has this many registers of slots to add to.
const MAX_PAIRED_COST: f32 = 10.0;
const MIN_CHAINS: usize = 4;

/// From this cost for each access, a masked vector is quicker than the scalar iterations that it replaces.
const MASKED_TAIL_COST_PER_ACCESS: f32 = 6.0;

/// On a CPU that lowers its clock for 512 bits, a loop gets them from this cost for each access.
const MIN_THROTTLED_COST_PER_ACCESS: f32 = 4.0;

/// With fewer running sums, a loop is no register tile.
const MIN_TILE_ROWS: usize = 4;

/// Threads may share a lane loop of fewer iterations than this in pieces of [`FOLD_SLOTS`].
const MIN_WHOLE_PIECES: u64 = 256;

/// A loop over narrow data that is at most this long, and may be any shorter, gets only so many lanes.
const MAX_SHORT_RUN: u64 = 258;
const SHORT_RUN_LANES: usize = 8;

/// How the lanes of a loop fill the registers.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Shape {
    /// Lanes in the main loop: as many registers' worth as are interleaved.
    pub lanes: u8,
    /// The bits of a register that its widest data fills.
    pub bits: u32,
    /// Whether that is all of them. If not, the loop has too few iterations, or locals that limit its lanes.
    pub fills_registers: bool,
    /// Vectors in one pass of the main loop. A pass of a loop that folds covers every slot.
    pub copies: u8,
    /// Whether two blocks of a fold run side by side.
    pub pairs_blocks: bool,
    /// Lanes in the loop that finishes: one register's worth under a mask, or 1.
    pub tail_lanes: u8,
    /// A run of fewer iterations is scalar code that checks its own subscripts, and sets nothing up.
    pub least_trips: u8,
    /// Bytes in a lane of the widest data, which masks get too.
    pub width: u8,
    /// Whether running an iteration twice changes nothing, so that a last vector may overlap the one before.
    pub repeatable: bool,
    /// Whether an integer sum adds neighbouring lanes first, as sums of narrow data can, and so has a quarter of the lanes.
    pub sums_neighbours: bool,
    /// Bytes in the registers that it may use.
    pub register_bytes: usize,
    /// The most loops that stand within each other inside it.
    pub depth: u8,
}

/// The most lanes that any loop runs at once: as many as a register has bytes.
pub(super) fn most_lanes(target: &Target) -> usize {
    target.register_bytes.max(MAX_LANES)
}

/// The stretch of statements, in text order, over which each varying register is live.
#[derive(Default)]
struct Lives {
    spans: FxHashMap<Reg, [usize; 2]>,
    /// Where math instructions are.
    math: Vec<usize>,
    position: usize,
}

impl Lives {
    /// Returns the registers that `block` mentions.
    fn block(&mut self, block: &[Stmt], counts: &impl Fn(Reg) -> bool) -> Vec<Reg> {
        let mut mentioned = Vec::new();
        for stmt in block {
            self.position += 1;
            let start = mentioned.len();
            mentioned.extend(stmt.reads().chain(stmt.written()).filter(|&reg| counts(reg)));
            for &reg in &mentioned[start..] {
                self.spans.entry(reg).or_insert([self.position; 2])[1] = self.position;
            }
            if matches!(stmt.kind, StmtKind::Compute { op, .. } if op.is_math()) {
                self.math.push(self.position);
            }
            stmt.blocks().for_each(|inner| mentioned.extend(self.block(inner, counts)));
            for reg in mentioned[start..].iter().filter(|&&reg| stmt.as_loop().is_some() && reg < stmt.first_new) {
                self.spans.entry(*reg).and_modify(|span| span[1] = self.position + 1);
            }
        }
        mentioned
    }

    /// The most that are live at once.
    fn peak(&self) -> usize {
        let mut changes = vec![0_isize; self.position + 3];
        let math = self.math.iter().map(|&at| ([at, at + 1], MATH_TEMPORARIES as isize));
        for ([first, last], weight) in self.spans.values().map(|&span| (span, 1)).chain(math) {
            changes[first] += weight;
            changes[last] -= weight;
        }
        changes.iter().fold((0, 0), |(live, peak), change| (live + change, peak.max(live + change))).1 as usize
    }
}

impl Plan {
    pub(super) fn shape_lanes(&mut self, target: &Target) {
        let mut shapes = Vec::new();
        walk(&self.code.body, &mut |stmt| {
            if let Some((looped, lanes)) =
                stmt.as_loop().and_then(|own| Some((own, self.of_loop(stmt.id).lanes.as_ref()?)))
            {
                shapes.push((stmt.id, self.shape(target, stmt, looped, lanes)));
            }
        });
        for (id, shape) in shapes {
            self.loops.entry(id).and_modify(|plan| plan.shape = Some(shape));
        }
    }

    fn depth(&self, block: &[Stmt]) -> u8 {
        let is_loop =
            |stmt: &Stmt| stmt.as_loop().is_some() && self.straight_cost(std::slice::from_ref(stmt)).is_none();
        let depths =
            block.iter().flat_map(|stmt| stmt.blocks().map(|inner| self.depth(inner) + u8::from(is_loop(stmt))));
        depths.max().unwrap_or(0)
    }

    fn shape(&self, target: &Target, whole: &Stmt, looped: &Loop, analysis: &Lanes) -> Shape {
        let (code, plan) = (&self.code, self.of_loop(whole.id));
        let folds = plan.reductions.iter().filter(|&&(reg, op)| op.is_ordered(code[reg].ty)).count();
        let tested = |id| {
            let tested = plan.entry_test.iter().flat_map(|test| &test.subscripts).filter(move |own| own.0 == id);
            tested.fold(0, |axes, own| axes | 1 << own.1)
        };
        // An `i64` that is not loaded or stored is most likely a subscript, which needs no vector.
        let is_data = |reg: Reg| analysis.is_varying(reg) && !matches!(code[reg].ty, Type::Bool | Type::I64);
        let (mut width, mut cost, mut accesses, mut can_fail, mut private) = (0, 0.0, 0.0, false, false);
        let (mut read, mut written, mut widened) = (FxHashSet::default(), FxHashSet::default(), FxHashSet::default());
        // The widest lanes that it loads.
        let (mut loaded_width, mut has_floats, mut diverges) = (0, false, false);
        let (mut maskable, mut gathers, mut least_width) = (target.masked_access, 0, Type::I64.bytes());
        // Whether it is a register tile, which only sums products of contiguous lanes.
        let (mut tile, mut sums) = (true, FxHashSet::default());
        whole.walk(&mut |stmt| {
            cost += statement_cost(code, stmt);
            has_floats |= stmt.written().is_some_and(|reg| is_data(reg) && code[reg].ty.is_float());
            diverges |= analysis.is_divergent(stmt.id);
            width = width.max(stmt.written().filter(|&reg| is_data(reg)).map_or(0, |reg| code[reg].ty.bytes()));
            // An `INDEX` works on vectors of `i64`, unless its index was only just widened to that.
            match (&stmt.kind, stmt.operands().first()) {
                (StmtKind::Compute { op: Op::Cvt, dst, .. }, Some(&source)) if code.type_of(source).is_integer() => {
                    widened.insert(Operand::Reg(*dst));
                }
                (StmtKind::Subscript { dst, .. }, Some(index))
                    if analysis.is_varying(*dst) && !widened.contains(index) =>
                {
                    width = Type::I64.bytes();
                }
                _ => {}
            }
            can_fail |= matches!(stmt.kind, StmtKind::Assert { .. } | StmtKind::Subscript { .. });
            private |= matches!(stmt.kind, StmtKind::Declare(_));
            match stmt.kind {
                StmtKind::Compute { op, dst, ref sources } if is_data(dst) => {
                    tile &= matches!(op, Op::Fma | Op::Add | Op::Mov | Op::Cvt) && code[dst].ty.is_float();
                    sums.extend((op == Op::Fma && sources[2] == dst.into()).then_some(dst));
                }
                StmtKind::If { .. } | StmtKind::Break { .. } | StmtKind::Reduce { .. } => tile = false,
                _ => {}
            }
            let Some(access) = stmt.access() else { return };
            let (root, how) = (self.layout(access.buf).root, self.of_access(stmt.id));
            can_fail |= how.checked & !tested(stmt.id) != 0;
            if how.pattern != Pattern::Uniform {
                gathers += usize::from(how.pattern == Pattern::Gathered);
                tile &= how.pattern == Pattern::Contiguous;
                maskable &= how.pattern == Pattern::Contiguous
                    && target.has_masked_access(code[root].ty.bytes())
                    && !how.shared;
                let is_load = matches!(stmt.kind, StmtKind::Load { .. });
                loaded_width = loaded_width.max(if is_load { code[root].ty.bytes() } else { 0 });
                least_width = least_width.min(code[root].ty.bytes());
                (width, accesses) = (width.max(code[root].ty.bytes()), accesses + 1.0);
            }
            if !analysis.is_private(root) {
                let folds_into = matches!(stmt.kind, StmtKind::Reduce { target: lanevm_isa::Target::Element(_), .. });
                let loads = matches!(stmt.kind, StmtKind::Load { .. });
                read.extend((loads || folds_into).then_some(root));
                written.extend((!loads).then_some(root));
            }
        });
        let width = if width == 0 { 8 } else { width };
        // Arithmetic on such data mostly stays in 16 bits, whatever type the program gives it.
        let is_narrow = (1..=2).contains(&loaded_width) && !has_floats;
        let mut lives = Lives::default();
        lives.block(std::slice::from_ref(whole), &is_data);
        // Two chains hide each other's latency even if that spills a little. In straight code a spill is off the critical
        // path, so four do; in an inner loop it is not.
        let (live, registers) = (lives.peak() + if diverges { BRANCH_TEMPORARIES } else { 0 }, target.registers);
        let straight = self.straight_cost(&looped.body).is_some();
        let heavy = cost >= MASKED_TAIL_COST_PER_ACCESS * accesses && straight;
        let interleave = match straight {
            _ if cost > MAX_INTERLEAVED_COST || live >= registers - 2 => 1,
            // Each lane's subscript passes through memory, which leaves nothing to hide.
            true if gathers > 1 => 1,
            // Several loads and then several stores, each of a whole line, are slower than one of each in turn.
            true if target.avx512 && maskable && !heavy && plan.reductions.is_empty() => {
                (width / least_width).clamp(1, 4)
            }
            // So many sums side by side hide their own latency.
            true if target.avx512 && folds >= MIN_CHAINS => 1,
            // With little to do between its accesses, a loop has no latency to hide, and a spill is one more access.
            true if !heavy && plan.reductions.is_empty() && 4 * (live + 1) > registers => {
                if 2 * (live + 1) <= registers { 2 } else { 1 }
            }
            true if cost <= MAX_FOURFOLD_COST && 4 * live <= 3 * registers => 4,
            false if 4 * (live + 1) < registers => 4,
            false if tile && sums.len() >= MIN_TILE_ROWS && !can_fail && 4 * (live + 1) <= registers => 4,
            _ => 2,
        };
        // A tile of one register a row is bound by its broadcasts, of which twice as many run at half the width.
        let is_thin_tile =
            tile && sums.len() >= MIN_TILE_ROWS && plan.most_trips <= (target.register_bytes / width) as u64;
        let is_light = straight && cost < MIN_THROTTLED_COST_PER_ACCESS * accesses;
        let is_halved = target.avx512 && (is_thin_tile || (target.throttles && is_light));
        let register_bytes = target.register_bytes >> u32::from(is_halved);
        let masked_tail = maskable || heavy;
        let most = match maskable {
            _ if private => PRIVATE_LANES,
            true => most_lanes(target),
            false => MAX_LANES.min(MAX_UNMASKED_BYTES / width),
        };
        // A piece that did not fill the main loop would run one iteration at a time.
        let in_small_pieces = plan.threading.is_some() && plan.most_trips < MIN_WHOLE_PIECES && !straight;
        let most = if in_small_pieces && !masked_tail { most.min(FOLD_SLOTS) } else { most };
        // Under a mask register, so few iterations take one pass, and not a whole vector and then a tail.
        let is_one_copy =
            plan.reductions.is_empty() && plan.trips.is_some_and(|trips| trips < (register_bytes / width) as u64);
        let is_one_pass = target.avx512 && maskable && (plan.most_trips < FOLD_SLOTS as u64 || is_one_copy);
        let trips = if is_one_pass { plan.most_trips.next_power_of_two() } else { plan.most_trips };
        let most = most.min(1 << trips.clamp(2, most as u64).ilog2());
        // A short run whose length the data gives would seldom reach the main loop.
        let most = if plan.is_irregular && plan.most_trips <= MAX_SHORT_RUN && width <= 2 {
            most.min(SHORT_RUN_LANES)
        } else {
            most
        };
        let one_register = (register_bytes / width).min(most).min(if folds > 0 { FOLD_SLOTS } else { most });
        let lanes = (one_register * interleave).max(if is_narrow { register_bytes / 2 } else { 1 }).min(most);
        let chains = folds * FOLD_SLOTS * width / register_bytes;
        Shape {
            lanes: lanes as u8,
            bits: 8 * (lanes * width).min(register_bytes) as u32,
            fills_registers: lanes * width >= register_bytes,
            copies: if folds > 0 { FOLD_SLOTS.div_ceil(lanes) as u8 } else { 1 },
            pairs_blocks: chains < MIN_CHAINS && cost <= MAX_PAIRED_COST && straight && !can_fail,
            tail_lanes: match masked_tail {
                true if is_one_pass => lanes as u8,
                true => one_register as u8,
                false => 1,
            },
            least_trips: if plan.is_irregular && straight && folds == 0 && !private {
                one_register.min(SHORT_RUN_LANES) as u8
            } else {
                0
            },
            width: width as u8,
            repeatable: plan
                .reductions
                .iter()
                .all(|&(_, op)| matches!(op, RedOp::Min | RedOp::Max | RedOp::And | RedOp::Or))
                && read.is_disjoint(&written),
            sums_neighbours: is_narrow && lanes >= 8 && !diverges && target.integer_idioms,
            register_bytes,
            depth: self.depth(&looped.body),
        }
    }
}
