//! The real binary, driven against servers on loopback.

#![cfg(unix)]

mod bulk;
mod connection;
mod failure;
mod harness;
mod input;
mod limits;
mod options;
mod output;
mod overwriting;
mod pace;
mod restart;
mod secrets;
mod tables;
mod templates;
