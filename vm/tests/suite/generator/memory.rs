//! Random buffers, subscripts and accesses.

use super::data::literal;
use super::{Buffer, Counter, Extent, Generator};
use crate::values::Values;
use lanevm_isa::{MAX_RANK, Scalar, Type};

/// The most elements in a buffer, over the most runs of a statement.
const MAX_SPREAD: i64 = 4;

fn len(shape: &[Extent]) -> i64 {
    shape.iter().fold(1, |len, extent| len.saturating_mul(extent.value.max(1)))
}

fn lengths(shape: &[Extent]) -> Vec<usize> {
    shape.iter().map(|extent| extent.value as usize).collect()
}

/// One element, and the `bool` registers that must all be true for it to exist.
#[derive(Default)]
pub(super) struct Element {
    buffer: usize,
    subscripts: Vec<String>,
    guards: Vec<String>,
}

impl Generator {
    /// Declares a buffer, and returns its position. `tail` follows the shape.
    pub(super) fn buffer(&mut self, directive: &str, ty: Type, shape: Vec<Extent>, tail: &str) -> usize {
        let (name, root) = (self.name("b"), self.buffers.len());
        let sizes: Vec<&str> = shape.iter().map(|extent| &extent.expression[..]).collect();
        let line = format!("{directive} {name} {ty}[{}]{tail}", sizes.join(", "));
        let in_body = matches!(directive, ".local" | ".view");
        let (level, depth) = if in_body { (self.level(), self.depth) } else { (0, 0) };
        if in_body {
            self.emit(line)
        } else {
            self.head.push(line)
        }
        let writable = !matches!(directive, ".in" | ".const");
        self.buffers.push(Buffer { name, ty, shape, writable, root, level, scope: Some(depth), written: 0 });
        root
    }

    fn given(&mut self, directive: &str, shape: Vec<Extent>, values: Values) -> usize {
        let buffer = self.buffer(directive, values.ty, shape, "");
        self.inputs.push((self.buffers[buffer].name.clone(), values));
        buffer
    }

    pub(super) fn input(&mut self, ty: Type, shape: Vec<Extent>, writable: bool) -> usize {
        let values = self.elements(ty, &lengths(&shape));
        let fixed = shape.iter().all(|extent| extent.name.parse::<i64>().is_ok());
        if !writable && fixed && (1..100).contains(&values.bits.len()) && self.chance(50) {
            let elements: Vec<String> = values.bits.iter().map(|&bits| literal(Scalar::from_bits(ty, bits))).collect();
            return self.buffer(".const", ty, shape, &format!(" = [{}]", elements.join(", ")));
        }
        self.given(if writable { ".inout" } else { ".in" }, shape, values)
    }

    pub(super) fn output(&mut self, ty: Type, shape: Vec<Extent>) -> usize {
        if self.chance(20) { self.input(ty, shape, true) } else { self.buffer(".out", ty, shape, "") }
    }

    pub(super) fn local(&mut self) {
        let ty = self.any_type();
        let mut shape: Vec<Extent> = (0..self.pick(&[0, 1, 1, 1, 2])).map(|_| self.bound(false)).collect();
        if len(&shape) > self.room() * MAX_SPREAD {
            shape.pop();
        }
        let local = self.buffer(".local", ty, shape, "");
        for _ in 0..self.rng.usize(1..4) {
            let element = self.anywhere(local);
            if self.chance(65) { self.write(element) } else { self.load_from(element) }
        }
        let element = self.anywhere(local);
        self.load_from(element);
    }

    pub(super) fn view_of(&mut self, of: usize, shape: Vec<Extent>, offset: &str) -> usize {
        let Buffer { name, ty, writable, root, level, .. } = self.buffers[of].clone();
        let view = self.buffer(".view", ty, shape, &format!(" = {name}, {offset}"));
        self.buffers[view] = Buffer { writable, root, level, ..self.buffers[view].clone() };
        view
    }

