//! The oracle's memory: where each buffer lies, and what a launch and a declaration do to it.

use super::{Exit, Machine, fail, find, refuse};
use crate::values::{Values, words};
use lanevm::ErrorKind;
use lanevm_isa::{Access, Buf, BufferKind, Size, Stmt};

/// An argument with strides is kept in row-major order like any other, since no program can tell the difference.
pub(super) struct Place {
    root: usize,
    offset: usize,
    pub shape: Vec<usize>,
    trimmed: Option<usize>,
}

impl Machine<'_> {
    pub(super) fn bind_buffers(&mut self, inputs: &[(String, Values)]) -> Result<(), Exit> {
        for (root, buffer) in self.code.buffers.iter().enumerate() {
            if self.code.is_dynamic(Buf(root as u32)) {
                self.places.push(Place { root, offset: 0, shape: vec![0; buffer.shape.len()], trimmed: None });
                self.memory.push(Vec::new());
                continue;
            }
            let extent = |size| usize::try_from(self.size(size)?).or(refuse("is negative"));
            let shape = buffer.shape.iter().map(extent).collect::<Result<Vec<_>, _>>()?;
            let len = shape.iter().fold(1_usize, |len, &extent| len.saturating_mul(extent));
            self.spend(len as u64)?;
            let mut place = Place { root, offset: 0, shape, trimmed: None };
            self.memory.push(match &buffer.kind {
                BufferKind::In | BufferKind::InOut => match find(inputs, &buffer.name).unwrap() {
                    given if given.shape == place.shape => given.bits.clone(),
                    _ => return refuse(&format!("the argument `{}` has the shape", buffer.name)),
                },
                BufferKind::Const(data) => words(buffer.ty, data.bytes()),
                BufferKind::View { of, offset } => {
                    let (of, offset) = (&self.places[of.0 as usize], self.size(offset)?);
                    if offset < 0 || offset as usize + len > of.shape.iter().product() {
                        return refuse(&format!("the view `{}` takes {len} elements", buffer.name));
                    }
                    (place.root, place.offset) = (of.root, of.offset + offset as usize);
                    Vec::new()
                }
                _ => vec![0; len],
            });
            self.places.push(place);
        }
        Ok(())
    }

    pub(super) fn declare(&mut self, stmt: &Stmt, buf: Buf) -> Result<(), Exit> {
        let (buffer, at) = (&self.code[buf], buf.0 as usize);
        if !self.code.is_dynamic(buf) {
            self.memory[at].fill(0);
            return self.spend(self.memory[at].len() as u64 / 8);
        }
        let shape = self.shape(stmt, &buffer.name, &buffer.shape)?;
        let len: usize = shape.iter().product();
        match &buffer.kind {
            BufferKind::View { of, .. } if self.code[*of].kind.is_open() => {
                let root = of.0 as usize;
                self.spend(len as u64)?;
                self.memory[root].resize(len, 0);
                self.places[root].shape.clone_from(&shape);
                self.places[at] = Place { root, offset: 0, shape, trimmed: None };
            }
            BufferKind::View { of, offset } => {
                let (viewed, offset) = (&self.places[of.0 as usize], self.size(offset)?);
                let room: usize = viewed.shape.iter().product();
                if offset < 0 || offset as usize + len > room {
                    let (name, of) = (&buffer.name, &self.code[*of].name);
                    let cause =
                        format!("the view `{name}` takes {len} elements from offset {offset}, but `{of}` has {room}");
                    return fail(ErrorKind::Shape, stmt, cause);
                }
                self.places[at] =
                    Place { root: viewed.root, offset: viewed.offset + offset as usize, shape, trimmed: None };
            }
            _ => {
                self.spend(len as u64)?;
                (self.memory[at], self.places[at].shape) = (vec![0; len], shape);
            }
        }
        Ok(())
    }

    /// The sizes of a dynamic buffer.
    fn shape(&self, stmt: &Stmt, name: &str, sizes: &[Size]) -> Result<Vec<usize>, Exit> {
        let mut shape = Vec::new();
        for (axis, size) in sizes.iter().enumerate() {
            match self.size(size)? {
                size @ ..0 => {
                    return fail(
                        ErrorKind::Shape,
                        stmt,
                        format!("the size of axis {axis} of `{name}` is negative: {size}"),
                    );
                }
                size => shape.push(size as usize),
            }
        }
        if shape.iter().fold(1_usize, |count, &size| count.saturating_mul(size.max(1))) > 1 << 48 {
            return fail(ErrorKind::Memory, stmt, format!("the sizes of `{name}` are beyond any memory limit"));
        }
        Ok(shape)
    }

    pub(super) fn element(&mut self, stmt: &Stmt, access: &Access) -> Result<&mut u64, Exit> {
        let (place, mut position) = (&self.places[access.buf.0 as usize], 0);
        for (axis, (subscript, &size)) in access.subscripts.iter().zip(&place.shape).enumerate() {
            let (index, name) = (self.index(subscript), &self.code[access.buf].name);
            if index < 0 || index as usize >= size {
                let cause =
                    format!("index {index} is out of range for axis {axis} of `{name}`, which has size {size},");
                return fail(ErrorKind::OutOfRange, stmt, cause);
            }
            position = position * size + index as usize;
        }
        Ok(&mut self.memory[place.root][place.offset + position])
    }

    pub(super) fn trim(&mut self, stmt: &Stmt, buf: Buf, rows: i64) -> Result<(), Exit> {
        let (place, name) = (&mut self.places[buf.0 as usize], &self.code[buf].name);
        if rows < 0 || rows as usize > place.shape[0] {
            let cause = format!("cannot trim `{name}` to {rows}: its first axis has size {}", place.shape[0]);
            return fail(ErrorKind::OutOfRange, stmt, cause);
        }
        place.trimmed = Some(rows as usize);
        Ok(())
    }

    pub(super) fn results(self) -> Vec<(String, Values)> {
        let mut results = Vec::new();
        for ((buffer, mut place), mut bits) in self.code.buffers.iter().zip(self.places).zip(self.memory) {
            if let Some(rows) = place.trimmed {
                place.shape[0] = rows;
                bits.truncate(place.shape.iter().product());
            }
            if matches!(buffer.kind, BufferKind::InOut | BufferKind::Out | BufferKind::OpenOut) {
                results.push((buffer.name.clone(), Values { ty: buffer.ty, shape: place.shape, bits }));
            }
        }
        results
    }
}
