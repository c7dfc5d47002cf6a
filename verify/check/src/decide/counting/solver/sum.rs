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
    /// Whether the sum has no terms and a constant of zero.
    pub fn is_nothing(&self) -> bool {
        self.terms.is_empty() && self.constant == 0
    }

    pub fn at_least(&self, other: impl Operand) -> Inequality {
        Inequality(difference(self, other))
    }

    pub fn at_most(&self, other: impl Operand) -> Inequality {
        Inequality(difference(other, self))
    }
}

impl Inequality {
    /// Whether the inequality holds trivially, whatever the counts are.
    pub(super) fn always_holds(&self) -> bool {
        self.0.constant >= 0 && self.0.terms.iter().all(|term| term.1 >= 0)
    }

    /// An equivalent inequality over the integers, whose terms are sorted, distinct and have no
    /// common factor.
    pub(super) fn simplified(&self) -> Sum {
        let mut terms = self.0.terms.clone();
        terms.sort_unstable_by_key(|term| term.0);
        terms.dedup_by(|next, kept| {
            let is_like = next.0 == kept.0;
            kept.1 += if is_like { next.1 } else { 0 };
            is_like
        });
        terms.retain(|term| term.1 != 0);
        // Most inequalities have a factor of 1, and 128-bit division is slow.
        if terms.iter().any(|term| term.1.abs() == 1) {
            return Sum { terms, constant: self.0.constant };
        }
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

/// A number or a sum, which can be added to a sum without being copied first.
pub trait Operand {
    /// The terms and the constant.
    fn parts(&self) -> (&[(usize, i128)], i128);
}

impl Operand for u64 {
    fn parts(&self) -> (&[(usize, i128)], i128) {
        (&[], (*self).into())
    }
}

impl Operand for Sum {
    fn parts(&self) -> (&[(usize, i128)], i128) {
        (&self.terms, self.constant)
    }
}

impl Operand for &Sum {
    fn parts(&self) -> (&[(usize, i128)], i128) {
        (&self.terms, self.constant)
    }
}

fn difference(left: impl Operand, right: impl Operand) -> Sum {
    let terms = Vec::with_capacity(left.parts().0.len() + right.parts().0.len());
    Sum { terms, constant: 0 } + left - right
}

impl<T: Operand> AddAssign<T> for Sum {
    fn add_assign(&mut self, other: T) {
        let (terms, constant) = other.parts();
        self.terms.extend_from_slice(terms);
        self.constant += constant;
    }
}

impl<T: Operand> Add<T> for Sum {
    type Output = Self;

    fn add(mut self, other: T) -> Self {
        self += other;
        self
    }
}

impl<T: Operand> Sub<T> for Sum {
    type Output = Self;

    fn sub(mut self, other: T) -> Self {
        let (terms, constant) = other.parts();
        self.terms.extend(terms.iter().map(|&(unknown, factor)| (unknown, -factor)));
        self.constant -= constant;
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

impl<T: Operand> std::iter::Sum<T> for Sum {
    fn sum<I: Iterator<Item = T>>(parts: I) -> Self {
        parts.fold(Self::default(), Add::add)
    }
}
