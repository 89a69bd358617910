//! The `tracing` spans. Interest in a span is cached for the whole process, so this binary holds one test.

use lanevm::{Program, Vm};
use std::fmt::{Debug, Write};
use std::sync::Mutex;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber, field::Field};

static SPANS: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Recorder;

impl Subscriber for Recorder {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn new_span(&self, span: &Attributes) -> Id {
        let mut line = span.metadata().name().to_string();
        span.record(&mut |field: &Field, value: &dyn Debug| write!(line, " {field}={value:?}").unwrap());
        // The libraries underneath may have spans of their own.
        SPANS.lock().unwrap().extend(span.metadata().target().starts_with("lanevm::").then_some(line));
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn event(&self, _: &Event) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[test]
fn each_compilation_and_launch_has_a_span() {
    tracing::subscriber::set_global_default(Recorder).unwrap();
    let (vm, program) = (Vm::new(), Program::parse(include_str!("../examples/programs/saxpy.lasm")).unwrap());
    for _ in 0..2 {
        vm.load(&program).unwrap().run((2.0_f32, &[1.0_f32], &mut [1.0_f32])).unwrap();
    }
    let wanted = ["compile", "launch", "launch"].map(|name| format!("{name} program=\"saxpy\""));
    assert_eq!(*SPANS.lock().unwrap(), wanted);
}
