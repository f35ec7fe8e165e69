//! Reading requests' bodies, within a limit for each and one for all together.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use axum::body::HttpBody;
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use veilsum_common::text::thousands;
use veilsum_common::{Error, Reason};

const TIMEOUT: Duration = Duration::from_secs(60);
const BYTES_PER_TIMEOUT: usize = 32 << 20;
const DISCARD_TIME: Duration = Duration::from_secs(2);

/// A request's body, which counts towards the limit on all bodies until it is dropped.
#[derive(Default)]
pub struct Body {
    bytes: Vec<u8>,
    room: Option<OwnedSemaphorePermit>,
}

veilsum_core::opaque_debug!(Body);

impl Deref for Body {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Room is taken as bytes arrive, so a claimed length costs nothing.
pub(super) async fn read(mut incoming: axum::body::Body, limit: usize, room: &Arc<Semaphore>) -> Result<Body, Error> {
    let too_large =
        || Error::refused(Reason::TooLarge, format_args!("the body is larger than {} bytes", thousands(limit as u64)));
    let collect = async {
        if incoming.size_hint().lower() > limit as u64 {
            return Err(too_large());
        }
        let mut body = Body::default();
        while let Some(frame) = incoming.frame().await {
            let Ok(data) = frame.map_err(|_| Reason::Truncated)?.into_data() else { continue };
            let len = body.len() + data.len();
            if len > limit {
                return Err(too_large());
            }
            let more = Arc::clone(room).try_acquire_many_owned((len.div_ceil(1024) - body.len().div_ceil(1024)) as u32);
            let mut more = more.map_err(|_| Error::refused(Reason::Busy, "too many requests are under way"))?;
            if let Some(held) = body.room.take() {
                more.merge(held);
            }
            body.room = Some(more);
            body.bytes.extend_from_slice(&data);
        }
        Ok(body)
    };
    let timeout = TIMEOUT * limit.div_ceil(BYTES_PER_TIMEOUT) as u32;
    let collected = tokio::time::timeout(timeout, collect).await.unwrap_or_else(|_| Err(Reason::Timeout.into()));
    collected.inspect_err(|_| discard(incoming))
}

/// Closing on a sender that is still writing would reset the connection before it reads the refusal.
pub(super) fn discard(mut incoming: axum::body::Body) {
    tokio::spawn(tokio::time::timeout(DISCARD_TIME, async move {
        // The refusal goes first, or a sender that waits for "100 Continue" would be told to go on.
        tokio::time::sleep(Duration::from_millis(10)).await;
        while let Some(Ok(_)) = incoming.frame().await {}
    }));
}
