//! One suite for every engine: each program is judged by a naive evaluator, and runs on every configuration.

mod api;
mod case;
mod compaction;
mod configs;
mod corpus;
mod dots;
mod files;
mod generator;
mod indices;
mod instructions;
mod layouts;
mod load;
mod oracle;
mod placement;
mod random;
mod repeats;
mod samples;
mod schedules;
mod shrink;
#[cfg(feature = "jit")]
mod targets;
mod values;
