//! Peels the borders off a loop, so that the iterations between them need not clamp, wrap or test their index.
//! An `INDEX` wraps where its index is negative.
//!
//! ```text
//! LOOP i, n                    LOOP i, 0, 1 ...
//!   SUB j, i, 1                LOOP i, 1, n
//!   MAX j, j, 0        =>        SUB j, i, 1
//!   LDG v, x[j]                  LDG v, x[j]
//! ```

use super::{Rewrite, rewrite};
use crate::context::{Context, Legal, Site, declares_nothing, require};
use crate::edit::{Expr, expr, expr_of};
use crate::outcome::{self, Outcome, Outcomes};
use lanevm_isa::analysis::{AtomId, AtomKind, Poly};
use lanevm_isa::{Loop, Op, SizeOp, Stmt, StmtId, StmtKind, Type, walk};

/// A constant border is no wider than this.
const MAX_BORDER: i128 = 16;

/// The most sizes that bound the interior.
const MAX_EDGES: usize = 8;

/// The iterations from `rest / scale`, rounded up, if it is the start, and otherwise those up to it, rounded down.
#[derive(Clone)]
struct Edge {
    is_start: bool,
    scale: i128,
    rest: Poly,
    /// The iterations beyond it, if that is constant.
    width: Option<i128>,
}

/// The part of a loop in which some choices always come out alike.
#[derive(Default)]
pub(crate) struct Interior {
    edges: Vec<Edge>,
    outcomes: Outcomes,
    /// The sources that are taken not to have wrapped.
    sides: Vec<Poly>,
}

/// Each way in which `stmt` may come out, with the values that must then not be negative.
fn outcomes(stmt: &Stmt, sides: &[Poly]) -> Vec<(Outcome, Vec<Poly>)> {
    let StmtKind::Compute { op, .. } = stmt.kind else { return vec![(Outcome::NotNegative, vec![sides[0].clone()])] };
    let (a, b) = (&sides[0], if op == Op::Abs { &Poly::default() } else { &sides[1] });
    let above = |least: i128| vec![a.clone() - b + -least];
    let below = |least: i128| vec![b.clone() - a + -least];
    let truths = |holds, fails| vec![(Outcome::Truth(true), holds), (Outcome::Truth(false), fails)];
    match op {
        Op::Min => vec![(Outcome::Source(0), below(0)), (Outcome::Source(1), above(0))],
        Op::Max => vec![(Outcome::Source(0), above(0)), (Outcome::Source(1), below(0))],
        Op::Abs => vec![(Outcome::Source(0), above(0))],
        Op::Rem => vec![
            (Outcome::Source(0), [vec![a.clone()], below(1)].concat()),
            (Outcome::Difference, [above(0), vec![b.clone() * 2 - a + -1]].concat()),
        ],
        Op::Lt => truths(below(1), above(0)),
        Op::Le => truths(below(0), above(1)),
        Op::Gt => truths(above(1), below(0)),
        Op::Ge => truths(above(0), below(1)),
        _ => [above(1), below(1)].map(|apart| (Outcome::Truth(op == Op::Ne), apart)).into(),
    }
}

/// Finds the choices that come out alike except near the ends of the loop.
pub(crate) fn interior(cx: &Context, site: Site) -> Interior {
    let (symbols, mut found) = (cx.symbols(), Interior::default());
    let (mut inner, mut choices) = (Vec::new(), Vec::new());
    walk(site.body(), &mut |stmt| match stmt.kind {
        StmtKind::Loop(Loop { step, .. }) => inner.push((stmt.id, step)),
        _ => choices.extend(symbols.choices.get(&stmt.id).map(|sides| (stmt, sides))),
    });
    if choices.is_empty() || site.looped.step != 1 || !symbols.atoms.at_launch(cx.span(site.id())) {
        return found;
    }
    let (lengths, mut decided) = (lengths(cx, site), Vec::<(AtomId, Poly)>::new());
    for (stmt, sides) in choices {
        let settle =
            |side: &Poly| decided.iter().fold(side.clone(), |side, (atom, value)| replace(&side, *atom, value));
        let own: Vec<Poly> = sides.iter().map(settle).collect();
        let edges = |(outcome, tests): (Outcome, Vec<Poly>)| {
            let edges: Option<Vec<Edge>> =
                tests.into_iter().map(|test| edge(cx, site, &inner, &lengths, test)).collect();
            Some((outcome, edges?))
        };
        let Some((outcome, edges)) = outcomes(stmt, &own).into_iter().find_map(edges) else { continue };
        let value = match outcome {
            Outcome::Source(position) => Some(own[position].clone()),
            Outcome::NotNegative => Some(own[0].clone()),
            Outcome::Sum => Some(own[0].clone() + &own[1]),
            Outcome::Difference => Some(own[0].clone() - &own[1]),
            Outcome::Truth(_) => None,
        };
        let sources = stmt.operands().len();
        let result = sides.get(sources).and_then(|result| result.atoms().find(|&atom| result.same(&atom.into())));
        decided.extend(result.zip(value));
        edges.into_iter().for_each(|edge| found.narrow(edge));
        found.outcomes.insert(stmt.id, outcome);
        found.sides.extend_from_slice(&sides[..sources]);
    }
    found
}