    pub(super) fn view(&mut self) {
        let Some(of) = self.find_buffer(|_, _| true) else { return };
        let shape = &self.buffers[of].shape;
        let total: i64 = shape.iter().map(|extent| extent.value).product();
        let product = shape.iter().fold("1".to_string(), |product, extent| format!("{product}*{}", extent.name));
        let (offset, width) = (self.pick(&[0, 0, 1, 3]).min(total), self.rng.i64(1..5));
        let rows = self.size(format!("({product} - {offset}) / {width}"), (total - offset) / width);
        let shape = if width == 1 { vec![rows] } else { vec![rows, Extent::literal(width)] };
        let view = self.view_of(of, shape, &offset.to_string());
        let element = self.anywhere(view);
        let is_free = self.buffers[view].writable && self.buffers[view].level == self.level();
        if is_free { self.write(element) } else { self.load_from(element) }
    }

    fn find_buffer(&mut self, suits: impl Fn(&Generator, &Buffer) -> bool) -> Option<usize> {
        let found =
            (0..self.buffers.len()).filter(|&at| self.buffers[at].scope.is_some() && suits(self, &self.buffers[at]));
        self.pick_recent(&found.collect::<Vec<_>>())
    }

    /// The line at which the outermost loop whose lanes share `buffer` opens.
    fn shared_since(&self, buffer: &Buffer) -> usize {
        self.counters.iter().filter(|counter| counter.parallel).nth(buffer.level).map_or(usize::MAX, |c| c.start)
    }

    fn is_reckless(&mut self) -> bool {
        self.chance(self.recklessness)
    }

    /// A subscript that differs for each value of `counter`, and the size that it needs.
    fn distinct(&mut self, Counter { name, bound, .. }: Counter) -> (String, Extent) {
        let (scale, offset) = (self.pick(&[2, 2, 3, 4]), self.rng.i64(0..3));
        match self.rng.u32(0..100) {
            _ if self.whole => (name, bound),
            0..25 if self.is_reckless() => (format!("{name}{}", self.pick(&["+1", "-1", "+5", "*2"])), bound),
            0..68 => (name, bound),
            68..75 => (format!("{}-1-{name}", bound.name), bound),
            75..82 => (format!("{name}+{offset}"), self.stretched(&bound, 1, 2)),
            82..90 => (format!("{scale}*{name}+{}", offset % scale), self.stretched(&bound, scale, 0)),
            90..94 => {
                let ty = self.integer_type_holding(bound.value + 1);
                let narrow = self.temporary("CVT", ty, &name);
                (self.temporary("ADD", ty, &format!("{narrow}, 1")), self.stretched(&bound, 1, 1))
            }
            _ => {
                let Extent { name: stride, value, .. } = self.param_extent(offset.max(scale - 3));
                (format!("{stride}*{name}"), self.size(format!("{stride}*{} + 1", bound.name), value * bound.value + 1))
            }
        }
    }

    /// Subscripts that differ for each value of `counters`, and the shape that they need.
    fn layout(&mut self, mut counters: Vec<Counter>) -> (Vec<String>, Vec<Extent>) {
        if !self.whole && self.chance(20) {
            self.rng.shuffle(&mut counters);
        }
        let mut spread = self.room().saturating_mul(MAX_SPREAD);
        let (mut subscripts, mut shape) = (Vec::new(), Vec::new());
        while let Some(inner) = counters.pop() {
            let (subscript, extent) = match counters.last().cloned() {
                Some(outer) if !self.whole && self.chance(18) => {
                    counters.pop();
                    let (rows, width) = (outer.bound, inner.bound);
                    let extent = self.size(format!("{}*{}", rows.name, width.name), rows.value * width.value);
                    (format!("{}*{}+{}", width.name, outer.name, inner.name), extent)
                }
                _ if spread < MAX_SPREAD => (inner.name, inner.bound),
                _ => {
                    let before = inner.bound.value.max(1);
                    let (subscript, extent) = self.distinct(inner);
                    spread /= (extent.value / before).max(1);
                    (subscript, extent)
                }
            };
            subscripts.insert(0, subscript);
            shape.insert(0, extent);
        }
        if !self.whole && shape.len() < MAX_RANK && spread >= MAX_SPREAD && self.chance(8) {
            let (axis, size) = (self.rng.usize(..=shape.len()), self.rng.i64(1..4));
            subscripts.insert(axis, self.rng.i64(0..size).to_string());
            shape.insert(axis, Extent::literal(size));
        }
        (subscripts, shape)
    }

