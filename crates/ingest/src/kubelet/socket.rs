//! A socket that is read in batches. The API server sends each line in a packet of its own, and waking for a packet
//! costs many times what storing its line does. So between reads, the kernel gathers them and nobody listens.

use std::io::{self, Read};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures::task::AtomicWaker;
use hyper_util::client::legacy::connect::{Connected, Connection};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep, sleep_until};

/// A line has to be readable within a second.
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
/// Half of the smallest usual receive window, so that the sender is not held up.
const BATCH_BYTES: f32 = 32_768.0;
const LEAST_READ_BYTES: usize = 4096;
/// Short responses are never delayed: their pod may be about to go.
const PROMPT: Duration = Duration::from_millis(100);
/// Long pauses end on a common tick, so that one waking serves many sockets.
const TICK: Duration = Duration::from_millis(100);
static FIRST_TICK: LazyLock<Instant> = LazyLock::new(Instant::now);

/// How long not to listen, after `bytes` came within the time `gathering`.
fn pause_after(bytes: usize, gathering: Duration, last_pause: Duration) -> Option<Duration> {
    let to_fill = Duration::try_from_secs_f32(gathering.as_secs_f32() * BATCH_BYTES / bytes as f32).ok()?;
    // From far away, the first packet of each flight of a flood looks like a trickle. So pauses grow by steps.
    let pause = to_fill.min(LONGEST_PAUSE).min(SHORTEST_PAUSE.max(2 * last_pause));
    // After a silence there may be a lone line or a flood, and neither gains from a pause.
    (pause >= SHORTEST_PAUSE && gathering < 2 * LONGEST_PAUSE).then_some(pause)
}

/// Ends the pauses of the response that it came with.
#[derive(Clone, Default)]
pub struct Wakeup(Arc<(AtomicBool, AtomicWaker)>);

impl Wakeup {
    pub fn trigger(&self) {
        self.0.0.store(true, Ordering::SeqCst);
        self.0.1.wake();
    }

    fn is_triggered(&self, context: &Context) -> bool {
        self.0.1.register(context.waker());
        self.0.0.load(Ordering::SeqCst)
    }

    fn reset(&self) {
        self.0.0.store(false, Ordering::SeqCst);
    }
}

fn end_of_pause(now: Instant, pause: Duration) -> Instant {
    let tick = if pause == LONGEST_PAUSE { LONGEST_PAUSE } else { TICK };
    let past_tick = (now + pause).duration_since(*FIRST_TICK).as_nanos() % tick.as_nanos();
    now + if pause >= 2 * TICK { pause - Duration::from_nanos(past_tick as u64) } else { pause }
}

enum State {
    /// Each packet wakes a thread.
    Listening(TcpStream),
    Paused(std::net::TcpStream, Pin<Box<Sleep>>),
    /// It could not be switched from one to the other.
    Lost,
}

pub struct Socket {
    state: State,
    /// When the response to the last write began.
    answered: Option<Instant>,
    /// When the last batch ended, and how much has been read since.
    batch: (Instant, usize),
    last_pause: Duration,
    wakeup: Wakeup,
}

impl Socket {
    pub fn new(stream: TcpStream) -> Self {
        let (answered, last_pause, wakeup) = Default::default();
        Self { state: State::Listening(stream), answered, batch: (Instant::now(), 0), last_pause, wakeup }
    }

    fn listen(&mut self) -> io::Result<Pin<&mut TcpStream>> {
        self.state = match std::mem::replace(&mut self.state, State::Lost) {
            State::Paused(stream, _) => State::Listening(TcpStream::from_std(stream)?),
            state => state,
        };
        match &mut self.state {
            State::Listening(stream) => Ok(Pin::new(stream)),
            _ => Err(io::ErrorKind::NotConnected.into()),
        }
    }

    fn pause(&mut self, until: Instant) -> io::Result<()> {
        let stream = match std::mem::replace(&mut self.state, State::Lost) {
            State::Listening(stream) => stream.into_std()?,
            State::Paused(stream, _) => stream,
            State::Lost => return Err(io::ErrorKind::NotConnected.into()),
        };
        self.state = State::Paused(stream, Box::pin(sleep_until(until)));
        Ok(())
    }

