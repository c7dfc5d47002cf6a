//! The general simplex method, as used in SMT solvers. It finds fractional values that satisfy
//! linear equations and stay within their bounds, or else it names bounds that contradict each
//! other. Bounds can be tightened and undone cheaply.

use std::collections::BTreeSet;

use super::rational::Rational;

/// The tags of bounds that cannot all hold.
pub type Conflict = BTreeSet<usize>;

/// Whether a bound is a lower or an upper bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Lower,
    Upper,
}

impl Side {
    pub fn opposite(self) -> Self {
        match self {
            Self::Lower => Self::Upper,
            Self::Upper => Self::Lower,
        }
    }
}

/// A bound on one variable.
#[derive(Clone, Debug)]
pub struct Bound {
    pub variable: usize,
    pub side: Side,
    pub limit: Rational,
}

impl Bound {
    fn admits(&self, value: &Rational) -> bool {
        match self.side {
            Side::Lower => *value >= self.limit,
            Side::Upper => *value <= self.limit,
        }
    }
}

/// An asserted bound and its tag. A bound without a tag never appears in a conflict.
type Tagged = (Bound, Option<usize>);

/// `basic` equals the sum of `terms`, which are sorted, non-zero and over non-basic variables.
struct Row {
    basic: usize,
    terms: Vec<(usize, Rational)>,
}

impl Row {
    fn position(&self, variable: usize) -> Option<usize> {
        self.terms.binary_search_by_key(&variable, |term| term.0).ok()
    }

    /// Adds `factor` times `other` to the row. Calls `changed` with `true` for each variable that
    /// enters the row, and with `false` for each that leaves it.
    fn add_scaled(
        &mut self,
        factor: &Rational,
        other: &[(usize, Rational)],
        mut changed: impl FnMut(usize, bool),
    ) {
        // The terms are merged in place, from the back, which saves an allocation for each row.
        let terms = &mut self.terms;
        let mut unread = terms.len();
        terms.resize_with(unread + other.len(), || (0, Rational::ZERO));
        let mut written = terms.len();
        for (variable, coefficient) in other.iter().rev() {
            while unread > 0 && terms[unread - 1].0 > *variable {
                (unread, written) = (unread - 1, written - 1);
                terms.swap(unread, written);
            }
            let sum = if unread > 0 && terms[unread - 1].0 == *variable {
                unread -= 1;
                terms[unread].1.plus_product(factor, coefficient)
            } else {
                changed(*variable, true);
                factor * coefficient
            };
            if sum == Rational::ZERO {
                changed(*variable, false);
            } else {
                written -= 1;
                terms[written] = (*variable, sum);
            }
        }
        terms.drain(unread..written);
    }
}

/// The rows that have one variable as a term.
#[derive(Clone, Default)]
struct Column {
    /// Every row that has the variable. The list may also hold duplicates, and rows that no longer
    /// have the variable.
    rows: Vec<usize>,
    height: usize,
}

impl Column {
    fn note(&mut self, row: usize, comes: bool) {
        if comes {
            self.rows.push(row);
        }
        self.height = if comes { self.height + 1 } else { self.height - 1 };
    }
}

/// What one round of [`Simplex::repair`] achieved.
pub enum Repair {
    /// Every variable is within its bounds.
    Done,
    /// A pivot was made, and it took this much work. More pivots may be needed.
    Pivoted(usize),
    Impossible(Conflict),
}

/// The values always satisfy the rows, and non-basic variables are always within their bounds.
pub struct Simplex {
    rows: Vec<Row>,
    values: Vec<Rational>,
    /// The row of each variable that is basic.
    row_of: Vec<Option<usize>>,
    /// The column of each variable.
    columns: Vec<Column>,
    /// The rows whose basic variable may be out of its bounds.
    doubtful: BTreeSet<usize>,
    /// The total number of entries in the columns, which is at least the total number of terms in
    /// the rows.
    size: usize,
    /// The bounds of each variable, indexed by [`Side`].
    bounds: Vec<[Option<Tagged>; 2]>,
    /// The bounds that were replaced, oldest first.
    trail: Vec<(usize, Side, Option<Tagged>)>,
}

