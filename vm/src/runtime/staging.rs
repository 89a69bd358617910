//! Copies that stand in for arguments whose elements do not lie as the program declares.

use super::binding::Binding;
use crate::data::Block;
use crate::data::strided::{self, Strided};
use crate::error::Result;
use lanevm_isa::{Buf, Buffer, BufferKind};

/// One change of layout. A buffer may have two in turn.
pub(super) struct Staged {
    buf: Buf,
    /// Bytes in an element.
    width: usize,
    given: Strided,
    /// It has no gaps.
    wanted: Strided,
    is_read: bool,
    is_written: bool,
    /// During a launch: the given elements, and the copy.
    origin: *mut u8,
    block: Block,
}

impl Staged {
    pub fn new(buf: Buf, buffer: &Buffer, given: Strided, wanted: Strided) -> Staged {
        let (is_read, is_written) = (buffer.kind != BufferKind::Out, buffer.kind != BufferKind::In);
        let (width, origin, block) = (buffer.dtype().size(), std::ptr::null_mut(), Block::default());
        Staged { buf, width, given, wanted, is_read, is_written, origin, block }
    }
}

/// Puts the copies in the place of the arguments. The binding must hold those of the present launch.
pub(super) unsafe fn copy_in(binding: &mut Binding) -> Result<()> {
    for staged in &mut binding.staged {
        staged.block = Block::zeroed(staged.given.shape.iter().product::<usize>() * staged.width)?;
        staged.origin = std::mem::replace(&mut binding.places[staged.buf.0 as usize].base, staged.block.as_ptr());
        if staged.is_read {
            // SAFETY: the argument has the given elements, and the block is new and has room for as many.
            unsafe {
                strided::copy(staged.width, (staged.origin, &staged.given), (staged.block.as_ptr(), &staged.wanted))
            };
        }
    }
    Ok(())
}

/// Frees the copies. If the launch has `succeeded`, they are those of its arguments, and are written back first.
pub(super) unsafe fn copy_back(binding: &mut Binding, succeeded: bool) {
    for staged in binding.staged.iter_mut().rev() {
        let block = std::mem::take(&mut staged.block);
        if staged.is_written && succeeded {
            // SAFETY: binding has checked that the argument is exclusive, and that its elements do not overlap.
            unsafe { strided::copy(staged.width, (block.as_ptr(), &staged.wanted), (staged.origin, &staged.given)) };
        }
    }
}
