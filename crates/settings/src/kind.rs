//! The kinds of value that a setting can have, and how each is written. `choice!` declares further kinds.

use std::fmt;
use std::marker::PhantomData;
use std::path::PathBuf;
use std::time::Duration;

/// A kind of setting.
pub trait Kind {
    /// The type of the setting's field.
    type Value;

    /// Reads text that has no space at either end.
    fn parse(text: &str) -> Option<Self::Value>;

    /// Says what `parse` accepts, to follow "must be".
    fn accepts() -> String;

    /// The value for listings.
    fn show(value: &Self::Value) -> Shown;
}

/// A setting's value without its static type. It prints as text that its kind accepts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shown {
    Switch(bool),
    Integer(usize),
    Bytes(usize),
    Time(Duration),
    /// A choice, a path or other text; empty if there is none.
    Text(String),
}

impl fmt::Display for Shown {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Switch(on) => out.write_str(if *on { "on" } else { "off" }),
            Self::Integer(number) => write!(out, "{number}"),
            Self::Bytes(bytes) => {
                let power =
                    if *bytes == 0 { 0 } else { (bytes.trailing_zeros() as usize / 10).min(BYTE_UNITS.len() - 1) };
                write!(out, "{} {}", bytes >> (10 * power), BYTE_UNITS[power])
            }
            Self::Time(time) => write!(out, "{time:?}"),
            Self::Text(text) => out.write_str(text),
        }
    }
}

/// Whether two words differ only in letter case and in `-` for `_`.
pub(crate) fn same_word(left: &str, right: &str) -> bool {
    let plain = |byte: u8| if byte == b'-' { b'_' } else { byte.to_ascii_lowercase() };
    left.bytes().map(plain).eq(right.bytes().map(plain))
}

/// Splits `1.5 MiB` into its number and its unit in small letters.
fn quantity(text: &str) -> Option<(f64, String)> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    Some((number.trim().parse().ok().filter(|number| *number >= 0.0)?, unit.to_lowercase()))
}

fn range(min: Shown, max: Option<Shown>) -> String {
    match (min, max) {
        (Shown::Integer(0) | Shown::Bytes(0), None) => String::new(),
        (min, None) => format!(" of at least {min}"),
        (min, Some(max)) => format!(" from {min} to {max}"),
    }
}

impl Kind for bool {
    type Value = bool;

    fn parse(text: &str) -> Option<bool> {
        match text.to_ascii_lowercase().as_str() {
            "on" | "1" | "yes" | "true" | "enable" | "enabled" => Some(true),
            "off" | "0" | "no" | "false" | "disable" | "disabled" => Some(false),
            _ => None,
        }
    }

    fn accepts() -> String {
        "on or off".into()
    }

    fn show(value: &bool) -> Shown {
        Shown::Switch(*value)
    }
}

/// A whole number in `MIN..=MAX`, read as a `usize`.
pub struct Integer<const MIN: usize = 0, const MAX: usize = { usize::MAX }>;

impl<const MIN: usize, const MAX: usize> Kind for Integer<MIN, MAX> {
    type Value = usize;

    fn parse(text: &str) -> Option<usize> {
        text.parse().ok().filter(|number| (MIN..=MAX).contains(number))
    }

    fn accepts() -> String {
        format!("a whole number{}", range(Shown::Integer(MIN), (MAX < usize::MAX).then_some(Shown::Integer(MAX))))
    }

    fn show(value: &usize) -> Shown {
        Shown::Integer(*value)
    }
}

const BYTE_UNITS: [&str; 5] = ["B", "KiB", "MiB", "GiB", "TiB"];

/// A size in `MIN..=MAX` bytes, read as a `usize`. `8k`, `8 KB` and `8 KiB` are all 8192.
pub struct Bytes<const MIN: usize = 0, const MAX: usize = { usize::MAX }>;

impl<const MIN: usize, const MAX: usize> Kind for Bytes<MIN, MAX> {
    type Value = usize;

