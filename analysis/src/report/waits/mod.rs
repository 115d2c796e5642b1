//! What the report makes of the wait states: who is to blame, the critical path, and what ran.

pub mod activity;
pub mod blame;
pub mod critical;
