//! What a function asks of its caller: its ports, the sites of its checks, and its scratch memory.

use super::{Piece, Premise, Vectoriser};
use crate::ir::{Address, Function, Inst, Ty, Value};
use crate::{FaultRecord, Port};
use lanevm_isa::StmtId;
use rustc_hash::FxHashMap;

pub(super) struct Interface {
    ports: Vec<Port>,
    port_numbers: FxHashMap<Port, usize>,
    sites: Vec<(StmtId, u8)>,
    pub premises: Vec<Premise>,
    /// The bytes of scratch in use.
    scratch: usize,
    /// The most that ever were.
    most_scratch: usize,
}

impl Interface {
    pub fn new() -> Interface {
        let ((ports, port_numbers, sites, premises), scratch) = (Default::default(), size_of::<FaultRecord>());
        Interface { ports, port_numbers, sites, premises, scratch, most_scratch: scratch }
    }

    /// The number of a new check.
    pub fn site(&mut self, stmt: StmtId, axis: u8) -> usize {
        self.sites.push((stmt, axis));
        self.sites.len() - 1
    }

    pub fn around(self, function: Function, line: u32) -> Piece {
        let Interface { ports, sites, premises, most_scratch, .. } = self;
        Piece { function, ports, sites, scratch_bytes: most_scratch, premises, line }
    }
}

impl Vectoriser<'_> {
    /// The low bytes of a port.
    pub(super) fn port(&mut self, port: Port, ty: Ty) -> Value {
        let from = self.port_address(port);
        self.b.pure(Inst::Load { from, mask: None }, ty)
    }

    pub(super) fn port_address(&mut self, port: Port) -> Address {
        let Interface { ports, port_numbers, .. } = &mut self.interface;
        let number = *port_numbers.entry(port).or_insert_with(|| {
            ports.push(port);
            ports.len() - 1
        });
        Address::at(self.b.context(), -8 * (number as i32 + 1))
    }

    /// Runs `emit` with scratch memory of these sizes, which is free again afterwards.
    pub(super) fn with_scratch<R>(&mut self, sizes: &[usize], emit: impl FnOnce(&mut Self, Vec<Address>) -> R) -> R {
        let (before, Interface { scratch, most_scratch, .. }) = (self.interface.scratch, &mut self.interface);
        let places = sizes.iter().map(|bytes| {
            let start = scratch.next_multiple_of(64);
            (*scratch, *most_scratch) = (start + bytes, (start + bytes).max(*most_scratch));
            // A function whose scratch does not fit is refused before it is compiled.
            Address::at(self.b.context(), start as i32)
        });
        let places = places.collect();
        let result = emit(self, places);
        self.interface.scratch = before;
        result
    }
}
