//! The checking mode: it catches each kind of fault, and leaves correct programs alone.

mod correct;
mod driver;
mod faults;
mod graphs;
mod rig;
