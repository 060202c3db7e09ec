//! The transport alone, with no client to retry for it, against servers on loopback.

mod http2;
mod messages;
mod names;
mod pool;
mod rig;
mod settings;
