//! The printer. Its layout is the one by which the canonical form numbers lines.

use super::lexer::is_plain;
use super::print_literal;
use crate::{Access, Buf, BufferKind, Data, Decl, Draft, Form, Index, Loop, Op, Operand, Program, Reg, RegisterKind};
use crate::{Scalar, Size, SizeOp, Stmt, StmtKind, Target, Term, Type};
use base64::Engine;
use std::borrow::Cow;

/// A `.const` with more elements than this is printed in base64.
const LONGEST_LIST: usize = 64;

/// Text that assembles to the same program, apart from line numbers.
pub fn print(program: &Program) -> String {
    let mut text = format!(".program {}\n", name(&program.name));
    for &decl in &program.decls {
        text += &match decl {
            Decl::Reg(reg) => register_declaration(program, reg),
            Decl::Buf(buf) => buffer_declaration(program, buf),
        };
        text.push('\n');
    }
    text.push('\n');
    block(program, &program.body, 0, &mut text);
    text
}

fn block(draft: &Draft, statements: &[Stmt], depth: usize, text: &mut String) {
    let indent = "  ".repeat(depth);
    for stmt in statements {
        text.extend([&indent, &print_statement(draft, stmt), "\n"]);
        let mut blocks = stmt.blocks();
        if let Some(first) = blocks.next() {
            block(draft, first, depth + 1, text);
            if let Some(otherwise) = blocks.find(|second| !second.is_empty()) {
                text.extend([&indent, "ELSE\n"]);
                block(draft, otherwise, depth + 1, text);
            }
            text.extend([&indent, "END\n"]);
        }
    }
}

fn name(name: &str) -> Cow<'_, str> {
    if is_plain(name) { name.into() } else { format!("`{}`", name.replace('`', "``")).into() }
}

