//! The names at the top of a file, and those of the modules that it imports.
//!
//! A file is never run. A name that one plain statement binds is evaluated when a function first uses it, before all else.

use super::call::positional;
use super::{Frame, Scope, Walker};
use crate::parse::arguments::Argument;
use crate::parse::fault::{Fault, Outcome};
use crate::parse::lexer::{Kind, Token};
use crate::parse::object::{Item, Object};
use crate::parse::syntax::{Action, Definition, Expression, Statement, Term};
use crate::parse::{functions, library};
use rustc_hash::{FxHashMap, FxHashSet};
use std::f64::consts;

const CONSTANT: &str = "it belongs to the file, and not to the call; pass it as an argument, or write a .copy() of it";

/// The names that need no import.
const IMPLIED: [(&str, &str); 4] = [("np", "numpy"), ("numpy", "numpy"), ("math", "math"), ("prange", "lanevm.prange")];

/// The functions of Python's own that are known, though some only to be refused.
const BUILTINS: &str = "abs all any bool complex divmod enumerate float int isinstance len list max min ord pow range reversed round \
    slice sum tuple zip dict set sorted map filter print str open type next iter";

const FLOATS: [(&str, f64); 14] = [
    ("math.pi", consts::PI),
    ("math.e", consts::E),
    ("math.tau", consts::TAU),
    ("math.inf", f64::INFINITY),
    ("math.nan", f64::NAN),
    ("cmath.pi", consts::PI),
    ("cmath.e", consts::E),
    ("cmath.tau", consts::TAU),
    ("cmath.inf", f64::INFINITY),
    ("cmath.nan", f64::NAN),
    ("numpy.euler_gamma", 0.577_215_664_901_532_9),
    ("sys.float_info.max", f64::MAX),
    ("sys.float_info.min", f64::MIN_POSITIVE),
    ("sys.float_info.epsilon", f64::EPSILON),
];

pub(super) struct Module<'a> {
    /// The position of its file in the library.
    file: Option<usize>,
    statements: Vec<&'a Statement<'a>>,
    /// The positions of the statements that bind each name.
    bindings: FxHashMap<&'a str, Vec<usize>>,
    /// The names that a function declares `global`.
    rebound: FxHashSet<&'a str>,
    /// The names whose elements some code may change.
    touched: FxHashSet<&'a str>,
    /// The statements from this one on are out of sight, while that one is evaluated.
    horizon: usize,
    /// The value of each statement that has been evaluated.
    values: FxHashMap<usize, Item>,
}

fn names_in<'a>(expression: &Expression<'a>, names: &mut FxHashSet<&'a str>) {
    expression.walk(&mut |inner| names.extend(if let Term::Name(name) = inner.term { Some(name) } else { None }));
}

/// The statements that an import of the file would run. A `try` is taken to succeed.
fn flatten<'a>(block: &'a [Statement<'a>], statements: &mut Vec<&'a Statement<'a>>) {
    for statement in block {
        match &statement.action {
            Action::If { condition: Expression { term: Term::Comparisons(left, _), .. }, .. }
                if matches!(left.term, Term::Name("__name__")) => {}
            Action::Unsupported(_, inner) if inner.iter().all(|own| matches!(own.action, Action::Import(_))) => {
                flatten(inner, statements)
            }
            _ => statements.push(statement),
        }
    }
}

impl<'a> Module<'a> {
    pub fn new(block: &'a [Statement<'a>], tokens: &[Token<'a>], file: Option<usize>) -> Module<'a> {
        let (mut statements, mut bindings, mut touched) =
            (Vec::new(), FxHashMap::<_, Vec<usize>>::default(), FxHashSet::default());
        flatten(block, &mut statements);
        for (position, statement) in statements.iter().enumerate() {
            statement.walk(&mut |inner| {
                inner.bound().into_iter().for_each(|name| bindings.entry(name).or_default().push(position))
            });
            match &statement.action {
                _ if file.is_some() => {}
                Action::Define(definition) => note_writes(definition, &mut touched),
                Action::Assign { .. } if !statement.bound().is_empty() => {}
                _ => statement
                    .walk(&mut |inner| inner.evaluated().into_iter().for_each(|own| names_in(own, &mut touched))),
            }
        }
        let lines = tokens
            .split(|token| token.kind == Kind::Separator)
            .filter(|line| line.first().is_some_and(|own| own.kind == Kind::Name("global")));
        let rebound = lines
            .flatten()
            .filter_map(|token| if let Kind::Name(name) = token.kind { Some(name) } else { None })
            .collect();
        Module { file, horizon: statements.len(), statements, bindings, rebound, touched, values: FxHashMap::default() }
    }

    pub fn is_library(&self) -> bool {
        self.file.is_some()
    }
}

/// Adds the names of the file whose elements `definition` assigns.
fn note_writes<'a>(definition: &Definition<'a>, touched: &mut FxHashSet<&'a str>) {
    let mut note = |target: &Expression<'a>| {
        if let Term::Trailers(first, _) = &target.term
            && let Term::Name(name) = first.term
            && !definition.liveness().is_some_and(|own| own.numbers.contains_key(name))
        {
            touched.insert(name);
        }
    };
    for statement in definition.body.iter().flatten() {
        statement.walk(&mut |inner| inner.targets().iter().for_each(|target| target.each_target(&mut note)));
    }
}

