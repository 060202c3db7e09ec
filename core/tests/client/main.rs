//! The client's promises, checked through its public interface on the virtual clock.

mod bodies;
mod cancelling;
mod fairness;
mod invariants;
mod limits;
mod memory;
mod modes;
mod observing;
mod outages;
mod pushback;
mod redirects;
mod requests;
mod retries;
mod scenario;
mod settling;
mod support;
mod threads;
