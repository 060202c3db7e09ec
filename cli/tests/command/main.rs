//! The real binary, driven against servers on loopback.

#![cfg(unix)]

mod bulk;
mod connection;
mod failure;
mod files;
mod formats;
mod harness;
mod input;
mod intent;
mod limits;
mod many_hosts;
mod options;
mod output;
mod overwriting;
mod pace;
mod pages;
mod paid;
mod recipes;
mod report;
mod restart;
mod secrets;
mod slow_hosts;
mod slurm;
mod tables;
mod templates;
