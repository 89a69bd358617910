//! Writes small models as text, and runs them on lists.
//!
//! A graph is `x f32[n,3]; k i64[]`, then a node to a line, as in `y, z = Split x [1,2] axis=1`, and then its outputs.
//! A number or a list among a node's inputs is a stored tensor. `body=@0` is the first of some other graphs, and
//! `axis=$a` stands for an attribute of a function's call.

use lanevm::onnx::Model;
use lanevm::{Arg, Array, DType, Vm};
use lanevm_isa::Data;
use lanevm_onnx::proto::{self, Attribute, Graph, Kind, Node, Stored, ValueInfo};
use prost::Message;

const CODES: [(DType, i32); 8] = [
    (DType::F32, 1),
    (DType::U8, 2),
    (DType::I32, 6),
    (DType::I64, 7),
    (DType::Bool, 9),
    (DType::F16, 10),
    (DType::F64, 11),
    (DType::BF16, 16),
];

fn code(name: &str) -> i32 {
    CODES.iter().find(|(dtype, _)| dtype.name() == name).map_or_else(|| name.parse().unwrap(), |&(_, code)| code)
}

fn info(text: &str) -> ValueInfo {
    let (name, ty) = text.trim().split_once(' ').map_or((text.trim(), None), |(name, ty)| (name, ty.split_once('[')));
    let dimension = |text: &str| match text.parse() {
        Ok(size) => proto::Dimension { size: Some(size), name: String::new() },
        Err(_) => proto::Dimension { size: None, name: text.into() },
    };
    let tensor = ty.map(|(element, sizes)| {
        let dims = sizes.trim_end_matches(']').split_terminator(',').map(dimension).collect();
        proto::TensorType { element: code(element), shape: Some(proto::Shape { dims }) }
    });
    ValueInfo {
        name: name.into(),
        ty: tensor.map(|tensor| proto::ValueType { tensor: Some(tensor), ..Default::default() }),
    }
}

fn stored(text: &str) -> Option<Stored> {
    let array: Array = text.parse().ok()?;
    let array = if array.dtype() == DType::F64 { Array::parse(text, DType::F32).unwrap() } else { array };
    let dims = array.shape().iter().map(|&size| size as i64).collect();
    let header = proto::Header { name: text.into(), dims, element: code(array.dtype().name()), ..Default::default() };
    Some(Stored { header, raw: Some(Data::from_bytes(array.as_bytes())) })
}

fn attribute(name: &str, value: &str, graphs: &[Graph]) -> Attribute {
    let of = |kind: Kind| Attribute { name: name.into(), kind: kind as i32, ..Default::default() };
    match (value.split_at(1), value.parse(), value.parse()) {
        (("@", at), ..) => {
            Attribute { graph: Some(graphs[at.parse::<usize>().unwrap()].clone().into()), ..of(Kind::Graph) }
        }
        (("$", reference), ..) => Attribute { reference: reference.into(), ..of(Kind::Int) },
        (("[", _), ..) => Attribute { ints: serde_json::from_str(value).unwrap(), ..of(Kind::Ints) },
        (_, Ok(int), _) => Attribute { int, ..of(Kind::Int) },
        (_, _, Ok(float)) => Attribute { float: Some(float), ..of(Kind::Float) },
        _ => Attribute { text: value.into(), ..of(Kind::String) },
    }
}

pub fn graph(text: &str, graphs: &[Graph]) -> Graph {
    let lines: Vec<&str> = text.lines().map(str::trim).collect();
    let infos = |line: &str| line.split_terminator(';').map(info).collect();
    let mut graph = Graph { inputs: infos(lines[0]), outputs: infos(lines[lines.len() - 1]), ..Graph::default() };
    for line in &lines[1..lines.len() - 1] {
        let (outputs, call) = line.split_once(" = ").unwrap();
        let mut words = call.split(' ');
        let (domain, operator) = words.next().map(|word| word.rsplit_once('.').unwrap_or(("", word))).unwrap();
        let outputs = outputs.split(", ").map(String::from).collect();
        let mut node = Node { domain: domain.into(), operator: operator.into(), outputs, ..Node::default() };
        for word in words {
            match word.split_once('=') {
                Some((name, value)) => node.attributes.push(attribute(name, value, graphs)),
                None if word == "_" => node.inputs.push(String::new()),
                None => {
                    graph.initializers.extend(stored(word).filter(|new| !graph.initializers.contains(new)));
                    node.inputs.push(word.into());
                }
            }
        }
        graph.nodes.push(node);
    }
    graph
}

pub fn file(opset: i64, graph: Graph) -> proto::Model {
    let opsets = vec![proto::Opset { domain: String::new(), version: opset }];
    proto::Model { ir_version: 8, graph: Some(graph), opsets, ..proto::Model::default() }
}

pub fn load(file: &proto::Model) -> lanevm::Result<Model> {
    Model::from_bytes(&file.encode_to_vec())
}

pub fn model(text: &str) -> Model {
    load(&file(18, graph(text, &[]))).unwrap()
}

pub fn arrays(model: &Model, lists: &[&str]) -> Vec<Array> {
    model.inputs().iter().zip(lists).map(|(input, list)| Array::parse(list, input.dtype()).unwrap()).collect()
}

pub fn args(arrays: &[Array]) -> Vec<Arg<'_>> {
    arrays.iter().map(Arg::from).collect()
}

/// The outputs as they print, on one line, or the error.
pub fn run(vm: &Vm, model: &Model, lists: &[&str]) -> String {
    let printed = match vm.run_model(model, args(&arrays(model, lists))) {
        Ok(outputs) => outputs.iter().map(|(_, array)| array.to_string()).collect::<Vec<_>>().join("; "),
        Err(error) => error.to_string(),
    };
    printed.split_whitespace().collect::<Vec<_>>().join(" ").replace("[ ", "[")
}
