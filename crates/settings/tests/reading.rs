//! Settings as users type them, and the page that lists them.

use std::collections::HashSet;
use std::time::Duration;

use skein_settings::{Binding, REPORTED_VARIABLE, Reading};

fn messages(reading: &Reading) -> Vec<String> {
    reading.problems.iter().map(ToString::to_string).collect()
}

#[test]
fn case_spaces_and_carriage_returns_do_not_matter() {
    let reading = Reading::of([("skein_bind", " Core\r"), ("SKEIN_GRACE", "\t250 MS "), ("SKEIN_TIMEOUT", "\r")]);
    assert_eq!(reading.problems, []);
    assert_eq!(reading.settings.launcher.bind, Binding::Core);
    assert_eq!(reading.settings.launcher.grace, Duration::from_millis(250));
    assert_eq!(reading.settings.launcher.timeout, None);
}

#[test]
fn a_bad_value_is_fatal() {
    let reading = Reading::of([("SKEIN_GRACE", "soon")]);
    assert_eq!(messages(&reading), ["SKEIN_GRACE is \"soon\", but must be a time in ns, us, ms, s, min or h"]);
    assert!(reading.problems[0].is_fatal());
}

#[test]
fn a_misspelt_name_gets_the_nearest_once() {
    let reading = Reading::of([("SKEIN_GRCAE", "1")]);
    assert_eq!(messages(&reading), ["SKEIN_GRCAE is not a setting and has no effect; did you mean SKEIN_GRACE?"]);
    assert!(!reading.problems[0].is_fatal());
    assert_eq!(Reading::of([("SKEIN_GRCAE", "1"), (REPORTED_VARIABLE, "SKEIN_X,SKEIN_GRCAE")]).problems, []);
}

#[test]
fn other_variables_are_left_alone() {
    assert_eq!(Reading::of([("SKEIN__PMI", "1"), ("SKEIN_PREFIX", "/opt"), ("SKEINS", "2"), ("É", "3")]).problems, []);
}

#[test]
fn the_shared_values_follow_exactly_the_shared_settings() {
    let shared = |reading: &Reading| reading.shared().map(|entry| entry.value.clone()).collect::<Vec<_>>();
    let defaults = Reading::of::<&str>([]);
    for entry in &defaults.entries {
        for text in ["on", "off", "2", "4096"] {
            let changed = Reading::of([(entry.name.as_str(), text)]);
            let differs = changed.entries.iter().any(|other| other.name == entry.name && other.value != entry.value);
            assert_eq!(shared(&changed) != shared(&defaults), differs && entry.is_shared, "{}", entry.name);
        }
    }
}

#[test]
fn no_two_settings_have_one_name() {
    let mut names = HashSet::new();
    for entry in Reading::of::<&str>([]).entries {
        assert!(names.insert(entry.name.clone()), "{} is declared twice", entry.name);
    }
}

#[test]
fn the_manual_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/using/settings.md");
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(path, skein_settings::manual()).unwrap();
    }
    let is_current = std::fs::read_to_string(path).unwrap() == skein_settings::manual();
    assert!(is_current, "docs/using/settings.md is out of date; run: UPDATE=1 cargo test -p skein-settings");
}
