//! The one error type: a TensorFlow status code, what failed, why, and what to try.

use std::fmt;

/// TensorFlow's status codes. Programs branch on them: `OutOfRange` ends an input loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Code {
    Cancelled,
    Unknown,
    InvalidArgument,
    DeadlineExceeded,
    NotFound,
    AlreadyExists,
    PermissionDenied,
    ResourceExhausted,
    FailedPrecondition,
    Aborted,
    OutOfRange,
    Unimplemented,
    Internal,
    DataLoss,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Prints as a headline followed by `cause:`, `needed by:` and `try:` lines.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    code: Code,
    /// The root cause first, the headline last.
    messages: Vec<String>,
    needed_by: Option<String>,
    hints: Vec<String>,
}

impl Error {
    #[cold]
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self(Box::new(Details { code, messages: vec![message.into()], needed_by: None, hints: Vec::new() }))
    }

    pub fn code(&self) -> Code {
        self.0.code
    }

    /// The innermost message, without the context added since.
    pub fn root_cause(&self) -> &str {
        &self.0.messages[0]
    }

    /// Makes `headline` the first line; the former headline becomes a cause.
    #[must_use]
    pub fn context(mut self, headline: impl Into<String>) -> Self {
        self.0.messages.push(headline.into());
        self
    }

    /// Names the output or fetch that made the failing step necessary.
    #[must_use]
    pub fn needed_by(mut self, what: impl Into<String>) -> Self {
        self.0.needed_by = Some(what.into());
        self
    }

    /// Adds something for the user to try.
    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hints.push(hint.into());
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (depth, message) in self.0.messages.iter().rev().enumerate() {
            write!(f, "{}{message}", if depth == 0 { "" } else { "\n  cause: " })?;
        }
        if let Some(what) = &self.0.needed_by {
            write!(f, "\n  needed by: {what}")?;
        }
        self.0.hints.iter().try_for_each(|hint| write!(f, "\n  try: {hint}"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.0.code)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        use std::io::ErrorKind as Kind;
        let error = match error.downcast::<Error>() {
            Ok(ours) => return ours,
            Err(error) => error,
        };
        let code = match error.kind() {
            Kind::NotFound => Code::NotFound,
            Kind::PermissionDenied | Kind::ReadOnlyFilesystem => Code::PermissionDenied,
            Kind::AlreadyExists => Code::AlreadyExists,
            Kind::UnexpectedEof | Kind::InvalidData => Code::DataLoss,
            Kind::StorageFull | Kind::QuotaExceeded | Kind::OutOfMemory => Code::ResourceExhausted,
            _ => Code::Unknown,
        };
        Self::new(code, error.to_string())
    }
}

/// Adds a headline to the error of a `Result`.
pub trait Context<T> {
    fn context<S: Into<String>>(self, headline: impl FnOnce() -> S) -> Result<T>;
}

impl<T, E: Into<Error>> Context<T> for Result<T, E> {
    fn context<S: Into<String>>(self, headline: impl FnOnce() -> S) -> Result<T> {
        self.map_err(|error| error.into().context(headline()))
    }
}

/// Builds an [`Error`]: `error!("rank {rank} is too high")`, or `error!(NotFound, "no key {key}")`.
/// Without a code it is `InvalidArgument`.
#[macro_export]
macro_rules! error {
    ($code:ident, $($format:tt)+) => { $crate::Error::new($crate::Code::$code, format!($($format)+)) };
    ($($format:tt)+) => { $crate::error!(InvalidArgument, $($format)+) };
}

/// Returns an [`error!`].
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => { return Err($crate::error!($($error)+).into()) };
}

/// Returns an [`error!`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            $crate::bail!($($error)+);
        }
    };
}
