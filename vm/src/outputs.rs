//! What a launch gives back.

use crate::data::Array;
use crate::error::{Result, fail};
use crate::signature::{Interface, Parameter, Role};
use smallvec::SmallVec;
use std::ops::Index;
use std::sync::Arc;

/// The outputs that a launch has allocated, in the order of the signature and each with its position there.
pub(crate) type Arrays = Vec<(usize, Array)>;

/// The extents of all outputs, up to this many, need no allocation.
pub(crate) const INLINE_EXTENTS: usize = 16;

/// The `.out` buffers of a launch: the shape of each, and the arrays for those that the caller did not supply.
///
/// ```
/// let mut twice = [0; 3];
/// let source = "twice = 2 * x; big = x[x > 4]; total = x.sum()";
/// let mut outputs = lanevm::Vm::new().eval(source, (("x", &[7, 1, 5]), ("twice", &mut twice)))?;
///
/// assert_eq!(outputs.iter().map(|(name, _)| name).collect::<Vec<_>>(), ["big", "total"]);
/// assert!(outputs.get("twice").is_none() && twice == [14, 2, 10]);
/// assert_eq!(outputs.shape("big"), Some(&[2][..]));
/// assert_eq!(outputs.take("big").unwrap().as_slice::<i32>()?, [7, 5]);
/// assert_eq!(outputs.into_single()?.as_slice::<i64>()?, [13]);
/// # Ok::<(), lanevm::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Outputs {
    pub(crate) program: Arc<Interface>,
    /// The shapes of all outputs, end to end.
    pub(crate) shapes: SmallVec<[usize; INLINE_EXTENTS]>,
    pub(crate) arrays: Arrays,
    pub(crate) workspace_bytes: usize,
}

fn goes_by(output: &Parameter, name: &str) -> bool {
    output.result_name() == name || output.name() == name
}

impl Outputs {
    fn find(&self, name: &str) -> Option<usize> {
        self.arrays.iter().position(|(slot, _)| goes_by(&self.program.signature[*slot], name))
    }

    /// The output of this name, if it was allocated and has not been taken.
    pub fn get(&self, name: &str) -> Option<&Array> {
        Some(&self.arrays[self.find(name)?].1)
    }

    /// Moves the output of this name out, if it was allocated and has not been taken.
    pub fn take(&mut self, name: &str) -> Option<Array> {
        Some(self.arrays.remove(self.find(name)?).1)
    }

    /// The allocated outputs with their names, in the order of the signature.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Array)> {
        self.arrays.iter().map(|(slot, array)| (self.program.signature[*slot].label.as_str(), array))
    }

    /// The only allocated output.
    ///
    /// # Errors
    /// If there is none, or more than one.
    pub fn into_single(mut self) -> Result<Array> {
        if self.arrays.len() != 1 {
            fail!(Argument, "`{}` allocated {} outputs, not one", self.program.name, self.arrays.len());
        }
        Ok(self.arrays.remove(0).1)
    }

    /// The shape of an output, supplied or allocated, after any `TRIM`. That of an open one is its last view's.
    pub fn shape(&self, name: &str) -> Option<&[usize]> {
        let outputs = || self.program.signature.iter().filter(|parameter| parameter.role() == Role::Out);
        let rank = |parameter: &Parameter| parameter.shape().len();
        let start: usize = outputs().take_while(|parameter| !goes_by(parameter, name)).map(rank).sum();
        Some(&self.shapes[start..][..rank(outputs().find(|parameter| goes_by(parameter, name))?)])
    }

    /// The bytes of workspace that the launch's `.local` buffers and open outputs took.
    pub fn workspace_bytes(&self) -> usize {
        self.workspace_bytes
    }
}

/// The allocated outputs with their names, in the order of the signature.
impl IntoIterator for Outputs {
    type Item = (String, Array);
    type IntoIter = std::vec::IntoIter<(String, Array)>;

    fn into_iter(self) -> Self::IntoIter {
        let named = |(slot, array): (usize, Array)| (self.program.signature[slot].label.clone(), array);
        self.arrays.into_iter().map(named).collect::<Vec<_>>().into_iter()
    }
}

impl Index<&str> for Outputs {
    type Output = Array;

    /// As [`get`](Outputs::get), but panics if there is no such array.
    fn index(&self, name: &str) -> &Array {
        self.get(name).unwrap_or_else(|| panic!("no allocated output is named `{name}`"))
    }
}
