//! Plans memory: the shape of each buffer as registers, what must be cleared, and which locals share space.

use super::LoopPlan;
use super::slots::{self, Life};
use crate::numbering::uses;
use lanevm_isa::analysis::{Symbols, Uses};
use lanevm_isa::{Buf, BufferKind, Draft, Reg, RegisterKind, Size, SizeOp, Stmt, StmtId, StmtKind, Type, walk};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

/// A size that is ready to use: a number, or an `i64` register. Unless its buffer is [dynamic](Layout::dynamic), the
/// register is fixed at launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Extent {
    Constant(i64),
    Reg(Reg),
}

/// Where a `.local` lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Home {
    /// Locals with one slot are never live together, so they can share its memory. A [dynamic](Layout::dynamic) buffer has
    /// a [region](Slots::regions) instead, and this is its number.
    pub slot: usize,
    /// Whether it is declared inside a threaded loop, so that each worker has its own. Alike for a whole slot.
    pub per_worker: bool,
    /// Whether it is declared inside a lane loop, so that each lane has its own.
    pub per_lane: bool,
}

/// How a buffer lies in memory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layout {
    /// The buffer that owns the memory: itself, unless it is a view.
    pub root: Buf,
    /// See [`Draft::is_dynamic`].
    pub dynamic: bool,
    /// For a dynamic view, the buffer that it views.
    pub within: Option<Buf>,
    /// Elements from the start of `within`, or else of the root.
    pub offset: Extent,
    /// For an open `.out`, these are registers that take the sizes of its last view.
    pub shape: Vec<Extent>,
    /// In elements, unless the buffer is row-major.
    pub strides: Option<Vec<Extent>>,
    /// Whether an `.out` or `.local` must be zeroed; if not, the program writes every element before it reads any.
    pub clear: bool,
    /// For a `.local` that is used, and an open `.out`.
    pub home: Option<Home>,
    /// For a buffer that some `TRIM` names: the register that takes the length. It starts as the first extent.
    pub trimmed: Option<Reg>,
    /// Whether the program writes all that its one `TRIM` keeps, and reads nothing. Only a host's own array needs clearing then.
    pub fills_trimmed: bool,
}

/// How many stretches of memory the buffers with a [`Home`] share.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Slots {
    /// Those whose sizes the launch knows.
    pub fixed: usize,
    /// Those that grow while the program runs: first the ones that workers share, then the ones of each worker.
    pub regions: [usize; 2],
}

/// The buffers that need no clearing, whatever can be proved of the scheduled program.
pub(super) struct Written {
    /// Those that the source writes in full before it reads them.
    pub covered: FxHashSet<Buf>,
    /// Those from here up, which steps have added.
    pub first_added: Buf,
}

impl Written {
    fn contains(&self, buf: Buf) -> bool {
        buf >= self.first_added || self.covered.contains(&buf)
    }
}

/// The outputs and locals of `code` whose every element is written before any is read.
pub(crate) fn covered(code: &Draft, symbols: &Symbols) -> FxHashSet<Buf> {
    let (uses, mut blocks) = (Uses::new(code), vec![&code.body[..]]);
    let outputs = (0..).map(Buf).zip(&code.buffers).filter(|(_, buffer)| buffer.kind == BufferKind::Out);
    let mut scopes: Vec<(Buf, &[Stmt])> = outputs.map(|(buf, _)| (buf, &code.body[..])).collect();
    walk(&code.body, &mut |stmt| blocks.extend(stmt.blocks()));
    for (block, (position, stmt)) in
        blocks.into_iter().flat_map(|block| std::iter::repeat(block).zip(block.iter().enumerate()))
    {
        scopes.extend(if let StmtKind::Declare(buf) = stmt.kind { Some((buf, &block[position..])) } else { None });
    }
    scopes.into_iter().filter(|&(buf, block)| uses.is_covered(symbols, buf, block)).map(|scope| scope.0).collect()
}

