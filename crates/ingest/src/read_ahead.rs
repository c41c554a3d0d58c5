//! Reads a socket in large blocks, since rustls asks for only 4 KiB at a time. Unlike a `BufReader`, it holds no memory
//! while it waits, which is what most of thousands of streams do.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use hyper_util::client::legacy::connect::{Connected, Connection};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_util::io::poll_read_buf;

/// Under the size whose release makes glibc tidy its heap.
const BLOCK_BYTES: usize = 60 << 10;

pub struct ReadAhead<T> {
    inner: T,
    unread: Option<BytesMut>,
}

impl<T> ReadAhead<T> {
    pub fn new(inner: T) -> Self {
        Self { inner, unread: None }
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for ReadAhead<T> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let mut block = self.unread.take().unwrap_or_else(|| BytesMut::with_capacity(BLOCK_BYTES));
        if block.is_empty() {
            ready!(poll_read_buf(Pin::new(&mut self.inner), context, &mut block))?;
        }
        let length = block.len().min(buffer.remaining());
        buffer.put_slice(&block[..length]);
        block.advance(length);
        self.unread = Some(block).filter(|block| !block.is_empty());
        Poll::Ready(Ok(()))
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for ReadAhead<T> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.inner).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_shutdown(context)
    }
}

impl<T: Connection> Connection for ReadAhead<T> {
    fn connected(&self) -> Connected {
        self.inner.connected()
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;

    use super::*;

    #[tokio::test]
    async fn small_reads_get_every_byte_and_leave_nothing_held() {
        let sent = Vec::from_iter((0..=u8::MAX).cycle().take(2 * BLOCK_BYTES + 7));
        let (mut reader, mut read, mut piece) = (ReadAhead::new(&sent[..]), Vec::new(), [0; 4000]);
        while let length @ 1.. = reader.read(&mut piece).await.unwrap() {
            read.extend_from_slice(&piece[..length]);
        }
        assert!(read == sent && reader.unread.is_none());
    }
}
