//! `Bulk` from blocking code.

use std::sync::mpsc;

use reqflow::blocking::{Iterate, Wait};
use reqflow::{Answer, Answers, BoxError, BulkEndpoint, Request, Response};
use reqflow_tests::{Reply, Server};

use crate::client::clients;

/// A server that answers each item with itself.
struct Echo(String);

impl BulkEndpoint for Echo {
    type Item = u32;
    type Id = ();
    type Value = u32;

    fn pack_size(&self) -> usize {
        10
    }

    fn pack(&self, items: &[&u32]) -> Request {
        Request::post(&self.0).json(items)
    }

    fn unpack(&self, reply: &Response) -> Result<Answers<(), u32>, BoxError> {
        let answers = reply.json::<Vec<u32>>()?.into_iter().map(Answer::Done);
        Ok(Answers::ByPosition(answers.collect()))
    }
}

fn echo() -> Server {
    Server::start(|request| Reply::ok(request.body.clone()))
}

#[test]
fn every_mode_works_without_a_runtime() {
    let server = echo();
    for client in clients() {
        let bulk = || client.bulk(Echo(server.url("/")), 0..95);
        let ordered = bulk().stream_ordered().iterate();

        assert!(ordered.map(|outcome| outcome.result.unwrap()).eq(0..95));
        assert_eq!(bulk().stream().iterate().count(), 95);
        let all = client
            .bulk_borrowed(Echo(server.url("/")), 0..95)
            .all()
            .wait();
        assert_eq!(all[94].carrier.as_ref().unwrap().index, 9);
    }
}

#[test]
fn a_partial_pack_does_not_wait_for_an_iterator_that_blocks() {
    let server = echo();
    for client in clients() {
        let (sender, items) = mpsc::channel();
        let mut outcomes = client.bulk(Echo(server.url("/")), items).stream().iterate();

        sender.send(7).unwrap();
        assert_eq!(outcomes.next().unwrap().result.unwrap(), 7);
        drop(sender);
        assert!(outcomes.next().is_none());
    }
}

#[test]
fn items_that_were_read_ahead_get_their_outcomes_after_a_stop() {
    let server = echo();
    for client in clients() {
        let (ended, end) = mpsc::channel();
        let announce_end = std::iter::from_fn(move || ended.send(()).ok().and(None));
        let bulk = client.bulk(Echo(server.url("/")), (0..200).chain(announce_end));
        let mut outcomes = bulk.concurrency(1).stream_ordered().iterate();

        outcomes.next().unwrap().result.unwrap();
        end.recv().unwrap();
        outcomes.stop();

        assert!(outcomes.map(|outcome| outcome.item).eq(1..200));
    }
}