    /// A register of any integer type that holds a subscript below `size`, unless that is 0.
    pub(super) fn computed_subscript(&mut self, size: &Extent) -> String {
        let name = &size.name;
        match self.rng.u32(0..100) {
            0..30 => self.loaded_subscript(size, 0),
            30..45 if size.value > 0 => {
                let ty = self.type_where(Type::is_integer);
                let (value, modulus) = (self.register(ty), size.value.min(127));
                let masked = format!("{value}, {}", (1 << modulus.ilog2()) - 1);
                let remainder = format!("{value}, {modulus}");
                if self.chance(50) { self.temporary("AND", ty, &masked) } else { self.temporary("REM", ty, &remainder) }
            }
            roll => {
                let value = if self.chance(70) { self.linear() } else { self.register(Type::I64) };
                if roll % 2 == 0 {
                    return self.temporary("REM", Type::I64, &format!("{value}, {name}"));
                }
                let last = self.temporary("SUB", Type::I64, &format!("{name}, 1"));
                let below = self.temporary("MIN", Type::I64, &format!("{value}, {last}"));
                self.temporary("MAX", Type::I64, &format!("{below}, 0"))
            }
        }
    }

    fn loaded_subscript(&mut self, size: &Extent, strays: usize) -> String {
        let counters = self.some_counters(75);
        let (subscripts, shape) = self.layout(counters);
        let ty = self.integer_type_holding(0);
        let values = self.subscripts(ty, &lengths(&shape), size.value, strays);
        let buffer = self.given(".in", shape, values);
        self.temporary("LDG", ty, &format!("{}[{}]", self.buffers[buffer].name, subscripts.join(", ")))
    }

    /// Adds a subscript for an axis of this size.
    fn fit(&mut self, size: &Extent, element: &mut Element) {
        let fitting: Vec<Counter> = self.counters.iter().filter(|c| c.bound.value <= size.value).cloned().collect();
        let subscript = match (self.rng.u32(0..100), self.pick_recent(&fitting)) {
            (0..60, _) if self.is_reckless() => {
                let strays = self.pick(&[1, 3, 20]);
                self.loaded_subscript(size, strays)
            }
            (0..35, Some(counter)) => counter.name,
            (35..42, Some(counter)) => format!("{}-{}-1", size.name, counter.name),
            (42..52, _) if size.value > 0 => self.rng.i64(0..size.value).to_string(),
            (52..85, _) if size.value > 0 => self.computed_subscript(size),
            _ => {
                let value = match self.pick_recent(&self.counters.clone()) {
                    Some(counter) if self.chance(70) => {
                        let sources = format!("{}, {}", counter.name, self.rng.i64(-3..4));
                        self.temporary("ADD", Type::I64, &sources)
                    }
                    _ => self.register(Type::I64),
                };
                element.guards.push(self.temporary("SET.GE", Type::I64, &format!("{value}, 0")));
                element.guards.push(self.temporary("SET.LT", Type::I64, &format!("{value}, {}", size.name)));
                value
            }
        };
        element.subscripts.push(subscript);
    }

    /// Any element of a buffer, which other lanes may pick too.
    pub(super) fn anywhere(&mut self, buffer: usize) -> Element {
        let mut element = Element { buffer, ..Element::default() };
        self.buffers[buffer].shape.clone().iter().for_each(|size| self.fit(size, &mut element));
        element
    }

    /// The subscripts of an element that no other lane has, if the shape is that of the open loops.
    fn aligned(&self, buffer: &Buffer) -> Option<Vec<String>> {
        let mut left = self.counters.clone();
        let take = |size: &Extent| Some(left.remove(left.iter().position(|c| c.bound.name == size.name)?).name);
        let subscripts = buffer.shape.iter().map(take).collect::<Option<_>>()?;
        left.iter().all(|counter| !counter.parallel || counter.start < self.shared_since(buffer)).then_some(subscripts)
    }

    fn some_counters(&mut self, percent: u32) -> Vec<Counter> {
        self.counters.clone().into_iter().filter(|_| self.whole || self.chance(percent)).collect()
    }

    pub(super) fn element(&self, buffer: usize, subscripts: &[&str]) -> Element {
        Element {
            buffer,
            subscripts: subscripts.iter().map(|&subscript| subscript.into()).collect(),
            guards: Vec::new(),
        }
    }

