//! Reading a reply: which row each of its elements is for, and what it says.

use std::fmt;

use reqflow_core::{Answer, Answers, BoxError, Response};
use serde_json::value::RawValue;

use super::{Id, Packing};
use crate::item::ItemError;
use crate::json::{comparable, on_one_line};

/// An element that says that its row failed. It is the source of that row's error.
#[derive(Debug)]
pub(super) struct ElementError {
    message: String,
    pub element: Box<RawValue>,
}

impl Packing {
    pub(super) fn answers(&self, reply: &Response) -> Result<Answers<Id, Box<RawValue>>, BoxError> {
        let json = on_one_line(&reply.text()?);
        let elements: Vec<Box<RawValue>> = json
            .and_then(|json| serde_json::from_str(json.get()).ok())
            .ok_or("the reply is not a JSON array")?;
        let elements = elements.into_iter();
        Ok(if self.settings.by_position {
            Answers::ByPosition(elements.map(|element| self.answer(element)).collect())
        } else {
            let with_id =
                |element: Box<RawValue>| Some((self.id_in(&element)?, self.answer(element)));
            Answers::ById(elements.filter_map(with_id).collect())
        })
    }

    fn id_in(&self, element: &RawValue) -> Option<Id> {
        let matches = self.settings.matches.iter();
        matches
            .map(|pair| comparable(pair.pointer.follow(element)?))
            .collect()
    }

    fn answer(&self, element: Box<RawValue>) -> Answer<Box<RawValue>> {
        let pointer = self.settings.item_error.as_ref();
        let error = pointer.and_then(|pointer| pointer.follow(&element));
        let rules = &self.settings.item_retry;
        let Some(error) = error.and_then(|error| ItemError::read(error, rules)) else {
            return Answer::Done(element);
        };
        let message = error.message;
        let failure = Box::new(ElementError { message, element });
        match error.wait {
            Some(wait) => Answer::RetryAfter(wait, failure),
            None if error.is_transient => Answer::Retry(failure),
            None => Answer::Fail(failure),
        }
    }
}

impl fmt::Display for ElementError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for ElementError {}
