//! Blocking code on either side of the client: as its caller, and as its transport.

mod bulk;
mod client;
mod transport;
