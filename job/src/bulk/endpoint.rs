//! Rows' requests into one request, and an item's outcome back into a row's record.

use std::error::Error as _;
use std::sync::Arc;

use reqflow_core::{
    Answers, BoxError, BulkEndpoint, Error, ErrorKind, ItemOutcome, Request, Response,
};
use serde_json::value::RawValue;

use super::elements::ElementError;
use super::{Id, Packing};
use crate::output::{Part, Record};
use crate::row::Row;

/// Its items are the rows' own requests.
pub(crate) struct Endpoint(pub(super) Arc<Packing>);

/// The [`data`](Request::data) of a request that carries several rows: their own requests.
pub(crate) struct Packed(pub Vec<Request>);

impl BulkEndpoint for Endpoint {
    type Item = Request;
    type Id = Id;
    type Value = Box<RawValue>;

    fn pack_size(&self) -> usize {
        self.0.size
    }

    /// The planner has made the request of a row that is unfit invalid.
    fn check(&self, row: &Request) -> Result<(), Error> {
        row.check()
    }

    fn id(&self, row: &Request) -> Option<Id> {
        self.0.id_of(row).ok().filter(|id| !id.is_empty())
    }

    fn can_share(&self, first: &Request, row: &Request) -> bool {
        // A server that has seen a key gives the same reply again, so its row must go alone again.
        let has_used_key = |row| Row::of(row).has_used_key();
        !has_used_key(first)
            && !has_used_key(row)
            && first.url() == row.url()
            && first.method() == row.method()
            && first.header_map() == row.header_map()
            && first.key_str() == row.key_str()
            && first.tag_str() == row.tag_str()
            && first.own_timeout() == row.own_timeout()
            && first.is_idempotent() == row.is_idempotent()
    }

    fn pack(&self, rows: &[&Request]) -> Request {
        let items: Vec<&[u8]> = rows.iter().map(|row| &row.body_bytes()[..]).collect();
        let body = [b"[", &items.join(&b',')[..], b"]"].concat();
        let cost = rows.iter().map(|row| row.estimated_cost());
        let packed = Packed(rows.iter().map(|&row| row.clone()).collect());
        let request = rows[0].clone().body(body).data(packed);
        request.cost(cost.fold(0, u32::saturating_add))
    }

    fn unpack(&self, reply: &Response) -> Result<Answers<Id, Box<RawValue>>, BoxError> {
        self.0.answers(reply)
    }
}

/// A row's record.
pub(crate) fn record(outcome: &ItemOutcome<Request, Box<RawValue>>) -> Record<'_> {
    let part = match &outcome.result {
        Ok(element) => Part::Element(element),
        Err(error) if error.kind() == ErrorKind::Item => {
            let failure = error
                .source()
                .and_then(|cause| cause.downcast_ref::<ElementError>());
            failure.map_or(Part::Nothing, |failure| Part::Element(&failure.element))
        }
        Err(_) => Part::Whole,
    };
    Record {
        request: &outcome.item,
        row: Row::of(&outcome.item),
        attempts: outcome.attempts,
        time: outcome.in_flight,
        response: outcome.carrier.as_ref().and_then(|sent| sent.response()),
        error: outcome.result.as_ref().err(),
        cost: None,
        has_run: false,
        part,
    }
}
