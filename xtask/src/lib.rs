//! The project's chores.
