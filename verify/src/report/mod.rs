//! Verdicts and traces as text, JSON, HTML and Java.
