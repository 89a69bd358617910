//! Shapes of program that an analysis treats specially, and that chance alone would seldom make.

use super::{Extent, Generator};
use lanevm_isa::Type;

impl Generator {
    pub(super) fn idiom(&mut self) {
        // Most idioms have one buffer for all outer lanes, which would then conflict.
        let choices = if self.level() == 0 { 0..16 } else { 7..16 };
        match self.rng.u32(choices) {
            0..5 => self.near_conflict(),
            5 | 6 => self.compaction(),
            7 | 8 => self.histogram(),
            9 | 10 => self.staged(),
            11 => self.pressure(),
            _ => self.cursor(),
        }
    }

    pub(super) fn collapsible_nest(&mut self) {
        self.accumulator();
        self.whole = true;
        let levels = self.pick(&[2, 2, 3]);
        self.perfect_nest(levels);
        self.whole = false;
    }

    fn perfect_nest(&mut self, levels: u32) {
        let bound = self.bound(true);
        self.loop_over(true, &bound.name, &bound, |this, _| {
            if levels > 1 {
                return this.perfect_nest(levels - 1);
            }
            let ty = this.any_type();
            this.load(ty);
            this.block();
        });
    }

    /// A loop that reads and writes one buffer, at subscripts that conflict, nearly do, or do for some parameters.
    fn near_conflict(&mut self) {
        let (ty, n) = (self.any_type(), self.bound(true));
        let distance = self.pick(&[0, 0, 1, 2, 5, n.value / 2, (n.value - 1).max(0), n.value, n.value + 1]);
        let d = if self.chance(70) { self.param_extent(distance) } else { Extent::literal(distance) };
        let size = self.size(format!("2*{} + {} + 1", n.name, d.name), 2 * n.value + distance + 1);
        let whole = self.output(ty, vec![size]);
        let shifted = self.view_of(whole, vec![n.clone()], &d.name);
        let stride = self.rng.i64(0..3);
        let stride = self.param_extent(stride).name;
        self.loop_over(true, &n.name, &n, |this, i| {
            let (n, d) = (&n.name, &d.name);
            let mut places = this.pick(&[
                [(whole, i.to_string()), (whole, format!("{i}+{d}"))],
                [(whole, i.to_string()), (whole, format!("{i}+{d}"))],
                [(whole, i.to_string()), (shifted, i.to_string())],
                [(whole, format!("{i}+{d}")), (shifted, i.to_string())],
                [(whole, i.to_string()), (whole, format!("{i}+{n}"))],
                [(whole, format!("2*{i}")), (whole, format!("2*{i}+{d}"))],
                [(whole, format!("2*{i}")), (whole, format!("{i}+{d}"))],
                [(whole, i.to_string()), (whole, format!("{n}+{d}-1-{i}"))],
                [(whole, i.to_string()), (whole, d.to_string())],
                [(whole, format!("{stride}*{i}")), (whole, format!("{stride}*{i}"))],
            ]);
            this.rng.shuffle(&mut places);
            let [first, second] = places.map(|(buffer, subscript)| this.element(buffer, &[&subscript]));
            if this.chance(80) {
                this.load_from(first)
            } else {
                this.write(first)
            }
            this.update();
            this.simple_statement();
            let second = if this.chance(12) { this.anywhere(whole) } else { second };
            this.write(second);
        });
    }

    pub(super) fn histogram(&mut self) {
        let ty = if self.chance(80) { self.type_where(|ty| ty.limits().is_some()) } else { Type::F32 };
        let (n, bins, op) = (self.bound(true), self.pick(&[1, 2, 5, 16, 300]), self.operator(ty));
        let shape = if self.chance(15) { Vec::new() } else { vec![self.param_extent(bins)] };
        let counts = self.output(ty, shape);
        self.loop_over(true, &n.name, &n, |this, _| {
            for _ in 0..this.pick(&[1, 1, 2]) {
                let op = if this.chance(90) { op } else { this.operator(ty) };
                let (element, value) = (this.anywhere(counts), this.contribution(op, ty));
                this.access(&format!("RED.{}", op.op().info().mnemonic), element, &format!(", {value}"));
            }
            this.simple_statement();
        });
    }

