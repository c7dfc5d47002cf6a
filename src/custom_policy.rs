//! What a custom policy can do with a task that does not fit.

use std::fmt;

use crate::state::Policy;

/// The answer of a [custom policy](crate::Builder::custom_policy).
pub enum Decision {
    /// Submit the task again, under this policy.
    Apply(Policy),
    /// Give the task to this closure, which may run it anywhere.
    Divert(Box<dyn FnOnce(Diverted)>),
}

impl Decision {
    /// Makes a [`Decision::Divert`] from a closure that is not boxed.
    pub fn divert(take: impl FnOnce(Diverted) + 'static) -> Self {
        Self::Divert(Box::new(take))
    }
}

impl fmt::Debug for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Apply(policy) => f.debug_tuple("Apply").field(policy).finish(),
            Self::Divert(_) => f.write_str("Divert(..)"),
        }
    }
}

pub(crate) enum Ending {
    Run,
    Discard,
}

/// A task that a custom policy took over. The task's pool does not terminate until the task has
/// been run or dropped.
///
/// Dropping the task resolves its handle with
/// [`TaskError::Discarded`](crate::TaskError::Discarded).
pub struct Diverted(Option<Box<dyn FnOnce(Ending) + Send>>);

impl Diverted {
    pub(crate) fn new(end: impl FnOnce(Ending) + Send + 'static) -> Self {
        Self(Some(Box::new(end)))
    }

    /// Runs the task, and then its callbacks, on this thread.
    pub fn run(mut self) {
        self.end(Ending::Run);
    }

    fn end(&mut self, ending: Ending) {
        if let Some(end) = self.0.take() {
            end(ending);
        }
    }
}

impl Drop for Diverted {
    fn drop(&mut self) {
        self.end(Ending::Discard);
    }
}

impl fmt::Debug for Diverted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Diverted(..)")
    }
}
