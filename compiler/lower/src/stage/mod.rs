//! A stage: the loops over one node's elements, and the steps that compute each from inputs and earlier stages.

mod blocked;
mod joined;
mod loops;
mod operand;
mod order;
mod packed;
mod product;
mod reshape;
mod segments;
mod steps;
mod updates;

pub(crate) use blocked::{Blocked, Kernel, Role};
pub(crate) use order::lengths;

use crate::budget::Budget;
use crate::cut::Cuts;
use crate::emit::is_open;
use crate::place::{Place, Subscript, Subscripts, Value, joins_next};
use lanevm_graph::{Formula, Graph, Layout, NodeId, Primitive, Sorting};
use lanevm_isa::{RedOp, VerifyError};
use rustc_hash::FxHashMap;
use segments::Region;
use smallvec::SmallVec;

/// A position in the list of stages.
pub(crate) type StageId = usize;

pub(crate) struct Step {
    pub value: Value,
    /// Whether it is read from its node's stage, and not computed here.
    pub read: bool,
    /// Earlier steps. Those that a subscript needs are among them.
    pub sources: SmallVec<[usize; 3]>,
}

/// The work of one iteration for one element of the stage's node.
pub(crate) struct Element {
    /// Where in the node it goes. For a sort or a search, where in the source it comes from.
    pub place: Place,
    pub steps: Vec<Step>,
    /// The steps that give the element or a term of its fold, then a mask or a scatter's indices.
    pub results: SmallVec<[usize; 1]>,
}

pub(crate) enum Body {
    /// One, or one for each subscript of the axes that have no loop.
    Elements(Vec<Element>),
    /// A loop, cut where the work changes. Each segment starts where the one before ends.
    Loop(Vec<Segment>),
}

pub(crate) struct Segment {
    pub start: Formula,
    pub end: Formula,
    pub body: Body,
}

impl Body {
    /// What is inside the loop, if this is one that is not cut.
    fn take_whole_loop(&mut self) -> Option<Body> {
        let Body::Loop(segments) = self else { return None };
        (segments.len() == 1).then(|| segments.remove(0).body)
    }

    fn collect<'a>(&'a self, all: &mut Vec<&'a Element>) {
        match self {
            Body::Elements(elements) => all.extend(elements),
            Body::Loop(segments) => segments.iter().for_each(|segment| segment.body.collect(all)),
        }
    }
}

/// How a loop walks memory. Loops that walk it in different ways are better left apart.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Walk {
    /// It holds no loop, or goes the way of its readers.
    Any,
    /// Its inner loops are the contiguous ones.
    Rows,
    /// It is contiguous, and its inner loops are not.
    Columns,
}

pub(crate) struct StageLoop {
    pub length: Formula,
    /// The axis of the stage's node, if it is the one loop along that.
    pub axis: Option<usize>,
    pub walk: Walk,
}

/// What is done with a stage's values, besides being read by other stages.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Temporary,
    /// A position among the graph's results, or after those among its updates.
    Result(usize),
    /// A position in the graph's checks.
    Check(usize),
}

impl Purpose {
    /// That of the input which is updated, if it has one.
    pub fn layout(self, graph: &Graph) -> Option<&Layout> {
        let Purpose::Result(result) = self else { return None };
        graph.layout(graph.updates[result.checked_sub(graph.results.len())?].0)
    }
}

/// What the loops past the kept ones do with their elements.
pub(crate) enum Kind {
    /// There are none.
    Plain,
    Fold(RedOp),
    /// With the axis of the source that is searched.
    Position(RedOp, usize),
    Scan(RedOp),
    Sort(Sorting),
    Compress,
    /// They are a kernel's own. The body has an element for each of its roles.
    Blocked(Box<Blocked>),
    /// They are those of a loop's plan. The body only names what that reads.
    Recurrence,
    /// Likewise, those of a function.
    Call,
    /// There are none, but another nest then updates the node.
    Scatter(Option<RedOp>, Body),
}

