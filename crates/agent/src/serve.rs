//! Answers one request.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use logcollection_runtime::lock;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use crate::folder::ContainerPath;
use crate::holds::Holds;
use crate::reader::{FileReader, Step};
use crate::wire::{Connection, Operation, Read, Reply, Request};

/// A follow with nothing to send says so this often, which shows that it is alive.
pub const HEARTBEAT: Duration = Duration::from_secs(5);
const REQUEST_DEADLINE: Duration = Duration::from_secs(10);
const SETTLE: Duration = Duration::from_millis(200);

pub async fn answer(holds: Arc<Holds>, stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
    let mut connection = Connection::new(stream);
    let Request { holder, pod, ask } = timeout(REQUEST_DEADLINE, connection.request()).await??;
    let Read { container, restart, start, follow } = match ask {
        Operation::Read(read) => read,
        Operation::Hold(needs) => {
            let result = spawn_blocking(move || holds.hold(&holder, &pod, &needs)).await?;
            return connection.answer(&result.map_or_else(Reply::Refused, |last_runs| Reply::Held { last_runs })).await;
        }
    };
    let begin = move || {
        let files = holds.container(&holder, ContainerPath::new(&pod, &container)?, None)?;
        let changed = lock(&files).changed.subscribe();
        let begun = FileReader::begin(files.clone(), restart, start);
        let unwritten_since = lock(&files).unwritten_since;
        Ok((changed, unwritten_since, begun))
    };
    let (mut changed, mut reader) = match spawn_blocking(begin).await? {
        Ok((changed, _, (reply @ Reply::Found { .. }, reader))) => {
            connection.answer(&reply).await.map(|()| (changed, reader))?
        }
        Ok((_, unwritten_since, (reply, _))) => {
            connection.answer(&reply).await?;
            let Some(since) = unwritten_since else { return Ok(()) };
            return connection.answer(&Reply::NeverWritten { held_for: since.elapsed() }).await;
        }
        Err(refusal) => return connection.answer(&Reply::Refused(refusal)).await,
    };
    loop {
        changed.mark_unchanged();
        let step = match reader.try_step() {
            Some(step) => step,
            None => {
                connection.flush().await?;
                let step;
                (step, reader) = spawn_blocking(move || (reader.step(), reader)).await?;
                step
            }
        };
        match step {
            Ok(Step::Send(reply @ Reply::CaughtUp { closed })) => {
                connection.answer(&reply).await?;
                if closed || !follow {
                    return Ok(());
                }
                timeout(HEARTBEAT, changed.changed()).await.ok();
            }
            // A few new lines then share a packet with the reply that says that they are all.
            Ok(Step::Send(reply)) => connection.feed(&reply).await?,
            Ok(Step::Settling) => {
                connection.flush().await?;
                sleep(SETTLE).await;
            }
            Err(error) => return connection.flush().await.and(Err(error)),
        }
    }
}
