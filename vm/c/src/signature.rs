//! What a kernel or a model takes, as C reads it.

use crate::arg::code_of;
use crate::lanevm_dtype;
use crate::status::c_string;
use lanevm::{DType, Parameter, Role};
use std::ffi::{CString, c_char};

/// How a parameter is declared.
pub type lanevm_role = u32;

/// `.param`: a scalar.
pub const LANEVM_ROLE_PARAM: lanevm_role = 1;
/// `.in`: a buffer that is only read.
pub const LANEVM_ROLE_IN: lanevm_role = 2;
/// `.inout`: a buffer that is updated in place.
pub const LANEVM_ROLE_INOUT: lanevm_role = 3;
/// `.out`: a result, which the caller may supply or leave to be allocated.
pub const LANEVM_ROLE_OUT: lanevm_role = 4;

/// One entry of a signature.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct lanevm_parameter {
    /// The name by which an argument is bound to it.
    pub name: *const c_char,
    /// How it is declared.
    pub role: lanevm_role,
    /// The element type.
    pub dtype: lanevm_dtype,
    /// The number of axes.
    pub rank: usize,
    /// Each length as it is spelled, such as "3", "n" or "h-2", or "?" for one that only a launch finds.
    /// Null for a model's input that may have any rank.
    pub shape: *const *const c_char,
    /// Whether it is a `.param` that has a default, which may be `random`.
    pub has_default: bool,
}

/// Parameters, and the memory that they point to.
#[derive(Default)]
pub(crate) struct Signature {
    pub parameters: Vec<lanevm_parameter>,
    strings: Vec<CString>,
    shapes: Vec<Vec<*const c_char>>,
}

impl Signature {
    pub fn of(parameters: &[Parameter]) -> Signature {
        let mut signature = Signature::default();
        for own in parameters {
            let roles = [Role::Param, Role::In, Role::InOut, Role::Out];
            let role = roles.iter().position(|&role| role == own.role()).map_or(0, |position| position as u32 + 1);
            signature.add(own.name(), role, own.dtype(), Some(own.shape()), own.default().is_some() || own.is_random());
        }
        signature
    }

    pub fn add(&mut self, name: &str, role: lanevm_role, dtype: DType, shape: Option<&[String]>, has_default: bool) {
        let mut keep = |text: &str| self.strings.push_mut(c_string(text)).as_ptr();
        let (name, rank) = (keep(name), shape.map_or(0, <[_]>::len));
        let sizes = shape.map(|shape| shape.iter().map(|size| keep(size)).collect());
        let shape = sizes.map_or(std::ptr::null(), |sizes| self.shapes.push_mut(sizes).as_ptr());
        self.parameters.push(lanevm_parameter { name, role, dtype: code_of(dtype), rank, shape, has_default });
    }
}
