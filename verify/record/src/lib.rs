//! Turns the events of a recorded run into a poolproof scenario.
