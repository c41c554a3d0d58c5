//! The followers' client: the usual one, over our own [`Socket`].

use hyper_util::rt::TokioIo;
use kube::Client;
use logcollection_client::Cluster;
use tower::ServiceExt;

use super::socket::Socket;
use crate::read_ahead::ReadAhead;

/// Otherwise one backlog grows a connection's buffer to 400 KiB. A response's headers have to fit.
const READ_BUFFER_BYTES: usize = 32 << 10;

pub fn log_client(cluster: &Cluster) -> anyhow::Result<Client> {
    if cluster.has_proxy() {
        return cluster.client();
    }
    let connect = Cluster::tcp()
        .map_response(|stream: TokioIo<_>| TokioIo::new(ReadAhead::new(Socket::new(stream.into_inner()))));
    let mut pool = Cluster::pool();
    pool.http1_max_buf_size(READ_BUFFER_BYTES);
    cluster.client_over(connect, pool)
}
