//! A stream-ordered GPU memory pool that holds little more than what is live.
