//! The limiter that goes around any function.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use reqflow::{Backend, Proxy, TransportConfig, blocking};

use crate::convert::invalid;
use crate::fork::ProcessBound;
use crate::limits::from_keywords;
use crate::poll::{Call, Polled};

/// A throttle, and the client whose thread keeps its time. The timers of a throttle that has no
/// client share one thread in each process, which a child of `fork` could not start again.
#[pyclass(frozen, module = "reqflow._native")]
pub(crate) struct Throttle(ProcessBound<(reqflow::Throttle, blocking::Client)>);

#[pymethods]
impl Throttle {
    #[new]
    fn new(limits: &Bound<'_, PyDict>) -> PyResult<Self> {
        let limits = from_keywords(Some(limits))?;
        let mut wire = TransportConfig::default();
        wire.proxy = Proxy::None;
        let clock = blocking::Client::with(Backend::new().config(wire), |builder| builder);
        let clock = clock.map_err(invalid)?;
        let throttle = clock.throttle(limits).map_err(invalid)?;
        Ok(Self(ProcessBound::new((throttle, clock))))
    }

    /// The call gives a `Permit`.
    fn acquire(&self, cost: u32) -> PyResult<Call> {
        let (throttle, clock) = self.0.get()?.clone();
        Ok(Call::new(async move {
            let _clock = clock;
            Ok(Permit(Polled::new(throttle.acquire(cost).await?)))
        }))
    }

    fn set_limits(&self, limits: &Bound<'_, PyDict>) -> PyResult<()> {
        let (throttle, _) = self.0.get()?;
        throttle
            .set_limits(from_keywords(Some(limits))?)
            .map_err(invalid)
    }
}

/// One of a throttle's slots.
#[pyclass(frozen, module = "reqflow._native")]
pub(crate) struct Permit(Polled<reqflow::Permit>);

#[pymethods]
impl Permit {
    fn close(&self) -> PyResult<()> {
        self.0.close()
    }
}
