//! Tests of the text form, the binary form and the verifier.

mod round_trip;
