//! An [`Executable`] as plain data, which another process of the same build can load.

use super::{Code, Link, map};
use crate::{CompileError, Executable, Step, Unit, perf_map};
use lanevm_target::LINE_BYTES;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::sync::Arc;

/// Where a function lies in an *image*, which has the bytes of all functions.
#[derive(Serialize, Deserialize)]
struct Placed {
    range: Range<usize>,
    /// From the start of the range.
    entry: usize,
    links: Vec<Link>,
    line: u32,
}

/// All of an executable but its image.
#[derive(Serialize, Deserialize)]
pub struct Stored {
    /// Each unit's code is a position in `functions`.
    executable: Executable<usize>,
    functions: Vec<Placed>,
}

impl<C> Executable<C> {
    /// The same with other code, which `replace` gives for each unit's code and line.
    fn with_code<D>(self, mut replace: impl FnMut(C, u32) -> D) -> Executable<D> {
        let mut unit = |Unit { code, ports, sites, scratch_bytes, line }| Unit {
            code: replace(code, line),
            ports,
            sites,
            scratch_bytes,
            line,
        };
        let steps = self.steps.into_iter().map(|step| match step {
            Step::Serial(own) => Step::Serial(unit(own)),
            Step::Threaded { top, id } => Step::Threaded { top, id },
            Step::Clear(buf) => Step::Clear(buf),
        });
        let steps = steps.collect();
        Executable {
            steps,
            lines: self.lines,
            loops: self.loops.into_iter().map(|(id, own)| (id, unit(own))).collect(),
        }
    }
}

impl Stored {
    /// With its image, which holds each function once, and no address of this process.
    pub fn new(executable: &Executable) -> (Stored, Vec<u8>) {
        let (mut image, mut functions, mut positions) = (Vec::new(), Vec::new(), FxHashMap::default());
        let executable = executable.clone().with_code(|code, line| {
            *positions.entry(Arc::as_ptr(&code)).or_insert_with(|| {
                // Loops and constants are aligned within a function, to a cache line at most.
                let start = image.len().next_multiple_of(LINE_BYTES);
                image.resize(start, 0);
                image.extend_from_slice(code.object());
                code.links.iter().for_each(|link| link.field(&mut image[start..]).fill(0));
                let entry = code.entry as usize - code.object().as_ptr().addr();
                functions.push(Placed { range: start..image.len(), entry, links: code.links.clone(), line });
                functions.len() - 1
            })
        });
        // Some systems refuse an empty mapping.
        image.resize(image.len().max(1), 0);
        (Stored { executable, functions }, image)
    }

    /// Links the image, and copies it into one stretch of executable memory. The program's `name` is for profilers.
    ///
    /// # Safety
    /// This and `image` must be what [`new`](Self::new) gave in this build, for a compiler of the same
    /// [identity](crate::Compiler::identity).
    ///
    /// # Errors
    /// If the system refuses the memory.
    pub unsafe fn load(self, image: &mut [u8], name: &str) -> Result<Executable, CompileError> {
        for Placed { range, links, .. } in &self.functions {
            links.iter().try_for_each(|link| link.apply(&mut image[range.clone()]))?;
        }
        let pages = map(image)?;
        let load = |Placed { range, entry, links, line }| {
            let code = Code::within(pages.clone(), range, entry, links, Box::default());
            perf_map::record(&code.object()[entry..], || format!("lanevm:{name}:{line}"));
            Arc::new(code)
        };
        let functions: Vec<Arc<Code>> = self.functions.into_iter().map(load).collect();
        Ok(self.executable.with_code(|position, _| functions[position].clone()))
    }
}