impl Simplex {
    /// Creates this many variables, each with a lower bound of zero.
    pub fn new(variables: usize) -> Self {
        let at_least_zero = |variable| Bound { variable, side: Side::Lower, limit: Rational::ZERO };
        Self {
            rows: Vec::new(),
            values: vec![Rational::ZERO; variables],
            row_of: vec![None; variables],
            columns: vec![Column::default(); variables],
            doubtful: BTreeSet::new(),
            size: 0,
            bounds: (0..variables).map(|v| [Some((at_least_zero(v), None)), None]).collect(),
            trail: Vec::new(),
        }
    }

    /// Adds a variable that equals the sum of `terms`, which must be sorted and non-zero. Every sum
    /// must be defined before any bound is tightened.
    pub fn define(&mut self, terms: Vec<(usize, Rational)>) -> usize {
        debug_assert!(self.trail.is_empty());
        let basic = self.values.len();
        self.values.push(Rational::ZERO);
        self.row_of.push(Some(self.rows.len()));
        self.columns.push(Column::default());
        terms.iter().for_each(|term| self.columns[term.0].note(self.rows.len(), true));
        self.size += terms.len();
        self.bounds.push([None, None]);
        self.rows.push(Row { basic, terms });
        basic
    }

    pub fn values(&self) -> &[Rational] {
        &self.values
    }

    pub fn satisfies(&self, bound: &Bound) -> bool {
        bound.admits(&self.values[bound.variable])
    }

    /// Roughly how many bytes the rows hold.
    pub fn memory(&self) -> usize {
        2 * self.size * (size_of::<(usize, Rational)>() + size_of::<usize>())
    }

    /// A point that [`Self::undo`] can return to.
    pub fn mark(&self) -> usize {
        self.trail.len()
    }

    /// Undoes every bound that was asserted since `mark`.
    pub fn undo(&mut self, mark: usize) {
        for (variable, side, previous) in self.trail.drain(mark..).rev() {
            self.bounds[variable][side as usize] = previous;
        }
    }

    fn bound(&self, variable: usize, side: Side) -> Option<&Tagged> {
        self.bounds[variable][side as usize].as_ref()
    }

    /// Asserts a bound, unless a tighter bound is already asserted.
    pub fn tighten(&mut self, bound: &Bound, tag: usize) -> Result<(), Conflict> {
        let &Bound { variable, side, ref limit } = bound;
        if self.bound(variable, side).is_some_and(|(present, _)| bound.admits(&present.limit)) {
            return Ok(());
        }
        if let Some((opposite, other_tag)) = self.bound(variable, side.opposite())
            && !opposite.admits(limit)
        {
            return Err(other_tag.iter().copied().chain([tag]).collect());
        }
        let previous = self.bounds[variable][side as usize].replace((bound.clone(), Some(tag)));
        self.trail.push((variable, side, previous));
        match self.row_of[variable] {
            _ if self.satisfies(bound) => {}
            Some(row) => _ = self.doubtful.insert(row),
            None => self.shift(variable, &(limit - &self.values[variable])),
        }
        Ok(())
    }

    /// Changes the value of a non-basic variable, and updates the basic variables that depend on
    /// it. This also removes stale entries from the variable's column.
    fn shift(&mut self, variable: usize, distance: &Rational) {
        self.values[variable] = &self.values[variable] + distance;
        let column = &mut self.columns[variable].rows;
        self.size -= column.len();
        column.sort_unstable();
        column.dedup();
        column.retain(|&index| {
            let row = &self.rows[index];
            let Some(position) = row.position(variable) else { return false };
            let value = &mut self.values[row.basic];
            *value = value.plus_product(&row.terms[position].1, distance);
            true
        });
        self.size += column.len();
        self.doubtful.extend(&*column);
    }

