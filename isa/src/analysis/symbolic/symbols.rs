//! A program's sizes, loop bounds and subscripts as polynomials, and what may be assumed of its launch.

use super::atoms::compute;
use super::{AtomId, AtomKind, Atoms, Condition, Poly};
use crate::{Access, Buf, Draft, Loop, Reg, RegisterKind, StmtId};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

/// What a launch's sizes and parameters without a default are taken to be, when judging what is likely.
const TYPICAL_SIZE: i64 = 1024;

/// A clamp at this number or above is taken to be there only to show that nothing overflows.
const LEAST_NOMINAL_LIMIT: i128 = 1 << 23;

/// The launches that an analysis is for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Launch {
    /// Every launch, so that nothing may be assumed.
    Any,
    /// Those with large sizes and default parameters, and with every subscript in range.
    Typical,
    /// Those like the one whose registers have these values. Only what holds for that one is assumed.
    Like(Vec<i64>),
}

/// The iterations of a loop.
pub struct LoopSymbols {
    /// The iteration number.
    pub iteration: AtomId,
    /// The first index.
    pub lo: Poly,
    /// `hi - lo`.
    pub span: Poly,
}

/// What surrounds a statement.
#[derive(Clone, Copy, Default)]
pub(crate) struct Context {
    /// The innermost loop.
    pub within: Option<StmtId>,
    /// Whether every iteration of the loops around it reaches it.
    pub unconditional: bool,
    /// The innermost of the [guards](Symbols::guards).
    pub guard: Option<u32>,
}

/// The result of [tracing](Self::trace) a program.
pub struct Symbols {
    /// All that the polynomials name.
    pub atoms: Atoms,
    /// By buffer. Computed sizes are as they are where the buffer is declared.
    pub shapes: Vec<Vec<Poly>>,
    /// Of each buffer that is not row-major.
    pub strides: FxHashMap<Buf, Vec<Poly>>,
    /// By buffer: elements from the start of its root.
    pub(super) offsets: Vec<Poly>,
    /// The number of loops around the declaration of each dynamic buffer.
    pub(super) declared_levels: FxHashMap<Buf, usize>,
    /// The atoms in their sizes.
    pub(super) extent_atoms: FxHashSet<AtomId>,
    /// Of each loop.
    pub loops: FxHashMap<StmtId, LoopSymbols>,
    /// Of each access, and the length of each `TRIM`.
    pub subscripts: FxHashMap<StmtId, Vec<Poly>>,
    /// Of each `INDEX`, and each integer `SET`, `MIN`, `MAX`, `ABS` and `REM` in a loop: its sources, and then any
    /// integer result.
    pub choices: FxHashMap<StmtId, Vec<Poly>>,
    /// Of each integer `SET` and `FITS`, and each `ASSERT` of such: what holds if it is false, and if it is true.
    pub truths: FxHashMap<StmtId, [Condition; 2]>,
    /// By register: the last value that it is given.
    pub(super) values: Vec<Option<Poly>>,
    /// By statement.
    pub(super) contexts: Vec<Context>,
    /// Each [guard](Self::guards), with the one before it.
    pub(super) guards: Vec<(Condition, Option<u32>)>,
    /// What the launch must test for all conclusions to hold.
    pub assumptions: Vec<Condition>,
    /// What the launch tests in any case, so that assuming it again costs nothing. No proof rests on it.
    pub(crate) tested: Vec<Condition>,
    launch: Launch,
    /// By atom: the value in that launch.
    typical: Vec<i64>,
}

impl Symbols {
    pub(super) fn new(code: &Draft, launch: &Launch) -> Symbols {
        Symbols {
            atoms: Atoms::default(),
            shapes: Vec::new(),
            strides: FxHashMap::default(),
            offsets: Vec::new(),
            declared_levels: FxHashMap::default(),
            extent_atoms: FxHashSet::default(),
            loops: FxHashMap::default(),
            subscripts: FxHashMap::default(),
            choices: FxHashMap::default(),
            truths: FxHashMap::default(),
            values: vec![None; code.registers.len()],
            contexts: Vec::new(),
            guards: Vec::new(),
            assumptions: Vec::new(),
            tested: Vec::new(),
            launch: launch.clone(),
            typical: Vec::new(),
        }
    }

    /// Whether a test of this range at launch may stand in for a proof. One that fails means an error, so it need not be
    /// likely. That is not so if it allows for data to reach a clamp that only shows a range.
    pub fn may_assume_range(&mut self, code: &Draft, condition: &Condition) -> bool {
        let is_plausible = *condition != Condition::False && !condition.subtracts(LEAST_NOMINAL_LIMIT);
        (self.launch == Launch::Typical && is_plausible) || self.is_likely(code, condition)
    }

    /// Makes the launch test `condition`.
    pub fn assume(&mut self, condition: Condition) {
        self.assumptions.extend((condition != Condition::True).then_some(condition));
    }

