//! The part of reqflow that knows no runtime and no HTTP client.
#![allow(dead_code, unused_imports)]

mod seams;
mod values;

pub use async_trait::async_trait;
pub use bytes::Bytes;
pub use futures_util::future::BoxFuture;
pub use http::{self, Method, StatusCode};
pub use seams::*;
pub use values::*;
