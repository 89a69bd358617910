//! Python's own functions, and the dispatch of every call by a dotted name.

use super::Walker;
use super::call::{Callable, positional};
use crate::ops::Binary;
use crate::parse::arguments::Argument;
use crate::parse::fault::Outcome;
use crate::parse::object::{Item, Iteration, Object};
use crate::parse::syntax::Passing;
use lanevm_isa::Op;

/// What to write in place of a function that is not supported.
const ADVICE: [(&str, &str); 5] = [
    ("builtins.dict builtins.set", "use an array indexed by the key, or sorted keys and np.searchsorted"),
    ("builtins.sorted", "use np.sort"),
    ("builtins.map builtins.filter builtins.next builtins.iter", "write a loop"),
    ("builtins.print builtins.open builtins.str", "a function reaches nothing outside; return the values"),
    ("builtins.type", "use isinstance, or an array's dtype"),
];

impl<'a> Walker<'a> {
    pub(super) fn call_named(&mut self, path: &str, arguments: Vec<Argument<'a>>) -> Outcome<Item> {
        match path.split_once('.') {
            Some(("numba" | "lanevm", "prange")) => self.builtin("prange", arguments),
            Some(("numpy" | "lanevm", name)) => self.numpy(name, arguments),
            Some(("builtins", name)) => self.builtin(name, arguments),
            Some(("collections", "namedtuple")) => self.record_type(&arguments),
            _ => self.other_call(path, arguments),
        }
    }

    fn other_call(&mut self, path: &str, arguments: Vec<Argument<'a>>) -> Outcome<Item> {
        if let Some(function) = self.library_function(path)? {
            return self.call_library(function, arguments);
        } else if let ("math.fma", [a, b, c]) = (path, &arguments[..]) {
            return self.b.fused([&a.item, &b.item, &c.item]);
        }
        let advice = ADVICE.iter().find(|own| own.0.split(' ').any(|own| own == path));
        let advice = advice
            .map_or("a function can call those of its file, and NumPy's and `math`'s that the manual lists", |own| {
                own.1
            });
        Err(self
            .b
            .refuse(format!("`{}` is not supported in this form; {advice}", path.trim_start_matches("builtins."))))
    }

    pub(super) fn builtin(&mut self, name: &str, arguments: Vec<Argument<'a>>) -> Outcome<Item> {
        self.resolved_call(arguments, |this, arguments| {
            let is_plain =
                |own: &Argument| own.keyword.as_ref().is_none_or(|keyword| (name, keyword.0) == ("enumerate", "start"));
            let items: Vec<Item> = arguments.iter().map(|own| own.item.clone()).collect();
            let value = if arguments.iter().all(is_plain) { this.plain_builtin(name, &items)? } else { None };
            value.map_or_else(|| this.other_call(&format!("builtins.{name}"), arguments), Ok)
        })
    }

