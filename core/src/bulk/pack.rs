//! The items of one request, and the matching of a reply's answers to them.

use std::collections::HashMap;

use super::item::{ITEM_WEIGHT, PendingItem};
use super::{Answer, Answers, BulkEndpoint};
use crate::batch::run_parser;
use crate::values::{Error, Request, Response};

pub(super) struct Pack<E: BulkEndpoint> {
    pub(super) items: Vec<PendingItem<E::Item>>,
    /// Each id's place in `items`.
    places: HashMap<E::Id, usize>,
}

impl<E: BulkEndpoint> Pack<E> {
    pub(super) fn new() -> Self {
        Self {
            items: Vec::new(),
            places: HashMap::new(),
        }
    }

    pub(super) fn accepts(&self, endpoint: &E, item: &E::Item, id: Option<&E::Id>) -> bool {
        let can_follow = |first: &PendingItem<E::Item>| endpoint.can_share(&first.item, item);
        !id.is_some_and(|id| self.places.contains_key(id))
            && self.items.first().is_none_or(can_follow)
    }

    pub(super) fn add(&mut self, item: PendingItem<E::Item>, id: Option<E::Id>) {
        self.places.extend(id.map(|id| (id, self.items.len())));
        self.items.push(item);
    }

    pub(super) fn request(&self, endpoint: &E) -> Result<Request, Error> {
        let items: Vec<_> = self.items.iter().map(|pending| &pending.item).collect();
        super::guarded(|| {
            Ok(endpoint
                .pack(&items)
                .with_extra_weight(items.len() * ITEM_WEIGHT))
        })
    }

    /// One answer for each item, in their order.
    pub(super) fn answers(
        &self,
        endpoint: &E,
        reply: &Response,
    ) -> Result<Vec<Answer<E::Value>>, Error> {
        let count = self.items.len();
        match run_parser(|reply| endpoint.unpack(&reply), reply.clone())? {
            Answers::ByPosition(answers) if answers.len() == count => Ok(answers),
            Answers::ByPosition(answers) => {
                let why = format!(
                    "the reply has {} answers for {count} items, so none can be matched by position",
                    answers.len()
                );
                Ok((0..count)
                    .map(|_| Answer::Fail(why.as_str().into()))
                    .collect())
            }
            Answers::ById(answers) => Ok(self.match_by_id(answers)),
        }
    }

    fn match_by_id(&self, answers: Vec<(E::Id, Answer<E::Value>)>) -> Vec<Answer<E::Value>> {
        let fail = |why: &str| Answer::Fail(why.into());
        let mut matched: Vec<_> = self.items.iter().map(|_| None).collect();
        for (id, answer) in answers {
            if let Some(&place) = self.places.get(&id) {
                matched[place] = Some(match matched[place] {
                    None => answer,
                    Some(_) => fail("the reply has more than one answer for this item"),
                });
            }
        }
        matched
            .into_iter()
            .map(|answer| answer.unwrap_or_else(|| fail("the reply leaves this item out")))
            .collect()
    }
}
