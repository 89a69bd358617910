//! The right operands of products that are constant, and so are laid out in panels at compile time.

use super::Stager;
use super::operand::{Matrices, Operand};
use super::product::stride;
use crate::table::{self, Panel};
use lanevm_graph::nn::{PerBlock, Weights, ZeroPoints};
use lanevm_graph::{Formula, NodeId, Primitive};
use lanevm_isa::{Data, MAX_RANK, Type};
use lanevm_kernels::{Codes, Table};
use std::cell::OnceCell;
use std::rc::Rc;

/// How many times over the views of one table are packed. Any further view is read as an input would be.
const MAX_PACKINGS: usize = 8;

/// One of a packed operand's tables.
pub(crate) struct Constant {
    pub data: Data,
    pub ty: Type,
    /// The lengths of the stack's axes along which it changes, then the panels, their rows and the elements of a row.
    pub shape: Vec<usize>,
}

/// A constant right operand in panels.
pub(crate) struct Packed {
    pub elements: Constant,
    /// The depths of the loops along which it changes.
    pub depths: Vec<usize>,
    panel: Panel,
    /// The column sums, the scales and the zero points.
    others: [OnceCell<Constant>; 3],
}

impl Packed {
    pub fn table(&self, table: Table) -> &Constant {
        let of_blocks = |position: usize| self.others[position].get().expect("weights are packed with their blocks");
        match table {
            Table::Elements => &self.elements,
            Table::ColumnSums => self.others[0].get_or_init(|| {
                let Constant { data, ty, shape } = &self.elements;
                let (outer, rows) = (&shape[..shape.len() - 2], shape[shape.len() - 2]);
                let data = table::column_sums(data, *ty, self.panel, rows);
                Constant { data, ty: Type::I32, shape: [outer, &[1, self.panel.width]].concat() }
            }),
            Table::Scales => of_blocks(1),
            Table::ZeroPoints => of_blocks(2),
        }
    }
}

/// How a product's loops read `weights`.
pub(super) fn codes(weights: &Weights) -> Codes {
    let zero_point = if let ZeroPoints::One(code) = weights.zero_points { Some(code.into()) } else { None };
    Codes { bits: weights.bits as i64, block: weights.block as i64, zero_point, rounds_left: weights.rounds_left }
}

impl Stager<'_> {
    /// The panels of `source`, if it is a table behind views and one widening at most.
    pub(super) fn packed(&mut self, source: NodeId, matrices: Matrices, panel: Panel) -> Option<Rc<Packed>> {
        if let Some(known) = self.panels.packed.get(&(source, panel)) {
            return Some(known.clone());
        }
        let (graph, mut behind) = (self.graph, source);
        while matches!(
            graph[behind].primitive,
            Primitive::View(_) | Primitive::Reshape | Primitive::Map(lanevm_isa::Op::Cvt)
        ) && self.budget.spend(1)
        {
            behind = graph[behind].sources[0];
        }
        let Primitive::Array(data) = &graph[behind].primitive else { return None };
        let Operand { element, digits } = self.operand(source, matrices, false, [true, true])?;
        let (_, place, conversions) =
            self.loaded(&element).filter(|&(node, _, conversions)| node == behind && conversions <= 1)?;
        let (position, ty, looped) = (self.position(behind, &place), graph[behind].ty, matrices.looped());
        let axis = |depth: usize, length: &Formula| {
            Some((usize::try_from(length.as_constant()?).ok()?, stride(&position, depth)? as i64))
        };
        let depths: Vec<usize> = (0..looped.len()).filter(|&depth| stride(&position, depth) != Some(0)).collect();
        let stack = depths.iter().map(|&depth| axis(depth, matrices.stack[looped[depth]].as_ref()));
        let (stack, mut next) = (stack.collect::<Option<Vec<_>>>()?, looped.len()..);
        let mut side = |lengths: &[Formula]| {
            lengths.iter().zip(&mut next).map(|(length, depth)| axis(depth, length)).collect::<Option<Vec<_>>>()
        };
        let (terms, columns) = (side(&digits[0])?, side(&digits[1])?);

        // A broadcast stays one, since the program would grow with it. An empty view may start anywhere.
        let count =
            stack.iter().chain(&terms).chain(&columns).try_fold(1_usize, |count, axis| count.checked_mul(axis.0))?;
        let is_kept =
            if graph[source].ty.is_float() { ty.bytes() <= graph[source].ty.bytes() } else { conversions == 0 };
        let suits = (1..=data.size() / ty.bytes()).contains(&count) && is_kept;
        let start = position.offset.as_constant().filter(|_| suits && stack.len() + 3 <= MAX_RANK)? as i64;
        let packed_from = self.panels.packed_from.entry(behind).or_default();
        *packed_from = Some(*packed_from + count).filter(|&all| all / MAX_PACKINGS <= data.size() / ty.bytes())?;
        let length = |axes: &[(usize, i64)]| axes.iter().map(|axis| axis.0).product::<usize>();
        let shape = stack.iter().map(|axis| axis.0).chain(panel.shape(length(&terms), length(&columns))).collect();
        let data = self.panels.packer.panels(data, ty, panel, start, [stack, terms, columns]);
        let ty = if panel.inverts { ty.signed() } else { ty };
        let packed = Packed { elements: Constant { data, ty, shape }, depths, panel, others: Default::default() };
        Some(self.panels.packed.entry((source, panel)).or_insert(packed.into()).clone())
    }

    /// The panels of `source`, which is these `weights`.
    pub(super) fn packed_weights(&mut self, source: NodeId, weights: &Weights, width: usize) -> Rc<Packed> {
        let (panel, blocks) = (Panel::plain(width), weights.terms.div_ceil(weights.block));
        let packer = &mut self.panels.packer;
        let pack = || {
            // Dot loops read the bytes of each word.
            let (ty, group) = if weights.rounds_left { (Type::U8, 4) } else { (Type::U32, 1) };
            let [panels, words, _] = panel.shape(blocks * weights.block * weights.bits / 32, weights.columns);
            let elements =
                Constant { data: packer.words(weights, width), ty, shape: vec![panels, words, group * width] };
            let mut of_blocks = |&PerBlock { ref data, ty, steps }: &PerBlock| {
                let axes = [vec![], vec![(blocks, steps[0] as i64)], vec![(weights.columns, steps[1] as i64)]];
                let shape = panel.shape(blocks, weights.columns).into();
                OnceCell::from(Constant { data: packer.panels(data, ty, panel, 0, axes), ty, shape })
            };
            let zero_points =
                if let ZeroPoints::Each(each) = &weights.zero_points { of_blocks(each) } else { OnceCell::new() };
            let others = [OnceCell::new(), of_blocks(&weights.scales), zero_points];
            Rc::new(Packed { elements, depths: Vec::new(), panel, others })
        };
        self.panels.packed.entry((source, panel)).or_insert_with(pack).clone()
    }
}
