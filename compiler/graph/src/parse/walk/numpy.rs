//! Calls of NumPy's functions and methods: those of the table, those that give views or work in place, and the library's.

use super::Walker;
use super::call::positional;
use crate::expr::Expr;
use crate::parse::arguments::Argument;
use crate::parse::build::TRUE;
use crate::parse::fault::Outcome;
use crate::parse::functions::{self, Function};
use crate::parse::library;
use crate::parse::object::{Item, Iteration, Object};
use crate::promote::is_real;
use crate::tensor::Value;

/// The functions that give views of their first argument.
const VIEWS: &str = "reshape ravel transpose permute_dims matrix_transpose swapaxes moveaxis squeeze expand_dims atleast_1d \
    atleast_2d flip flipud fliplr rot90 split array_split unstack";

/// Those whose views cannot be written.
const READ_ONLY_VIEWS: &str = "broadcast_to diagonal diag";

/// Those that take an `order`.
const ORDERED: &str =
    "zeros ones empty full zeros_like ones_like empty_like full_like array copy ravel flatten reshape astype";

/// What to write in place of a function that is not supported, by the start of its name.
const ADVICE: [(&str, &str); 3] = [
    (
        "random.",
        "a function has no hidden state, so write np.random.uniform(size=n, seed=1), or pass the numbers as an argument",
    ),
    ("view", "use astype for the values, or view one element at a time for the bits"),
    ("tolist", "keep the array"),
];

/// The functions that are neither in the table nor in the library.
const OTHERS: &str = "complex complex64 complex128 angle dtype issubdtype iscomplexobj isrealobj isscalar result_type \
    promote_types finfo iinfo";

pub(super) fn is_among(names: &str, name: &str) -> bool {
    names.split_whitespace().any(|own| own == name)
}

fn array_of(item: &Item) -> Outcome<Option<Expr>> {
    Ok(if let Ok(Value::Array(x)) = item.tensor()?.value { Some(x) } else { None })
}

impl<'a> Walker<'a> {
    /// Refuses a name that is none of NumPy's functions.
    pub(super) fn check_known(&self, name: &str) -> Outcome {
        let is_known = is_among(OTHERS, name) || library::find(&format!("numpy.{name}")).is_some();
        functions::find(name).map(drop).or_else(|message| if is_known { Ok(()) } else { Err(self.b.refuse(message)) })
    }

