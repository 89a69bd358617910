//! Seeded nodes that look like the left sides of rules, and awkward values for them.

use fastrand::Rng;
use lanevm_graph::rewrite::pattern::{Kind, Variable, literal};
use lanevm_graph::rewrite::{Pattern, Rule, Terms};
use lanevm_graph::{Affine, Dim, Node, NodeId, Primitive, Shape};
use lanevm_isa::{Form, Op, Scalar, Type};

/// The length of every array.
pub const LENGTH: usize = 24;

/// A value at or near an edge of `ty`, a small one, or any bits.
pub fn awkward(random: &mut Rng, ty: Type) -> Scalar {
    let (power, nudge) = (random.u32(..ty.bits()), random.i64(-1..=1) as u64);
    let edges = [0.0, 1.0, 0.5, 1.5, 2.5, 0.1, 3.0, f64::INFINITY, f64::NAN, 1e-45, 5e-324, 3.4e38, 1.7e308, 65504.0];
    let sign = if random.bool() { 1.0 } else { -1.0 };
    match (random.u8(..8), ty.limits()) {
        (0, _) => Scalar::from_bits(ty, random.u64(..)),
        (1..4, _) => Scalar::from_i64(ty, random.i64(-3..=9)),
        (4..6, Some((least, greatest))) => {
            Scalar::from_bits(ty, (if sign < 0.0 { least } else { greatest } as u64).wrapping_add(nudge))
        }
        (_, Some(_)) => Scalar::from_bits(ty, (1_u64 << power).wrapping_add(nudge)),
        (4, None) => {
            let exponent = random.choice([1, 8, 24, 53, 126, 127, 149, 1022, 1023]).unwrap();
            Scalar::from_f64(ty, sign * 2_f64.powi(if random.bool() { exponent } else { -exponent }))
        }
        (_, None) => Scalar::from_f64(ty, sign * random.choice(edges).unwrap()),
    }
}

/// Builds nodes without simplifying them.
pub struct Generator<'a> {
    pub terms: Terms,
    pub random: &'a mut Rng,
    /// Where a variable may stand for an instance of one of these.
    pub nested: &'a [Rule],
    pub constants: fn(&mut Rng, Type) -> Scalar,
}

type Bindings = Vec<(Variable, NodeId)>;