    /// Notes that the launch tests `conditions`, which come from an earlier trace of the same declarations.
    pub fn note_tested(&mut self, conditions: &[Condition]) {
        let is_known = |condition: &&Condition| {
            let mut atoms = Vec::new();
            condition.collect_atoms(&mut atoms);
            atoms.iter().all(|&atom| (atom.0 as usize) < self.atoms.count() && self.atoms[atom].at_launch)
        };
        self.tested = conditions.iter().filter(is_known).cloned().collect();
    }

    /// Whether `condition` is true, or holds in the kind of launch that the analysis is for.
    pub fn is_likely(&mut self, code: &Draft, condition: &Condition) -> bool {
        match condition {
            Condition::True | Condition::False => *condition == Condition::True,
            _ => self.launch != Launch::Any && condition.holds(self.typical(code)),
        }
    }

    /// By atom, the values in the kind of launch that the analysis is for. Counters and data are 0.
    pub fn typical(&mut self, code: &Draft) -> &[i64] {
        for id in self.typical.len()..self.atoms.count() {
            let value = match &self.atoms[AtomId(id as u32)].kind {
                AtomKind::Launch(reg) => match (&self.launch, &code[*reg].kind) {
                    (Launch::Like(values), _) if let Some(&value) = values.get(reg.0 as usize) => value,
                    (_, RegisterKind::Param(Some(default))) => default.to_i128() as i64,
                    _ => TYPICAL_SIZE,
                },
                AtomKind::Apply(op, ty, sources) => {
                    compute(*op, *ty, sources.iter().map(|source| source.evaluate_wrapping(&self.typical)))
                }
                AtomKind::Iteration | AtomKind::Opaque(_) | AtomKind::Later => 0,
            };
            self.typical.push(value);
        }
        &self.typical
    }

    pub(crate) fn context(&self, stmt: StmtId) -> Context {
        self.contexts[stmt.0 as usize]
    }

    /// The loops that hold `stmt`, from the innermost.
    pub fn loops_around(&self, stmt: StmtId) -> impl Iterator<Item = StmtId> + '_ {
        std::iter::successors(self.context(stmt).within, |&id| self.context(id).within)
    }

    /// Whether every iteration of the loops around `stmt` reaches it, unless the launch fails first.
    pub fn is_unconditional(&self, stmt: StmtId) -> bool {
        self.context(stmt).unconditional
    }

    /// The last value that an integer register is given, which is its only one unless it is written twice.
    pub fn value(&self, reg: Reg) -> Option<&Poly> {
        self.values[reg.0 as usize].as_ref()
    }

    /// The element's position in its root buffer.
    pub fn position(&self, stmt: StmtId, access: &Access) -> Poly {
        if let Some(strides) = self.strides.get(&access.buf) {
            let pairs = self.subscripts[&stmt].iter().zip(strides);
            return pairs.fold(Poly::default(), |sum, (subscript, stride)| sum + &(subscript.clone() * stride));
        }
        let Buf(buf) = access.buf;
        let pairs = self.subscripts[&stmt].iter().zip(&self.shapes[buf as usize]);
        pairs.fold(Poly::default(), |outer, (subscript, size)| outer * size + subscript) + &self.offsets[buf as usize]
    }

    /// Notes that the program has one more buffer, a view that lies in its root as the view `like` does in its own.
    pub fn add_like(&mut self, Buf(like): Buf) {
        self.shapes.push(self.shapes[like as usize].clone());
        self.offsets.push(self.offsets[like as usize].clone());
    }

    /// The number of elements.
    pub fn len(&self, buf: Buf) -> Poly {
        self.shapes[buf.0 as usize].iter().fold(Poly::from(1), |len, size| len * size)
    }

    /// How many of the enclosing loops, from the outermost, the offset and the sizes of `buf` may change with.
    pub(crate) fn layout_level(&self, Buf(buf): Buf) -> usize {
        let polys = self.shapes[buf as usize].iter().chain([&self.offsets[buf as usize]]);
        self.declared_levels.get(&Buf(buf)).map_or(0, |&declared| {
            polys.map(|poly| if poly.is_unknown() { declared } else { self.atoms.level(poly) }).max().unwrap_or(0)
        })
    }

    /// Whether `atom` is part of a size of some dynamic buffer.
    pub fn is_extent(&self, atom: AtomId) -> bool {
        self.extent_atoms.contains(&atom)
    }

    /// The number of leading axes along which two names of one root select the same memory.
    pub(crate) fn alike_axes(&self, a: Buf, b: Buf) -> usize {
        let [first, second] = [a, b].map(|buf| &self.shapes[buf.0 as usize]);
        if a == b {
            return first.len();
        }
        let coincide = self.offsets[a.0 as usize].same(&self.offsets[b.0 as usize]) && self.len(a).same(&self.len(b));
        first.iter().zip(second).take_while(|(a, b)| coincide && a.same(b)).count()
    }

    /// Whether the loop's index runs over exactly `0..size`.
    pub fn spans(&self, id: StmtId, looped: &Loop, size: &Poly) -> bool {
        let facts = &self.loops[&id];
        looped.step == 1 && facts.lo.as_constant() == Some(0) && facts.span.same(size)
    }
}
