//! A user's closure, with the context that it takes along from its submitter.

use std::any::{Any, type_name};

use crate::ActiveObserver;
use crate::observer::Observer;
use crate::origin::CallSite;

/// Identifies a task to the observer.
pub type Ticket = <ActiveObserver as Observer>::Ticket;

/// A closure to run. With the feature `tracing`, the closure runs in the span in which it was
/// submitted.
pub struct Work<F> {
    pub closure: F,
    pub ticket: Ticket,
    #[cfg(feature = "tracing")]
    span: tracing::Span,
}

impl<F> Work<F> {
    #[inline(always)]
    pub fn new(closure: F, ticket: Ticket) -> Self {
        Self {
            closure,
            ticket,
            #[cfg(feature = "tracing")]
            span: tracing::Span::current(),
        }
    }

    pub fn run<T>(self) -> T
    where
        F: FnOnce() -> T,
    {
        #[cfg(feature = "tracing")]
        let _entered = self.span.entered();
        let _running = ActiveObserver::runs(&self.ticket);
        (self.closure)()
    }
}

/// [`Work`] with no result and an erased type. A rejected closure is downcast again.
pub trait AnyWork: Any + Send {
    fn run_boxed(self: Box<Self>);
}

impl<F: FnOnce() + Send + 'static> AnyWork for Work<F> {
    fn run_boxed(self: Box<Self>) {
        self.run();
    }
}

/// Wraps a callback of the tasks of `sources`, so that the observer sees it run.
pub fn observed<T, U, F: FnOnce(T) -> U>(
    sources: &Ticket,
    callback: F,
    at: CallSite,
) -> impl FnOnce(T) -> U + use<T, U, F> {
    let ticket = ActiveObserver::attaches(sources, type_name::<F>(), at);
    move |outcome| {
        let _running = ActiveObserver::runs(&ticket);
        callback(outcome)
    }
}
