//! Turns shared nodes into numbered ones, of which no two are alike.

use crate::error::check_stop;
use crate::expr::Expr;
use crate::grad::flattened;
use crate::rewrite::Terms;
use crate::{GraphError, Node, NodeId, Primitive, Shape};
use lanevm_isa::{Op, Scalar, Type};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;

/// Whatever it is given must stay alive for as long as it is used, so that no address is used twice.
#[derive(Default)]
pub(crate) struct Flattener {
    pub terms: Terms,
    pub by_address: FxHashMap<usize, NodeId>,
    /// The earliest serial number under each name, and the node.
    pub inputs: FxHashMap<Arc<str>, (u64, NodeId)>,
    pub checks: Vec<(Arc<str>, NodeId)>,
    checked: FxHashSet<NodeId>,
    /// The [branches](Primitive::as_branch) whose step is being flattened.
    branches: Vec<u64>,
}

impl Flattener {
    pub fn new(terms: Terms) -> Flattener {
        Flattener { terms, ..Flattener::default() }
    }

    pub fn flatten(&mut self, root: &Expr) -> Result<NodeId, GraphError> {
        // Each open node, with the position in `done` at which its sources start.
        let (mut path, mut done) = (Vec::<(&Expr, usize)>::new(), Vec::new());
        let mut next = Some(root);
        loop {
            check_stop()?;
            if let Some(expr) = next {
                match self.by_address.get(&expr.address()) {
                    Some(&known) => done.push(known),
                    None => path.push((expr, done.len())),
                }
            }
            let Some(&(expr, start)) = path.last() else { return Ok(done[0]) };
            next = flattened(expr, done.len() - start);
            if let (Some(serial), Primitive::Recurrence { states, .. }) = (expr.primitive.as_branch(), &expr.primitive)
            {
                if next.is_none() {
                    self.branches.pop();
                } else if done.len() - start == *states as usize {
                    self.branches.push(serial);
                }
            }
            if next.is_none() {
                let sources = done.drain(start..).collect();
                let mut node =
                    Node { primitive: expr.primitive.clone(), sources, ty: expr.ty, shape: expr.shape.clone() };
                if matches!(expr.primitive, Primitive::Check(_))
                    && matches!(expr.sources[1].primitive, Primitive::Count(_))
                {
                    node.sources.reverse();
                }
                let id = self.add(node)?;
                self.by_address.insert(expr.address(), id);
                done.push(id);
                path.pop();
            }
        }
    }

    /// `condition`, as a node that belongs to the open branches. The number of a branch's one step is 0.
    fn in_branches(&mut self, condition: NodeId) -> NodeId {
        self.branches.iter().fold(condition, |condition, &serial| {
            let primitive = Primitive::Carried { serial, state: None };
            let step = Node { primitive, sources: Default::default(), ty: Type::I64, shape: Shape::default() };
            let sides = [self.terms.add(step), self.terms.constant(Scalar::from_i64(Type::I64, 0))];
            let never = self.terms.map(Op::Ne, &sides);
            self.terms.map(Op::Or, &[condition, never])
        })
    }

    fn add(&mut self, node: Node<NodeId>) -> Result<NodeId, GraphError> {
        match &node.primitive {
            Primitive::Check(message) => {
                let condition = node.sources[1];
                let holds = matches!(self.terms[condition].primitive, Primitive::Constant(truth) if truth.bits() != 0);
                if !holds && !self.checked.contains(&condition) {
                    let condition = self.in_branches(condition);
                    self.checks.extend(self.checked.insert(condition).then(|| (message.clone(), condition)));
                }
                Ok(node.sources[0])
            }
            Primitive::Update => Ok(node.sources[0]),
            Primitive::Mark(_) => Ok(node.sources[node.sources.len() - 1]),
            Primitive::Input { name, serial, .. } => {
                let (earliest, id) =
                    self.inputs.entry(name.clone()).or_insert_with(|| (*serial, self.terms.add(node.clone())));
                *earliest = *serial.min(earliest);
                let first = &self.terms[*id];
                if (first.ty, &first.shape) != (node.ty, &node.shape) {
                    let (a, b) = (format!("{}{}", first.ty, first.shape), format!("{}{}", node.ty, node.shape));
                    return Err(GraphError::spelling(format!(
                        "two inputs are named `{name}`: one is {a}, the other {b}"
                    )));
                }
                Ok(*id)
            }
            _ => Ok(self.terms.add(node)),
        }
    }
}