    fn compaction(&mut self) {
        let (ty, n) = (self.any_type(), self.bound(true));
        let kept = self.buffer(".out", ty, vec![n.clone()], "");
        let count_type = self.integer_type_holding(n.value);
        let count = self.temporary("MOV", count_type, "0");
        self.loop_over(false, &n.name, &n, |this, _| {
            let (value, keep) = (this.register(ty), this.condition());
            this.emit(format!("IF {keep}"));
            this.scoped(|this| {
                this.access("STG", this.element(kept, &[&count]), &format!(", {value}"));
                this.emit(format!("ADD {count}, {count}, 1"));
            });
            this.emit("END");
        });
        let slip = if self.chance(self.recklessness) { self.pick(&["*2", "-3"]) } else { "" };
        self.emit(format!("TRIM {}, {count}{slip}", self.buffers[kept].name));
    }

    /// One loop fills a local, wholly or nearly so, and another reads it.
    fn staged(&mut self) {
        let (ty, n) = (self.any_type(), self.bound(true));
        let local = self.buffer(".local", ty, vec![n.clone()], "");
        let range = self.pick(&["#", "#", "#", "1, #", "#-1", "0, #, 2"]).replace('#', &n.name);
        let parallel = self.chance(70);
        self.loop_over(parallel, &range, &n, |this, i| {
            if this.chance(15) {
                this.load_from(this.element(local, &[i]));
            }
            if !parallel && this.chance(30) {
                let done = this.condition();
                this.emit(format!("BREAK {done}"));
            }
            this.write(this.element(local, &[i]));
        });
        self.accumulator();
        let parallel = self.chance(70);
        self.loop_over(parallel, &n.name, &n, |this, i| {
            let element = if this.chance(60) { this.element(local, &[i]) } else { this.anywhere(local) };
            this.load_from(element);
            this.reduce();
        });
    }

    /// A subscript that a loop carries along. It starts alike in all lanes, and only control flow can part them.
    fn cursor(&mut self) {
        let (ty, n, step) = (self.any_type(), self.bound(false), self.rng.i64(1..3));
        let size = if self.chance(self.recklessness) { self.stretched(&n, 1, 1) } else { self.stretched(&n, step, 1) };
        let (table, at_type) = (self.input(ty, vec![size.clone()], false), self.integer_type_holding(size.value));
        let at = self.temporary("MOV", at_type, "0");
        self.loop_over(false, &n.name, &n, |this, _| {
            this.load_from(this.element(table, &[&at]));
            let advance = format!("ADD {at}, {at}, {step}");
            let (guarded, after) = this.pick(&[("BREAK true", Some(&advance)), (&advance, None), ("", Some(&advance))]);
            let condition = this.condition();
            this.emit(format!("IF {condition}"));
            this.scoped(|this| this.emit(guarded));
            this.emit("END");
            after.into_iter().for_each(|line| this.emit(line));
        });
        self.load_from(self.element(table, &[&at]));
    }

    /// More values live across a block than any machine has registers.
    fn pressure(&mut self) {
        if self.level() == 0 {
            let n = self.bound(true);
            return self.loop_over(true, &n.name, &n, |this, _| this.pressure());
        }
        let ty = self.type_where(|ty| ty.is_integer() || ty.is_float());
        let mut live = vec![self.register(ty), self.register(ty)];
        for step in 0..self.rng.usize(16..36) {
            let sources = format!("{}, {}, {}", live[step % 2], step + 2, live[step + 1]);
            live.push(self.temporary("FMA", ty, &sources));
        }
        let trips = Extent::literal(self.room().min(3));
        self.loop_over(false, &trips.name, &trips, |this, _| {
            this.compute();
            live[2..].windows(2).for_each(|pair| this.emit(format!("SUB {0}, {0}, {1}", pair[0], pair[1])));
        });
        let total = self.define("MOV", ty, "0");
        live.iter().for_each(|value| self.emit(format!("SUB {total}, {value}, {total}")));
    }
}
