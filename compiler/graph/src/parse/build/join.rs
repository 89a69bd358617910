//! Joins variables where ways through a function meet: after a branch, at the head of a loop, and after a call.
//!
//! A number goes through a slot. An array that was made on the way is copied to a *carry*, a buffer that is declared before
//! the ways part. Values that no one [`Form`] takes, such as two different arrays, become a [`Choice`].

use super::array::{Array, Storage};
use super::form::{Carried, Form, Former, Moved, Sample};
use super::lengths::length_in;
use super::pending::{is_counted, update};
use super::{Builder, FALSE, TRUE, Whole, integer};
use crate::Shape;
use crate::parse::fault::Outcome;
use crate::parse::object::{Item, Object};
use crate::routine::{Destination, Step};
use lanevm_isa::{Buf, BufferKind, Op, Operand, Reg, Type};
use std::rc::{Rc, Weak};

/// The most combinations of kinds of values that may meet at one place.
const MAX_VERSIONS: usize = 32;

/// A value that is one of several, by a register. Code that uses it is written once for each.
pub struct Choice {
    /// Holds the position of the option.
    pub selector: Reg,
    pub options: Vec<Item>,
}

/// What a variable holds.
#[derive(Clone)]
pub struct Binding {
    pub item: Item,
    /// False for a variable that has not been assigned, and a register if that depends on the way taken.
    pub is_bound: Operand,
}

/// Some variables. At an edge, `None` is one that nothing will read.
pub type Values = Vec<Option<Binding>>;

/// The end of one way to a join. What the join needs is written there later.
pub struct Edge {
    block: usize,
    line: u32,
    pub(super) values: Values,
    pending: Vec<Weak<Storage>>,
}

/// What was there when the ways parted.
pub struct Mark {
    register: Reg,
    storage: u32,
    /// The earlier storages that only one joined variable holds, so that a carry may take their place.
    pub(super) owned: Vec<*const Storage>,
}

/// Tells carries apart: the first variable that holds the array, its position among that one's arrays, its type and rank.
type Key = (usize, usize, Type, usize);

struct Carry {
    key: Key,
    buf: Buf,
    shape: Shape,
    /// If the shape differs between the ways: the slots of its lengths. The buffer is then open.
    lengths: Vec<Reg>,
}

pub(super) struct Join {
    /// The block that declares the slots and the carries.
    pub declarations: usize,
    carries: Vec<Carry>,
    /// For each variable: one form, or else one for each version; and whether it is bound.
    columns: Vec<(Vec<Option<Form>>, Operand)>,
    selector: Option<Reg>,
    versions: usize,
    repeats: bool,
}

/// What one way does to enter a join.
pub(super) struct Transfer {
    moves: Vec<(Reg, Moved)>,
    copies: Vec<(usize, Rc<Storage>)>,
}

impl Binding {
    pub fn of(item: Item) -> Binding {
        Binding { item, is_bound: TRUE }
    }

    pub fn unbound() -> Binding {
        Binding { item: Item { object: Object::None, span: 0..0 }, is_bound: FALSE }
    }
}

impl Item {
    /// The first choice in it.
    pub fn choice(&self) -> Option<Rc<Choice>> {
        self.find(&mut |item| if let Object::Choice(choice) = &item.object { Some(choice.clone()) } else { None })
    }

    /// What it is where `selector` holds `option`.
    pub fn chosen(&self, selector: Reg, option: usize) -> Outcome<Item> {
        self.map(&mut |item| match &item.object {
            Object::Choice(choice) if choice.selector == selector => Ok(choice.options[option].clone()),
            _ => Ok(item.clone()),
        })
    }

    /// The arrays with axes in it, in order.
    pub fn arrays(&self) -> Vec<&Rc<Array>> {
        let mut arrays = Vec::new();
        self.find(&mut |item| {
            arrays.extend(if let (Object::Array(array), 1..) = (&item.object, item.rank()) {
                Some(array)
            } else {
                None
            });
            None::<()>
        });
        arrays
    }
}

