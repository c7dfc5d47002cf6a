//! Finds the cause of a hang in a snapshot of a program's threads.
