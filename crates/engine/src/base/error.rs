//! Errors (MPI 4.1 §9.4): a class, which each ABI numbers in its own way, and a message for the user.
//!
//! The function that finds a mistake words it, naming the argument and its value. The shell adds the rank and the call.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

/// The result of anything that a user can get wrong.
pub type Result<T = ()> = std::result::Result<T, Error>;

macro_rules! classes {
    ($($class:ident $name:literal,)* ; $($extension:ident $full_name:literal,)*) => {
        /// The standard's error classes, and those of fault tolerance.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Class {
            $(#[doc = concat!("`MPI_", $name, "`")] $class,)*
            $(#[doc = concat!("`", $full_name, "`")] $extension,)*
        }

        impl Class {
            /// Every class, in the order of declaration.
            pub const ALL: &[Class] = &[$(Class::$class,)* $(Class::$extension,)*];

            /// The name that the standard gives the class.
            pub fn name(self) -> &'static str {
                match self {
                    $(Class::$class => concat!("MPI_", $name),)*
                    $(Class::$extension => $full_name,)*
                }
            }
        }
    };
}

classes! {
    Buffer "ERR_BUFFER", Count "ERR_COUNT", Type "ERR_TYPE", Tag "ERR_TAG", Comm "ERR_COMM", Rank "ERR_RANK",
    Request "ERR_REQUEST", Root "ERR_ROOT", Group "ERR_GROUP", Op "ERR_OP", Topology "ERR_TOPOLOGY", Dims "ERR_DIMS",
    Arg "ERR_ARG", Unknown "ERR_UNKNOWN", Truncate "ERR_TRUNCATE", Other "ERR_OTHER", Intern "ERR_INTERN",
    Pending "ERR_PENDING", InStatus "ERR_IN_STATUS", Access "ERR_ACCESS", Amode "ERR_AMODE", Assert "ERR_ASSERT",
    BadFile "ERR_BAD_FILE", Base "ERR_BASE", Conversion "ERR_CONVERSION", Disp "ERR_DISP",
    DupDatarep "ERR_DUP_DATAREP", FileExists "ERR_FILE_EXISTS", FileInUse "ERR_FILE_IN_USE", File "ERR_FILE",
    InfoKey "ERR_INFO_KEY", InfoNokey "ERR_INFO_NOKEY", InfoValue "ERR_INFO_VALUE", Info "ERR_INFO", Io "ERR_IO",
    Keyval "ERR_KEYVAL", Locktype "ERR_LOCKTYPE", Name "ERR_NAME", NoMem "ERR_NO_MEM", NotSame "ERR_NOT_SAME",
    NoSpace "ERR_NO_SPACE", NoSuchFile "ERR_NO_SUCH_FILE", Port "ERR_PORT", Quota "ERR_QUOTA",
    ReadOnly "ERR_READ_ONLY", RmaAttach "ERR_RMA_ATTACH", RmaConflict "ERR_RMA_CONFLICT", RmaRange "ERR_RMA_RANGE",
    RmaShared "ERR_RMA_SHARED", RmaSync "ERR_RMA_SYNC", Service "ERR_SERVICE", Size "ERR_SIZE", Spawn "ERR_SPAWN",
    UnsupportedDatarep "ERR_UNSUPPORTED_DATAREP", UnsupportedOperation "ERR_UNSUPPORTED_OPERATION", Win "ERR_WIN",
    RmaFlavor "ERR_RMA_FLAVOR", ProcAborted "ERR_PROC_ABORTED", ValueTooLarge "ERR_VALUE_TOO_LARGE",
    Session "ERR_SESSION", Errhandler "ERR_ERRHANDLER", Abi "ERR_ABI",
    ;
    ProcFailed "MPIX_ERR_PROC_FAILED", ProcFailedPending "MPIX_ERR_PROC_FAILED_PENDING", Revoked "MPIX_ERR_REVOKED",
}

impl Class {
    /// The class that another process has sent `as u8`.
    pub fn from_byte(byte: u8) -> Self {
        Self::ALL.get(usize::from(byte)).copied().unwrap_or(Self::Unknown)
    }
}

/// One word, so that a `Result` travels in registers.
#[derive(Clone, Debug)]
pub struct Error(Box<Detail>);

#[derive(Clone, Debug)]
struct Detail {
    class: Class,
    message: String,
    callback_code: Option<i32>,
    object: Option<Arc<dyn Any + Send + Sync>>,
}

/// Makes an [`Error`] from a class and a format: `error!(Rank, "dest is {dest}")`.
#[macro_export]
macro_rules! error {
    ($class:ident, $($format:tt)+) => {
        $crate::base::error::Error::new($crate::base::error::Class::$class, format_args!($($format)+))
    };
}

impl Error {
    /// Usually called through [`error!`].
    #[cold]
    #[inline(never)]
    pub fn new(class: Class, message: fmt::Arguments) -> Self {
        Self(Box::new(Detail { class, message: message.to_string(), callback_code: None, object: None }))
    }

    /// The failure of a user's callback. The engine does not read `code`; it goes back to the user as it came.
    #[cold]
    pub fn from_callback(code: i32, callback: &str) -> Self {
        let message = format!("the {callback} returned error code {code}");
        Self(Box::new(Detail { class: Class::Other, message, callback_code: Some(code), object: None }))
    }

    /// Attaches a request's owner, whose handler gets this error although calls such as `MPI_Wait` are not given it.
    #[cold]
    pub fn on(mut self, object: impl Any + Send + Sync) -> Self {
        self.0.object = Some(Arc::new(object));
        self
    }

    /// What was given to [`Error::on`], if it is a `T`.
    pub fn object<T: Any>(&self) -> Option<&T> {
        self.0.object.as_ref()?.downcast_ref()
    }

    pub fn class(&self) -> Class {
        self.0.class
    }

    /// Whether it comes of a death or a revocation, which other ranks may not have met in the same call.
    pub fn is_fault(&self) -> bool {
        matches!(self.class(), Class::ProcFailed | Class::ProcFailedPending | Class::Revoked)
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The code that was given to [`Error::from_callback`].
    pub fn callback_code(&self) -> Option<i32> {
        self.0.callback_code
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} ({})", self.message(), self.class().name())
    }
}

impl std::error::Error for Error {}
