//! Why a call was refused.

/// A refusal and its reason, which `ONEDNN_VERBOSE` shows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// The request has no meaning.
    Invalid(String),
    /// The request has a meaning that this library does not serve.
    Unimplemented(String),
    OutOfMemory,
    /// The system, or this library, failed a valid request.
    Runtime(String),
}

impl Error {
    pub fn reason(&self) -> &str {
        match self {
            Self::Invalid(reason) | Self::Unimplemented(reason) | Self::Runtime(reason) => reason,
            Self::OutOfMemory => "out of memory",
        }
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// An [`Error::Invalid`] with a formatted reason.
#[macro_export]
macro_rules! invalid {
    ($($reason:tt)+) => { $crate::error::Error::Invalid(format!($($reason)+)) };
}

/// Returns [`Error::Invalid`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($reason:tt)+) => {
        let true = ($condition) else { return Err($crate::invalid!($($reason)+)) };
    };
}

/// Returns [`Error::Unimplemented`] unless the condition holds.
#[macro_export]
macro_rules! ensure_served {
    ($condition:expr, $($reason:tt)+) => {
        let true = ($condition) else { return Err($crate::error::Error::Unimplemented(format!($($reason)+))) };
    };
}
