//! From the bytes of a file to messages whose tensors are whole.

mod external;
mod narrow;
mod order;
pub mod proto;
mod stream;
mod tensor;

pub(crate) use narrow::Narrow;
pub(crate) use order::{sort_function, sort_graph};
pub(crate) use tensor::dtype;

use crate::error::{Result, ensure, error};
use prost::Message;
use prost::bytes::Buf;
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// How a file starts that Git LFS has not replaced with its content.
const LFS_POINTER: &[u8] = b"version https://git-lfs";

/// The bytes that a model's files may still take.
pub struct Room {
    left: usize,
    limit: usize,
}

impl Room {
    /// Room for `limit` bytes.
    pub fn new(limit: usize) -> Room {
        Room { left: limit, limit }
    }

    pub(crate) fn left(&self) -> usize {
        self.left
    }

    pub(crate) fn take(&mut self, bytes: usize) -> Result<()> {
        ensure!(bytes <= self.left, TooLarge, "the model takes more than {} bytes, the limit on file-size", self.limit);
        self.left -= bytes;
        Ok(())
    }
}

pub(crate) fn open(path: &Path, room: &mut Room) -> Result<proto::Model> {
    let failed = |error: std::io::Error| error!(File, "{error}");
    ensure!(!path.is_dir(), File, "it is a directory");
    let file = File::open(path).map_err(failed)?;
    let metadata = file.metadata().map_err(failed)?;
    if !metadata.is_file() {
        let mut bytes = Vec::new();
        file.take((room.left as u64).saturating_add(1)).read_to_end(&mut bytes).map_err(failed)?;
        room.take(bytes.len())?;
        return decode(&bytes[..]);
    }
    let length = metadata.len().try_into().map_err(|_| error!(File, "it is too large"))?;
    room.take(length)?;
    let mut stream = stream::Stream::new(file, length);
    let model = decode(&mut stream);
    stream.finish().map_err(failed)?;
    model
}

pub(crate) fn decode(bytes: impl Buf) -> Result<proto::Model> {
    ensure!(bytes.has_remaining(), File, "it is empty");
    ensure!(
        !bytes.chunk().starts_with(LFS_POINTER),
        File,
        "it is a Git LFS pointer, not the model; run `git lfs pull`"
    );
    let damaged = "it is cut short or damaged, or is not an ONNX model";
    let model = proto::Model::decode(bytes).map_err(|error| error!(File, "{damaged} ({error})"))?;
    ensure!(model.graph.is_some(), File, "{damaged} (it has no graph)");
    ensure!(!model.opsets.is_empty(), File, "{damaged} (it names no operator set)");
    Ok(model)
}

/// Gives every tensor of a supported type its elements as raw bytes. External data is looked for beside the file at `path`.
pub(crate) fn complete(model: &mut proto::Model, path: Option<&Path>, room: &mut Room) -> Result<()> {
    let mut graphs: Vec<&mut proto::Graph> = model.graph.iter_mut().collect();
    let mut attributes: Vec<&mut proto::Attribute> = Vec::new();
    for function in &mut model.functions {
        attributes
            .extend(function.nodes.iter_mut().flat_map(|node| &mut node.attributes).chain(&mut function.defaults));
    }
    loop {
        if let Some(graph) = graphs.pop() {
            graph.initializers.iter_mut().try_for_each(|stored| stored.complete(path, room))?;
            attributes.extend(graph.nodes.iter_mut().flat_map(|node| &mut node.attributes));
        } else if let Some(attribute) = attributes.pop() {
            attribute.tensor.iter_mut().try_for_each(|stored| stored.complete(path, room))?;
            graphs.extend(attribute.graph.as_deref_mut());
        } else {
            return Ok(());
        }
    }
}