fn joined(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

fn register_declaration(draft: &Draft, reg: Reg) -> String {
    let (name, ty) = (name(&draft[reg].name), draft[reg].ty);
    match &draft[reg].kind {
        RegisterKind::Size(size) => format!(".size {name} = {}", print_size(draft, size)),
        RegisterKind::Param(Some(default)) => format!(".param {name} {ty} = {}", print_literal(*default)),
        RegisterKind::Seed => format!(".param {name} {ty} = random"),
        _ => format!(".param {name} {ty}"),
    }
}

fn buffer_declaration(draft: &Draft, buf: Buf) -> String {
    let buffer = &draft[buf];
    let (directive, value) = match &buffer.kind {
        BufferKind::In => (".in", String::new()),
        BufferKind::InOut => (".inout", String::new()),
        BufferKind::Out | BufferKind::OpenOut => (".out", String::new()),
        BufferKind::Local | BufferKind::OpenLocal => (".local", String::new()),
        BufferKind::Const(data) => (".const", elements(data, buffer.ty)),
        BufferKind::View { of, offset } => {
            (".view", format!(" = {}, {}", name(&draft[*of].name), print_size(draft, offset)))
        }
    };
    let size = |size| if buffer.kind.is_open() { "?".into() } else { print_size(draft, size) };
    let strides = buffer.strides.as_ref().map(|strides| format!(" strides({})", joined(strides.iter().map(size))));
    let layout = strides.unwrap_or_default() + if buffer.complex { " complex" } else { "" };
    format!(
        "{directive} {} {}[{}]{layout}{value}",
        name(&buffer.name),
        buffer.ty,
        joined(buffer.shape.iter().map(size))
    )
}

fn elements(data: &Data, ty: Type) -> String {
    let chunks = data.bytes().chunks(ty.bytes());
    if chunks.len() > LONGEST_LIST {
        return format!(" = base64\"{}\"", base64::engine::general_purpose::STANDARD.encode(data.bytes()));
    }
    let bits = |chunk: &[u8]| chunk.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
    format!(" = [{}]", joined(chunks.map(|chunk| print_literal(Scalar::from_bits(ty, bits(chunk))))))
}

/// A size expression, with the parentheses that keep its tree.
pub fn print_size(draft: &Draft, size: &Size) -> String {
    let binding = |size: &Size| match size {
        Size::Binary(SizeOp::Add | SizeOp::Sub, _) => 0,
        Size::Binary(SizeOp::Mul | SizeOp::Div, _) => 1,
        _ => 2,
    };
    let side = |side: &Size, least: u8| match print_size(draft, side) {
        text if binding(side) < least => format!("({text})"),
        text => text,
    };
    let (op, [left, right]) = match size {
        Size::Literal(value) => return value.to_string(),
        Size::Reg(reg) => return name(&draft[*reg].name).into_owned(),
        Size::Binary(op, sides) => (*op, &**sides),
    };
    let symbol = ["+", "-", "*", "/", "min", "max"][op as usize];
    match op {
        SizeOp::Min | SizeOp::Max => format!("{symbol}({}, {})", side(left, 0), side(right, 0)),
        _ => format!("{}{symbol}{}", side(left, binding(size)), side(right, binding(size) + 1)),
    }
}

/// A subscript or a loop bound, such as `2*x-1`.
pub fn print_index(draft: &Draft, index: &Index) -> String {
    let mut text = String::new();
    for term in &index.terms {
        text += &match term.scale {
            1 => "+".into(),
            -1 => "-".into(),
            scale => format!("{scale:+}*"),
        };
        if let Some(factor) = term.factor {
            text.extend([&name(&draft[factor].name), "*"]);
        }
        text += &name(&draft[term.reg].name);
    }
    if index.constant != 0 || index.terms.is_empty() {
        text += &format!("{:+}", index.constant);
    }
    text.trim_start_matches('+').to_owned()
}

/// An element of a buffer, such as `image[y+1, x]`.
pub fn print_access(draft: &Draft, access: &Access) -> String {
    let subscripts = joined(access.subscripts.iter().map(|index| print_index(draft, index)));
    format!("{}[{subscripts}]", name(&draft[access.buf].name))
}

/// The statement's own line, without indentation or the blocks inside it.
pub fn print_statement(draft: &Draft, stmt: &Stmt) -> String {
    let register = |reg: Reg| name(&draft[reg].name);
    let operands = joined(stmt.operands().iter().map(|&operand| match operand {
        Operand::Reg(reg) => register(reg).into_owned(),
        Operand::Literal(value) => print_literal(value),
    }));
    match &stmt.kind {
        StmtKind::Compute { op, dst, sources } => {
            format!("{}{} {}, {operands}", op.info().mnemonic, suffixes(draft, *op, *dst, sources), register(*dst))
        }
        StmtKind::Load { dst, from } => format!("LDG {}, {}", register(*dst), print_access(draft, from)),
        StmtKind::Store { to, .. } => format!("STG {}, {operands}", print_access(draft, to)),
        StmtKind::Reduce { op, target, .. } => {
            let target = match target {
                Target::Reg(reg) => register(*reg),
                Target::Element(access) => print_access(draft, access).into(),
            };
            format!("RED.{} {target}, {operands}", op.op().info().mnemonic)
        }
        StmtKind::Trim { buf, len } => format!("TRIM {}, {}", name(&draft[*buf].name), print_index(draft, len)),
        &StmtKind::Loop(Loop { parallel, index, ref lo, ref hi, step, step_factor, .. }) => {
            let hi = print_index(draft, hi);
            let scaled = |reg| Index { terms: [Term { scale: step, factor: None, reg }].into(), constant: 0 };
            let step = step_factor.map_or(step.into(), scaled);
            let bounds = match (lo.as_constant(), step.as_constant()) {
                (Some(0), Some(1)) => hi,
                (_, Some(1)) => format!("{}, {hi}", print_index(draft, lo)),
                _ => format!("{}, {hi}, {}", print_index(draft, lo), print_index(draft, &step)),
            };
            format!("{} {}, {bounds}", if parallel { "LOOP.PAR" } else { "LOOP" }, register(index))
        }
        StmtKind::If { .. } => format!("IF {operands}"),
        StmtKind::While { .. } => format!("WHILE {operands}"),
        StmtKind::Break { loops: 1, .. } => format!("BREAK {operands}"),
        StmtKind::Break { loops, .. } => format!("BREAK {operands}, {loops}"),
        StmtKind::Continue { loops: 1, .. } => format!("CONTINUE {operands}"),
        StmtKind::Continue { loops, .. } => format!("CONTINUE {operands}, {loops}"),
        StmtKind::Subscript { dst, what, .. } => format!("INDEX {}, {operands}, \"{}\"", register(*dst), escaped(what)),
        StmtKind::Assert { message, .. } => format!("ASSERT {operands}, \"{}\"", escaped(message)),
        StmtKind::Declare(buf) => buffer_declaration(draft, *buf),
    }
}

/// A conversion's result type, then the operand type if no register among the sources gives it.
fn suffixes(draft: &Draft, op: Op, dst: Reg, sources: &[Operand]) -> String {
    let form = op.info().form;
    let data = sources.get(usize::from(form == Form::Select)..).unwrap_or_default();
    let literal = data.first().filter(|_| data.iter().all(|source| matches!(source, Operand::Literal(_))));
    let types = [(form == Form::Convert).then(|| draft[dst].ty), literal.map(|&source| draft.type_of(source))];
    types.into_iter().flatten().map(|ty| format!(".{ty}")).collect()
}

fn escaped(message: &str) -> String {
    let mut text = String::new();
    for character in message.chars() {
        match character {
            '"' | '\\' | '\n' | '\r' | '\t' => text.extend(character.escape_default()),
            _ if character.is_control() => text.extend(character.escape_unicode()),
            _ => text.push(character),
        }
    }
    text
}