impl<'a> Generator<'a> {
    pub fn new(random: &'a mut Rng) -> Generator<'a> {
        Generator { terms: Terms::default(), random, nested: &[], constants: awkward }
    }

    /// A node that `rule` may match, in any type that its instructions have. `None` if the choices did not fit.
    pub fn instance(&mut self, rule: &Rule) -> Option<NodeId> {
        let ty = self.any_type();
        self.build(&rule.left, ty, true, &mut Vec::new())
    }

    fn any_type(&mut self) -> Type {
        self.random.choice([Type::ALL.as_slice(), &[Type::Bool, Type::F32, Type::F64].repeat(2)].concat()).unwrap()
    }

    fn add(&mut self, primitive: Primitive, sources: &[NodeId], ty: Type, array: bool) -> NodeId {
        let shape: Shape = array.then(|| Dim::from(LENGTH)).into_iter().collect();
        self.terms.add(Node { primitive, sources: sources.into(), ty, shape })
    }

    fn is_array(&self, id: &NodeId) -> bool {
        !self.terms[*id].shape.is_empty()
    }

    /// A node of type `ty`, which has rank 0 unless it may be an `array`.
    fn build(&mut self, pattern: &Pattern, ty: Type, array: bool, bound: &mut Bindings) -> Option<NodeId> {
        let (kind, patterns) = match pattern {
            Pattern::Literal(value) => return Some(self.terms.constant(literal(*value, ty)?)),
            Pattern::Node(kind, patterns) => (*kind, patterns),
            Pattern::Variable(name) | Pattern::Named(name, _) => {
                // Now and then a repeated name gets another node, which must not match.
                let known = bound.iter().find(|(known, _)| known == name).filter(|_| self.random.u8(..16) > 0);
                let id = match (known, pattern) {
                    (Some(&(_, known)), _) => known,
                    (_, Pattern::Named(_, pattern)) => self.build(pattern, ty, array, bound)?,
                    _ => self.leaf(ty, array, name.is_constant()),
                };
                bound.push((*name, id));
                return Some(id).filter(|id| self.terms[*id].ty == ty && (array || !self.is_array(id)));
            }
        };
        if let (Kind::View, [Pattern::Variable(_)], true) = (kind, &patterns[..], array && self.random.bool()) {
            return Some(self.stretched(ty));
        }
        let operand_type = match kind {
            Kind::Map(op) if matches!(op.info().form, Form::Compare | Form::Convert) => self.any_type(),
            _ => ty,
        };
        let mut sources = Vec::new();
        for (position, pattern) in patterns.iter().enumerate() {
            let is_condition = matches!((kind, position), (Kind::Map(Op::Sel), 0) | (Kind::Require, 1));
            let array = array || matches!(kind, Kind::Reduce(_));
            sources.push(self.build(pattern, if is_condition { Type::Bool } else { operand_type }, array, bound)?);
        }
        let of_arrays = sources.iter().any(|id| self.is_array(id));
        let (primitive, array) = match kind {
            Kind::Map(mut op) => {
                if let Some(Kind::Map(mirrored)) = kind.mirrored().filter(|_| self.random.bool()) {
                    sources.swap(0, 1);
                    op = mirrored;
                }
                let types: Vec<Type> = sources.iter().map(|&id| self.terms[id].ty).collect();
                op.result_type(&types, ty).ok().filter(|&result| result == ty)?;
                (Primitive::Map(op), of_arrays)
            }
            Kind::IntegerPower if ty.is_integer() => (Primitive::IntegerPower, of_arrays),
            Kind::Require => (Primitive::Require("refused".into()), of_arrays),
            Kind::Reduce(op) if of_arrays && op.op().info().types.contains(ty) => {
                (Primitive::Reduce(op, [0].into_iter().collect()), false)
            }
            Kind::View if array => {
                let along = Affine { start: 0.into(), steps: [(0, 1)].into() };
                (Primitive::View(of_arrays.then_some(along).into_iter().collect()), true)
            }
            Kind::Reshape if of_arrays => (Primitive::Reshape, true),
            _ => return None,
        };
        Some(self.add(primitive, &sources, ty, array))
    }

    /// A view that repeats an array of one element.
    fn stretched(&mut self, ty: Type) -> NodeId {
        let primitive = Primitive::Input { name: format!("{ty}_short").into(), serial: 0, by_value: false };
        let short =
            self.terms.add(Node { primitive, sources: [][..].into(), ty, shape: [1.into()].into_iter().collect() });
        self.add(Primitive::View([Affine { start: 0.into(), steps: [][..].into() }].into()), &[short], ty, true)
    }

    fn constant(&mut self, ty: Type) -> NodeId {
        self.terms.constant((self.constants)(self.random, ty))
    }

    fn leaf(&mut self, ty: Type, array: bool, constant: bool) -> NodeId {
        if constant || self.random.u8(..8) == 0 {
            return self.constant(ty);
        }
        if let Some(rule) = self.random.choice(self.nested).filter(|_| self.random.u8(..5) < 2)
            && let Some(id) = self.build(&rule.left, ty, array, &mut Vec::new())
        {
            return id;
        }
        let array = array && self.random.u8(..5) > 0;
        let name = format!("{ty}_{array}_{}", self.random.u8(..4)).into();
        let mut id = self.add(Primitive::Input { name, serial: 0, by_value: false }, &[], ty, array);
        // Integers of narrow ranges, by every instruction that has one.
        let narrowing =
            [Op::And, Op::Rem, Op::Shr, Op::Div, Op::Min, Op::Max, Op::Add, Op::Sub, Op::Mul, Op::Neg, Op::Abs];
        for step in 0..if ty.is_integer() { self.random.u8(..4) } else { 0 } {
            let op = self.random.choice(&narrowing[..if step == 0 { 4 } else { narrowing.len() }]).copied().unwrap();
            let other = if self.random.u8(..4) == 0 { self.leaf(ty, array, false) } else { self.constant(ty) };
            id = self.terms.map(op, &[id, other][..op.info().form.arity()]);
        }
        id
    }
}
