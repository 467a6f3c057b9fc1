//! The macros that declare settings.

/// Declares a subject's settings, each as `/// Help.` and `name: Kind = "default";`.
///
/// The variable is `SKEIN_` and the name in capitals. `, shared` after the default marks a setting that must be equal
/// on all ranks of a job. The kinds are in [`crate::kind`].
macro_rules! settings {
    (
        $(#[doc = $about:literal])+
        $subject:ident { $($(#[doc = $help:literal])+ $name:ident: $kind:ty = $default:literal $(, $mark:ident)?;)* }
    ) => {
        $(#[doc = $about])+
        #[derive(Clone, Debug)]
        pub struct $subject {
            $($(#[doc = $help])+ pub $name: <$kind as $crate::kind::Kind>::Value,)*
        }

        impl $subject {
            pub(crate) fn read(reader: &mut $crate::read::Reader) -> Self {
                reader.begin(concat!($($about),+));
                Self {
                    $($name: reader.read::<$kind>(
                        stringify!($name),
                        $default,
                        concat!($($help),+),
                        $crate::declare::settings!(@shared $($mark)?),
                    ),)*
                }
            }
        }
    };
    (@shared shared) => { true };
    (@shared) => { false };
}

/// Declares an enum that can be a setting's kind, each variant as `Variant = "word",`.
macro_rules! choice {
    ($(#[doc = $about:literal])+ $name:ident { $($(#[doc = $help:literal])* $variant:ident = $word:literal,)+ }) => {
        $(#[doc = $about])+
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $($(#[doc = $help])* $variant,)+
        }

        impl $name {
            /// Every choice, in the order of declaration.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The word that selects this choice.
            pub fn word(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }
        }

        impl $crate::kind::Kind for $name {
            type Value = Self;

            fn parse(text: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|choice| $crate::kind::same_word(choice.word(), text))
            }

            fn accepts() -> String {
                format!("one of {}", [$($word),+].join(", "))
            }

            fn show(value: &Self) -> $crate::kind::Shown {
                $crate::kind::Shown::Text(value.word().into())
            }
        }
    };
}

/// Declares [`crate::Settings`], with a module and a field for each subject.
macro_rules! subjects {
    ($($module:ident: $subject:ident,)+) => {
        $(pub use $module::*;)+

        /// Every setting, by subject.
        #[derive(Clone, Debug)]
        pub struct Settings {
            $(pub $module: $subject,)+
        }

        impl Settings {
            pub(crate) fn read(reader: &mut $crate::read::Reader) -> Self {
                Self { $($module: $subject::read(reader),)+ }
            }
        }
    };
}

pub(crate) use {choice, settings, subjects};
