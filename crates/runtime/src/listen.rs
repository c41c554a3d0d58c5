//! Ports and sockets, in both IP families.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::Context;
use rustix::io::Errno;
use socket2::SockRef;
use tokio::net::{TcpListener, TcpSocket, TcpStream};

const BACKLOG: u32 = 1024;
/// Enough for 200 MB a second at a round trip of a millisecond.
const SOCKET_BUFFER_BYTES: usize = 256 << 10;

/// `[::]` means every address of both families, or of IPv4 alone on a kernel without IPv6.
pub fn listen(address: SocketAddr, flag: &str) -> anyhow::Result<TcpListener> {
    bind_or_ipv4(address, bind).with_context(|| format!("cannot listen on {address}; set {flag}"))
}

fn bind_or_ipv4<T>(address: SocketAddr, bind: impl Fn(SocketAddr) -> io::Result<T>) -> io::Result<T> {
    match bind(address) {
        Err(error) if address.ip() == Ipv6Addr::UNSPECIFIED && lacks_ipv6(&error) => {
            bind((Ipv4Addr::UNSPECIFIED, address.port()).into())
        }
        result => result,
    }
}

fn lacks_ipv6(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::AFNOSUPPORT | Errno::PROTONOSUPPORT | Errno::ADDRNOTAVAIL))
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv6() { TcpSocket::new_v6()? } else { TcpSocket::new_v4()? };
    if address.is_ipv6() {
        // Otherwise the sysctl `bindv6only` decides.
        SockRef::from(&socket).set_only_v6(false)?;
    }
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Sets up either end of a connection that carries a log. The kernel would otherwise queue megabytes of each backlog,
/// in memory that the pod is charged for and that no cache holds. The files can wait on the node instead.
pub fn tune_log_stream(stream: &TcpStream) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let socket = SockRef::from(stream);
    socket.set_send_buffer_size(SOCKET_BUFFER_BYTES)?;
    socket.set_recv_buffer_size(SOCKET_BUFFER_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_unspecified_address_serves_each_family_that_the_machine_has() {
        let listener = listen("[::]:0".parse().unwrap(), "--listen").unwrap();
        let port = listener.local_addr().unwrap().port();
        TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.unwrap();
        let has_ipv6 = std::net::TcpListener::bind((Ipv6Addr::LOCALHOST, 0)).is_ok();
        assert_eq!(TcpStream::connect((Ipv6Addr::LOCALHOST, port)).await.is_ok(), has_ipv6);
    }

    #[test]
    fn only_the_unspecified_address_falls_back_and_only_for_a_lack_of_ipv6() {
        let bound = |address: &str, errno: Errno| {
            let bind =
                |address: SocketAddr| if address.is_ipv6() { Err(errno.into()) } else { Ok(address.to_string()) };
            bind_or_ipv4(address.parse().unwrap(), bind).ok()
        };
        assert_eq!(bound("[::]:8080", Errno::AFNOSUPPORT).as_deref(), Some("0.0.0.0:8080"));
        assert_eq!(bound("[::1]:8080", Errno::AFNOSUPPORT), None);
        assert_eq!(bound("[::]:8080", Errno::ADDRINUSE), None);
    }
}
