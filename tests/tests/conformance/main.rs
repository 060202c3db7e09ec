//! One suite, run on every pair of transport and runtime, against real sockets.

/// Makes each listed `async fn(Case)` a module with one test for each pair.
macro_rules! on_every_pair {
    ($($test:ident),* $(,)?) => {$(
        on_pairs!($test: hyper_tokio hyper_tokio_threads hyper_smol isahc_tokio isahc_smol);
    )*};
}

/// Like `on_every_pair!`, for what libcurl cannot do. A comment beside each use says why.
macro_rules! on_hyper {
    ($($test:ident),* $(,)?) => {$(
        on_pairs!($test: hyper_tokio hyper_tokio_threads hyper_smol);
    )*};
}

/// Makes an `async fn(Case)` a module with one test for each pair named.
macro_rules! on_pairs {
    ($test:ident: $($pair:ident)*) => {
        mod $test {$(
            #[test]
            fn $pair() {
                let name = concat!(module_path!(), "::", stringify!($pair));
                crate::harness::Case::run(name, reqflow_tests::Pair::$pair(), super::$test);
            }
        )*}
    };
}

mod bodies;
mod cancellation;
mod connections;
mod downloads;
mod encodings;
mod harness;
mod http2;
mod keep_alive;
mod limits;
mod names;
mod proxies;
mod rates;
mod redirects;
mod replies;
mod requests;
#[cfg(target_os = "linux")]
mod runtimes;
mod sinks;
mod streaming;
mod tls;
mod uploads;