    /// The bound that a row's basic variable violates, if any.
    fn broken(&self, row: usize) -> Option<&Tagged> {
        let mut bounds = self.bounds[self.rows[row].basic].iter().flatten();
        bounds.find(|(bound, _)| !self.satisfies(bound))
    }

    /// Brings one variable within its bounds. `pivots` is the number of calls since the last new
    /// bound.
    ///
    /// At first the method picks short rows and columns, which keeps the rows sparse. That choice
    /// can cycle, so later the method picks the lowest suitable variables (Bland's rule), which
    /// always terminates.
    pub fn repair(&mut self, pivots: usize) -> Repair {
        let is_greedy = pivots < 4 * self.rows.len();
        let mut doubtful = std::mem::take(&mut self.doubtful);
        doubtful.retain(|&row| self.broken(row).is_some());
        self.doubtful = doubtful;
        let broken = (self.doubtful.iter())
            .filter_map(|&index| Some((index, &self.rows[index], self.broken(index)?)));
        let length = |row: &Row| if is_greedy { row.terms.len() } else { 0 };
        let Some((index, row, (bound, tag))) = broken.min_by_key(|it| (length(it.1), it.1.basic))
        else {
            return Repair::Done;
        };

        let mut conflict: Vec<usize> = tag.iter().copied().collect();
        let mut movable = Vec::new();
        for (position, (variable, coefficient)) in row.terms.iter().enumerate() {
            let positive = *coefficient > Rational::ZERO;
            let towards = if positive { bound.side.opposite() } else { bound.side };
            match self.bound(*variable, towards) {
                Some((end, tag)) if end.limit == self.values[*variable] => conflict.extend(tag),
                _ => movable.push((position, *variable)),
            }
        }
        let height = |variable: usize| if is_greedy { self.columns[variable].height } else { 0 };
        match movable.into_iter().min_by_key(|&(_, variable)| height(variable)) {
            Some((position, _)) => {
                Repair::Pivoted(self.pivot(index, position, &bound.limit.clone()))
            }
            None => Repair::Impossible(conflict.into_iter().collect()),
        }
    }

    /// Moves a row's basic variable to `target` by way of the term at `position`, and swaps the
    /// two. Returns the work that it took.
    fn pivot(&mut self, index: usize, position: usize, target: &Rational) -> usize {
        let leaving = self.rows[index].basic;
        let (entering, coefficient) = &self.rows[index].terms[position];
        let (entering, inverse) = (*entering, coefficient.inverse());
        self.shift(entering, &(&(target - &self.values[leaving]) * &inverse));

        let mut others = std::mem::take(&mut self.rows[index].terms);
        others.remove(position);
        let mut solved = Row { basic: entering, terms: vec![(leaving, inverse.clone())] };
        solved.add_scaled(&-&inverse, &others, |_, _| ());
        self.columns[leaving].note(index, true);

        let weight: usize = solved.terms.iter().map(|term| term.1.weight() - 1).sum();
        let mut work = self.doubtful.len() + solved.terms.len();
        let column = std::mem::take(&mut self.columns[entering]).rows;
        self.size = self.size + 1 - column.len();
        for other in column.into_iter().filter(|&other| other != index) {
            let row = &mut self.rows[other];
            let position = row.position(entering).expect("a shift leaves its column exact");
            let (_, factor) = row.terms.remove(position);
            row.add_scaled(&factor, &solved.terms, |variable, comes| {
                self.columns[variable].note(other, comes);
                self.size += usize::from(comes);
            });
            work += row.terms.len() + solved.terms.len() * factor.weight() + weight;
        }
        self.rows[index] = solved;
        self.row_of.swap(entering, leaving);
        work
    }
}
