//! The kernels of the latest calls of `evaluate`, which a call just like one of them finds without releasing the GIL.

use crate::operand::Operand;
use crate::threads::Caller;
use lanevm::Kernel;
use smallvec::SmallVec;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// More expressions than the body of a loop usually has.
const KEPT: usize = 16;

/// All that decides a call's kernel.
pub struct Call<Text> {
    words: SmallVec<[usize; 32]>,
    source: Text,
}

impl<'a> Call<&'a str> {
    #[inline]
    pub fn new(caller: Caller, any_order: bool, source: &'a str, operands: &[Operand]) -> Self {
        let mut words = SmallVec::new();
        words.extend([caller.index(), any_order.into(), source.len()]);
        for operand in operands {
            words.push(operand.wanted.name.len());
            let packed = |bytes: &[u8]| bytes.iter().fold(0, |word, &byte| (word << 8) | usize::from(byte));
            words.extend(operand.wanted.name.as_bytes().chunks(size_of::<usize>()).map(packed));
            operand.describe(true, &mut |word| words.push(word));
        }
        Call { words, source }
    }
}

/// The oldest comes first. It is locked only with the GIL held.
#[derive(Default)]
pub struct Recent(Mutex<Vec<(Call<Box<str>>, Kernel)>>);

impl Recent {
    fn entries(&self) -> MutexGuard<'_, Vec<(Call<Box<str>>, Kernel)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub fn find(&self, call: &Call<&str>) -> Option<Kernel> {
        let is_like = |known: &Call<Box<str>>| known.words == call.words && *known.source == *call.source;
        self.entries().iter().rfind(|(known, _)| is_like(known)).map(|(_, kernel)| kernel.clone())
    }

    pub fn add(&self, Call { words, source }: Call<&str>, kernel: &Kernel) {
        let mut entries = self.entries();
        if entries.len() == KEPT {
            entries.remove(0);
        }
        entries.push((Call { words, source: source.into() }, kernel.clone()));
    }
}
