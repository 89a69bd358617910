//! The fixed sentences for which a step is refused, as they come back from a stored plan.

use serde::{Deserialize, Deserializer};
use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

/// Under this name, `serde` does not try to borrow the text from what it reads.
pub(crate) type Reason = &'static str;

/// Keeps one copy of each sentence for good. A build has only a few dozen.
pub(crate) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Reason, D::Error> {
    static KNOWN: Mutex<BTreeSet<Reason>> = Mutex::new(BTreeSet::new());
    let text = <&str>::deserialize(from)?;
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let reason = known.get(text).copied().unwrap_or_else(|| text.to_owned().leak());
    known.insert(reason);
    Ok(reason)
}
