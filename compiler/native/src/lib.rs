//! Native code generation. This crate is internal: depend on `lanevm`.
