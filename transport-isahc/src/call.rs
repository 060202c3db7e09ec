//! Giving a request to isahc, and waiting for the head of its reply.

use std::time::Duration;

use isahc::config::{Configurable, VersionNegotiation};
use isahc::{AsyncBody, HttpClient};
use reqflow_core::http::{Request, Response};
use reqflow_core::{Exchange, RequestBody, TransportError};

use crate::habits::Visit;
use crate::lanes::Lane;
use crate::settings::Settings;
use crate::yielding::after_libcurl;
use crate::{failure, request, upload};

pub(crate) type Sent = Result<Response<AsyncBody>, TransportError>;

/// The way of one exchange through isahc.
pub(crate) struct Call<'a> {
    pub(crate) client: &'a HttpClient,
    pub(crate) settings: &'a Settings,
    pub(crate) visit: &'a Visit<'a>,
    pub(crate) exchange: &'a Exchange,
}

impl Call<'_> {
    pub(crate) async fn send(
        &self,
        request: Request<RequestBody>,
        connect_timeout: Duration,
    ) -> Sent {
        let (visit, exchange) = (self.visit, self.exchange);
        let (sending, progress) = {
            let (head, body) = request.into_parts();
            let proxy = self.settings.proxy_for(&head.uri);
            let mut builder = request::builder(head, body.length(), exchange)
                .connect_timeout(connect_timeout)
                .proxy(proxy)
                .metrics(visit.is_trial);
            if visit.avoids_http2 {
                builder = builder.version_negotiation(VersionNegotiation::http11());
            }
            let (body, progress) = upload::watch(body, exchange);
            let request = builder.body(body).map_err(failure::invalid)?;
            (after_libcurl(self.client.send_async(request)), progress)
        };
        let started = exchange.spawner().now();
        progress.during(sending).await.map_err(|error| {
            let is_overdue = request::patience(exchange)
                .is_some_and(|patience| exchange.spawner().now() - started >= patience);
            let failure = failure::before_reply(&error, is_overdue);
            match visit.usual {
                // Only a new connection rules out that libcurl had sent it on another first.
                Lane::Shared if visit.lane == Lane::Shared => failure.unproven(),
                // The exchange knows whether the body was asked for.
                Lane::Upload => failure.unproven(),
                Lane::Shared | Lane::Fresh => failure,
            }
        })
    }
}