impl Builder {
    /// Starts a branch or a loop.
    pub fn mark(&mut self) -> Outcome<Mark> {
        self.flush()?;
        Ok(Mark { register: Reg(self.routine.draft.registers.len() as u32), storage: self.storages, owned: Vec::new() })
    }

    /// For each option of `choice` but the last: whether it is the one.
    pub fn tests(&mut self, choice: &Choice) -> Vec<Operand> {
        (1..choice.options.len() as i64)
            .map(|option| self.compute(Op::Eq, &[choice.selector.into(), integer(option - 1)]))
            .collect()
    }

    /// Ends a way here, with these values: as one edge, or as one for each option of the choices among them.
    pub fn edges(&mut self, values: Values, edges: &mut Vec<Edge>) -> Outcome {
        let items = || values.iter().flatten().map(|binding| &binding.item);
        let is_unsettled = |array: &Rc<Array>| is_counted(&array.storage.shape()) || array.storage.parent.is_some();
        let choice = items().find_map(Item::choice);
        if choice.is_some() || items().flat_map(Item::arrays).any(is_unsettled) {
            self.flush()?;
        }
        let Some(choice) = choice else {
            let block = self.new_block();
            self.step(Step::Inline(block));
            self.cursor.may_fail = false;
            edges.push(Edge { block, line: self.line, values, pending: std::mem::take(&mut self.cursor.pending) });
            return Ok(());
        };
        let (tests, first, mut arms) = (self.tests(&choice), edges.len(), Vec::new());
        for option in 0..choice.options.len() {
            let chosen = |own: &Binding| Ok(Binding { item: own.item.chosen(choice.selector, option)?, ..own.clone() });
            let values = values.iter().map(|own| own.as_ref().map(chosen).transpose()).collect::<Outcome<_>>()?;
            let outer = self.open();
            self.edges(values, edges)?;
            arms.push(self.close(outer));
            if edges.len() - first > MAX_VERSIONS * MAX_VERSIONS {
                return Err(self.too_many_versions());
            }
        }
        self.switch(&tests, &arms);
        Ok(())
    }

    fn too_many_versions(&self) -> crate::parse::fault::Fault {
        self.refuse(format!(
            "variables have more than {MAX_VERSIONS} combinations of types and arrays here; give each one type"
        ))
    }

