//! The text that the tensor compiler takes. Every build exports the functions for it, so that one header serves all.

use crate::status::Result;
use lanevm::{Arg, Kernel, Outputs, Vm};

#[cfg(feature = "tensors")]
pub(crate) enum Source<'a> {
    Expression(&'a str),
    Function(lanevm::Function<'a>),
}

#[cfg(feature = "tensors")]
impl<'a> Source<'a> {
    #[inline(always)]
    pub fn expression(text: &'a str) -> Result<Source<'a>> {
        Ok(Source::Expression(text))
    }

    /// Without a `name`, it is the last function of the file.
    #[inline(always)]
    pub fn function(file: &'a str, name: Option<&'a str>) -> Result<Source<'a>> {
        let last = lanevm::Function::new(file);
        Ok(Source::Function(name.map_or(last, |name| last.named(name))))
    }

    pub fn compile(self, vm: &Vm, args: &mut [Arg]) -> lanevm::Result<Kernel> {
        match self {
            Source::Expression(text) => vm.compile_expression(text, args),
            Source::Function(function) => vm.compile_function(function, args),
        }
    }

    #[inline(always)]
    pub fn run(self, vm: &Vm, args: &mut [Arg]) -> lanevm::Result<Outputs> {
        match self {
            Source::Expression(text) => vm.eval(text, args),
            Source::Function(function) => vm.call(function, args),
        }
    }
}

#[cfg(not(feature = "tensors"))]
pub(crate) enum Source {}

#[cfg(not(feature = "tensors"))]
impl Source {
    pub fn expression(_: &str) -> Result<Source> {
        let lack = "this build was made without the `tensors` feature, which expressions and functions need";
        crate::status::fail(crate::LANEVM_ERROR_UNSUPPORTED, lack)
    }

    pub fn function(file: &str, _: Option<&str>) -> Result<Source> {
        Source::expression(file)
    }

    pub fn compile(self, _: &Vm, _: &mut [Arg]) -> lanevm::Result<Kernel> {
        match self {}
    }

    pub fn run(self, _: &Vm, _: &mut [Arg]) -> lanevm::Result<Outputs> {
        match self {}
    }
}
