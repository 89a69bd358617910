//! Reads `cases.txt`. The tests of `lanevm` share this module, and run the programs.

use lanevm_graph::{Dim, GraphError, Tensor, parse, weak_input};
use lanevm_isa::{DType, Type};

pub struct Input<'a> {
    pub name: &'a str,
    pub dtype: DType,
    /// `None` for a weak number.
    pub shape: Option<Vec<Dim>>,
}

pub struct Case<'a> {
    pub name: &'a str,
    pub inputs: Vec<Input<'a>>,
    pub source: &'a str,
}

fn input(text: &str) -> Input<'_> {
    let (name, declared) = text.split_once(':').unwrap();
    let (ty, dims) = declared.split_once('[').map_or((declared, None), |(ty, dims)| (ty, Some(dims)));
    let dim = |dim: &str| dim.parse::<usize>().map_or(dim.into(), Dim::from);
    let shape = dims.map(|dims| dims.trim_end_matches(']').split(',').map(dim).collect());
    Input { name, dtype: Type::from_name(ty).unwrap().into(), shape }
}

impl<'a> Case<'a> {
    /// The case that a line spells.
    pub fn new(line: &'a str) -> Case<'a> {
        let fields: Vec<&str> = line.splitn(3, " | ").collect();
        Case { name: fields[0], inputs: fields[1].split(' ').map(input).collect(), source: fields[2] }
    }

    /// The results, for all lengths.
    pub fn results(&self) -> Result<Vec<Tensor>, GraphError> {
        let tensor = |&Input { name, dtype, ref shape }: &Input| match shape {
            Some(shape) => Tensor::input(name, dtype, shape),
            None => weak_input(name, dtype),
        };
        parse(self.source, self.inputs.iter().map(|input| (input.name, tensor(input))))
    }
}

pub fn cases() -> impl Iterator<Item = Case<'static>> {
    include_str!("cases.txt").lines().skip(1).map(Case::new)
}
