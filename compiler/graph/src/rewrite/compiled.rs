//! The compiled matcher.
//!
//! Each rule is expanded into *forms*, one for each way to order its commutative sources. The forms that have one kind
//! of root make a group, in which each is a bit. Matching visits each *place* under the root once for all of them, and
//! clears the bits of those that want another kind there. What is left needs only its literals and repeats compared.

use super::pattern::{Kind, Pattern, Variable, literal};
use super::{Firing, Match, Matcher, Rule, Terms};
use crate::NodeId;
use lanevm_isa::Type;

/// A set of the forms of one group.
type Forms = u64;

/// The most places in a group, and so in a pattern, with the root as place 0.
const PLACES: usize = 32;

/// Rules that have been indexed for matching.
pub struct Compiled {
    rules: Vec<Rule>,
    /// For each kind of root, its groups in the order of their rules.
    by_root: Vec<Vec<Group>>,
}

#[derive(Default)]
struct Group {
    /// The forms whose rule takes each type.
    by_type: [Forms; Type::ALL.len()],
    /// Places 1 and up. Each comes after its parent.
    places: Vec<Place>,
    forms: Vec<Form>,
    /// Each test once, with the forms that need it.
    tests: Vec<(Test, Forms)>,
}

/// A source of an earlier place.
struct Place {
    parent: u8,
    source: u8,
    /// The forms that reach it.
    visitors: Forms,
    /// The forms that each kind of node here rules out.
    refusing: [Forms; Kind::COUNT],
}

#[derive(PartialEq)]
enum Test {
    /// Two places hold one node.
    Same(u8, u8),
    /// A place holds the constant that has these bits in each type.
    Literal(u8, Box<[Option<u64>; Type::ALL.len()]>),
}

struct Form {
    rule: u32,
    /// Positions in the group's tests.
    tests: Vec<u16>,
    /// Each variable and its place.
    names: Vec<(Variable, u8)>,
}

impl Matcher for Compiled {
    #[inline]
    fn rewrite(&self, terms: &mut Terms, root: NodeId) -> Option<Firing> {
        let groups = &self.by_root[usize::from(terms.cell(root).kind)];
        groups.iter().find_map(|group| group.rewrite(&self.rules, terms, root))
    }
}

impl Group {
    /// Out of line, so that a node with no group costs its caller only a look-up.
    #[inline(never)]
    fn rewrite(&self, rules: &[Rule], terms: &mut Terms, root: NodeId) -> Option<Firing> {
        // The remainder tells the compiler that a place is in range.
        let at = |place: u8| usize::from(place) % PLACES;
        let mut alive = self.by_type[terms.cell(root).operand_type as usize];
        let mut nodes = [NodeId(0); PLACES];
        nodes[0] = root;
        for (number, place) in (1..).zip(&self.places) {
            if alive & place.visitors != 0 {
                let node = terms.cell(nodes[at(place.parent)]).sources[usize::from(place.source)];
                nodes[at(number)] = node;
                alive &= !place.refusing[usize::from(terms.cell(node).kind)];
            }
        }
        'forms: while alive != 0 {
            let form = &self.forms[alive.trailing_zeros() as usize];
            alive &= alive - 1;
            for &test in &form.tests {
                let (test, needing) = &self.tests[usize::from(test)];
                let passes = match test {
                    Test::Same(first, second) => nodes[at(*first)] == nodes[at(*second)],
                    Test::Literal(place, bits) => {
                        let cell = terms.cell(nodes[at(*place)]);
                        bits[cell.ty as usize] == Some(cell.bits)
                    }
                };
                if !passes {
                    alive &= !needing;
                    continue 'forms;
                }
            }
            let mut found = Match { terms, root, bindings: [NodeId(0); Variable::COUNT] };
            form.names.iter().for_each(|&(name, place)| found.bindings[name.index()] = nodes[at(place)]);
            if let Some(result) = rules[form.rule as usize].apply(&mut found) {
                return Some(Firing { rule: form.rule, result });
            }
        }
        None
    }
}

impl Compiled {
    /// Compiles `rules`, of which the earlier take precedence.
    ///
    /// # Panics
    /// If a left side is a bare variable that matches everything, or has more than 32 nodes.
    pub fn new(rules: Vec<Rule>) -> Compiled {
        let mut by_root: Vec<Vec<Group>> = std::iter::repeat_with(Vec::new).take(Kind::COUNT).collect();
        for (position, rule) in (0..).zip(&rules) {
            let Some(size) = Some(size(&rule.left)).filter(|&size| size <= PLACES) else {
                panic!("the rule `{}` is too large", rule.text)
            };
            for choices in 0..1 << exchanges(&rule.left) {
                let mut choices = Choices { bits: choices, left: exchanges(&rule.left) };
                let root = root(&rule.left, choices).unwrap_or_else(|| panic!("the rule `{}` has no root", rule.text));
                let groups = &mut by_root[usize::from(root.code())];
                let has_room =
                    |group: &Group| group.forms.len() < Forms::BITS as usize && group.places.len() + size <= PLACES;
                if !groups.last().is_some_and(has_room) {
                    groups.push(Group::default());
                }
                let last = groups.len() - 1;
                groups[last].add(position, rule, &mut choices);
            }
        }
        Compiled { rules, by_root }
    }