    /// The socket is empty. Returns when to look again, if it is not worth listening until then.
    fn end_batch(&mut self) -> Option<Instant> {
        let (answered, now) = (self.answered.filter(|_| self.batch.1 > 0)?, Instant::now());
        let (since, bytes) = std::mem::replace(&mut self.batch, (now, 0));
        let pause = pause_after(bytes, now - since, self.last_pause).filter(|_| now - answered >= PROMPT);
        self.last_pause = pause.unwrap_or_default();
        pause.map(|pause| end_of_pause(now, pause))
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let may_pause = !self.wakeup.is_triggered(context);
        loop {
            // The room has to be cleared first, so it grows with the batch.
            let room = buffer.remaining().min(LEAST_READ_BYTES.max(4 * self.batch.1));
            let read = match &mut self.state {
                State::Paused(stream, pause) if may_pause => {
                    ready!(pause.as_mut().poll(context));
                    stream.read(buffer.initialize_unfilled_to(room)).inspect(|length| buffer.advance(*length))
                }
                _ => self.listen()?.try_read_buf(buffer),
            };
            match read {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => match self.end_batch().filter(|_| may_pause)
                {
                    Some(until) => self.pause(until)?,
                    None => ready!(self.listen()?.poll_read_ready(context))?,
                },
                read => {
                    self.batch.1 += read?;
                    self.answered.get_or_insert_with(Instant::now);
                    return Poll::Ready(Ok(()));
                }
            }
        }
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        if matches!(self.state, State::Paused(..)) {
            // This task may be waiting for the pause's timer, which is about to be dropped.
            context.waker().wake_by_ref();
        }
        self.answered = None;
        self.wakeup.reset();
        self.listen()?.poll_write(context, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.listen()?.poll_shutdown(context)
    }
}

impl Connection for Socket {
    fn connected(&self) -> Connected {
        Connected::new().extra(self.wakeup.clone())
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[test]
    fn only_a_response_that_goes_on_trickling_is_left_alone() {
        let pause = |bytes, gathering, last| {
            pause_after(bytes, Duration::from_millis(gathering), Duration::from_millis(last))
                .map(|pause| pause.as_millis())
        };
        assert_eq!([pause(150, 100, 0), pause(150, 100, 64), pause(750, 500, 500)], [Some(2), Some(128), Some(500)]);
        assert_eq!(pause(65_536, 250, 250), Some(125));
        let (sparse, flood) = (pause(150, 5000, 500), pause(1 << 20, 10, 500));
        assert_eq!([sparse, flood, pause(0, 0, 500)], [None; 3]);
    }

    #[tokio::test]
    async fn a_pause_loses_no_byte_and_a_new_request_or_a_wakeup_ends_it() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let stream = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let (mut socket, mut server) = (Socket::new(stream), listener.accept().await.unwrap().0);
        let mut byte = [0];
        for (sent, asks_again) in [(1, false), (2, true), (3, false)] {
            server.write_u8(sent).await.unwrap();
            assert_eq!(socket.read_u8().await.unwrap(), sent);
            socket.answered = Some(Instant::now() - 4 * PROMPT);
            socket.batch.0 = Instant::now() - PROMPT;
            assert!(futures::poll!(std::pin::pin!(socket.read(&mut byte))).is_pending());
            assert!(matches!(socket.state, State::Paused(..)));
            if asks_again {
                socket.write_u8(9).await.unwrap();
                assert!(matches!(socket.state, State::Listening(_)) && server.read_u8().await.unwrap() == 9);
            }
        }
        socket.wakeup.trigger();
        assert!(futures::poll!(std::pin::pin!(socket.read(&mut byte))).is_pending());
        assert!(matches!(socket.state, State::Listening(_)));
        socket.wakeup.reset();
        let (flood, mut read) = (vec![7; 1 << 20], Vec::new());
        let send = async { server.write_all(&flood).await.map(|()| drop(server)) };
        tokio::try_join!(send, socket.read_to_end(&mut read)).unwrap();
        assert!(read == flood);
    }
}