fn replace(poly: &Poly, atom: AtomId, value: &Poly) -> Poly {
    let (slope, rest) = poly.split(atom);
    slope * value + &rest
}

/// The sizes in the loop's length, and in those of the axes along which it moves. No border is as wide as one of them.
fn lengths(cx: &Context, site: Site) -> Vec<AtomId> {
    let (symbols, own) = (cx.symbols(), cx.symbols().loops[&site.id()].iteration);
    let moves = |atom: AtomId| {
        atom == own
            || (symbols.atoms[atom].level >= symbols.atoms[own].level
                && symbols.atoms[atom].kind != AtomKind::Iteration)
    };
    let mut lengths: Vec<AtomId> = cx.span(site.id()).atoms().collect();
    for touch in site.accesses() {
        let axes = symbols.subscripts[&touch.id].iter().zip(&symbols.shapes[touch.access.buf.0 as usize]);
        lengths.extend(axes.filter(|axis| axis.0.atoms().any(moves)).flat_map(|axis| axis.1.atoms()));
    }
    lengths
}

/// From or up to where `test` is not negative in any iteration of the `inner` loops, if that is near an end of the loop.
fn edge(cx: &Context, site: Site, inner: &[(StmtId, i64)], lengths: &[AtomId], mut test: Poly) -> Option<Edge> {
    let symbols = cx.symbols();
    for (id, step) in inner.iter().rev() {
        let (facts, (slope, rest)) = (&symbols.loops[id], test.split(symbols.loops[id].iteration));
        let last = if *step == 1 { facts.span.clone() + -1 } else { symbols.atoms[facts.iteration].range.hi.into() };
        test = rest.plus_times(&last, slope.as_constant()?.min(0));
    }
    let (span, (slope, rest)) = (cx.span(site.id()), test.split(symbols.loops[&site.id()].iteration));
    let slope = slope.as_constant().filter(|slope| (1..=MAX_BORDER).contains(&slope.abs()))?;
    let (is_start, scale) = (slope > 0, slope.abs());
    let (rest, beyond) =
        if is_start { (rest.clone() * -1, rest * -1) } else { (rest.clone(), (span.clone() + -1) * scale - &rest) };
    let width = beyond.as_constant().map(|beyond| (beyond + scale - 1).div_euclid(scale));
    let is_narrow =
        width.map_or_else(|| beyond.atoms().all(|atom| !lengths.contains(&atom)), |width| width <= MAX_BORDER);
    let is_other_length = || {
        rest.atoms().any(|atom| lengths.contains(&atom)) && rest.atoms().all(|atom| span.atoms().all(|own| own != atom))
    };
    size(cx, &rest)?;
    (is_narrow || (!is_start && is_other_length())).then_some(Edge { is_start, scale, rest, width })
}

