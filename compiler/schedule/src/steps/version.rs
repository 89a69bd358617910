//! Tests, where a loop is entered, what its independence rests on: values that the loop does not change, but that the
//! launch does not know. The prover finds the test again as the `IF` around the `LOOP.PAR`.
//!
//! ```text
//! LOOP j, count                  SET.GE apart, distance, count
//!   LDG v, x[at-distance+j]  =>  IF apart:  LOOP.PAR j, count ...
//!   STG x[at+j], v               ELSE:      LOOP j, count ...
//! ```

use super::parallelise::Carried;
use super::{Rewrite, rewrite};
use crate::context::{Context, Legal, Site, declares_nothing, require};
use crate::edit::{Editor, Expr, expr};
use crate::step::Refusal;
use lanevm_isa::analysis::{AtomKind, Condition, Interval, Poly};
use lanevm_isa::{Op, Operand, Reg, SizeOp, Stmt, StmtKind, Type};

/// The most comparisons in a test, and the most registers in one.
const MAX_COMPARISONS: usize = 12;
const MAX_TERMS: usize = 6;

enum Test {
    /// The first side is at least the second or, with `SET.GT`, above it.
    Compare(Op, [Expr; 2]),
    /// `AND` or `OR`.
    Join(Op, Vec<Test>),
}

impl Test {
    /// `condition` in terms of the registers in `known`, without any alternative that they cannot express.
    fn of(cx: &Context, known: &[Reg], condition: &Condition) -> Option<Test> {
        let each = |part| Test::of(cx, known, part);
        match condition {
            Condition::NotNegative(poly) => Test::not_negative(cx, known, poly.clone()),
            Condition::All(parts) => Some(Test::Join(Op::And, parts.iter().map(each).collect::<Option<_>>()?)),
            Condition::Any(parts) => {
                let parts: Vec<Test> = parts.iter().filter_map(each).collect();
                (!parts.is_empty()).then_some(Test::Join(Op::Or, parts))
            }
            Condition::True | Condition::False => None,
        }
    }

    /// Takes one register after another out of `rest`, for its latest atom. Each goes to the side on which it is positive.
    fn not_negative(cx: &Context, known: &[Reg], mut rest: Poly) -> Option<Test> {
        let (symbols, mut sides) = (cx.symbols(), [(); 2].map(|()| (Expr::Literal(0), Poly::default())));
        let mut add = |scale: i128, term: Expr, value: &Poly| {
            let (side, total) = &mut sides[usize::from(scale < 0)];
            *side = expr(SizeOp::Add, side.clone(), expr(SizeOp::Mul, i64::try_from(scale.abs()).ok()?, term));
            *total = total.clone().plus_times(value, scale.abs());
            Some(())
        };
        for _ in 0..MAX_TERMS {
            let Some(atom) = rest.atoms().max() else { break };
            let scale = rest.split(atom).0.as_constant()?;
            let direct = if let AtomKind::Launch(reg) = symbols.atoms[atom].kind { Some(reg) } else { None };
            let (reg, value, own) = direct.iter().chain(known).find_map(|&reg| {
                let value = symbols.value(reg).filter(|value| value.atoms().max() == Some(atom))?;
                value.split(atom).0.as_constant().filter(|own| scale % own == 0).map(|own| (reg, value, own))
            })?;
            add(scale / own, reg.into(), value)?;
            rest = rest.plus_times(value, -scale / own);
        }
        let constant = rest.as_constant()?;
        let (op, constant) = if constant < 0 { (Op::Gt, constant + 1) } else { (Op::Ge, constant) };
        add(constant, 1.into(), &1.into())?;
        let fit = sides.iter().all(|side| symbols.atoms.range(&side.1).within(Interval::of(Type::I64)));
        fit.then(|| Test::Compare(op, sides.map(|side| side.0)))
    }

    fn emit(self, editor: &mut Editor, out: &mut Vec<Stmt>) -> Operand {
        match self {
            Test::Compare(op, sides) => {
                let sides = sides.map(|side| editor.operand(out, "side", side));
                editor.compute(out, "apart", op, &sides).into()
            }
            Test::Join(op, parts) => {
                let parts: Vec<Operand> = parts.into_iter().map(|part| part.emit(editor, out)).collect();
                parts[1..].iter().fold(parts[0], |all, &part| editor.compute(out, "apart", op, &[all, part]).into())
            }
        }
    }
}

pub(super) fn version(cx: &mut Context, site: Site) -> Legal<Rewrite> {
    let carried = if site.looped.parallel { None } else { Some(Carried::of(cx, site)?) };
    declares_nothing(site.body())?;
    require(cx.independence(site.stmt).is_err(), "it has no conflict")?;
    let found = cx.dependence(site.id()).at_entry().independence(site.stmt).map_err(|found| site.conflict(found))?;
    let is_at_launch = |condition: &Condition| {
        let mut atoms = Vec::new();
        condition.collect_atoms(&mut atoms);
        atoms.iter().all(|&atom| cx.symbols().atoms[atom].at_launch)
    };
    let condition = Condition::all(found.conditions.into_iter().filter(|condition| !is_at_launch(condition)));
    require(condition.comparisons() <= MAX_COMPARISONS, "the test would be too long")?;
    let mut known = Vec::new();
    site.stmt.walk(&mut |stmt| known.extend(stmt.reads().filter(|&reg| reg < site.stmt.first_new)));
    lanevm_isa::sort::ascending(&mut known);
    known.dedup();
    known.retain(|&reg| site.is_fixed(reg));
    let test = Test::of(cx, &known, &condition).ok_or(Refusal::Form("no test at its entry rules the conflict out"))?;
    rewrite(move |editor, looped| {
        let mut out = Vec::new();
        let condition = test.emit(editor, &mut out);
        let otherwise = vec![editor.copy_loop(&editor.renaming(), &looped, [looped.lo.clone(), looped.hi.clone()])];
        let then = match carried {
            Some(carried) => carried.parallel(editor, looped),
            None => editor.stmt(StmtKind::Loop(looped)),
        };
        out.push(editor.stmt(StmtKind::If { condition, then: vec![then], otherwise }));
        out
    })
}

/// Whether only the want of such a test keeps the loop in order.
pub(crate) fn is_independent_at_entry(cx: &mut Context, site: Site) -> bool {
    (site.looped.parallel || Carried::of(cx, site).is_ok())
        && cx.independence(site.stmt).is_err()
        && cx.dependence(site.id()).at_entry().independence(site.stmt).is_ok()
}
