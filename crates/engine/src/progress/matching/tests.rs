//! Matching against a naive model.