/// The layout of each buffer, and the slots. Sizes that are not plain registers get new ones in `code`.
pub(super) fn plan(
    code: &mut Draft,
    symbols: &Symbols,
    loops: &FxHashMap<StmtId, LoopPlan>,
    written: &Written,
) -> (Vec<Layout>, Slots) {
    let mut named = FxHashMap::default();
    let mut extent = |code: &mut Draft, size: Size| match (size.constant(), size) {
        (Some(value), _) => Extent::Constant(value),
        (_, Size::Reg(reg)) if code[reg].ty == Type::I64 => Extent::Reg(reg),
        (_, size) => Extent::Reg(
            *named
                .entry(size.clone())
                .or_insert_with(|| code.add_register("size", Type::I64, RegisterKind::Size(size))),
        ),
    };
    let mut layouts: Vec<Layout> = Vec::new();
    for buf in (0..code.buffers.len() as u32).map(Buf) {
        let dynamic = code.is_dynamic(buf);
        let (within, offset) = match code[buf].kind.clone() {
            BufferKind::View { of, offset } if dynamic => (Some(of), offset),
            BufferKind::View { of, offset } => match layouts[of.0 as usize].offset {
                Extent::Constant(0) => (None, offset),
                Extent::Constant(base) => (None, Size::binary(SizeOp::Add, base.into(), offset)),
                Extent::Reg(base) => (None, Size::binary(SizeOp::Add, base.into(), offset)),
            },
            _ => (None, 0.into()),
        };
        let (mut shape, strides) = (code[buf].shape.clone(), code[buf].strides.clone());
        if code[buf].kind == BufferKind::OpenOut {
            shape.fill_with(|| code.add_register("open", Type::I64, RegisterKind::Size(0.into())).into());
        }
        layouts.push(Layout {
            root: code.root(buf),
            dynamic,
            within,
            offset: extent(code, offset),
            shape: shape.into_iter().map(|size| extent(code, size)).collect(),
            strides: strides.map(|strides| strides.into_iter().map(|size| extent(code, size)).collect()),
            clear: code[buf].kind == BufferKind::Out,
            home: None,
            trimmed: None,
            fills_trimmed: false,
        });
    }
    let mut trimmed = Vec::new();
    walk(&code.body, &mut |stmt| {
        trimmed.extend(if let StmtKind::Trim { buf, .. } = stmt.kind { Some(buf) } else { None })
    });
    for &buf in &trimmed {
        let whole = RegisterKind::Size(code[buf].shape[0].clone());
        layouts[buf.0 as usize].trimmed.get_or_insert_with(|| code.add_register("trimmed", Type::I64, whole));
    }
    let uses = Uses::new(code);
    for (buf, layout) in (0..).map(Buf).zip(&mut layouts) {
        layout.clear = layout.clear && !written.contains(buf) && !uses.is_covered(symbols, buf, &code.body);
    }
    for stmt in &code.body {
        if let StmtKind::Trim { buf, .. } = stmt.kind {
            let is_only = trimmed.iter().filter(|&&other| other == buf).count() == 1;
            layouts[buf.0 as usize].fills_trimmed = is_only && uses.fills_kept(code, symbols, stmt);
        }
    }
    let mut homes = Homes { code, uses, symbols, loops, written, layouts, lives: Default::default(), clock: 0 };
    for (buf, _) in (0..).map(Buf).zip(&code.buffers).filter(|(_, buffer)| buffer.kind == BufferKind::OpenOut) {
        homes.lives[1][0].push(Life { buf, span: [0, usize::MAX] });
        homes.layouts[buf.0 as usize].home = Some(Home { slot: 0, per_worker: false, per_lane: false });
    }
    homes.block(&code.body, false, false);
    let Homes { mut layouts, lives, .. } = homes;
    let [fixed, regions] = lives.map(|[shared, per_worker]| {
        let mut place = |buf: Buf, slot| layouts[buf.0 as usize].home.iter_mut().for_each(|home| home.slot = slot);
        let shared = slots::share(code, shared, 0, &mut place);
        [shared, slots::share(code, per_worker, shared, &mut place) - shared]
    });
    (layouts, Slots { fixed: fixed[0] + fixed[1], regions })
}

struct Homes<'a> {
    code: &'a Draft,
    uses: Uses<'a>,
    symbols: &'a Symbols,
    loops: &'a FxHashMap<StmtId, LoopPlan>,
    written: &'a Written,
    layouts: Vec<Layout>,
    /// By whether they are dynamic, and then by whether each worker has its own.
    lives: [[Vec<Life>; 2]; 2],
    /// Counts statements.
    clock: usize,
}

impl Homes<'_> {
    fn block(&mut self, block: &[Stmt], per_worker: bool, per_lane: bool) {
        let declares = block.iter().any(|stmt| matches!(stmt.kind, StmtKind::Declare(_)));
        let spans = if declares { uses(self.code, block) } else { FxHashMap::default() };
        let mut ending = FxHashMap::<usize, Vec<(usize, usize)>>::default();
        for (position, stmt) in block.iter().enumerate() {
            self.clock += 1;
            if let StmtKind::Declare(buf) = stmt.kind
                && self.code.root(buf) == buf
            {
                let layout = &mut self.layouts[buf.0 as usize];
                let lives = &mut self.lives[usize::from(layout.dynamic)][usize::from(per_worker)];
                ending.entry(spans[&buf].1).or_default().push((layout.dynamic.into(), lives.len()));
                lives.push(Life { buf, span: [self.clock; 2] });
                layout.home = Some(Home { slot: 0, per_worker, per_lane });
                layout.clear = self.code[buf].kind == BufferKind::Local
                    && !self.written.contains(buf)
                    && !self.uses.is_covered(self.symbols, buf, &block[position..]);
            }
            let plan = self.loops.get(&stmt.id);
            let threaded = per_worker || plan.is_some_and(|plan| plan.threading.is_some());
            let laned = per_lane || plan.is_some_and(|plan| plan.lanes.is_some());
            stmt.blocks().for_each(|inner| self.block(inner, threaded, laned));
            for (kind, ended) in ending.remove(&position).unwrap_or_default() {
                self.lives[kind][usize::from(per_worker)][ended].span[1] = self.clock;
            }
        }
    }
}