    /// The storages among `values` that may go to a carry, each with its key and whether it has to.
    fn movable<'v>(&self, mark: &Mark, values: &'v Values) -> Outcome<Vec<(Key, &'v Rc<Storage>, bool)>> {
        let mut found: Vec<(Key, &Rc<Storage>, bool)> = Vec::new();
        for (column, binding) in values.iter().enumerate() {
            for (position, array) in binding.iter().flat_map(|own| own.item.arrays()).enumerate() {
                let (storage, root) = (&array.storage, array.storage.root());
                let is_inner = storage.serial.get() > mark.storage;
                let twin = found.iter().find(|known| Rc::ptr_eq(known.1.root(), root));
                if is_inner
                    && (root.serial.get() <= mark.storage || twin.is_some_and(|twin| !Rc::ptr_eq(twin.1, storage)))
                {
                    let message = "a reshaped view of another array cannot outlive the branch or the iteration that made it; \
                        reshape before or after that, or take a .copy()";
                    return Err(self.refuse(message));
                } else if twin.is_none() && (is_inner || mark.owned.contains(&Rc::as_ptr(storage))) {
                    found.push(((column, position, storage.ty, storage.shape().len()), storage, is_inner));
                }
            }
        }
        Ok(found)
    }

    /// The join that takes each of `samples`.
    pub(super) fn join(&mut self, mark: &Mark, samples: &[&Values], repeats: bool) -> Outcome<Join> {
        let is_scoped = |item: &Item| matches!(&item.object, Object::Foreign(own) if own.is_scoped).then_some(());
        if samples.iter().copied().flatten().flatten().any(|own| own.item.find(&mut |item| is_scoped(item)).is_some()) {
            return Err(self.refuse(
                "which list, dict, function or object this gives depends on data; use an array or a tuple for it",
            ));
        }
        let movable = samples.iter().map(|values| self.movable(mark, values)).collect::<Outcome<Vec<_>>>()?;
        let mut keys: Vec<Key> = movable.iter().flatten().filter(|own| own.2).map(|own| own.0).collect();
        keys.sort_unstable();
        keys.dedup();
        let carry_of = |own: &(Key, &Rc<Storage>, bool)| Some((Rc::as_ptr(own.1), keys.binary_search(&own.0).ok()?));
        let carried: Vec<Carried> = movable.iter().map(|all| all.iter().filter_map(carry_of).collect()).collect();
        let outer = self.open();
        let mut former = Former { b: self, first_inner: mark.register, repeats, slots: Vec::new() };
        let carries = keys
            .iter()
            .map(|&key| former.carry(key, movable.iter().flatten().filter(|own| own.0 == key).map(|own| own.1)))
            .collect();
        let (columns, versions) = former.columns(samples, &carried)?;
        let selector = (versions > 1).then(|| former.slot(Type::I64));
        former.slots.clone().into_iter().for_each(|slot| self.step(Step::Slot(slot, self.line)));
        Ok(Join { declarations: self.close(outer).block, carries, columns, selector, versions, repeats })
    }

    /// What a way with these `values` does to enter `join`, if that takes them.
    pub(super) fn transfer(&self, mark: &Mark, join: &Join, values: &Values) -> Outcome<Option<Transfer>> {
        let mut copies = Vec::new();
        for (key, storage, is_inner) in self.movable(mark, values)? {
            match join.carries.iter().position(|carry| carry.key == key) {
                Some(at) if !join.carries[at].lengths.is_empty() || join.carries[at].shape == storage.shape() => {
                    copies.push((at, storage.clone()));
                }
                None if !is_inner => {}
                _ => return Ok(None),
            }
        }
        let carried: Carried = copies.iter().map(|(carry, storage)| (Rc::as_ptr(storage), *carry)).collect();
        let moves = (0..join.versions).find_map(|version| {
            let mut moves =
                Vec::from_iter(join.selector.map(|selector| (selector, Moved::Operand(integer(version as i64)))));
            for ((forms, is_bound), value) in join.columns.iter().zip(values) {
                let Some(value) = value else { continue };
                match *is_bound {
                    Operand::Reg(slot) => moves.push((slot, Moved::Operand(value.is_bound))),
                    all => (all == value.is_bound).then_some(())?,
                }
                if value.is_bound != FALSE {
                    self.fits(forms[version % forms.len()].as_ref()?, &(value.item.clone(), &carried), &mut moves)
                        .then_some(())?;
                }
            }
            Some(moves)
        });
        Ok(moves.map(|moves| Transfer { moves, copies }))
    }

    /// What `write` gives, writing at the end of the way `edge`.
    pub(super) fn at_edge<T>(
        &mut self,
        edge: Edge,
        write: impl FnOnce(&mut Builder, Values) -> Outcome<T>,
    ) -> Outcome<T> {
        let cursor = super::Cursor { block: edge.block, pending: edge.pending, ..Default::default() };
        let (outer, line) = (std::mem::replace(&mut self.cursor, cursor), std::mem::replace(&mut self.line, edge.line));
        let result = write(self, edge.values);
        (self.cursor, self.line) = (outer, line);
        result
    }

    /// Writes `transfer` at the end of its way.
    pub(super) fn patch(&mut self, join: &Join, edge: Edge, transfer: Transfer) -> Outcome {
        self.at_edge(edge, |b, values| {
            drop(values);
            if join.carries.iter().all(|carry| carry.lengths.is_empty()) {
                return b.carry_out(join, transfer);
            }
            b.scoped(|b| b.carry_out(join, transfer))
        })
    }

    fn carry_out(&mut self, join: &Join, Transfer { mut moves, copies }: Transfer) -> Outcome {
        let mut results = Vec::new();
        for (at, Carry { buf, shape, lengths, .. }) in join.carries.iter().enumerate() {
            let storage = copies.iter().find(|copy| copy.0 == at).map(|copy| &copy.1);
            let own = storage.map_or_else(|| shape.iter().map(|_| 0.into()).collect(), |storage| storage.shape());
            moves.extend(lengths.iter().zip(own.iter()).map(|(&slot, length)| (slot, Moved::Length(length.clone()))));
            let Some(storage) = storage.filter(|storage| storage.buffer() != Some(*buf)) else { continue };
            let kind = BufferKind::View { of: *buf, offset: 0.into() };
            let target =
                if lengths.is_empty() { *buf } else { self.declare(storage.name.get(), storage.ty, &own, kind) };
            results.push(update(&self.input_of(target, own), &storage.elements()));
        }
        drop(copies);
        self.flush_with(results)?;
        // All are read before any is written, since one slot may go to another.
        let mut values = Vec::new();
        for (slot, moved) in moves {
            let value = match moved {
                Moved::Value(item) => match self.kind(&item).and_then(|kind| kind.constant) {
                    Some(known) => known.into(),
                    None => {
                        let number = self.number(&item)?;
                        if number.is_python != FALSE {
                            self.drift.note(slot.into(), &[number.value], false);
                        }
                        number.value
                    }
                },
                Moved::IsPython(Item { object: Object::Tensor(_), .. }) => TRUE,
                Moved::IsPython(item) => self.number(&item)?.is_python,
                Moved::Length(dim) => self.operand(&dim),
                Moved::Operand(operand) => operand,
            };
            if self.type_of(slot.into()).limits().is_none() {
                let most = if join.repeats { Whole::ThroughLoop } else { Whole::Sometimes };
                self.merged.note(slot.into(), &[(value, self.type_of(value))], most);
            }
            let value = self.convert(value, self.type_of(slot.into()));
            if value != slot.into() {
                let is_slot = matches!(value, Operand::Reg(reg) if self.is_slot_of(join, reg));
                values.push((slot, if is_slot { self.typed(Op::Mov, self.type_of(value), &[value]) } else { value }));
            }
        }
        values.into_iter().for_each(|(slot, value)| self.assign(slot, value));
        Ok(())
    }

    fn is_slot_of(&self, join: &Join, reg: Reg) -> bool {
        self.routine.blocks[join.declarations].iter().any(|step| matches!(*step, Step::Slot(slot, _) if slot == reg))
    }

    /// The variables just after `join`.
    pub(super) fn enter(&mut self, join: &Join) -> Outcome<Values> {
        let mut storages: Vec<Rc<Storage>> = Vec::new();
        for Carry { key: (.., ty, _), buf, shape, lengths } in &join.carries {
            let mut held = *buf;
            if !lengths.is_empty() {
                // The ways that leave here give the open buffer other sizes, so its elements move out.
                held = self.declare(None, *ty, shape, BufferKind::Local);
                self.scoped(|b| {
                    let view = b.declare(None, *ty, shape, BufferKind::View { of: *buf, offset: 0.into() });
                    let elements = b.input_of(view, shape.clone());
                    b.flush_with(vec![(elements.tensor(), Destination::Buffer(held))])
                })?;
            }
            let state = self.held_in(held, shape.clone());
            let storage = storages.push_mut(self.storage(*ty, state, None));
            storage.may_be_permuted.set(self.has_permuted);
        }
        let binding = |(forms, is_bound): &(Vec<Option<Form>>, Operand)| {
            // A version in which the variable is not bound never reads it.
            let any = forms.iter().flatten().next()?;
            let mut options: Vec<Item> =
                forms.iter().map(|form| self.formed(form.as_ref().unwrap_or(any), &storages)).collect();
            let item = match join.selector.filter(|_| options.len() > 1) {
                Some(selector) => self.item(Object::Choice(Choice { selector, options }.into())),
                None => options.remove(0),
            };
            Some(Binding { item, is_bound: *is_bound })
        };
        Ok(join.columns.iter().map(binding).collect())
    }

    /// Joins `edges`, none of which leads back.
    pub(super) fn meet(&mut self, mark: &Mark, edges: Vec<Edge>) -> Outcome<Join> {
        let join = self.join(mark, &edges.iter().map(|edge| &edge.values).collect::<Vec<&Values>>(), false)?;
        for edge in edges {
            let transfer = self.transfer(mark, &join, &edge.values)?.expect("a join takes its own samples");
            self.patch(&join, edge, transfer)?;
        }
        Ok(join)
    }
}

