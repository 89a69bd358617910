//! The text form of a graph: a line for each node, and then for each check, result and update.

use crate::{Affine, Atom, Dim, Formula, Graph, Hints, NodeId, Primitive};
use rustc_hash::FxHashMap;
use std::fmt;

/// Numbers the loops and the counts of one graph from 0, since their serial numbers differ from run to run.
#[derive(Default)]
struct Printer {
    loops: FxHashMap<u64, usize>,
    counts: FxHashMap<u64, usize>,
}

fn number(known: &mut FxHashMap<u64, usize>, serial: u64) -> usize {
    let next = known.len();
    *known.entry(serial).or_insert(next)
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<String>>().join(", ")
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%{}", self.0)
    }
}

impl Printer {
    fn formula(&mut self, formula: &Formula) -> String {
        formula.walk(&mut |atom| {
            if let Atom::Count(count) = atom {
                number(&mut self.counts, count.serial);
            }
        });
        formula.text(&|count| format!("count{}", self.counts[&count.serial]))
    }

    /// The view's axes are `i0`, `i1` and so on.
    fn subscript(&mut self, Affine { start, steps }: &Affine) -> String {
        let moved = |&(axis, step): &(u8, i64)| Dim::from(format!("i{axis}")) * step;
        self.formula(steps.iter().map(moved).fold(start.clone(), |sum, term| sum + term).as_ref())
    }

    fn primitive(&mut self, primitive: &Primitive) -> String {
        let lower = |op: lanevm_isa::Op| op.info().mnemonic.to_lowercase();
        match primitive {
            Primitive::Input { name, by_value: false, .. } => format!("input {name:?}"),
            Primitive::Input { name, .. } => format!("parameter {name:?}"),
            Primitive::Constant(value) if value.ty().limits().is_some() => format!("constant {}", value.to_i128()),
            Primitive::Constant(value) => format!("constant {:?}", value.to_f64()),
            Primitive::Array(data) => format!("table ({} bytes)", data.size()),
            Primitive::Length(dim) => format!("length {}", self.formula(dim.as_ref())),
            Primitive::Iota => "iota".into(),
            Primitive::Map(op) => lower(*op),
            Primitive::IntegerPower => "integer_power".into(),
            Primitive::Require(message) => format!("require({message:?})"),
            Primitive::Bounded(name, length) => format!("bounded({name:?}, {})", self.formula(length.as_ref())),
            Primitive::View(all) => format!("view[{}]", list(all.iter().map(|own| self.subscript(own)))),
            Primitive::Reshape => "reshape".into(),
            Primitive::Concatenate(axis) => format!("concatenate(axis={axis})"),
            Primitive::Gather => "gather".into(),
            Primitive::Scatter(None) => "scatter".into(),
            Primitive::Scatter(Some(op)) => format!("scatter.{}", lower(op.op())),
            Primitive::Reduce(op, axes) => {
                format!("reduce.{}(axes=[{}])", lower(op.op()), list(axes.iter().map(|axis| axis.to_string())))
            }
            Primitive::Product(Hints { last_diagonal: Some(last), .. }) => format!("matmul[up to diagonal {last}]"),
            Primitive::Product(_) => "matmul".into(),
            Primitive::Weights(own) => format!("weights ({} bits, blocks of {})", own.bits, own.block),
            Primitive::Dense => "dense".into(),
            Primitive::Carried { serial, state } => {
                let own = number(&mut self.loops, *serial);
                state.map_or_else(|| format!("loop{own}.step"), |state| format!("loop{own}.state{state}"))
            }
            Primitive::Recurrence { serial, count, states, stops, .. } => {
                let (own, limit) = (number(&mut self.loops, *serial), if *stops { "most_steps" } else { "steps" });
                format!("loop{own}({limit}={}, states={states})", self.formula(count.as_ref()))
            }
            Primitive::Call(callee) => format!("call.{}", callee.name),
            Primitive::Outcome(position) => format!("outcome({position})"),
            Primitive::Scan(op, axis) => format!("scan.{}(axis={axis})", lower(op.op())),
            Primitive::Position(op, axis) => format!("arg{}(axis={axis})", lower(op.op())),
            Primitive::Sort(sorting) => {
                let name = if sorting.positions { "argsort" } else { "sort" };
                let middle = if sorting.middle { ", middle" } else { "" };
                format!("{name}(axis={}, descending={}{middle})", sorting.axis, sorting.descending)
            }
            Primitive::Compress => "compress".into(),
            Primitive::Count(serial) => format!("define count{}", number(&mut self.counts, *serial)),
            Primitive::History | Primitive::Mark(_) | Primitive::Update | Primitive::Check(_) => {
                format!("{primitive:?}")
            }
        }
    }
}

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut printer = Printer::default();
        for (position, node) in self.nodes.iter().enumerate() {
            let shape = list(node.shape.iter().map(|dim| printer.formula(dim.as_ref())));
            write!(f, "%{position}: {}[{shape}] = {}", node.ty, printer.primitive(&node.primitive))?;
            if !node.sources.is_empty() {
                write!(f, " {}", list(node.sources.iter().map(NodeId::to_string)))?;
            }
            match self.labels.get(position) {
                Some(Some(label)) => writeln!(f, "  # {}", label.escape_debug())?,
                _ => writeln!(f)?,
            }
        }
        self.checks.iter().try_for_each(|(message, id)| writeln!(f, "check {id}, {message:?}"))?;
        self.results.iter().try_for_each(|(name, id)| writeln!(f, "result {name:?} = {id}"))?;
        self.updates.iter().try_for_each(|(input, value)| writeln!(f, "update {input} = {value}"))
    }
}
