//! Random blocks: loops, branches, `BREAK` and `ASSERT`.

use super::{Counter, Extent, Generator};
use lanevm_isa::Type;

const MAX_DEPTH: usize = 6;

impl Generator {
    /// Emits a block's content, and ends the scope of what it declares.
    pub(super) fn scoped(&mut self, content: impl FnOnce(&mut Generator)) {
        let first = self.registers.len();
        self.depth += 1;
        content(self);
        self.observe(first);
        self.registers.truncate(first);
        let depth = Some(self.depth);
        self.buffers.iter_mut().filter(|buffer| buffer.scope == depth).for_each(|buffer| buffer.scope = None);
        self.depth -= 1;
    }

    /// Emits a loop over `range`, which lies within `0..bound`. `content` gets the index.
    pub(super) fn loop_over(
        &mut self,
        parallel: bool,
        range: &str,
        bound: &Extent,
        content: impl FnOnce(&mut Generator, &str),
    ) {
        let name = self.name("i");
        self.emit(format!("LOOP{} {name}, {range}", if parallel { ".PAR" } else { "" }));
        self.counters.push(Counter { name: name.clone(), bound: bound.clone(), parallel, start: self.body.len() });
        self.scoped(|this| {
            if !this.whole {
                this.declare(&name, Type::I64, false);
            }
            content(this, &name);
        });
        self.counters.pop();
        self.emit("END");
    }

    /// How long a loop opened here may be.
    pub(super) fn bound(&mut self, parallel: bool) -> Extent {
        let room = self.room();
        let fitting: Vec<Extent> = self.dimensions.iter().filter(|extent| extent.value <= room).cloned().collect();
        match self.rng.u32(0..100) {
            _ if fitting.is_empty() => Extent::literal(self.rng.i64(1..=room.clamp(2, 5))),
            0..60 if parallel => fitting[0].clone(),
            0..30 => Extent::literal(self.rng.i64(1..=room.clamp(2, 5))),
            30..82 => self.pick(&fitting),
            82..88 => {
                let (Extent { name, value, .. }, by) = (self.pick(&fitting), self.rng.i64(1..4));
                match self.rng.u32(0..3) {
                    0 => self.size(format!("({name} + {by}) / {}", by + 1), (value + by) / (by + 1)),
                    1 => self.size(format!("max({name} - {by}, 0)"), (value - by).max(0)),
                    _ => self.size(format!("min({name}, {})", by * 9), value.min(by * 9)),
                }
            }
            _ => Extent::literal(self.pick(&[0, 1, 2, 3, 4, 7, 8, 16, 17, 33]).min(room + 1)),
        }
    }

    /// A subscript from 0 to `bound`, which may differ between lanes.
    fn ragged(&mut self, bound: &Extent) -> String {
        let end = self.stretched(bound, 1, 1);
        self.computed_subscript(&end)
    }

    pub(super) fn looped(&mut self, parallel: bool) {
        for _ in 0..self.pick(&[0, 0, 1, 1, 2]) {
            self.accumulator();
        }
        if !parallel && self.chance(60) {
            self.compute();
        }
        let bound = self.bound(parallel);
        let (hi, step) = (bound.name.clone(), self.pick(&[1, 1, 2, 3, 4, 17]));
        let range = match self.rng.u32(0..if self.counters.is_empty() { 200 } else { 100 }) {
            0..14 | 42..56 => self.ragged(&bound),
            56..80 if !parallel && !self.counters.is_empty() => self.ragged(&bound),
            14..21 => format!("{}, {hi}, {step}", self.ragged(&bound)),
            21..27 => format!("{}, {}, {step}", self.ragged(&bound), self.ragged(&bound)),
            27..32 => {
                // The bounds differ between lanes, but not their distance.
                let (lo, width) = (self.ragged(&bound), self.rng.i64(1..4));
                let bound = self.stretched(&bound, 1, width);
                return self.loop_over(parallel, &format!("{lo}, {lo}+{width}"), &bound, |this, _| this.block());
            }
            32..42 | 100..115 => format!("{}, {hi}-{}, {step}", self.rng.u32(0..4), self.rng.u32(0..3)),
            _ => hi,
        };
        self.loop_over(parallel, &range, &bound, |this, _| {
            let nests = this.counters.len() == 1 && this.chance(if parallel { 25 } else { 70 });
            if nests { this.looped(true) } else { this.block() }
        });
        let (level, settle) = (self.level(), self.chance(60));
        self.registers.iter_mut().filter(|r| r.level == level && settle).for_each(|register| register.folds = None);
    }

    pub(super) fn branch(&mut self) {
        if self.chance(40) {
            self.compute();
        }
        let condition = if self.chance(4) { self.literal(Type::Bool) } else { self.condition() };
        self.emit(format!("IF {condition}"));
        self.scoped(Generator::block);
        if self.chance(45) {
            self.emit("ELSE");
            self.scoped(Generator::block);
        }
        self.emit("END");
    }

    pub(super) fn block(&mut self) {
        if self.chance(60) {
            self.update();
        }
        let mut nested = 0;
        for _ in 0..self.rng.usize(1..=if self.depth == 1 { 7 } else { 4 }) {
            let may_nest = self.depth < MAX_DEPTH && nested < 2 && self.fuel > -25;
            let may_loop = may_nest && !self.whole && (self.room() > 1 || self.counters.len() < 2);
            let (roll, in_plain_loop) = (self.rng.u32(0..100), self.counters.last().is_some_and(|c| !c.parallel));
            match roll {
                0..13 if may_nest => self.branch(),
                13..23 if may_loop => self.looped(false),
                23..28 if may_loop => self.looped(true),
                28..32 if may_loop => self.idiom(),
                32..45 if in_plain_loop => {
                    let condition = self.condition();
                    self.emit(format!("BREAK {condition}"));
                }
                _ => self.simple_statement(),
            }
            nested += usize::from(roll < 32);
        }
        if self.chance(65) {
            self.reduce();
        }
    }

    pub(super) fn simple_statement(&mut self) {
        let ty = self.any_type();
        match self.rng.u32(0..100) {
            0..14 => self.load(ty),
            14..22 => self.update(),
            22..28 => self.reduce(),
            28..34 if self.recklessness > 0 => self.assertion(),
            _ if self.whole => self.compute(),
            34 => self.assertion(),
            35..46 => self.store(),
            46..51 => self.local(),
            51..54 => self.view(),
            54..58 => drop(self.linear()),
            _ => self.compute(),
        }
    }

    fn assertion(&mut self) {
        let counter = self.pick_recent(&self.counters.clone()).filter(|_| !self.whole);
        let condition = match counter {
            Some(Counter { name, bound, .. }) if self.recklessness == 0 || self.chance(70) => {
                let limit = if self.recklessness == 0 { bound.value } else { self.rng.i64(0..=bound.value) };
                let compare = self.pick(&["SET.LT", "SET.NE"]);
                self.temporary(compare, Type::I64, &format!("{name}, {limit}"))
            }
            _ if self.recklessness == 0 => "true".into(),
            _ => self.condition(),
        };
        let message = self.name("check ");
        self.emit(format!("ASSERT {condition}, \"{message}\""));
    }
}
