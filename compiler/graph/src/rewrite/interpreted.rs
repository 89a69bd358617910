//! The plain matcher, which walks each rule's pattern in turn. It is the oracle of the compiled one.

use super::pattern::{Kind, Pattern, Variable, literal};
use super::{Firing, Match, Matcher, Rule, Terms};
use crate::NodeId;

/// Rules as they were declared.
pub struct Interpreted(pub Vec<Rule>);

/// What is left to match: a pattern against a node, and then the rest.
struct Goal<'a> {
    pattern: &'a Pattern,
    node: NodeId,
    rest: Option<&'a Goal<'a>>,
}

struct Search<'a> {
    rule: &'a Rule,
    found: Match<'a>,
    bound: [bool; Variable::COUNT],
}

impl Matcher for Interpreted {
    fn rewrite(&self, terms: &mut Terms, root: NodeId) -> Option<Firing> {
        let (ty, first) = (terms.cell(root).operand_type, self.0.first()?);
        let found = Match { terms, root, bindings: [root; Variable::COUNT] };
        let mut search = Search { rule: first, found, bound: [false; Variable::COUNT] };
        (0..).zip(&self.0).filter(|(_, rule)| rule.types.contains(ty)).find_map(|(position, rule)| {
            search.rule = rule;
            let result = search.solve(Some(&Goal { pattern: &rule.left, node: root, rest: None }))?;
            Some(Firing { rule: position, result })
        })
    }
}

impl Search<'_> {
    /// Meets every goal and applies the rule, backtracking over exchanged sources.
    fn solve(&mut self, goal: Option<&Goal>) -> Option<NodeId> {
        let Some(&Goal { pattern, node, rest }) = goal else { return self.rule.apply(&mut self.found) };
        let cell = *self.found.terms.cell(node);
        let is_constant = cell.kind == Kind::Constant.code();
        match pattern {
            Pattern::Variable(variable) if is_constant || !variable.is_constant() => self.bind(*variable, node, rest),
            Pattern::Literal(value) if is_constant && literal(*value, cell.ty) == Some(cell.value()) => {
                self.solve(rest)
            }
            Pattern::Named(variable, pattern) => self.bind(*variable, node, Some(&Goal { pattern, node, rest })),
            Pattern::Node(kind, patterns) => {
                let [first, second, third] = cell.sources;
                let mut attempt = |kind: Option<Kind>, sources: [NodeId; 3]| {
                    kind.filter(|kind| kind.code() == cell.kind)?;
                    self.solve_each(patterns, &sources, rest)
                };
                attempt(Some(*kind), cell.sources).or_else(|| attempt(kind.mirrored(), [second, first, third]))
            }
            _ => None,
        }
    }

    fn solve_each(&mut self, patterns: &[Pattern], nodes: &[NodeId], rest: Option<&Goal>) -> Option<NodeId> {
        let Some((pattern, earlier)) = patterns.split_last() else { return self.solve(rest) };
        self.solve_each(earlier, nodes, Some(&Goal { pattern, node: nodes[earlier.len()], rest }))
    }

    fn bind(&mut self, variable: Variable, node: NodeId, rest: Option<&Goal>) -> Option<NodeId> {
        if self.bound[variable.index()] {
            return if self.found[variable] == node { self.solve(rest) } else { None };
        }
        (self.bound[variable.index()], self.found.bindings[variable.index()]) = (true, node);
        let result = self.solve(rest);
        self.bound[variable.index()] = false;
        result
    }
}
