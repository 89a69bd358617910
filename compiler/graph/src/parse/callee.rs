//! A Python function as one node of a graph, for work that is a loop at heart.

use super::Bounds;
use super::context::{Context, value_of};
use super::script::with_function;
use super::specialise::{Form, Given};
use super::walk::Walker;
use crate::expr::Expr;
use crate::routine::Routine;
use crate::{Dim, GraphError, Node, NodeId, Primitive, Tensor};
use lanevm_isa::{DType, Scalar, Type};

/// A function of a Python file. It returns nothing: its last parameter is its result, which starts as zeros. It changes no
/// other argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Callee {
    /// The text of the file.
    pub source: &'static str,
    /// The name of the function.
    pub name: &'static str,
}

impl Callee {
    /// The result of the function for `arguments`, which has this type and shape.
    pub fn call(self, arguments: &[&Tensor], dtype: DType, shape: &[Dim]) -> Tensor {
        if let Some(&failed) = arguments.iter().find(|argument| argument.value.is_err()) {
            return failed.clone();
        }
        Tensor::combine(self.name, [], |[]| {
            let arrays = arguments.iter().flat_map(|argument| &argument.value).map(|value| value.array());
            let arrays = arrays.collect::<Result<Vec<Expr>, GraphError>>()?;
            let sources: Vec<&Expr> = arrays.iter().collect();
            let call = Expr::new(Primitive::Call(self), &sources, dtype.into(), shape.iter().cloned().collect());
            Ok(Expr::new(Primitive::Outcome(0), &[&call.clone().counting(shape)], call.ty, call.shape.clone()))
        })
    }

    /// The value of an argument that the function gets as a Python `int` or `bool`. It gets any other as an array.
    pub fn compiled_in(argument: &Node<NodeId>) -> Option<Scalar> {
        match argument.primitive {
            Primitive::Constant(value) if matches!(argument.ty, Type::I64 | Type::Bool) => Some(value),
            _ => None,
        }
    }

    /// The function for arguments and a result like `nodes`. It takes the arrays among them, and has a dimension for each
    /// distinct length that is not fixed.
    ///
    /// # Errors
    /// If the function does not suit them, or compiling is stopped.
    pub fn routine(self, nodes: &[&Node<NodeId>]) -> Result<Routine, GraphError> {
        with_function((self.name, self.source), Some(self.name), Bounds::WIDEST, |tokens, statements, function| {
            let mut open: Vec<Dim> = Vec::new();
            let mut renamed = |length: &Dim| {
                if length.size().is_some() {
                    return length.clone();
                } else if !open.contains(length) {
                    open.push(length.clone());
                }
                Dim::from(&*format!("n{}", open.iter().take_while(|known| *known != length).count()))
            };
            let argument =
                |(parameter, node): (&'_ super::syntax::Parameter<'_>, &&Node<NodeId>)| match Callee::compiled_in(node)
                {
                    Some(value) => (Form::Number(value), value_of(value)),
                    None => {
                        let shape: Vec<Dim> = node.shape.iter().map(&mut renamed).collect();
                        (Form::Array(&[]), Tensor::input(parameter.name, node.ty.into(), &shape))
                    }
                };
            let (forms, inputs): (Vec<Form>, Vec<Tensor>) = function.parameters.iter().zip(nodes).map(argument).unzip();
            let given = function.parameters.iter().zip(nodes).zip(forms);
            let given =
                given.map(|((own, node), form)| Given { name: own.name, dtype: node.ty.into(), form, layout: None });
            let (given, context) = (given.collect::<Vec<Given>>(), Context::default());
            let walker = Walker::new(&context, Bounds::WIDEST).keeping_types(false);
            let built = walker.translate_function(self.source, tokens, statements, function, &given, &inputs)?;
            built.finish(self.name, "function", &[])
        })
    }
}