    pub(super) fn numpy_on<'i>(&mut self, name: &str, items: impl IntoIterator<Item = &'i Item>) -> Outcome<Item> {
        self.numpy(name, positional(items))
    }

    /// `receiver.name(arguments)`.
    pub(super) fn method(&mut self, receiver: Item, name: &str, arguments: Vec<Argument<'a>>) -> Outcome<Item> {
        let with_receiver = |receiver: Item| {
            [Argument { keyword: None, item: receiver }].into_iter().chain(arguments.clone()).collect()
        };
        self.resolved([receiver], |this, [receiver]| match (&receiver.object, name, &arguments[..]) {
            _ if !this.in_function() => this.numpy(name, with_receiver(receiver)),
            (Object::Sequence(record), "_replace", _) if let Some(fields) = &record.fields => {
                this.replaced(&receiver, fields, arguments.clone())
            }
            (Object::Sequence(list), ..) if list.fields.is_none() => this.refuse_list(),
            (Object::Named(_) | Object::Type(_) | Object::Sequence(_), ..) => {
                this.attribute(receiver, name).and_then(|callee| this.call(callee, arguments.clone()))
            }
            (Object::Text(_), ..) => {
                Err(this.b.refuse("strings are only constants that choose a branch, and have no methods"))
            }
            (_, "sort" | "partition", _) => {
                let ordered = this.numpy(name, with_receiver(receiver.clone()))?;
                this.fill(receiver, ordered).map(|()| this.b.item(Object::None))
            }
            (_, "fill", [value]) => this.fill(receiver, value.item.clone()).map(|()| this.b.item(Object::None)),
            (_, "item", []) => receiver.map(&mut |part| {
                let only =
                    this.b.only_element(part, "ValueError: only an array of one element converts to a number")?;
                this.b.python_number(&only)
            }),
            (_, "view", [to]) if let (Some(dtype), 0) = (this.as_type(&to.item), receiver.rank()) => {
                let bits = crate::import::bitcast(&receiver.tensor()?, dtype);
                Item::checked(bits.clone(), this.b.span.clone()).and_then(|_| this.b.adopt(bits))
            }
            (_, "bit_length" | "bit_count" | "is_integer", []) => {
                this.library_call(&format!("builtins._{name}"), [&receiver])
            }
            _ => this.numpy(name, with_receiver(receiver)),
        })
    }

    /// NumPy's function `name`.
    pub(super) fn numpy(&mut self, name: &str, arguments: Vec<Argument<'a>>) -> Outcome<Item> {
        self.resolved_call(arguments, |this, mut arguments| {
            let is_out = |own: &Argument| matches!(own.keyword, Some(("out", _))) && this.in_function();
            if let Some(out) = arguments.iter().position(is_out).map(|at| arguments.remove(at).item) {
                let value = this.numpy(name, arguments)?;
                if matches!(out.object, Object::None) {
                    return Ok(value);
                }
                this.by_parts(&out, value.clone(), |_, old, new| super::formula::in_place(old, new))?;
                return this.fill(out.clone(), value).map(|()| out);
            }
            if let Some(value) = this.with_layout(name, &mut arguments)? {
                return Ok(value);
            }
            for argument in &mut arguments {
                let dtype = this
                    .as_type(&argument.item)
                    .filter(|own| own.is_complex() || matches!(argument.item.object, Object::Named(_)));
                dtype.into_iter().for_each(|dtype| argument.item.object = Object::Type(dtype));
            }
            let items: Vec<&Item> = arguments.iter().map(|own| &own.item).collect();
            if let Some(answer) = this.type_function(name, &items)? {
                return Ok(answer);
            }
            match this.special(name, &items)? {
                Some(value) => Ok(value),
                None if items.iter().any(|item| item.has_complex()) => this.complex_call(name, arguments),
                None => this.real_call(name, arguments),
            }
        })
    }

    /// Takes the keywords `order` and `copy` from `arguments`. Gives the result, if they make it another than without them.
    fn with_layout(&mut self, name: &str, arguments: &mut Vec<Argument<'a>>) -> Outcome<Option<Item>> {
        let keyed = |keyword: &str, arguments: &[Argument]| {
            arguments.iter().position(|own| own.keyword.as_ref().is_some_and(|own| own.0 == keyword))
        };
        if let Some(at) = keyed("order", arguments).filter(|_| is_among(ORDERED, name))
            && let Object::Text(order) = arguments[at].item.object.clone()
            && (*order == *"C" || (*order == *"F" && is_among("zeros ones empty full", name) && at > 0))
        {
            arguments.remove(at);
            if let (Some(lengths), "F") = (arguments[0].item.items(), &*order) {
                let reversed = lengths.iter().rev().cloned().collect();
                arguments[0].item = self.tuple(reversed)?;
                let transposed = self.numpy(name, std::mem::take(arguments))?;
                return self.numpy_on("transpose", [&transposed]).map(Some);
            }
        }
        if let Some(at) = keyed("copy", arguments).filter(|_| is_among("astype array", name)) {
            let copies = self.b.truth(&arguments.remove(at).item)?;
            if copies != TRUE {
                return self.numpy("asarray", std::mem::take(arguments)).map(Some);
            }
        }
        Ok(None)
    }

    /// The functions that treat real and complex arguments alike, and are in no table.
    fn special(&mut self, name: &str, items: &[&Item]) -> Outcome<Option<Item>> {
        let iterable = |this: &Self, kind, parts: Vec<Item>| Ok(this.b.item(Object::Iterable(kind, parts.into())));
        let value = match (name, items) {
            ("complex64" | "complex128", [item]) => self
                .numpy_on("astype", [*item, &self.b.item(Object::Type(functions::dtype(name).expect("it is a type")))]),
            ("shape" | "ndim" | "size", [item]) => self.as_array(item).and_then(|array| self.attribute(array, name)),
            _ if !self.in_function() => return Ok(None),
            ("real" | "imag", [item]) => self.as_array(item).and_then(|array| self.attribute(array, name)),
            ("ndindex", _) => {
                let lengths = items
                    .first()
                    .and_then(|first| first.items())
                    .map_or_else(|| items.to_vec(), |all| all.iter().collect());
                let lengths = lengths.into_iter().map(|length| self.b.python_int(length)).collect::<Outcome<_>>()?;
                iterable(self, Iteration::Indices, lengths)
            }
            ("ndenumerate", [item]) => {
                self.as_array(item).and_then(|array| iterable(self, Iteration::IndexedElements, vec![array]))
            }
            ("copyto", [target, value]) => {
                self.fill((*target).clone(), (*value).clone()).map(|()| self.b.item(Object::None))
            }
            _ => return Ok(None),
        };
        value.map(Some)
    }

    pub(super) fn real_call(&mut self, name: &str, arguments: Vec<Argument<'a>>) -> Outcome<Item> {
        let repeats_by_array = name == "repeat" && arguments.get(1).is_some_and(|counts| counts.item.rank() > 0);
        match functions::find(name) {
            Ok(function) if !repeats_by_array => self.table_call(function, name, arguments),
            found => {
                let function = self.library_function(&format!("numpy.{name}"))?;
                let advice = ADVICE.iter().find(|own| name.starts_with(own.0));
                let message = advice.map(|own| format!("`{name}` is not supported; {}", own.1)).or(found.err());
                let function = function.ok_or_else(|| self.b.refuse(message.unwrap_or_default()))?;
                self.numpy_library(function, name, arguments)
            }
        }
    }

    /// Calls the library's `function`. In an expression, one that works in place gives a changed copy.
    pub(super) fn numpy_library(
        &mut self,
        function: Item,
        name: &str,
        mut arguments: Vec<Argument<'a>>,
    ) -> Outcome<Item> {
        if self.in_function() || !functions::works_in_place(name) {
            return self.call_library(function, arguments);
        }
        arguments.insert(0, Argument { keyword: None, item: function });
        let on_copy = self.library_function("builtins._changed_copy")?.expect("the library has it");
        self.call_library(on_copy, arguments)
    }

    fn table_call(&mut self, function: Function, name: &str, mut arguments: Vec<Argument<'a>>) -> Outcome<Item> {
        if name == "grad" {
            self.check_gradient(&arguments)?;
        }
        if !self.in_function() {
            return function.call(name, self.b.span.clone(), arguments, self.context);
        }
        let first = arguments.first().map(|first| first.item.clone()).filter(|first| first.rank() > 0);
        if let Some(first @ Item { object: Object::Array(array), .. }) = &first {
            let keeps_type = arguments
                .get(1)
                .is_none_or(|own| self.as_type(&own.item).is_none_or(|dtype| dtype == array.ty().into()));
            match name {
                "asarray" if keeps_type => return Ok(first.clone()),
                "ascontiguousarray" if arguments.len() == 1 => {
                    return self.b.contiguous(array).map(|own| self.b.item(Object::Array(own)));
                }

                "diag" if first.rank() != 2 => {}
                _ if is_among(VIEWS, name) => return self.view_call(function, name, arguments),
                _ if is_among(READ_ONLY_VIEWS, name) => {
                    let view = self.view_call(function, name, arguments)?;
                    return Ok(self.b.read_only(&view, "NumPy gives a read-only view here; write a .copy() of it"));
                }
                _ => {}
            }
        }
        for argument in &mut arguments {
            argument.item = Self::as_tensors(&argument.item)?;
        }
        let value = function.call(name, self.b.span.clone(), arguments, self.context)?;
        let value = self.adopted(&value)?;
        match first.filter(|_| functions::works_in_place(name)) {
            Some(target) => self.fill(target, value).map(|()| self.b.item(Object::None)),
            None => Ok(value),
        }
    }

    /// A function that gives views of the array that is its first argument.
    fn view_call(&mut self, function: Function, name: &str, mut arguments: Vec<Argument<'a>>) -> Outcome<Item> {
        let Object::Array(array) = arguments[0].item.object.clone() else {
            unreachable!("the caller has seen an array")
        };
        let stand_in = self.b.stand_in(&array)?;
        arguments[0].item.object = Object::Tensor(stand_in.clone().tensor());
        for argument in &mut arguments[1..] {
            let whole = argument.item.map(&mut |part| match &part.object {
                Object::Number(number) if !is_real(number.ty) => self.b.python_int(part),
                Object::Array(own) if part.rank() == 0 && !is_real(own.ty()) => self.b.python_int(part),
                _ => Ok(part.clone()),
            });
            argument.item = Self::as_tensors(&whole?)?;
        }
        let result = function.call(name, self.b.span.clone(), arguments, self.context)?;
        result.map(&mut |part| self.b.follow(&array, &stand_in, part, name == "ravel"))
    }

    /// Refuses a gradient that would silently miss what statements have computed.
    fn check_gradient(&mut self, arguments: &[Argument]) -> Outcome {
        let [loss, by] = arguments else { return Ok(()) };
        let (mut points, mut is_whole) = (Vec::new(), true);
        for point in by.item.items().unwrap_or(std::slice::from_ref(&by.item)) {
            points.extend(array_of(point)?);
            is_whole &= !self.in_function() || matches!(&point.object, Object::Array(array) if array.is_whole_buffer());
        }
        if is_whole && !array_of(&loss.item)?.is_some_and(|loss| self.b.hides_gradient(&loss, &points)) {
            return Ok(());
        }
        Err(self.b.refuse("grad passes only through a straight run of array operations on whole arrays, and not through loops, branches or updates"))
    }
}
