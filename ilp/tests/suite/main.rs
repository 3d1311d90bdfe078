//! Tests of the bound and the optimal allocator, in one program so that HiGHS is linked once.

mod exhaustive;
mod properties;
mod search;
mod stated;
mod tiny;