    /// Emits `before`, the element and `after` as one statement, under the element's guards.
    pub(super) fn access(&mut self, before: &str, Element { buffer, subscripts, mut guards }: Element, after: &str) {
        if let [.., a, b] = &guards[..]
            && self.chance(70)
        {
            let both = self.temporary("AND", Type::Bool, &format!("{a}, {b}"));
            guards.splice(guards.len() - 2.., [both]);
        }
        for guard in &guards {
            self.emit(format!("IF {guard}"));
            self.depth += 1;
        }
        self.emit(format!("{before} {}[{}]{after}", self.buffers[buffer].name, subscripts.join(", ")));
        for _ in &guards {
            self.depth -= 1;
            self.emit("END");
        }
        let root = self.buffers[buffer].root;
        if !before.starts_with("LDG") {
            self.buffers[root].written = self.body.len();
        }
    }

    /// Loads into a new register, which is then the last.
    pub(super) fn load_from(&mut self, element: Element) {
        let (name, ty) = (self.name("x"), self.buffers[element.buffer].ty);
        if !element.guards.is_empty() {
            let otherwise = self.literal(ty);
            self.emit(format!("MOV.{ty} {name}, {otherwise}"));
        }
        self.access(&format!("LDG {name},"), element, "");
        self.declare(&name, ty, true);
    }

    pub(super) fn load(&mut self, ty: Type) {
        let (roll, careless) = (self.rng.u32(0..100), self.chance(4));
        let element = if roll < 25
            && let Some(buffer) = self.find_buffer(|this, buffer| buffer.ty == ty && this.aligned(buffer).is_some())
        {
            Element { buffer, subscripts: self.aligned(&self.buffers[buffer]).unwrap(), guards: Vec::new() }
        } else if roll < 50 && !self.whole {
            let is_quiet = |this: &Generator, b: &Buffer| this.buffers[b.root].written < this.shared_since(b);
            let found = self.find_buffer(|this, buffer| buffer.ty == ty && (careless || is_quiet(this, buffer)));
            let buffer = found.unwrap_or_else(|| {
                let size = self.bound(false);
                self.input(ty, vec![size], false)
            });
            self.anywhere(buffer)
        } else {
            let counters = self.some_counters(80);
            let (subscripts, shape) = self.layout(counters);
            Element { buffer: self.input(ty, shape, false), subscripts, guards: Vec::new() }
        };
        self.load_from(element);
    }

    /// Stores or folds some value into the element.
    pub(super) fn write(&mut self, element: Element) {
        let ty = self.buffers[element.buffer].ty;
        if ty.is_half() || self.chance(65) {
            let value = self.operand(ty);
            return self.access("STG", element, &format!(", {value}"));
        }
        let op = self.operator(ty);
        let value = self.contribution(op, ty);
        self.access(&format!("RED.{}", op.op().info().mnemonic), element, &format!(", {value}"));
    }

    /// An element of a new output that is this lane's alone.
    fn fresh_element(&mut self, ty: Type) -> Element {
        let counters = self.counters.clone().into_iter().filter(|c| c.parallel || self.chance(75)).collect();
        let (subscripts, shape) = self.layout(counters);
        Element { buffer: self.output(ty, shape), subscripts, guards: Vec::new() }
    }

    pub(super) fn store_fresh(&mut self, ty: Type, value: &str) {
        let element = self.fresh_element(ty);
        self.access("STG", element, &format!(", {value}"));
    }

    pub(super) fn store(&mut self) {
        let (roll, level, careless) = (self.rng.u32(0..100), self.level(), self.chance(10));
        let element = if roll < 40
            && let Some(buffer) = self.find_buffer(|this, buffer| buffer.writable && this.aligned(buffer).is_some())
        {
            Element { buffer, subscripts: self.aligned(&self.buffers[buffer]).unwrap(), guards: Vec::new() }
        } else if roll < 75
            && let Some(buffer) = self.find_buffer(|_, buffer| buffer.writable && (careless || buffer.level == level))
        {
            self.anywhere(buffer)
        } else {
            let ty = self.any_type();
            self.fresh_element(ty)
        };
        self.write(element);
    }
}