pub(crate) struct Stage {
    pub node: NodeId,
    pub purpose: Purpose,
    pub kind: Kind,
    /// The outer loops, which other stages may share. First come those along the node's axes, then the reduced ones.
    /// Each set is in memory order, unless another order lets a temporary share its readers' loops.
    pub loops: Vec<StageLoop>,
    /// The number of loops, here or in `body`, around each fold, scan or sort; or around each element.
    pub kept: usize,
    /// Whether its loads are contiguous along a kept loop, which should then have the lanes.
    pub is_across: bool,
    /// What is inside `loops`.
    pub body: Body,
    /// Where the node's elements go: one place, or one for each subscript of the axes that have no loop.
    pub places: Vec<Place>,
    /// The elements of other stages that this one needs.
    pub reads: Vec<(StageId, Place)>,
    /// The elements of other stages that need what this one overwrites.
    pub after: Vec<(StageId, Place)>,
}

impl Stage {
    fn new(
        node: NodeId,
        purpose: Purpose,
        kind: Kind,
        kept: usize,
        loops: Vec<StageLoop>,
        body: Body,
        places: Vec<Place>,
    ) -> Stage {
        Stage { node, purpose, kind, loops, kept, is_across: false, body, places, reads: Vec::new(), after: Vec::new() }
    }

    /// The elements of other stages that have to be made first.
    pub fn earlier(&self) -> impl Iterator<Item = &(StageId, Place)> {
        self.reads.iter().chain(&self.after)
    }

    pub fn elements(&self) -> Vec<&Element> {
        let mut all = Vec::new();
        self.body.collect(&mut all);
        if let Kind::Scatter(_, updates) = &self.kind {
            updates.collect(&mut all);
        }
        all
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.elements().into_iter().flat_map(|element| &element.steps)
    }

    /// The elements that steps read from other stages.
    fn read_elements(&self) -> impl Iterator<Item = (NodeId, Place)> {
        self.steps().filter_map(|step| match step.value {
            Value::Element(node, place) if step.read => Some((node, place)),
            _ => None,
        })
    }

    pub fn fold(&self) -> Option<RedOp> {
        if let Kind::Fold(op) = self.kind { Some(op) } else { None }
    }

    /// Whether one register holds all that an iteration of the kept loops makes.
    pub fn is_scalar(&self) -> bool {
        matches!(self.kind, Kind::Plain | Kind::Fold(_) | Kind::Position(..)) && self.places.len() == 1
    }

    pub fn has_loops(&self) -> bool {
        !self.loops.is_empty() || !matches!((&self.kind, &self.body), (Kind::Plain, Body::Elements(_)))
    }

    /// Whether the loop at `depth` runs along an axis of the node, and `place` has that loop's index there.
    pub fn follows(&self, depth: usize, place: &Place) -> bool {
        let axis = self.loops.get(depth).and_then(|own| own.axis);
        axis.is_some_and(|axis| place[axis] == Subscript::index(depth) && !joins_next(place, axis))
    }
}

pub(crate) struct Stages {
    /// Each comes after those that it reads.
    pub list: Vec<Stage>,
    /// The stage from which a node is read.
    pub of_node: FxHashMap<NodeId, StageId>,
    pub subscripts: Subscripts,
}

/// How the right operands of products are laid out.
pub(crate) struct Panels {
    pub target: lanevm_target::Target,
    /// The constants that have been packed, by the node that a product reads and how it reads that.
    pub packed: FxHashMap<(NodeId, crate::table::Panel), std::rc::Rc<packed::Packed>>,
    /// For each table, the elements that have been packed from it.
    pub packed_from: FxHashMap<NodeId, usize>,
    pub packer: crate::table::Packer,
}

