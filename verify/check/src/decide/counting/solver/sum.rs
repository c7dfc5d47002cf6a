//! Linear expressions and inequalities over unknown counts.

use std::ops::{Add, AddAssign, Mul, Sub};

use num_integer::Integer;

/// A constant plus multiples of unknown counts.
///
/// A scenario's numbers fit 64 bits and are only ever added up, never multiplied by each other,
/// so 128 bits hold every coefficient.
#[derive(Clone, Debug, Default)]
pub struct Sum {
    /// An unknown may appear more than once.
    pub(super) terms: Vec<(usize, i128)>,
    pub(super) constant: i128,
}

/// The claim that a sum is at least zero.
#[derive(Clone, Debug)]
pub struct Inequality(pub(super) Sum);

impl Sum {
    /// Whether it is zero for lack of any term.
    pub fn is_nothing(&self) -> bool {
        self.terms.is_empty() && self.constant == 0
    }

    pub fn at_least(&self, other: impl Into<Sum>) -> Inequality {
        Inequality(self.clone() - other)
    }

    pub fn at_most(&self, other: impl Into<Sum>) -> Inequality {
        Inequality(other.into() - self)
    }
}

impl Inequality {
    /// Whether it plainly holds whatever the counts are.
    pub(super) fn always_holds(&self) -> bool {
        self.0.constant >= 0 && self.0.terms.iter().all(|term| term.1 >= 0)
    }

    /// The same claim about whole numbers, with sorted, distinct terms that share no factor.
    pub(super) fn simplified(&self) -> Sum {
        let mut sorted = self.0.terms.clone();
        sorted.sort_unstable();
        let mut terms: Vec<(usize, i128)> = (sorted.chunk_by(|a, b| a.0 == b.0))
            .map(|like| (like[0].0, like.iter().map(|term| term.1).sum()))
            .filter(|term| term.1 != 0)
            .collect();
        let divisor = terms.iter().fold(0, |divisor, term| term.1.gcd(&divisor)).max(1);
        terms.iter_mut().for_each(|term| term.1 /= divisor);
        Sum { terms, constant: self.0.constant.div_euclid(divisor) }
    }
}

impl From<u64> for Sum {
    fn from(constant: u64) -> Self {
        Self { terms: Vec::new(), constant: constant.into() }
    }
}

impl From<&Sum> for Sum {
    fn from(sum: &Sum) -> Self {
        sum.clone()
    }
}

impl<T: Into<Sum>> AddAssign<T> for Sum {
    fn add_assign(&mut self, other: T) {
        let other = other.into();
        self.terms.extend(other.terms);
        self.constant += other.constant;
    }
}

impl<T: Into<Sum>> Add<T> for Sum {
    type Output = Self;

    fn add(mut self, other: T) -> Self {
        self += other;
        self
    }
}

impl<T: Into<Sum>> Sub<T> for Sum {
    type Output = Self;

    fn sub(mut self, other: T) -> Self {
        let other = other.into();
        self.terms.extend(other.terms.iter().map(|&(unknown, factor)| (unknown, -factor)));
        self.constant -= other.constant;
        self
    }
}

impl Mul<u64> for &Sum {
    type Output = Sum;

    fn mul(self, factor: u64) -> Sum {
        let times = |value: i128| value.checked_mul(factor.into()).expect("only unknowns scale");
        let terms = self.terms.iter().map(|&(unknown, value)| (unknown, times(value)));
        Sum { terms: terms.collect(), constant: times(self.constant) }
    }
}

impl<T: Into<Sum>> std::iter::Sum<T> for Sum {
    fn sum<I: Iterator<Item = T>>(parts: I) -> Self {
        parts.fold(Self::default(), Add::add)
    }
}