impl Former<'_> {
    /// Declares the carry for `storages`.
    fn carry<'s>(&mut self, key: Key, storages: impl Iterator<Item = &'s Rc<Storage>>) -> Carry {
        let storages: Vec<&Rc<Storage>> = storages.collect();
        let (shape, name, (.., ty, rank)) = (storages[0].shape(), storages.iter().find_map(|own| own.name.get()), key);
        if storages.iter().all(|own| own.shape() == shape) && shape.iter().all(|dim| self.is_outer(dim)) {
            return Carry { key, buf: self.b.declare(name, ty, &shape, BufferKind::Local), shape, lengths: Vec::new() };
        }
        let lengths: Vec<Reg> = (0..rank).map(|_| self.slot(Type::I64)).collect();
        // A sum that starts as `np.zeros(1)` broadcasts in its first iteration.
        let length = |(axis, &reg): (usize, &Reg)| match storages
            .iter()
            .any(|own| own.shape()[axis].is_one() || own.shape()[axis].may_broadcast())
        {
            true => length_in(reg, true).broadcasting(),
            false => length_in(reg, true),
        };
        Carry {
            key,
            buf: self.b.declare(name, ty, &[0.into()], BufferKind::OpenLocal),
            shape: lengths.iter().enumerate().map(length).collect(),
            lengths,
        }
    }

    /// The forms of each variable and whether it is bound, and the number of versions.
    #[allow(clippy::type_complexity)]
    fn columns(
        &mut self,
        samples: &[&Values],
        carried: &[Carried],
    ) -> Outcome<(Vec<(Vec<Option<Form>>, Operand)>, usize)> {
        // `Some(None)` if no way binds the variable. The slots of an attempt that fails are given up.
        let form = |this: &mut Self, column: usize, ways: &[usize]| {
            let sample = |&way: &usize| {
                Some((samples[way][column].as_ref().filter(|own| own.is_bound != FALSE)?.item.clone(), &carried[way]))
            };
            let (column, slots): (Vec<Sample>, _) = (ways.iter().filter_map(sample).collect(), this.slots.len());
            let form = if column.is_empty() { Some(None) } else { this.form(&column).map(Some) };
            this.slots.truncate(if form.is_some() { usize::MAX } else { slots });
            form
        };
        let all: Vec<usize> = (0..samples.len()).collect();
        let shared: Vec<Option<Option<Form>>> = (0..samples[0].len()).map(|column| form(self, column, &all)).collect();
        let varying: Vec<usize> = (0..shared.len()).filter(|&column| shared[column].is_none()).collect();
        let (mut versions, slots) = (Vec::<Vec<usize>>::new(), self.slots.len());
        for &way in &all {
            let mut takes =
                |ways: &[usize]| varying.iter().all(|&column| form(self, column, &[ways, &[way]].concat()).is_some());
            match versions.iter().position(|ways| varying.is_empty() || takes(ways)) {
                Some(version) => versions[version].push(way),
                None if versions.len() < MAX_VERSIONS && takes(&[]) => versions.push(vec![way]),
                None => return Err(self.b.too_many_versions()),
            }
        }
        self.slots.truncate(slots);
        let mut columns = Vec::new();
        for (column, shared) in shared.into_iter().enumerate() {
            let forms = shared.map_or_else(
                || versions.iter().map(|ways| form(self, column, ways).flatten()).collect(),
                |only| vec![only],
            );
            let bound = || samples.iter().filter_map(|way| Some(way[column].as_ref()?.is_bound));
            let is_bound = [FALSE, TRUE].into_iter().find(|&truth| bound().all(|own| own == truth));
            columns.push((forms, is_bound.unwrap_or_else(|| self.slot(Type::Bool).into())));
        }
        Ok((columns, versions.len()))
    }
}
