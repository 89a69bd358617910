//! Calls of the functions that Python code defines. Each call is inlined.

use super::{Early, Frame, Scope, Walker};
use crate::Tensor;
use crate::parse::arguments::Argument;
use crate::parse::build::{Arm, Binding, Builder, Edge, Mark};
use crate::parse::fault::{Fault, Outcome, suggestion};
use crate::parse::lexer::Token;
use crate::parse::object::{Foreign, Item, Object};
use crate::parse::syntax::{Definition, MAX_VARIABLES, Passing, Statement};
use crate::parse::{Form, Given};
use std::rc::Rc;

/// A name, how its argument is passed, and its default.
type Parameter = (Rc<str>, Passing, Option<Item>);

/// How often a function may be under way at once. A helper that takes a function may well be, but recursion passes this.
const MAX_ACTIVATIONS: usize = 3;

/// A function, or the type of a named tuple.
#[derive(Clone)]
pub(super) struct Callable<'a> {
    pub name: Rc<str>,
    pub parameters: Rc<[Parameter]>,
    pub function: Option<(&'a Definition<'a>, Scope)>,
}

/// How a function's body ends.
enum Ending {
    /// Every way gives this value, at one place.
    Value(Item),
    Edges(Mark, Arm, Vec<Edge>),
}

