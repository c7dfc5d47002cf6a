//! Exact fractions that cannot overflow, and cost little while they are small.

use std::cmp::Ordering;
use std::ops::{Add, Mul, Neg, Sub};

use num_integer::Integer;
use num_rational::BigRational;
use num_traits::ToPrimitive;

/// A fraction in lowest terms. It is `Small` whenever it fits, so equal values have equal forms.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rational {
    /// A numerator and a positive denominator. A sum of two of their products fits an `i64`.
    Small(i32, i32),
    Big(Box<BigRational>),
}

use Rational::{Big, Small};

impl Rational {
    pub const ZERO: Self = Small(0, 1);

    /// `denominator` must be positive.
    fn reduced(numerator: i64, denominator: i64) -> Self {
        let divisor = if denominator == 1 { 1 } else { numerator.gcd(&denominator) };
        let (numerator, denominator) = match divisor {
            1 => (numerator, denominator),
            _ => (numerator / divisor, denominator / divisor),
        };
        match (numerator.try_into(), denominator.try_into()) {
            (Ok(numerator), Ok(denominator)) => Small(numerator, denominator),
            _ => Big(Box::new(BigRational::new_raw(numerator.into(), denominator.into()))),
        }
    }

    fn from_big(value: BigRational) -> Self {
        match (value.numer().to_i32(), value.denom().to_i32()) {
            (Some(numerator), Some(denominator)) => Small(numerator, denominator),
            _ => Big(Box::new(value)),
        }
    }

    fn to_big(&self) -> BigRational {
        match self {
            &Small(numerator, denominator) => {
                BigRational::new_raw(numerator.into(), denominator.into())
            }
            Big(value) => (**value).clone(),
        }
    }

    /// Both fractions' numerators and denominators, if both are small.
    fn small_parts(&self, other: &Self) -> Option<[i64; 4]> {
        match (self, other) {
            (&Small(a, b), &Small(c, d)) => Some([a, b, c, d].map(i64::from)),
            _ => None,
        }
    }

    /// `self + a * b`. This is the inner loop of the simplex method, where most values are integers.
    #[inline]
    pub fn plus_product(&self, a: &Self, b: &Self) -> Self {
        match (self, a, b) {
            (&Small(sum, 1), &Small(a, 1), &Small(b, 1)) => {
                (i128::from(sum) + i128::from(a) * i128::from(b)).into()
            }
            _ => self + &(a * b),
        }
    }

    pub fn is_integer(&self) -> bool {
        match self {
            Small(_, denominator) => *denominator == 1,
            Big(value) => value.is_integer(),
        }
    }

    /// Roughly how many times longer arithmetic takes on this value than on a small fraction.
    pub fn weight(&self) -> usize {
        match self {
            Small(..) => 1,
            Big(value) => (value.numer().bits() + value.denom().bits()) as usize,
        }
    }

    pub fn to_u64(&self) -> Option<u64> {
        match self {
            Small(numerator, denominator) => (numerator / denominator).to_u64(),
            Big(value) => value.to_u64(),
        }
    }

    pub fn floor(&self) -> Self {
        Self::from_big(self.to_big().floor())
    }

    /// The reciprocal. The value must not be zero.
    pub fn inverse(&self) -> Self {
        match *self {
            Small(numerator, denominator) => {
                let (numerator, denominator) = (i64::from(numerator), i64::from(denominator));
                Self::reduced(denominator * numerator.signum(), numerator.abs())
            }
            Big(_) => Self::from_big(self.to_big().recip()),
        }
    }
}

impl From<i128> for Rational {
    #[inline]
    fn from(value: i128) -> Self {
        match value.try_into() {
            Ok(value) => Small(value, 1),
            Err(_) => Big(Box::new(BigRational::from_integer(value.into()))),
        }
    }
}

impl Add for &Rational {
    type Output = Rational;

    fn add(self, other: Self) -> Rational {
        match self.small_parts(other) {
            Some([a, b, c, d]) => Rational::reduced(a * d + c * b, b * d),
            None => Rational::from_big(self.to_big() + other.to_big()),
        }
    }
}

impl Mul for &Rational {
    type Output = Rational;

    #[inline]
    fn mul(self, other: Self) -> Rational {
        match self.small_parts(other) {
            Some([a, 1, c, 1]) => i128::from(a * c).into(),
            Some([a, b, c, d]) => Rational::reduced(a * c, b * d),
            None => Rational::from_big(self.to_big() * other.to_big()),
        }
    }
}

impl Neg for &Rational {
    type Output = Rational;

    fn neg(self) -> Rational {
        self * &Small(-1, 1)
    }
}

impl Sub for &Rational {
    type Output = Rational;

    fn sub(self, other: Self) -> Rational {
        self + &-other
    }
}

impl Ord for Rational {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        match self.small_parts(other) {
            Some([a, b, c, d]) => (a * d).cmp(&(c * b)),
            None => self.to_big().cmp(&other.to_big()),
        }
    }
}

impl PartialOrd for Rational {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_big_fractions_at_the_edges_of_the_small_form() {
        let edge = i64::from(i32::MAX);
        let numerators = [-edge - 2, -edge - 1, -edge, -3, 0, 1, 2, edge - 1, edge, edge + 1];
        let values: Vec<_> = (numerators.iter())
            .flat_map(|&numerator| [1, 6, edge, edge + 1].map(|d| Rational::reduced(numerator, d)))
            .collect();
        for a in &values {
            if *a != Rational::ZERO {
                assert_eq!(a.inverse(), Rational::from_big(a.to_big().recip()));
            }
            for b in &values {
                assert_eq!(a + b, Rational::from_big(a.to_big() + b.to_big()));
                assert_eq!(a - b, Rational::from_big(a.to_big() - b.to_big()));
                assert_eq!(a * b, Rational::from_big(a.to_big() * b.to_big()));
                assert_eq!(a.plus_product(a, b), a + &(a * b));
                assert_eq!(a.cmp(b), a.to_big().cmp(&b.to_big()));
            }
        }
    }
}