impl<'a> Walker<'a> {
    /// What the dotted `path` stands for.
    pub(super) fn named(&self, path: &str) -> Item {
        if let Some(name) =
            path.strip_prefix("numba.").map(|own| own.trim_start_matches("types.").replace("boolean", "bool"))
            && functions::dtype(&name).is_some()
        {
            return self.named(&format!("numpy.{name}"));
        }
        let constant = path.strip_prefix("numpy.").and_then(|name| functions::constant(name, std::iter::empty()).ok());
        self.b.item(match FLOATS.iter().find(|known| known.0 == path) {
            Some(&(_, value)) => Object::Tensor(value.into()),
            None if path == "sys.maxsize" => Object::Tensor(i64::MAX.into()),
            None => constant.unwrap_or_else(|| Object::Named(path.into())),
        })
    }

    /// The value of a name that is no function's variable.
    pub(super) fn global(&mut self, name: &str) -> Outcome<Item> {
        let number = self.frame().scope.module;
        let module = &self.modules[number];
        let latest = |name: &str| {
            module.bindings.get(name).into_iter().flatten().rev().copied().filter(|&at| at < module.horizon)
        };
        if let Some(position) = latest(name).next() {
            return self.bound_at(number, position, name);
        }
        let starred = latest("*")
            .filter_map(|at| if let Action::Import(all) = &module.statements[at].action { all.first() } else { None });
        let is_known =
            |path: &String| library::find(path).is_some() || !matches!(self.named(path).object, Object::Named(_));
        let is_function = |path: &String| path.strip_prefix("numpy.").is_some_and(|own| functions::find(own).is_ok());
        let path = starred.map(|(_, from)| format!("{from}.{name}")).find(|path| is_known(path) || is_function(path));
        let builtin = || BUILTINS.split(' ').any(|own| own == name).then(|| format!("builtins.{name}"));
        let path = path.or_else(builtin).or_else(|| IMPLIED.iter().find(|own| own.0 == name).map(|own| own.1.into()));
        path.map(|path| self.named(&path)).ok_or_else(|| {
            let locals = self
                .current
                .and_then(|frame| self.frames[frame].function)
                .into_iter()
                .flat_map(|own| own.1.numbers.keys());
            self.b.refuse(functions::unknown(name, locals.map(|own| &**own).chain(module.bindings.keys().copied())))
        })
    }

    /// The value of the file's function `definition`.
    pub(super) fn top_level(&mut self, definition: &Definition) -> Outcome<Item> {
        let defines = |own: &&Statement| matches!(&own.action, Action::Define(own) if own.span == definition.span);
        let position = self.modules[0].statements.iter().position(defines).expect("it has been found there");
        self.bound_at(0, position, definition.name)
    }

    /// What the statement at `position` of a module gives `name`.
    fn bound_at(&mut self, number: usize, position: usize, name: &str) -> Outcome<Item> {
        let (module, statement) = (&self.modules[number], self.modules[number].statements[position]);
        let unrun = || {
            format!(
                "`{name}` is changed by code of the file that is never run; build it in a function, as in `{name} = make()`"
            )
        };
        let is_touched = module.touched.contains(name);
        let value = match &statement.action {
            _ if module.rebound.contains(name) => return Err(self.b.refuse(unrun())),
            Action::Import(imports) => {
                return Ok(self.named(&imports.iter().rfind(|own| own.0 == name).expect("it binds the name").1));
            }
            Action::Define(definition) => self.evaluated(number, position, |this| this.define(definition))?,
            Action::Assign { targets, value } => {
                let value = self.evaluated(number, position, |this| this.expression(value))?;
                let found = targets.iter().rev().find_map(|target| part_for(name, target, &value));
                found.ok_or_else(|| {
                    self.b.refuse(format!("`{name}` is unpacked from something that is no tuple; assign it on its own"))
                })?
            }
            _ => return Err(self.b.refuse(unrun())),
        };
        let is_mutable =
            |own: &Item| (own.rank() > 0 || own.items().is_some() && own.tuple_items().is_none()).then_some(());
        if is_touched && value.find(&mut |own| is_mutable(own)).is_some() {
            return Err(self.b.refuse(unrun()));
        }
        self.b.christen(&value, name);
        Ok(value)
    }

