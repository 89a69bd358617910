//! Parses the two kinds of arithmetic: size expressions, which keep their tree, and subscripts, which are flat sums.

use super::Parser;
use crate::text::error::{Outcome, Span, quote};
use crate::text::lexer::Kind;
use crate::text::parse_literal;
use crate::text::syntax::{Element, Name, Product, SizeExpr, Sum};
use crate::{MAX_NESTING, SizeOp, Type};

/// A size expression and the number of operators on its longest branch.
type Tree<'a> = (SizeExpr<'a>, usize);

const SUBSCRIPTS: &str = "a subscript or bound is a sum of terms such as 3, i, 2*i and n*i; compute others beforehand";

impl<'a> Parser<'a> {
    pub(super) fn size(&mut self) -> Outcome<SizeExpr<'a>> {
        Ok(self.size_sum(0)?.0)
    }

    fn check_depth(&self, depth: usize) -> Outcome {
        if depth > MAX_NESTING {
            return Err(self.last.fault(format!("this expression nests more than {MAX_NESTING} deep")));
        }
        Ok(())
    }

    fn join(&self, op: SizeOp, left: Tree<'a>, right: Tree<'a>) -> Outcome<Tree<'a>> {
        let height = left.1.max(right.1) + 1;
        self.check_depth(height)?;
        Ok((SizeExpr::Binary(op, Box::new([left.0, right.0])), height))
    }

    fn size_sum(&mut self, depth: usize) -> Outcome<Tree<'a>> {
        self.check_depth(depth)?;
        let mut tree = self.size_product(depth)?;
        while self.at("+") || self.at("-") {
            let op = if self.advance()?.text == "+" { SizeOp::Add } else { SizeOp::Sub };
            let right = self.size_product(depth)?;
            tree = self.join(op, tree, right)?;
        }
        Ok(tree)
    }

    fn size_product(&mut self, depth: usize) -> Outcome<Tree<'a>> {
        let mut tree = self.size_factor(depth)?;
        while self.at("*") || self.at("/") {
            let op = if self.advance()?.text == "*" { SizeOp::Mul } else { SizeOp::Div };
            let right = self.size_factor(depth)?;
            tree = self.join(op, tree, right)?;
        }
        Ok(tree)
    }

    fn size_factor(&mut self, depth: usize) -> Outcome<Tree<'a>> {
        let negative = self.signs()?;
        if self.token.kind == Kind::Number {
            return Ok((SizeExpr::Literal(self.integer(negative)?), 0));
        }
        let tree = if self.eat("(")? {
            let inner = self.size_sum(depth + 1)?;
            self.expect(")")?;
            inner
        } else if self.at_name() {
            let name = self.name()?;
            if self.at("(") { self.size_function(name, depth)? } else { (SizeExpr::Name(name), 0) }
        } else {
            return Err(self.expected("a size"));
        };
        if negative { self.join(SizeOp::Sub, (SizeExpr::Literal(0), 0), tree) } else { Ok(tree) }
    }

    fn size_function(&mut self, name: Name<'a>, depth: usize) -> Outcome<Tree<'a>> {
        let op = match name.key.to_ascii_lowercase().as_str() {
            "min" => SizeOp::Min,
            "max" => SizeOp::Max,
            _ => return Err(name.span.fault(format!("a size can call `min` and `max`, but not {name}"))),
        };
        let mut sides = self.list(["(", ")"], |parser| parser.size_sum(depth + 1))?.into_iter();
        match sides.next() {
            Some(first) if sides.len() > 0 => sides.try_fold(first, |left, right| self.join(op, left, right)),
            _ => Err(name.span.to(self.last).fault(format!("{name} takes two or more sizes"))),
        }
    }

    /// Reads any signs, and says whether they negate.
    fn signs(&mut self) -> Outcome<bool> {
        let mut negative = false;
        while self.at("-") || self.at("+") {
            negative ^= self.advance()?.text == "-";
        }
        Ok(negative)
    }

    /// The sign is applied before the range is checked, so that the least `i64` can be written.
    fn integer(&mut self, negative: bool) -> Outcome<i64> {
        let token = self.advance()?;
        let text = [if negative { "-" } else { "" }, token.text].concat();
        Ok(parse_literal(&text, Type::I64).map_err(|message| token.span.fault(message))?.bits() as i64)
    }

    /// The subscripts after the name of a buffer.
    pub(super) fn element(&mut self, buffer: Name<'a>) -> Outcome<Element<'a>> {
        if !self.at("[") {
            return Err(self.expected("`[`").help("an element is written `buffer[i, j]`, or `buffer[]` at rank 0"));
        }
        let subscripts = self.list(["[", "]"], Self::sum)?;
        Ok(Element { buffer, subscripts, span: buffer.span.to(self.last) })
    }

    pub(super) fn sum(&mut self) -> Outcome<Sum<'a>> {
        self.nested_sum(0)
    }

    fn nested_sum(&mut self, depth: usize) -> Outcome<Sum<'a>> {
        self.check_depth(depth)?;
        let mut sum = Sum::default();
        loop {
            self.add_product(&mut sum, depth)?;
            if self.at("/") || self.at("(") || self.at("[") {
                let message = format!("{} cannot stand here in a subscript or bound", quote(self.token.text));
                return Err(self.token.span.fault(message).help(SUBSCRIPTS));
            }
            if !self.at("+") && !self.at("-") {
                return Ok(sum);
            }
        }
    }

    /// Multiplies out one product. It has at most one factor in parentheses, which keeps the result as small as the text.
    fn add_product(&mut self, sum: &mut Sum<'a>, depth: usize) -> Outcome {
        let (mut scale, mut names, mut group) = (1_i64, Vec::new(), None);
        let start = self.token.span;
        loop {
            let negative = self.signs()?;
            let mut factor = if negative { -1 } else { 1 };
            if self.token.kind == Kind::Number {
                factor = self.integer(negative)?;
            } else if self.eat("(")? {
                let inner = self.nested_sum(depth + 1)?;
                self.expect(")")?;
                if inner.products.is_empty() {
                    factor = inner.constant.wrapping_mul(factor);
                } else if group.replace(inner).is_some() {
                    return Err(start.to(self.last).fault("a term cannot multiply two sums").help(SUBSCRIPTS));
                }
            } else if self.at_name() {
                names.push(self.name()?);
            } else {
                return Err(self.expected("an integer or a register"));
            }
            scale = scale.wrapping_mul(factor);
            if !self.eat("*")? {
                break;
            }
        }
        let span = start.to(self.last);
        let Some(Sum { products, constant }) = group else {
            return sum.add(scale, names, span);
        };
        for product in products {
            let names = names.iter().copied().chain(product.factor).chain([product.name]);
            sum.add(scale.wrapping_mul(product.scale), names, span)?;
        }
        if constant == 0 { Ok(()) } else { sum.add(scale.wrapping_mul(constant), names, span) }
    }
}

impl<'a> Sum<'a> {
    fn add(&mut self, scale: i64, names: impl IntoIterator<Item = Name<'a>>, span: Span) -> Outcome {
        let mut names = names.into_iter().fuse();
        match (names.next(), names.next(), names.next()) {
            (None, ..) => self.constant = self.constant.wrapping_add(scale),
            (Some(name), None, _) => self.products.push(Product { scale, factor: None, name }),
            (factor, Some(name), None) => self.products.push(Product { scale, factor, name }),
            _ => return Err(span.fault("a term multiplies at most two registers").help(SUBSCRIPTS)),
        }
        Ok(())
    }
}