/// A stage for each result, update and check, and for each node that one of them reads and does not compute.
pub(crate) fn stages(graph: &Graph, cuts: &Cuts, panels: &mut Panels, budget: &Budget) -> Result<Stages, VerifyError> {
    let (mut deferred, mut cuts) = (vec![false; graph.results.len() + graph.updates.len()], cuts.clone());
    // A mask stores one element more than it keeps, for which a result of the exact size has no room.
    for (result, node) in graph.stored().enumerate() {
        deferred[result] = graph[node].primitive == Primitive::Compress
            && (graph.opens_results || is_open(&[graph[node].shape[0].as_ref()]));
    }
    let inputs = graph.inputs.iter().map(|input| (input.1, input.1));
    let strided = graph.updates.iter().copied().chain(inputs);
    let layouts: FxHashMap<_, _> = strided.filter_map(|(input, node)| Some((node, graph.layout(input)?))).collect();
    loop {
        let (region, starts) = Default::default();
        let mut stager = Stager {
            graph,
            layouts: &layouts,
            cuts: cuts.clone(),
            subscripts: Subscripts::new(),
            own: None,
            joins: false,
            region,
            starts,
            panels,
            budget,
        };
        let (mut list, owners) = make_stages(&mut stager, &deferred)?;
        let of_node = order::link(graph, &mut list, owners)?;
        let refused = updates::order(graph, &mut list, budget);
        budget.check()?;
        if refused.is_empty() {
            let (list, of_node) = order::sort(list, of_node)?;
            return Ok(Stages { list, of_node, subscripts: stager.subscripts });
        }
        for update in refused {
            deferred[graph.results.len() + update] = !updates::stage_scattered(graph, update, &mut cuts, budget);
        }
    }
}

/// The stages, and the number of the first of them, from which nodes are read. A `deferred` update is a mere copy.
fn make_stages(stager: &mut Stager, deferred: &[bool]) -> Result<(Vec<Stage>, usize), VerifyError> {
    let (graph, budget) = (stager.graph, stager.budget);
    let mut own_result: FxHashMap<NodeId, usize> = FxHashMap::default();
    let mut copies: Vec<(NodeId, Purpose)> = Vec::new();
    for (result, node) in graph.stored().enumerate() {
        let is_own = stager.cuts.is_stage[node.index()] && !graph[node].sources.is_empty() && !deferred[result];
        stager.cuts.is_stage[node.index()] |= deferred[result];
        if !is_own || *own_result.entry(node).or_insert(result) != result {
            copies.push((node, Purpose::Result(result)));
        }
    }
    let checks = graph.checks.iter().enumerate();
    copies.extend(checks.map(|(check, &(_, node))| (node, Purpose::Check(check))));

    // Readers come first: a temporary takes its order of loops from them, and they may find that they need one.
    let mut read_at: FxHashMap<NodeId, Option<Place>> = FxHashMap::default();
    let mut list = Vec::new();
    let note_reads = |stage: Stage, read_at: &mut FxHashMap<NodeId, Option<Place>>| {
        for (node, place) in stage.read_elements() {
            // A kernel's indices are no loops that another stage could share.
            let is_blocked = matches!(stage.kind, Kind::Blocked(_));
            read_at.entry(node).or_insert(Some(place)).take_if(|agreed| *agreed != place || is_blocked);
        }
        stage
    };
    for &(node, purpose) in copies.iter().rev() {
        list.push(note_reads(stager.stage(node, purpose, false, None), &mut read_at));
        budget.check()?;
    }
    for node in (0..graph.nodes.len() as u32).rev().map(NodeId) {
        let stage = match (own_result.get(&node), read_at.get(&node)) {
            (Some(&result), _) => stager.stage(node, Purpose::Result(result), true, None),
            (None, Some(agreed)) => stager.stage(node, Purpose::Temporary, true, agreed.as_ref()),
            (None, None) => continue,
        };
        budget.check()?;
        list.push(note_reads(stage, &mut read_at));
    }
    list.reverse();
    let owners = list.len() - copies.len();
    Ok((list, owners))
}

struct Stager<'a> {
    graph: &'a Graph,
    /// The nodes that may lie in an argument with strides: such inputs, and their new values.
    layouts: &'a FxHashMap<NodeId, &'a Layout>,
    cuts: Cuts,
    subscripts: Subscripts,
    /// The node that the present stage computes for others to read.
    own: Option<NodeId>,
    /// Whether concatenations and gathers keep axes joined where they can. A float sum does not, as its loops fix its order.
    joins: bool,
    region: Region,
    /// For a concatenation, where each part starts, and where the last ends.
    starts: FxHashMap<NodeId, std::rc::Rc<[Formula]>>,
    panels: &'a mut Panels,
    budget: &'a Budget,
}

/// A change to the loops, without which an element would need a division or a branch.
enum Revision {
    /// The loop at `depth` becomes two, of which the inner has `inner` iterations.
    Factor { depth: usize, inner: Formula },
    /// The present segment of the loop at `depth` becomes several.
    Cut { depth: usize, spans: Vec<segments::Span> },
}