pub(super) fn positional<'a, 'i>(items: impl IntoIterator<Item = &'i Item>) -> Vec<Argument<'a>> {
    items.into_iter().map(|item| Argument { keyword: None, item: item.clone() }).collect()
}

impl<'a> Walker<'a> {
    /// The routine of a file's `function`, which has been given `arguments`. `inputs` stand for those in graphs.
    pub fn translate_function(
        mut self,
        source: &str,
        tokens: &[Token<'a>],
        statements: &'a [Statement<'a>],
        function: &'a Definition<'a>,
        arguments: &'a [Given],
        inputs: &[Tensor],
    ) -> Outcome<Builder> {
        self.line_starts = [0].into_iter().chain(source.match_indices('\n').map(|(at, _)| at + 1)).collect();
        self.modules.push(super::Module::new(statements, tokens, None));
        self.frames.push(Frame::default());
        self.current = Some(0);
        let entered = self.enter_file(function, arguments, inputs);
        self.b.trace_wanted(self.context);
        match entered {
            Err(fault) if !fault.is_end => Err(Fault::of(
                fault.span,
                crate::GraphError { message: self.b.spelt(&fault.error.message), ..fault.error },
            )),
            _ => {
                self.at(&function.span);
                Ok(self.b)
            }
        }
    }

    fn enter_file(&mut self, function: &'a Definition<'a>, arguments: &'a [Given], inputs: &[Tensor]) -> Outcome {
        let span = self.at(&function.span);
        let mut given: Vec<(&Given, &Tensor)> = arguments.iter().zip(inputs).collect();
        given.sort_by_key(|(given, _)| function.parameters.iter().position(|own| own.name == given.name));
        let mut values = Vec::new();
        for (given, input) in given {
            let item = self.argument(given, input)?;
            values.push(Argument { keyword: Some((given.name, span.clone())), item });
        }
        let Object::Defined(callable) = self.top_level(function)?.object else { unreachable!("it is a definition") };
        self.at(&function.span);
        let callable = self.callables[callable].clone();
        let (values, mut edges) = (self.bound(&callable, values)?, Vec::new());
        match self.run(function, Scope::default(), None, values)? {
            Ending::Value(value) => self.b.edges(vec![Some(Binding::of(value))], &mut edges)?,
            Ending::Edges(_, body, all) => {
                self.b.place_once(&body);
                edges = all;
            }
        }
        self.b.deliver(edges, None)
    }

    /// Declares the argument `given`, for which `input` stands in graphs, and gives its value.
    pub(super) fn argument(&mut self, given: &Given, input: &Tensor) -> Outcome<Item> {
        self.b.declare_argument(given, input);
        let mut item = self.b.argument(given.name, input, self.context)?;
        if given.dtype.is_complex() {
            let key = |part: usize| self.tuple(vec![self.b.item(Object::Ellipsis), self.b.constant(part)]);
            let [real, imaginary] = [key(0)?, key(1)?].map(|key| self.subscript(item.clone(), key));
            item = self.b.item(Object::Complex([real?, imaginary?].into()));
        }
        if matches!(given.form, Form::Complex) { item.map(&mut |part| self.b.python_float(part)) } else { Ok(item) }
    }

    /// The value of a `def`, a `lambda` or a `class`, whose defaults are evaluated now.
    pub(super) fn define(&mut self, definition: &'a Definition<'a>) -> Outcome<Item> {
        let mut parameters = Vec::new();
        for parameter in &definition.parameters {
            let default = parameter.default.as_ref().map(|default| self.expression(default)).transpose()?;
            parameters.push((parameter.name.into(), parameter.passing, default));
        }
        let (enclosing, frame) = (self.current, self.frame());
        frame.has_closures = true;
        let scope = Scope { enclosing, module: frame.scope.module };
        let function = (definition.body.is_some() || definition.refusal.is_some()).then_some((definition, scope));
        Ok(self.callable(Callable { name: definition.name.into(), parameters: parameters.into(), function }))
    }

    pub(super) fn callable(&mut self, callable: Callable<'a>) -> Item {
        self.callables.push(callable);
        self.b.item(Object::Defined(self.callables.len() - 1))
    }

    pub(super) fn call(&mut self, callee: Item, arguments: Vec<Argument<'a>>) -> Outcome<Item> {
        match &callee.object {
            Object::Defined(number) => self.invoke(self.callables[*number].clone(), arguments),
            Object::Named(path) => self.call_named(path, arguments),
            Object::Type(dtype) => self.numpy(
                "astype",
                arguments.into_iter().chain(positional([&self.b.item(Object::Type(*dtype))])).collect(),
            ),
            Object::Choice(_) => self.resolved([callee], |this, [callee]| this.call(callee, arguments.clone())),
            _ => Err(self.b.refuse(format!("{} cannot be called", callee.noun()))),
        }
    }

    /// What `operation` gives for `arguments`, built once for each option of the choices in them.
    pub(super) fn resolved_call(
        &mut self,
        arguments: Vec<Argument<'a>>,
        mut operation: impl FnMut(&mut Self, Vec<Argument<'a>>) -> Outcome<Item>,
    ) -> Outcome<Item> {
        let (keywords, items): (Vec<_>, Vec<Item>) = arguments.into_iter().map(|own| (own.keyword, own.item)).unzip();
        self.resolved_list(items, &mut |this, items| {
            operation(
                this,
                keywords.iter().cloned().zip(items).map(|(keyword, item)| Argument { keyword, item }).collect(),
            )
        })
    }

    /// The value of each parameter.
    fn bound(&self, Callable { name, parameters, .. }: &Callable, arguments: Vec<Argument>) -> Outcome<Vec<Item>> {
        let (mut values, mut gathered) = (vec![None; parameters.len()], Vec::new());
        let leading = parameters.iter().take_while(|own| own.1 == Passing::Either).count();
        let gatherer = parameters.iter().position(|own| own.1 == Passing::Gathered);
        for (position, Argument { keyword, item }) in arguments.into_iter().enumerate() {
            let Some((keyword, span)) = keyword else {
                match (position < leading, gatherer) {
                    (true, _) => values[position] = Some(item),
                    (_, Some(_)) => gathered.push(item),
                    _ => {
                        return Err(Fault::new(
                            item.span,
                            format!("{name} takes at most {leading} positional argument(s)"),
                        ));
                    }
                }
                continue;
            };
            let Some(slot) = parameters.iter().position(|own| *own.0 == *keyword && own.1 != Passing::Gathered) else {
                let near = suggestion(keyword, parameters.iter().map(|own| &*own.0));
                return Err(Fault::new(span, format!("{name} has no argument `{keyword}`{near}")));
            };
            if values[slot].replace(item).is_some() {
                return Err(Fault::new(span, format!("`{keyword}` is given twice")));
            }
        }
        if let Some(slot) = gatherer {
            values[slot] = Some(self.tuple(gathered)?);
        }
        let value = |(value, (parameter, _, default)): (Option<Item>, &Parameter)| {
            value
                .or_else(|| default.clone())
                .ok_or_else(|| self.b.refuse(format!("{name} needs the argument `{parameter}`")))
        };
        values.into_iter().zip(parameters.iter()).map(value).collect()
    }

    pub(super) fn invoke(&mut self, callable: Callable<'a>, arguments: Vec<Argument>) -> Outcome<Item> {
        let Some((definition, scope)) = callable.function else {
            let fields = callable.parameters.iter().map(|own| own.0.clone()).collect();
            return Item::record(self.bound(&callable, arguments)?, Some(fields), self.b.span.clone());
        };
        if let Some((reason, span)) = &definition.refusal {
            return Err(Fault::new(span.clone(), *reason));
        }
        let values = self.bound(&callable, arguments)?;
        self.inline(definition, scope, None, values)
    }

    /// What `definition` returns for these `values` of its parameters.
    pub(super) fn inline(
        &mut self,
        definition: &'a Definition<'a>,
        scope: Scope,
        activation: Option<Foreign>,
        values: Vec<Item>,
    ) -> Outcome<Item> {
        let place = self.b.span.clone();
        let ending = self.run(definition, scope, activation, values)?;
        self.at(&place);
        match ending {
            Ending::Value(value) => Ok(value),
            Ending::Edges(mark, body, edges) => {
                Ok(self.b.join_once(&mark, &body, edges)?.remove(0).expect("a return has a value").item)
            }
        }
    }

    /// Builds the body of `definition` for these `values` of its parameters.
    fn run(
        &mut self,
        definition: &'a Definition<'a>,
        scope: Scope,
        activation: Option<Foreign>,
        values: Vec<Item>,
    ) -> Outcome<Ending> {
        if let Some((reason, span)) = &definition.refusal {
            return Err(Fault::new(span.clone(), *reason));
        }
        let callers = std::iter::successors(self.current, |&frame| self.frames[frame].caller);
        let is_same = |&frame: &usize| self.frames[frame].function.is_some_and(|own| std::ptr::eq(own.0, definition));
        // A host's recursion ends if it does not depend on data, and otherwise meets the limit on depth.
        if activation.is_none() && callers.filter(is_same).count() >= MAX_ACTIVATIONS {
            let name = definition.name;
            return Err(self.b.refuse(format!(
                "`{name}` calls itself, and recursion is not supported; write a loop, with an array as its stack"
            )));
        }
        let liveness = definition
            .liveness()
            .ok_or_else(|| self.b.refuse(format!("a function may have {MAX_VARIABLES} variables at most")))?;
        let mut variables: Vec<Option<Binding>> = values.into_iter().map(Binding::of).map(Some).collect();
        variables.resize(liveness.numbers.len(), None);
        let call_site = self.modules[scope.module].is_library().then(|| self.b.span.clone());
        self.frames.push(Frame {
            function: Some((definition, liveness)),
            scope,
            caller: self.current,
            call_site,
            variables,
            activation,
            ..Frame::default()
        });
        let (own, caller) = (self.frames.len() - 1, self.current.replace(self.frames.len() - 1));
        let ending = self.body(definition);
        self.current = caller;
        if !self.frames[own].has_closures && own + 1 == self.frames.len() {
            self.frames.pop();
        }
        ending
    }

    fn body(&mut self, definition: &'a Definition<'a>) -> Outcome<Ending> {
        let walked = self.nested(|this| {
            this.block(definition.body.as_deref().unwrap_or_default())?;
            this.at(&definition.span);
            this.return_value(this.b.item(Object::None))
        });
        if self.frame().early.is_none() {
            return self
                .frame()
                .result
                .take()
                .map(Ending::Value)
                .ok_or_else(|| walked.err().unwrap_or_else(Fault::end));
        }
        self.reached(|_| walked)?;
        let Early { mark, outer, edges, .. } = self.frame().early.take().expect("it is open");
        Ok(Ending::Edges(mark, self.b.close(outer), edges))
    }
}
