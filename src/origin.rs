//! Where in the source a task or a pool comes from.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

/// A place in the user's source.
pub(crate) type Place = &'static Location<'static>;

/// The call that made a task or a pool, and its name if it has one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub(crate) at: Place,
    /// A thin pointer, as every queued task carries one.
    pub(crate) name: Option<Arc<String>>,
}

impl Origin {
    pub(crate) fn unnamed(at: Place) -> Self {
        Self { at, name: None }
    }

    /// Two live origins with the same identity are equal. It is cheaper to compare than the text.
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

/// `"image" from src/main.rs:7:21`, to follow the word "task" or "pool".
impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(name) = self.name() {
            write!(f, "{name:?} ")?;
        }
        write!(f, "from {}", self.at)
    }
}