    /// The rules, in order.
    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }
}

/// For each node of a pattern whose sources can change places, from the root on, whether they do.
#[derive(Clone, Copy)]
struct Choices {
    bits: u32,
    left: u32,
}

impl Choices {
    /// The kind that stands for `kind`, and whether its sources are exchanged.
    fn take(&mut self, kind: Kind) -> (Kind, bool) {
        let Some(mirrored) = kind.mirrored() else { return (kind, false) };
        self.left -= 1;
        if (self.bits >> self.left) & 1 == 1 { (mirrored, true) } else { (kind, false) }
    }
}

/// The sum of `count` over the nodes of `pattern`.
fn total(pattern: &Pattern, count: fn(Option<Kind>) -> usize) -> usize {
    match pattern {
        Pattern::Variable(_) | Pattern::Literal(_) => count(None),
        Pattern::Node(kind, sources) => {
            sources.iter().fold(count(Some(*kind)), |sum, source| sum + total(source, count))
        }
        Pattern::Named(_, pattern) => total(pattern, count),
    }
}

fn size(pattern: &Pattern) -> usize {
    total(pattern, |_| 1)
}

fn exchanges(pattern: &Pattern) -> u32 {
    total(pattern, |kind| kind.and_then(Kind::mirrored).is_some().into()) as u32
}

fn root(pattern: &Pattern, mut choices: Choices) -> Option<Kind> {
    match pattern {
        Pattern::Variable(variable) => variable.is_constant().then_some(Kind::Constant),
        Pattern::Literal(_) => Some(Kind::Constant),
        Pattern::Node(kind, _) => Some(choices.take(*kind).0),
        Pattern::Named(_, pattern) => root(pattern, choices),
    }
}

impl Group {
    fn add(&mut self, position: u32, rule: &Rule, choices: &mut Choices) {
        let mut form = Form { rule: position, tests: Vec::new(), names: Vec::new() };
        let bit = self.next_bit();
        Type::ALL.into_iter().filter(|&ty| rule.types.contains(ty)).for_each(|ty| self.by_type[ty as usize] |= bit);
        self.demand(&mut form, 0, &rule.left, choices);
        self.forms.push(form);
    }

    /// That of the form that is being added.
    fn next_bit(&self) -> Forms {
        1 << self.forms.len()
    }

    /// Makes `form` require `pattern` at `place`.
    fn demand(&mut self, form: &mut Form, place: u8, pattern: &Pattern, choices: &mut Choices) {
        match pattern {
            Pattern::Variable(variable) => {
                if variable.is_constant() {
                    self.demand_kind(place, Kind::Constant);
                }
                self.name(form, place, *variable);
            }
            Pattern::Literal(value) => {
                self.demand_kind(place, Kind::Constant);
                let bits = Type::ALL.map(|ty| literal(*value, ty).map(|value| value.bits()));
                self.demand_test(form, Test::Literal(place, Box::new(bits)));
            }
            Pattern::Named(variable, pattern) => {
                self.name(form, place, *variable);
                self.demand(form, place, pattern, choices);
            }
            Pattern::Node(kind, sources) => {
                let (kind, exchanged) = choices.take(*kind);
                self.demand_kind(place, kind);
                for (source, pattern) in (0..).zip(sources) {
                    let place = self.visit(place, if exchanged && source < 2 { 1 - source } else { source });
                    self.demand(form, place, pattern, choices);
                }
            }
        }
    }

    fn name(&mut self, form: &mut Form, place: u8, variable: Variable) {
        match form.names.iter().find(|(name, _)| *name == variable) {
            Some(&(_, other)) => self.demand_test(form, Test::Same(place.min(other), place.max(other))),
            None => form.names.push((variable, place)),
        }
    }

    /// The root's kind has chosen the group already.
    fn demand_kind(&mut self, place: u8, kind: Kind) {
        let bit = self.next_bit();
        if let Some(index) = place.checked_sub(1) {
            let refusing = &mut self.places[usize::from(index)].refusing;
            refusing.iter_mut().for_each(|forms| *forms |= bit);
            refusing[usize::from(kind.code())] &= !bit;
        }
    }

    fn demand_test(&mut self, form: &mut Form, test: Test) {
        let index = self.tests.iter().position(|(known, _)| *known == test).unwrap_or_else(|| {
            self.tests.push((test, 0));
            self.tests.len() - 1
        });
        self.tests[index].1 |= self.next_bit();
        form.tests.push(index as u16);
    }

    /// The place of a source of `parent`.
    fn visit(&mut self, parent: u8, source: u8) -> u8 {
        let known = self.places.iter().position(|place| (place.parent, place.source) == (parent, source));
        let index = known.unwrap_or_else(|| {
            self.places.push(Place { parent, source, visitors: 0, refusing: [0; Kind::COUNT] });
            self.places.len() - 1
        });
        self.places[index].visitors |= self.next_bit();
        index as u8 + 1
    }
}
