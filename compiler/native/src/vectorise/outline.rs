//! Cuts a program into functions: one for each threaded loop, and one for each run of other top-level statements.

use super::{Piece, Vectoriser};
use crate::Step;
use lanevm_isa::{Reg, Stmt, StmtId, StmtKind, walk};
use lanevm_schedule::{Plan, Repeat};
use lanevm_target::Target;

/// The statements of one function.
pub enum Part<'a> {
    /// With the registers that it writes for later ones.
    Serial {
        run: &'a [Stmt],
        published: Vec<Reg>,
    },
    Threaded(&'a Stmt),
}

/// One place at which a part runs.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    /// A position in [`Outline::parts`].
    pub part: usize,
    pub repeat: Option<&'a Repeat>,
}

/// A program as functions.
pub struct Outline<'a> {
    pub steps: Vec<Step<Call<'a>>>,
    /// As in [`Executable`](crate::Executable).
    pub lines: Vec<Vec<u32>>,
    /// Every threaded loop, at top level or not, in the order of their numbers.
    pub loops: Vec<(StmtId, Call<'a>)>,
    /// The threaded loops, and then the serial parts.
    pub parts: Vec<Part<'a>>,
}

pub fn outline(plan: &Plan) -> Outline<'_> {
    let body = &plan.code.body;
    let is_threaded = |stmt: &Stmt| plan.find_loop(stmt.id).is_some_and(|looped| looped.threading.is_some());
    // By position: whether the statement is a step of its own, and whether a repeat comes before it.
    let is_step =
        |top: &Stmt| is_threaded(top) || matches!(top.kind, StmtKind::Declare(buf) if !plan.layout(buf).dynamic);
    let (mut alone, mut follows_repeat) = (Vec::from_iter(body.iter().map(is_step)), vec![false; body.len() + 1]);
    let mut is_repeated = vec![false; body.len()];
    for repeat in &plan.repeats {
        (alone[repeat.of], is_repeated[repeat.of], follows_repeat[repeat.before]) = (true, true, true);
    }
    // By position, how many threaded loops come before; by register, the last position at which it is needed.
    let (mut threaded, mut earlier_loops, mut last_mention) =
        (Vec::new(), Vec::new(), vec![0; plan.code.registers.len()]);
    for (position, top) in body.iter().enumerate() {
        earlier_loops.push(threaded.len());
        top.walk(&mut |stmt| {
            for reg in stmt.reads().chain(stmt.written()) {
                let until = if is_repeated[position] && reg < top.first_new { usize::MAX } else { position };
                last_mention[reg.0 as usize] = until.max(last_mention[reg.0 as usize]);
            }
            threaded.extend((stmt.as_loop().is_some() && is_threaded(stmt)).then_some(stmt));
        });
    }
    earlier_loops.push(threaded.len());
    let loops = threaded.iter().enumerate().map(|(part, stmt)| (stmt.id, Call { part, repeat: None })).collect();
    let parts = threaded.iter().map(|&stmt| Part::Threaded(stmt)).collect();
    let mut outline = Outline { steps: Vec::new(), lines: Vec::new(), loops, parts };
    let (mut repeats, mut serial_parts, mut start) = (plan.repeats.iter().peekable(), vec![None; body.len()], 0);
    loop {
        while let Some(own) = repeats.next_if(|own| own.before == start) {
            let (top, call) = (own.of, |part| Call { part, repeat: Some(own) });
            let inside = earlier_loops[top]..earlier_loops[top + 1];
            outline.loops.extend(inside.map(|part| (own.statement(threaded[part].id), call(part))));
            let whole = Step::Threaded { top, id: own.statement(body[top].id) };
            outline.steps.push(serial_parts[top].map_or(whole, |part| Step::Serial(call(part))));
            outline.lines.push(vec![own.line]);
        }
        let Some(first) = body.get(start) else { return outline };
        let ends_run = |&next: &usize| alone[start] || alone[next] || follows_repeat[next];
        let end = (start + 1..body.len()).find(ends_run).unwrap_or(body.len());
        let run = &body[start..end];
        if let (StmtKind::Declare(buf), true) = (&first.kind, alone[start]) {
            outline.steps.extend(plan.layout(*buf).clear.then_some(Step::Clear(*buf)));
        } else {
            outline.lines.push(run.iter().map(|stmt| stmt.line).collect());
            if is_threaded(first) {
                outline.steps.push(Step::Threaded { top: start, id: first.id });
            } else {
                let (mut published, part) = (Vec::new(), outline.parts.len());
                walk(run, &mut |stmt| {
                    published.extend(stmt.written().filter(|reg| last_mention[reg.0 as usize] >= end))
                });
                published.sort_unstable();
                published.dedup();
                outline.parts.push(Part::Serial { run, published });
                outline.steps.push(Step::Serial(Call { part, repeat: None }));
                serial_parts[start] = Some(part);
            }
        }
        start = end;
    }
}

impl Part<'_> {
    /// The function, for the constants of `repeat` if there is one. Its ports and sites are those of the part itself.
    pub fn vectorise(
        &self,
        plan: &Plan,
        repeat: Option<&Repeat>,
        target: Target,
    ) -> Result<Piece, crate::CompileError> {
        match *self {
            Part::Serial { run, ref published } => {
                let mut vectoriser = Vectoriser::new(plan, repeat, target, run);
                vectoriser.block(run);
                published.iter().for_each(|&reg| vectoriser.publish(reg));
                vectoriser.finish(&run[0])
            }
            Part::Threaded(stmt) => {
                let mut vectoriser = Vectoriser::new(plan, repeat, target, std::slice::from_ref(stmt));
                let inner = plan.of_loop(stmt.id).threading.iter().flat_map(|threading| &threading.inner);
                vectoriser.nest.levels = [stmt.id].into_iter().chain(inner.map(|level| level.0)).collect();
                vectoriser.nest.threaded = true;
                vectoriser.statement(stmt);
                vectoriser.finish(stmt)
            }
        }
    }
}