    fn parse(text: &str) -> Option<usize> {
        let (number, unit) = quantity(text)?;
        let power = match unit.as_str() {
            "" | "b" | "byte" | "bytes" => 0,
            "k" | "kb" | "kib" => 1,
            "m" | "mb" | "mib" => 2,
            "g" | "gb" | "gib" => 3,
            "t" | "tb" | "tib" => 4,
            _ => return None,
        };
        let bytes = number * 1024f64.powi(power);
        let whole = bytes <= usize::MAX as f64 && (power > 0 || bytes.fract() == 0.0);
        Some(bytes as usize).filter(|bytes| whole && (MIN..=MAX).contains(bytes))
    }

    fn accepts() -> String {
        format!("a size in bytes{}", range(Shown::Bytes(MIN), (MAX < usize::MAX).then_some(Shown::Bytes(MAX))))
    }

    fn show(value: &usize) -> Shown {
        Shown::Bytes(*value)
    }
}

/// A number without a unit is in seconds.
impl Kind for Duration {
    type Value = Duration;

    fn parse(text: &str) -> Option<Duration> {
        let (number, unit) = quantity(text)?;
        let seconds = match unit.as_str() {
            "ns" => 1e-9,
            "us" | "µs" => 1e-6,
            "ms" => 1e-3,
            "" | "s" | "sec" | "second" | "seconds" => 1.0,
            "m" | "min" | "minute" | "minutes" => 60.0,
            "h" | "hour" | "hours" => 3600.0,
            _ => return None,
        };
        // The bound, 136 years, keeps the sum of an instant and the duration from overflowing.
        Duration::try_from_secs_f64(number * seconds).ok().filter(|time| time.as_secs() <= u32::MAX.into())
    }

    fn accepts() -> String {
        "a time in ns, us, ms, s, min or h".into()
    }

    fn show(value: &Duration) -> Shown {
        Shown::Time(*value)
    }
}

impl Kind for PathBuf {
    type Value = PathBuf;

    fn parse(text: &str) -> Option<PathBuf> {
        Some(text.into())
    }

    fn accepts() -> String {
        "a path".into()
    }

    fn show(value: &PathBuf) -> Shown {
        Shown::Text(value.display().to_string())
    }
}

impl Kind for String {
    type Value = String;

    fn parse(text: &str) -> Option<String> {
        Some(text.into())
    }

    fn accepts() -> String {
        "text".into()
    }

    fn show(value: &String) -> Shown {
        Shown::Text(value.clone())
    }
}

/// A value of kind `K` or none, read as an `Option`. Declare it with the default `""`.
pub struct Optional<K>(PhantomData<K>);

impl<K: Kind> Kind for Optional<K> {
    type Value = Option<K::Value>;

    fn parse(text: &str) -> Option<Self::Value> {
        if text.is_empty() { Some(None) } else { K::parse(text).map(Some) }
    }

    fn accepts() -> String {
        K::accepts()
    }

    fn show(value: &Self::Value) -> Shown {
        value.as_ref().map_or(Shown::Text(String::new()), K::show)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_binary_units_in_any_case() {
        for text in ["8192", "8k", "8 KB", "8\tKiB", "0.0078125M", "8192 bytes"] {
            assert_eq!(<Bytes>::parse(text), Some(8192), "{text}");
        }
        for text in ["-1", "k", "8 kilo", "1.5", "1e400", "99999999999 TiB", "8 8"] {
            assert_eq!(<Bytes>::parse(text), None, "{text}");
        }
    }

    #[test]
    fn ranges_are_checked_and_stated() {
        assert_eq!(Bytes::<64, 4096>::parse("5k"), None);
        assert_eq!(Bytes::<64, 4096>::accepts(), "a size in bytes from 64 B to 4 KiB");
        assert_eq!(Integer::<1>::parse("0"), None);
        assert_eq!(Integer::<1>::accepts(), "a whole number of at least 1");
    }

    #[test]
    fn shown_values_read_back() {
        for bytes in [0, 1, 1023, 1024, 3 << 20, 1 << 50] {
            assert_eq!(<Bytes>::parse(&Shown::Bytes(bytes).to_string()), Some(bytes));
        }
        for time in [Duration::ZERO, Duration::from_micros(50), Duration::from_millis(1500), Duration::from_secs(90)] {
            assert_eq!(Duration::parse(&Shown::Time(time).to_string()), Some(time));
        }
    }
}
