//! What the options stand for: a job, a client and a runtime.

mod client;
mod job;
mod pace;
mod paths;

pub(crate) use client::{client_builder, runtime, transport_config};
pub(crate) use job::job_settings;
pub(crate) use pace::{ProcessLimits, cap_from_second_host};
pub(crate) use paths::check_paths;
