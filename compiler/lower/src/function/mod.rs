//! Lowers a [`Routine`]: its statements stay as they are, and each of its graphs is lowered and inlined.
//!
//! The builder writes each register once, and moves values into slots where control flow joins. `coalesce` turns that into
//! the updates in place that a person would write, and that the schedule recognises.

mod blend;
mod calls;
mod coalesce;
mod halve;
mod histogram;
mod inline;
mod interval;
mod narrow;
mod parallel;
mod ranges;
mod share;
mod tables;
mod tidy;

pub(crate) use calls::lower_calls;
pub(crate) use inline::computed_size;

use crate::budget::Budget;
use lanevm_graph::rewrite::Terms;
use lanevm_graph::routine::{Destination, Routine, Step};
use lanevm_graph::{Graph, Tensor};
use lanevm_isa::{Buf, Data, Draft, MAX_NESTING, Op, Program, Reg, Scalar, Size, Stmt, StmtId, StmtKind, VerifyError};
use lanevm_target::Target;
use rustc_hash::FxHashMap;

/// Until the program is numbered, a statement's `id` marks it. This one only declares its register.
const DECLARATION: StmtId = StmtId(1);

/// This one comes from a graph, so its subscripts are in range.
const IN_RANGE: StmtId = StmtId(2);

/// The program of `routine`. `terms` gives the rules for each graph, and `inspect` sees each with its line.
///
/// # Errors
/// If its blocks nest too deep, or the work passes the limit on `statements`, or is [stopped](lanevm_isa::stop).
pub fn lower_routine(
    mut routine: Routine,
    terms: &dyn Fn() -> Terms,
    inspect: &mut dyn FnMut(u32, &Graph),
    target: &Target,
    statements: usize,
) -> Result<Program, VerifyError> {
    let (draft, blocks) = (std::mem::take(&mut routine.draft), std::mem::take(&mut routine.blocks));
    let (budget, sizes) = (Budget::new(statements), FxHashMap::default());
    let mut assembler =
        Assembler { routine: &routine, draft, blocks, sizes, tables: Vec::new(), terms, inspect, target, budget };
    let mut body = Vec::new();
    assembler.block(0, 0, &mut body)?;
    let mut draft = Draft { body, ..assembler.draft };
    tables::use_in_place(&mut draft, &assembler.tables);
    share::share(&mut draft);
    tidy::remove_dead(&mut draft);
    coalesce::coalesce(&mut draft);
    tidy::shorten(&mut draft);
    let ranges = ranges::settle(&mut draft);
    tidy::remove_dead(&mut draft);
    narrow::narrow(&mut draft, &ranges);
    halve::halve(&mut draft, &ranges);
    histogram::fold_updates(&mut draft);
    parallel::settle(&mut draft);
    Program::new(draft)
}

struct Assembler<'a> {
    routine: &'a Routine,
    draft: Draft,
    blocks: Vec<Vec<Step>>,
    /// The register of each `.size` that has been declared.
    sizes: FxHashMap<Size, Reg>,
    /// The arrays that start as copies of constants.
    tables: Vec<(Buf, Data)>,
    terms: &'a dyn Fn() -> Terms,
    inspect: &'a mut dyn FnMut(u32, &Graph),
    target: &'a Target,
    budget: Budget,
}

fn declaration(draft: &Draft, dst: Reg, line: u32) -> Stmt {
    let zero = Scalar::from_bits(draft[dst].ty, 0).into();
    Stmt { id: DECLARATION, line, ..Stmt::new(StmtKind::Compute { op: Op::Mov, dst, sources: [zero][..].into() }) }
}

impl Assembler<'_> {
    /// Appends the statements of a block that is `depth` blocks deep.
    fn block(&mut self, block: usize, depth: usize, out: &mut Vec<Stmt>) -> Result<(), VerifyError> {
        for step in std::mem::take(&mut self.blocks[block]) {
            match step {
                Step::Statement(Stmt { kind: StmtKind::Declare(buf), .. }) if !self.draft[buf].kind.is_scoped() => {}
                Step::Statement(stmt) => out.push(stmt),
                Step::Slot(reg, line) => out.push(declaration(&self.draft, reg, line)),
                Step::Inline(inner) => self.block(inner, depth, out)?,
                Step::Graph(line, results) => {
                    self.graph(line, results, out).map_err(|error| VerifyError { line, ..error })?
                }
                Step::Nest(stmt, _) if depth == MAX_NESTING => {
                    return Err(VerifyError {
                        line: stmt.line,
                        message: format!("blocks nest more than {MAX_NESTING} deep"),
                    });
                }
                Step::Nest(mut stmt, blocks) => {
                    stmt.blocks_mut().zip(blocks).try_for_each(|(body, inner)| self.block(inner, depth + 1, body))?;
                    out.push(stmt);
                }
            }
        }
        Ok(())
    }

    fn graph(
        &mut self,
        line: u32,
        results: Vec<(Tensor, Destination)>,
        out: &mut Vec<Stmt>,
    ) -> Result<(), VerifyError> {
        let named =
            |(position, (tensor, _)): (usize, &(Tensor, Destination))| tensor.named(&format!("result {position}"));
        let graph = Graph::through((self.terms)(), &results.iter().enumerate().map(named).collect::<Vec<Tensor>>());
        let mut graph = graph.map_err(|error| VerifyError { line, message: error.to_string() })?;
        let layout = |(name, _): &(_, _)| {
            self.routine.layouts.get_key_value(name).map(|(name, layout)| (name.clone(), layout.clone()))
        };
        (graph.layouts, graph.takes_lengths) = (graph.inputs.iter().filter_map(layout).collect(), true);
        (self.inspect)(line, &graph);
        let (part, _) = crate::lower_within(&graph, "part", self.target, &self.budget)?;
        let destinations = results.into_iter().map(|result| result.1).filter(|own| !matches!(own, Destination::Input));
        inline::inline(self, part, destinations.collect(), line, out);
        self.budget.admits(self.draft.registers.len());
        self.budget.check()
    }
}