    /// `None` if the library has the function, or nothing has it in this form.
    fn plain_builtin(&mut self, name: &str, items: &[Item]) -> Outcome<Option<Item>> {
        let (zero, one) = (self.b.constant(0), self.b.constant(1));
        let iterable = |this: &Self, kind, parts: &[Item]| Ok(this.b.item(Object::Iterable(kind, parts.into())));
        let value = match (name, items) {
            ("range" | "prange", [_, ..]) if items.len() <= 3 => {
                let parts = if let [stop] = items {
                    [&zero, stop, &one]
                } else {
                    [&items[0], &items[1], items.get(2).unwrap_or(&one)]
                };
                let parts = self.b.range(parts)?;
                iterable(self, if name == "range" { Iteration::Range } else { Iteration::ParallelRange }, &parts)
            }
            ("enumerate", [source]) => iterable(self, Iteration::Enumerate, &[source.clone(), zero]),
            ("enumerate", [_, _]) => iterable(self, Iteration::Enumerate, items),
            ("zip", _) => iterable(self, Iteration::Zip, items),
            ("reversed", [_]) => iterable(self, Iteration::Reversed, items),
            ("slice", [stop]) => Ok(self
                .b
                .item(Object::Slice([self.b.item(Object::None), stop.clone(), self.b.item(Object::None)].into()))),
            ("slice", [start, stop, step @ ..]) if step.len() <= 1 && items.iter().all(|own| own.parts().is_none()) => {
                let step = step.first().cloned().unwrap_or_else(|| self.b.item(Object::None));
                Ok(self.b.item(Object::Slice([start.clone(), stop.clone(), step].into())))
            }
            ("ord", [Item { object: Object::Text(text), .. }])
                if let &[only] = &text.chars().collect::<Vec<char>>()[..] =>
            {
                Ok(self.b.constant(only as usize))
            }
            ("map", [function, source]) if let Some(members) = source.items() => {
                let mapped = members
                    .iter()
                    .map(|member| self.call(function.clone(), positional([member])))
                    .collect::<Outcome<_>>()?;
                self.tuple(mapped)
            }
            ("len", [item]) => self.length(item),
            ("tuple" | "list", []) => Item::sequence(Vec::new(), name == "tuple", self.b.span.clone()),
            ("tuple" | "list", [item]) => {
                self.members(item, None).and_then(|all| Item::sequence(all, name == "tuple", self.b.span.clone()))
            }
            ("bool", [item]) => self.b.truth(item).map(|truth| self.b.truth_value(truth)),
            ("float", [Item { object: Object::Text(text), .. }]) => text
                .trim()
                .parse::<f64>()
                .map(|value| self.b.constant(value))
                .map_err(|_| self.b.raise(format!("ValueError: {text:?} is not a number"))),
            ("int" | "float", [item]) => {
                let only = self.b.only_element(item, "TypeError: only an array of one element converts to a number")?;
                if name == "int" { self.b.python_int(&only) } else { self.b.python_float(&only) }
            }
            ("complex", [_] | [_, _]) => self.python_complex(items),
            ("abs", [item]) if item.has_complex() => self.library_call("complex._magnitude", items),
            ("abs", [item]) => self.b.magnitude(item),
            ("min" | "max", [only]) if only.items().is_none_or(<[Item]>::is_empty) => return Ok(None),
            ("min" | "max", [first, ..]) => {
                let all = first.items().filter(|_| items.len() == 1).unwrap_or(items);
                self.extreme(if name == "min" { Op::Min } else { Op::Max }, all.to_vec())
            }
            ("isinstance", [item, class]) => self.is_instance(item, class).map(|truth| self.b.truth_value(truth)),
            _ => return Ok(None),
        };
        value.map(Some)
    }

    /// Python's `min` or `max`, which keeps the first of equals, and the first if a NaN leaves them unordered.
    pub(super) fn extreme(&mut self, op: Op, mut items: Vec<Item>) -> Outcome<Item> {
        let first = items.remove(0);
        items.into_iter().try_fold(first, |best, next| {
            self.resolved([best, next], |this, [best, next]| {
                let is_beyond = this.binary(
                    Binary::Compare(if op == Op::Min { Op::Lt } else { Op::Gt }),
                    next.clone(),
                    best.clone(),
                )?;
                let is_beyond = this.b.truth(&is_beyond)?;
                this.b.extreme(op, is_beyond, &best, &next)
            })
        })
    }

    /// `namedtuple(name, fields, defaults=...)`.
    fn record_type(&mut self, arguments: &[Argument]) -> Outcome<Item> {
        let text = |item: &Item| if let Object::Text(text) = &item.object { Some(text.to_string()) } else { None };
        let (name, fields, defaults) = match arguments {
            [name, fields] => (name, fields, &[][..]),
            [name, fields, Argument { keyword: Some(("defaults", _)), item }] if let Some(defaults) = item.items() => {
                (name, fields, defaults)
            }
            _ => return Err(self.b.refuse("namedtuple takes a name, the fields, and maybe `defaults`")),
        };
        let listed = || fields.item.items()?.iter().map(text).collect::<Option<Vec<String>>>().map(|all| all.join(" "));
        let (Some(name), Some(fields)) = (text(&name.item), text(&fields.item).or_else(listed)) else {
            return Err(self.b.refuse("the name and the fields of a named tuple must be strings"));
        };
        let fields: Vec<&str> = fields.split([',', ' ', '\n', '\t']).filter(|field| !field.is_empty()).collect();
        let default = |at: usize| defaults.get((at + defaults.len()).checked_sub(fields.len())?).cloned();
        let parameters =
            fields.iter().enumerate().map(|(at, &field)| (field.into(), Passing::Either, default(at))).collect();
        Ok(self.callable(Callable { name: name.into(), parameters, function: None }))
    }

    /// `record._replace(field=value)`.
    pub(super) fn replaced(
        &mut self,
        record: &Item,
        fields: &[std::rc::Rc<str>],
        arguments: Vec<Argument>,
    ) -> Outcome<Item> {
        let parameters = fields
            .iter()
            .zip(record.items().unwrap_or_default())
            .map(|(field, old)| (field.clone(), Passing::KeywordOnly, Some(old.clone())));
        self.invoke(Callable { name: "_replace".into(), parameters: parameters.collect(), function: None }, arguments)
    }
}