    /// The value of the statement at `position` of a module, which `evaluate` gives the first time.
    fn evaluated(
        &mut self,
        module: usize,
        position: usize,
        evaluate: impl FnOnce(&mut Self) -> Outcome<Item>,
    ) -> Outcome<Item> {
        if let Some(value) = self.modules[module].values.get(&position) {
            return Ok(value.clone());
        }
        let (place, horizon) = (self.b.span.clone(), std::mem::replace(&mut self.modules[module].horizon, position));
        let call_site = self.modules[module].is_library().then(|| place.clone());
        self.frames.push(Frame { scope: Scope { enclosing: None, module }, call_site, ..Frame::default() });
        let (caller, outer) = (self.current.replace(self.frames.len() - 1), self.b.open_prologue());
        let value = self.nested(evaluate).and_then(|value| self.constant(&value));
        self.b.close_prologue(outer);
        (self.current, self.modules[module].horizon) = (caller, horizon);
        self.at(&place);
        let value = value.map_err(|fault| {
            Fault::new(
                if fault.is_end { place } else { fault.span },
                if fault.is_end { self.b.failure.clone() } else { fault.error.message },
            )
        })?;
        Ok(self.modules[module].values.entry(position).or_insert(value).clone())
    }

    /// `value` as a constant of a file. That of a function has constants as its defaults.
    fn constant(&mut self, value: &Item) -> Outcome<Item> {
        if let Object::Defined(number) = value.object {
            let mut parameters = self.callables[number].parameters.to_vec();
            for default in parameters
                .iter_mut()
                .filter_map(|own| own.2.as_mut())
                .filter(|own| !matches!(own.object, Object::Defined(_)))
            {
                *default = self.constant(default)?;
            }
            self.callables[number].parameters = parameters.into();
        }
        let value = value.map(&mut |part| {
            if let Object::Array(array) = &part.object {
                self.b.make_constant(array);
            }
            Ok(self.b.read_only(part, CONSTANT))
        })?;
        self.b.flush().map(|()| value)
    }

    /// The library's function `path`, if there is one.
    pub(super) fn library_function(&mut self, path: &str) -> Outcome<Option<Item>> {
        let Some((file, name)) = library::find(path) else { return Ok(None) };
        let statements = library::statements(file).map_err(|error| self.b.fault(error))?;
        let number = self.modules.iter().position(|module| module.file == Some(file)).unwrap_or_else(|| {
            self.modules.push(Module::new(statements, &[], Some(file)));
            self.modules.len() - 1
        });
        let position = *self.modules[number].bindings[name].last().expect("the file defines it");
        self.bound_at(number, position, name).map(Some)
    }

    pub(super) fn library_call<'i>(&mut self, path: &str, items: impl IntoIterator<Item = &'i Item>) -> Outcome<Item> {
        let function = self.library_function(path)?.expect("the library has it");
        self.call_library(function, positional(items))
    }

    /// Calls a function of the library, from another function or from the expression.
    pub(super) fn call_library(&mut self, function: Item, mut arguments: Vec<Argument<'a>>) -> Outcome<Item> {
        if self.in_function() {
            return self.call(function, arguments);
        }
        for argument in &mut arguments {
            let borrow = &mut |part: &Item| {
                if let Object::Tensor(x) = &part.object {
                    self.b.borrow(self.context.with_lengths(x.clone()))
                } else {
                    Ok(part.clone())
                }
            };
            argument.item = argument.item.map(borrow)?;
        }
        let place = self.b.span.clone();
        match self.call(function, arguments) {
            Ok(value) => Self::as_tensors(&value)?.map(&mut |part| Ok(Item { span: place.clone(), ..part.clone() })),
            Err(fault) if fault.is_end => Err(Fault::of(place, crate::GraphError::shapes(self.b.failure.clone()))),
            Err(fault) => {
                Err(Fault::of(place, crate::GraphError { message: self.b.spelt(&fault.error.message), ..fault.error }))
            }
        }
    }
}

/// What `name` gets when `value` is assigned to `target`.
fn part_for(name: &str, target: &Expression, value: &Item) -> Option<Item> {
    match &target.term {
        Term::Name(own) if *own == name => Some(value.clone()),
        Term::Sequence { members, .. } => {
            let parts = value.items().filter(|parts| parts.len() == members.len())?;
            members.iter().zip(parts).rev().find_map(|(member, part)| part_for(name, member, part))
        }
        _ => None,
    }
}
