//! Lane analysis: given the loop that gets the lanes, which values and branches differ from lane to lane.

use super::symbolic::{AtomId, AtomKind, Symbols};
use crate::{Access, Buf, Draft, Loop, Reg, Stmt, StmtId, StmtKind};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

/// How deep the operands of an atom are searched. What lies deeper is taken to vary, which is always safe.
const ATOM_DEPTH: u32 = 4;

/// How the lanes of an access lie in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Pattern {
    /// The access is outside any lane loop.
    Scalar,
    /// All lanes touch one element.
    Uniform,
    /// Neighbouring lanes touch neighbouring elements.
    Contiguous,
    /// Lanes are a fixed distance apart.
    Strided,
    /// Each lane has its own position.
    Gathered,
}

/// Something that may differ between lanes.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Node {
    Reg(Reg),
    /// Whether an `IF` is taken, or how long a loop runs.
    Control(StmtId),
    /// The number of iterations that a loop's bounds allow.
    Trips(StmtId),
}

/// For each node of one loop nest, those that vary if it does.
#[derive(Default)]
struct Flow {
    edges: FxHashMap<Node, Vec<Node>>,
    /// The open `IF`s and loops, with whether each is a loop.
    open: Vec<(StmtId, bool)>,
    /// How many of those were open at each register's declaration. Registers from outside the nest have no entry.
    declared: FxHashMap<Reg, usize>,
    private: FxHashSet<Buf>,
    seeds: Vec<Node>,
}

impl Flow {
    fn edge(&mut self, from: Node, to: Node) {
        self.edges.entry(from).or_default().push(to);
    }

    fn block(&mut self, code: &Draft, symbols: &Symbols, block: &[Stmt], first: Reg) {
        for stmt in block {
            let effect = match &stmt.kind {
                StmtKind::Loop(looped) => {
                    looped.lo.regs().for_each(|reg| self.edge(Node::Reg(reg), Node::Reg(looped.index)));
                    self.edge(Node::Trips(stmt.id), Node::Control(stmt.id));
                    symbols.loops[&stmt.id].span.as_constant().is_none().then_some(Node::Trips(stmt.id))
                }
                StmtKind::If { .. } => Some(Node::Control(stmt.id)),
                StmtKind::Break { .. } => self.open.iter().rposition(|open| open.1).map(|left| {
                    let effect = Node::Control(self.open[left].0);
                    self.depend_on_control(left + 1, effect);
                    effect
                }),
                StmtKind::Declare(buf) => {
                    self.private.insert(*buf);
                    None
                }
                _ => stmt.written().map(|reg| {
                    let depth = if reg > first { *self.declared.entry(reg).or_insert(self.open.len()) } else { 0 };
                    self.depend_on_control(depth, Node::Reg(reg));
                    if reg < first || stmt.access().is_some_and(|access| self.private.contains(&code.root(access.buf)))
                    {
                        self.seeds.push(Node::Reg(reg));
                    }
                    Node::Reg(reg)
                }),
            };
            if let Some(effect) = effect {
                stmt.reads().for_each(|reg| self.edge(Node::Reg(reg), effect));
            }
            self.open.push((stmt.id, stmt.as_loop().is_some()));
            stmt.blocks().for_each(|inner| self.block(code, symbols, inner, first));
            self.open.pop();
        }
    }

    fn depend_on_control(&mut self, from_depth: usize, effect: Node) {
        for depth in from_depth..self.open.len() {
            self.edge(Node::Control(self.open[depth].0), effect);
        }
    }
}

/// What differs between the lanes of one loop.
#[derive(Clone, Serialize, Deserialize)]
pub struct Lanes {
    varying: FxHashSet<Node>,
    private: FxHashSet<Buf>,
    iteration: AtomId,
}

impl Lanes {
    /// The analysis of the loop `id`, if that were to get the lanes.
    pub fn analyse(code: &Draft, symbols: &Symbols, id: StmtId, looped: &Loop) -> Lanes {
        let mut flow = Flow { seeds: vec![Node::Reg(looped.index)], ..Flow::default() };
        flow.block(code, symbols, &looped.body, looped.index);
        let mut varying = FxHashSet::default();
        while let Some(node) = flow.seeds.pop() {
            if varying.insert(node) {
                flow.seeds.extend(flow.edges.remove(&node).unwrap_or_default());
            }
        }
        Lanes { varying, private: flow.private, iteration: symbols.loops[&id].iteration }
    }

    /// Whether lanes may ever hold different values in `reg`. True of the loop's index, and of each register from
    /// outside that the loop reduces into, since each lane folds into a copy of its own.
    pub fn is_varying(&self, reg: Reg) -> bool {
        self.varying.contains(&Node::Reg(reg))
    }

    /// Whether lanes may take different sides of this `IF`, or leave this loop at different times.
    pub fn is_divergent(&self, stmt: StmtId) -> bool {
        self.varying.contains(&Node::Control(stmt))
    }

    /// Whether the bounds of this loop may give lanes different numbers of iterations.
    pub fn is_ragged(&self, stmt: StmtId) -> bool {
        self.varying.contains(&Node::Trips(stmt))
    }

    /// Whether each lane has its own copy of this root buffer.
    pub fn is_private(&self, root: Buf) -> bool {
        self.private.contains(&root)
    }

    /// How the lanes of the access in the statement `id` lie in memory.
    pub fn pattern(&self, code: &Draft, symbols: &Symbols, id: StmtId, access: &Access) -> Pattern {
        let private = self.is_private(code.root(access.buf));
        if !access.subscripts.iter().flat_map(|subscript| subscript.regs()).any(|reg| self.is_varying(reg)) {
            return if private { Pattern::Contiguous } else { Pattern::Uniform };
        }
        let (stride, rest) = symbols.position(id, access).split(self.iteration);
        let irregular = stride.atoms().chain(rest.atoms()).any(|atom| self.atom_varies(symbols, atom, ATOM_DEPTH));
        match stride.as_constant() {
            _ if irregular || rest.is_unknown() => Pattern::Gathered,
            Some(1) if !private => Pattern::Contiguous,
            _ => Pattern::Strided,
        }
    }

    fn atom_varies(&self, symbols: &Symbols, id: AtomId, depth: u32) -> bool {
        let atom = &symbols.atoms[id];
        atom.level >= symbols.atoms[self.iteration].level
            && match &atom.kind {
                AtomKind::Opaque(reg) => self.is_varying(*reg),
                AtomKind::Apply(_, _, sources) => {
                    let mut inner = sources.iter().flat_map(|source| source.atoms());
                    depth == 0 || inner.any(|inner| self.atom_varies(symbols, inner, depth - 1))
                }
                AtomKind::Iteration | AtomKind::Launch(_) | AtomKind::Later => id == self.iteration,
            }
    }
}
