//! Keeps sockets within what libcurl can wait on.
//!
//! The bundled libcurl waits with `select` unless it is compiled with `CFLAGS=-DHAVE_POLL`. One
//! descriptor from 1,024 up then fails the wait, and with it every transfer.

use std::os::fd::{AsRawFd, IntoRawFd, RawFd};
use std::sync::LazyLock;
use std::time::Duration;

use curl::multi::{Multi, WaitFd};

const FD_SETSIZE: RawFd = 1024;

static USES_SELECT: LazyLock<bool> = LazyLock::new(|| {
    let mut first_beyond = WaitFd::new();
    first_beyond.set_fd(FD_SETSIZE);
    first_beyond.poll_on_read(true);
    let waited = Multi::new().poll(&mut [first_beyond], Duration::ZERO);
    waited.is_err()
});

/// How many of the `wanted` sockets to allow, leaving low descriptors for the rest of the program.
pub(crate) fn allowance(wanted: usize) -> usize {
    if *USES_SELECT {
        wanted.min(FD_SETSIZE as usize * 3 / 4)
    } else {
        wanted
    }
}

/// Opens a socket that libcurl can wait on, or says why it cannot.
pub(crate) fn open(family: i32, kind: i32, protocol: i32) -> std::io::Result<RawFd> {
    let socket = socket2::Socket::new(family.into(), kind.into(), Some(protocol.into()))?;
    if *USES_SELECT && socket.as_raw_fd() >= FD_SETSIZE {
        return Err(std::io::Error::other(
            "this libcurl can use only the first 1,024 file descriptors, and all are taken; \
             build it with CFLAGS=-DHAVE_POLL",
        ));
    }
    Ok(socket.into_raw_fd())
}