/// `poly` as a size, if the launch fixes it.
fn size(cx: &Context, poly: &Poly) -> Option<Expr> {
    let of_atom = |atom: AtomId| match &cx.symbols().atoms[atom].kind {
        AtomKind::Launch(reg) if cx.code[*reg].ty != Type::U64 => Some(Expr::from(*reg)),
        AtomKind::Apply(op, Type::I64, sources) => {
            let op = match op {
                Op::Min => SizeOp::Min,
                Op::Max => SizeOp::Max,
                Op::Div if sources[1].as_constant()? > 0 => SizeOp::Div,
                _ => return None,
            };
            Some(expr(op, size(cx, &sources[0])?, size(cx, &sources[1])?))
        }
        _ => None,
    };
    poly.terms().try_fold((!poly.is_unknown()).then_some(Expr::Literal(0))?, |sum, (atoms, factor)| {
        let factor = Expr::Literal(i32::try_from(factor).ok()?.into());
        let term = atoms.iter().try_fold(factor, |product, &atom| Some(expr(SizeOp::Mul, product, of_atom(atom)?)))?;
        Some(expr(SizeOp::Add, sum, term))
    })
}

impl Interior {
    pub fn is_whole_loop(&self) -> bool {
        self.edges.is_empty()
    }

    fn narrow(&mut self, edge: Edge) {
        let alike = self.edges.iter_mut().find_map(|own| {
            let later = (edge.rest.clone() - &own.rest).as_constant()?;
            (own.is_start == edge.is_start && own.scale == edge.scale).then_some((own, later))
        });
        match alike {
            _ if edge.width.is_some_and(|width| width <= 0) => {}
            Some((own, later)) if (later > 0) == edge.is_start => *own = edge,
            Some(_) => {}
            None => self.edges.push(edge),
        }
    }
}

pub(super) fn peel(cx: &mut Context, site: Site) -> Legal<Rewrite> {
    use SizeOp::{Add, Div, Max, Min};
    let Interior { edges, outcomes, sides } = interior(cx, site);
    require(!outcomes.is_empty() && edges.len() <= MAX_EDGES, "nothing in it depends only on how near an end is")?;
    cx.has_plain_bounds(site)?;
    cx.has_no_ordered_fold(site.stmt)?;
    declares_nothing(site.body())?;
    require(sides.iter().all(|side| cx.assume_small(side)), "what it compares may overflow")?;
    let (lo, hi) = (expr_of(&site.looped.lo), expr_of(&site.looped.hi));
    let (mut start, mut end) = (None, None);
    for Edge { is_start, scale, rest, width } in &edges {
        require(cx.assume_small(rest), "what it compares may overflow")?;
        let (rest, scale) = (size(cx, rest).expect("an edge is a size"), *scale as i64);
        let index = expr(Add, lo.clone(), expr(Div, expr(Add, rest, if *is_start { scale - 1 } else { scale }), scale));
        let (side, op, outer) = if *is_start { (&mut start, Max, &lo) } else { (&mut end, Min, &hi) };
        *side = Some(match side.take() {
            None if width.is_some() => index,
            inner => expr(op, inner.unwrap_or_else(|| outer.clone()), index),
        });
    }
    // A border that is known to be narrow needs neither lanes nor threads.
    let is_wide = |is_start| edges.iter().any(|edge| edge.is_start == is_start && edge.width.is_none());
    let parallel = [true, false].map(|is_start| site.looped.parallel && is_wide(is_start));
    rewrite(move |editor, mut looped| {
        let mut out = Vec::new();
        let mut border = |out: &mut Vec<Stmt>, parallel: bool, bounds: [Expr; 2]| {
            let bounds = bounds.map(|bound| editor.bound(out, "border", bound));
            let mut copy = editor.copy_loop(&editor.renaming(), &looped, bounds);
            if let StmtKind::Loop(own) = &mut copy.kind {
                own.parallel = parallel;
            }
            copy
        };
        let inside = [start.clone().unwrap_or(lo.clone()), end.clone().unwrap_or(hi.clone())];
        let first = start.map(|start| border(&mut out, parallel[0], [lo, expr(Min, start, hi.clone())]));
        let last = end.map(|end| border(&mut out, parallel[1], [expr(Max, end, inside[0].clone()), hi]));
        [looped.lo, looped.hi] = inside.map(|bound| editor.bound(&mut out, "interior", bound));
        outcome::apply(editor, &mut looped.body, &outcomes);
        out.extend(first.into_iter().chain([editor.stmt(StmtKind::Loop(looped))]).chain(last));
        out
    })
}
