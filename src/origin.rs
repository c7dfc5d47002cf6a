//! Where in the source a task or a pool comes from.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

/// The location of a call in the user's source.
pub(crate) type CallSite = &'static Location<'static>;

/// The call that made a task or a pool, and the name of the task or pool if it has one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub(crate) at: CallSite,
    /// The name is behind a thin pointer, because every queued task carries an origin.
    pub(crate) name: Option<Arc<String>>,
}

impl Origin {
    pub(crate) fn unnamed(at: CallSite) -> Self {
        Self { at, name: None }
    }

    /// Two live origins with the same identity are equal. Identities are cheaper to compare than
    /// text.
    #[inline(always)]
    pub(crate) fn identity(&self) -> (*const Location<'static>, Option<*const String>) {
        (self.at, self.name.as_ref().map(Arc::as_ptr))
    }

    /// A task's [name](crate::Spawner::named), or a pool's
    /// [thread name](crate::Builder::thread_name).
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref().map(String::as_str)
    }

    /// Where the task was submitted, or the pool built.
    pub fn location(&self) -> &'static Location<'static> {
        self.at
    }
}

/// Prints `"image" from src/main.rs:7:21`, which is meant to follow the word "task" or "pool".
impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(name) = self.name() {
            write!(f, "{name:?} ")?;
        }
        write!(f, "from {}", self.at)
    }
}
