//! A user's closure, with what it takes along from its submitter.

use std::any::Any;

/// With the `tracing` feature, the closure runs in the span in which it was submitted.
pub struct Work<F> {
    pub closure: F,
    #[cfg(feature = "tracing")]
    span: tracing::Span,
    #[cfg(feature = "record")]
    pub ticket: crate::record::Ticket,
}

impl<F> Work<F> {
    pub fn new(closure: F, #[cfg(feature = "record")] ticket: crate::record::Ticket) -> Self {
        Self {
            closure,
            #[cfg(feature = "tracing")]
            span: tracing::Span::current(),
            #[cfg(feature = "record")]
            ticket,
        }
    }

    pub fn run<T>(self) -> T
    where
        F: FnOnce() -> T,
    {
        #[cfg(feature = "tracing")]
        let _entered = self.span.entered();
        #[cfg(feature = "record")]
        let _running = self.ticket.run();
        (self.closure)()
    }
}

/// [`Work`] with no result, which can be given back under its own type.
pub trait AnyWork: Any + Send {
    fn run_boxed(self: Box<Self>);
}

impl<F: FnOnce() + Send + 'static> AnyWork for Work<F> {
    fn run_boxed(self: Box<Self>) {
        self.run();
    }
}
