//! Branch and bound: tries each option of a disjunction, and the integers on either side of a
//! fractional value.

use super::Effort;
use super::rational::Rational;
use super::simplex::{Bound, Conflict, Repair, Side, Simplex};

/// The most times that a search may branch on a fractional value. Without a cap, that branching
/// might never end.
const MAX_ROUNDINGS: usize = 400;
/// The deepest that choices may nest, which keeps the stack small.
const MAX_DEPTH: usize = 1000;

/// Why a search ended without a contradiction.
pub enum Stop {
    Solved,
    GaveUp,
}

/// The state of one search. Each bound has a *tag* that says where it came from. The tag of a rule
/// is its index, and branches on fractional values use the numbers after the last rule.
pub struct Brancher<'a> {
    simplex: Simplex,
    /// The rules. Each rule is a list of options, and each option is a list of bounds.
    rules: &'a [Vec<Vec<Bound>>],
    unknowns: usize,
    effort: &'a Effort<'a>,
    roundings: usize,
    /// For each rule that has only one possible option left, the tags that ruled out its other
    /// options.
    forced: Vec<Option<Conflict>>,
}

impl<'a> Brancher<'a> {
    pub fn new(
        simplex: Simplex,
        rules: &'a [Vec<Vec<Bound>>],
        unknowns: usize,
        effort: &'a Effort<'a>,
    ) -> Self {
        Self { simplex, rules, unknowns, effort, roundings: 0, forced: vec![None; rules.len()] }
    }

    /// The values of the unknowns. They are a solution after [`Stop::Solved`].
    pub fn values(&self) -> &[Rational] {
        &self.simplex.values()[..self.unknowns]
    }

    /// Finds rules that contradict each other.
    pub fn run(&mut self) -> Result<Conflict, Stop> {
        let mut conflict = match self.force_options()? {
            Some(conflict) => conflict,
            None => self.refute(0)?,
        };
        let mut unexpanded: Vec<usize> = conflict.iter().copied().collect();
        while let Some(tag) = unexpanded.pop() {
            let reasons = self.forced[tag].iter().flatten();
            unexpanded.extend(reasons.filter(|&&reason| conflict.insert(reason)));
        }
        Ok(conflict)
    }

    /// Unit propagation: asserts every rule that has only one possible option. Each such rule may
    /// force the next, as happens along a chain of pools. Trying their options in combination would
    /// take exponential time.
    fn force_options(&mut self) -> Result<Option<Conflict>, Stop> {
        let (plain, mut open): (Vec<_>, Vec<_>) =
            (0..self.rules.len()).partition(|&tag| self.rules[tag].len() == 1);
        if let Err(conflict) =
            plain.iter().try_for_each(|&tag| self.assume(&self.rules[tag][0], tag))
        {
            return Ok(Some(conflict));
        }
        loop {
            let before = open.len();
            for &tag in &open {
                if let Some(conflict) = self.try_options(tag)? {
                    return Ok(Some(conflict));
                }
            }
            open.retain(|&tag| self.forced[tag].is_none());
            if open.len() == before {
                return Ok(None);
            }
            // A chain of forced rules may run in either direction.
            open.reverse();
        }
    }

    /// Tries each option of one rule, allowing fractional values. Returns a conflict if no option
    /// is possible.
    fn try_options(&mut self, tag: usize) -> Result<Option<Conflict>, Stop> {
        let (mut possible, mut reasons) = (None, Conflict::from([tag]));
        for option in &self.rules[tag] {
            let mark = self.simplex.mark();
            let conflict = match self.assume(option, tag) {
                Ok(()) => self.solve_in_fractions()?,
                Err(conflict) => Some(conflict),
            };
            self.simplex.undo(mark);
            match conflict {
                Some(conflict) if !conflict.contains(&tag) => return Ok(Some(conflict)),
                Some(conflict) => reasons.extend(conflict),
                None if possible.is_some() => return Ok(None),
                None => possible = Some(option),
            }
        }
        let Some(only) = possible else { return Ok(Some(reasons)) };
        self.forced[tag] = Some(reasons);
        Ok(self.assume(only, tag).err())
    }

    fn assume(&mut self, bounds: &[Bound], tag: usize) -> Result<(), Conflict> {
        bounds.iter().try_for_each(|bound| self.simplex.tighten(bound, tag))
    }

    /// Finds fractional values that satisfy the current bounds, or else returns a conflict among
    /// the bounds.
    fn solve_in_fractions(&mut self) -> Result<Option<Conflict>, Stop> {
        let (mut pivots, mut work) = (0, 1);
        loop {
            self.effort.spend(work);
            if self.effort.is_spent() || self.simplex.memory() > self.effort.budget.memory / 2 {
                return Err(Stop::GaveUp);
            }
            match self.simplex.repair(pivots) {
                Repair::Done => return Ok(None),
                Repair::Pivoted(spent) => (pivots, work) = (pivots + 1, spent),
                Repair::Impossible(conflict) => return Ok(Some(conflict)),
            }
        }
    }

    /// Shows that the current bounds allow no integer solution. It solves them in fractions, and
    /// then branches on a rule that the values break. If they break no rule, it branches on a value
    /// that is not an integer.
    fn refute(&mut self, depth: usize) -> Result<Conflict, Stop> {
        if let Some(conflict) = self.solve_in_fractions()? {
            return Ok(conflict);
        }
        self.effort.spend(self.rules.len());
        let holds = |all: &Vec<Bound>| all.iter().all(|bound| self.simplex.satisfies(bound));
        if let Some(tag) = self.rules.iter().position(|options| !options.iter().any(holds)) {
            return self.refute_each(&self.rules[tag], tag, depth);
        }

        let variable = self.values().iter().position(|it| !it.is_integer()).ok_or(Stop::Solved)?;
        let floor = self.values()[variable].floor();
        let up = Bound { variable, side: Side::Lower, limit: &floor + &1.into() };
        let down = Bound { variable, side: Side::Upper, limit: floor };
        self.roundings += 1;
        let tag = self.rules.len() + depth;
        let mut conflict = self.refute_each(&[vec![down], vec![up]], tag, depth)?;
        conflict.remove(&tag);
        Ok(conflict)
    }

    fn refute_each(
        &mut self,
        options: &[Vec<Bound>],
        tag: usize,
        depth: usize,
    ) -> Result<Conflict, Stop> {
        if depth > MAX_DEPTH || self.roundings > MAX_ROUNDINGS {
            return Err(Stop::GaveUp);
        }
        let mut combined = Conflict::from([tag]);
        for option in options {
            let mark = self.simplex.mark();
            let conflict = match self.assume(option, tag) {
                Ok(()) => self.refute(depth + 1)?,
                Err(conflict) => conflict,
            };
            self.simplex.undo(mark);
            if !conflict.contains(&tag) {
                // The choice played no part, so the other options would fail in the same way.
                return Ok(conflict);
            }
            combined.extend(conflict);
        }
        Ok(combined)
    }
}
