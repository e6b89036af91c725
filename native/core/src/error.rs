//! The one error type of the engine.

/// The result of anything in the engine that can fail.
pub type Result<T> = std::result::Result<T, Error>;

/// Decides which exception the caller sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Argument,
    Arithmetic,
    OutOfMemory,
    /// A device is missing or has failed.
    Device,
    /// The caller died, so nobody is waiting for the result.
    Cancelled,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    /// The op at fault, where the caller cannot know it because many ops run together.
    pub op: Option<&'static str>,
    pub message: String,
}

impl Error {
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, op: None, message: message.into() }
    }

    pub fn cancelled() -> Self {
        Self::new(ErrorKind::Cancelled, "the calling process has exited")
    }

    pub fn in_op(self, op: &'static str) -> Self {
        Self { op: Some(op), ..self }
    }
}

/// An argument error with a formatted message.
#[macro_export]
macro_rules! invalid {
    ($($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::Argument, format!($($message)+))
    };
}

/// Returns an argument error unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::invalid!($($message)+));
        }
    };
}
