//! What `serde`'s derives need in order to store programs and plans in the cache on disk.
//!
//! That form belongs to one build, and is not verified when it is read. The stable one is [`binary`](crate::binary).

use crate::Data;

/// What a stored `.const` buffer holds, since its elements are left out.
pub(crate) fn no_data() -> Data {
    Data::from_bytes(&[])
}

/// For a field that is a `SmallVec`. That crate's own support would make Cranelift's build wait for `serde`'s.
pub mod small {
    use serde::de::{SeqAccess, Visitor};
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use smallvec::{Array, SmallVec};
    use std::fmt;

    /// Writes the items.
    ///
    /// # Errors
    /// Those of `to`.
    pub fn serialize<T: Serialize, S: Serializer>(items: &[T], to: S) -> Result<S::Ok, S::Error> {
        items.serialize(to)
    }

    /// Reads the items, and allocates only if they do not fit inline.
    ///
    /// # Errors
    /// Those of `from`.
    pub fn deserialize<'de, A, D>(from: D) -> Result<SmallVec<A>, D::Error>
    where
        A: Array<Item: Deserialize<'de>>,
        D: Deserializer<'de>,
    {
        from.deserialize_seq(Items(SmallVec::new()))
    }

    struct Items<A: Array>(SmallVec<A>);

    impl<'de, A: Array<Item: Deserialize<'de>>> Visitor<'de> for Items<A> {
        type Value = SmallVec<A>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a list")
        }

        fn visit_seq<S: SeqAccess<'de>>(mut self, mut items: S) -> Result<SmallVec<A>, S::Error> {
            while let Some(item) = items.next_element()? {
                self.0.push(item);
            }
            Ok(self.0)
        }
    }
}
