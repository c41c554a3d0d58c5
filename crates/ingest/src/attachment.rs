//! Shows a container's unfinished lines. containerd keeps those in memory, so only `pods/attach` can see them.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{SinkExt, StreamExt};
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use kube::api::AttachParams;
use kube::{Api, Client};
use logcollection_archive::StreamFacts;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;

const DEADLINE: Duration = Duration::from_secs(15);
/// Proxies drop a connection that is idle, and a dead one looks like a silent container.
const PING_AFTER: Duration = Duration::from_secs(30);
/// A line and its newline may be written apart.
const NEWLINE_WITHIN: Duration = Duration::from_millis(500);
/// A container waits for a slow reader, so one that prints much is left alone.
const MAX_BYTES: usize = 256 << 10;
const MAX_LINE_BYTES: usize = 2000;

/// Reads a container's output from now on. It never asks for the container's input.
pub struct Attachment {
    socket: WebSocketStream<TokioIo<Upgraded>>,
    lines: UnfinishedLines,
    received: usize,
}

impl Attachment {
    pub async fn open(client: &Client, namespace: &str, stream: &StreamFacts) -> Result<Self> {
        let pods = Api::<Pod>::namespaced(client.clone(), namespace);
        let open = async {
            let params = params_for(&pods.get(&stream.pod).await?, stream)?;
            let request = kube::core::Request::new(pods.resource_url()).attach(&stream.pod, &params)?;
            anyhow::Ok(client.connect(request).await?.into_stream())
        };
        Ok(Self { socket: timeout(DEADLINE, open).await??, lines: UnfinishedLines::default(), received: 0 })
    }

    /// Waits until a line has been redrawn or has grown without ending, and returns its end. `None` once this
    /// attachment is over.
    pub async fn unfinished_line(&mut self) -> Option<Vec<u8>> {
        let mut awaits_pong = false;
        while !self.has_read_enough() {
            let wait = if self.lines.has_news() { NEWLINE_WITHIN } else { PING_AFTER };
            match timeout(wait, self.socket.next()).await {
                Ok(message) => {
                    awaits_pong = false;
                    let Message::Binary(message) = message?.ok()? else { continue };
                    self.received += message.len();
                    if let Some(line) = self.lines.push(&message) {
                        return Some(line);
                    }
                }
                Err(_) if self.lines.has_news() => return self.lines.take_news(),
                Err(_) if awaits_pong => return None,
                Err(_) => {
                    self.socket.send(Message::Ping(Default::default())).await.ok()?;
                    awaits_pong = true;
                }
            }
        }
        None
    }

    pub fn has_read_enough(&self) -> bool {
        self.received >= MAX_BYTES
    }
}

fn params_for(pod: &Pod, stream: &StreamFacts) -> Result<AttachParams> {
    ensure!(pod.metadata.uid.as_ref() == Some(&stream.pod_uid), "the pod has been replaced");
    let mut containers = pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten().chain(&spec.containers));
    let container = containers.find(|it| it.name == stream.container).context("the pod has no such container")?;
    // Where a WebSocket reaches containerd itself, it takes a request without input for input that has ended.
    ensure!(container.stdin_once != Some(true), "the container has `stdinOnce`, so attaching could close its input");
    // A terminal has only one output, and sends nothing unless it is asked for.
    let is_terminal = container.tty == Some(true);
    Ok(AttachParams::default().container(&container.name).tty(is_terminal).stderr(!is_terminal))
}

/// Of stdout and of stderr.
#[derive(Default)]
struct UnfinishedLines([UnfinishedLine; 2]);

#[derive(Default)]
struct UnfinishedLine {
    end: Vec<u8>,
    /// How often it has been redrawn or has grown since it was last returned.
    writes: usize,
}

impl UnfinishedLines {
    /// A line that is written to so often is no ordinary line in parts, so its newline is not waited for.
    const WRITES_OF_A_BAR: usize = 32;

    /// A message's first byte names its output.
    fn push(&mut self, message: &[u8]) -> Option<Vec<u8>> {
        let (line, bytes) = match message {
            [1, bytes @ ..] if !bytes.is_empty() => (&mut self.0[0], bytes),
            [2, bytes @ ..] if !bytes.is_empty() => (&mut self.0[1], bytes),
            _ => return None,
        };
        match memchr::memrchr(b'\n', bytes) {
            Some(newline) => {
                line.end = bytes[newline + 1..].to_vec();
                // A buffer that is flushed when it is full also ends within a line.
                line.writes = line.end.contains(&b'\r').into();
            }
            None => {
                // A line's first part says nothing, as in `Connecting... ` before `failed`.
                line.writes += usize::from(!line.end.is_empty() || bytes.contains(&b'\r'));
                line.end.extend(bytes);
            }
        }
        line.end.drain(..line.end.len().saturating_sub(MAX_LINE_BYTES));
        (line.writes >= Self::WRITES_OF_A_BAR).then(|| line.take())
    }

    fn has_news(&self) -> bool {
        self.0.iter().any(|line| line.writes > 0)
    }

    fn take_news(&mut self) -> Option<Vec<u8>> {
        self.0.iter_mut().find(|line| line.writes > 0).map(UnfinishedLine::take)
    }
}

impl UnfinishedLine {
    fn take(&mut self) -> Vec<u8> {
        self.writes = 0;
        self.end.clone()
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::serde_json::json;

    use super::*;

    #[test]
    fn a_container_whose_input_could_close_and_a_namesake_are_left_alone() {
        let containers =
            json!([{"name": "plain"}, {"name": "terminal", "tty": true}, {"name": "input", "stdinOnce": true}]);
        let pod = json!({"metadata": {"uid": "u"}, "spec": {"containers": containers}});
        let pod = k8s_openapi::serde_json::from_value(pod).unwrap();
        let asks_for = |uid: &str, container: &str| {
            let stream = StreamFacts { pod_uid: uid.into(), container: container.into(), ..StreamFacts::default() };
            params_for(&pod, &stream).ok().map(|params| [params.stdin, params.tty, params.stderr])
        };
        assert_eq!(
            [asks_for("u", "plain"), asks_for("u", "terminal")],
            [Some([false, false, true]), Some([false, true, false])]
        );
        assert_eq!([asks_for("u", "input"), asks_for("earlier", "plain")], [None, None]);
    }

    #[test]
    fn only_a_line_that_is_redrawn_or_grows_is_news() {
        for (messages, expected) in [
            (&["\x01\r 5%", "\x01\r 6%"][..], Some("\r 5%\r 6%")),
            (&["\x02.", "\x01a line\n", "\x02."], Some("..")),
            (&["\x01Connecting... "], None),
            (&["\x01saved\n\r 7%"], Some("\r 7%")),
            (&["\x01a line", "\x01\n"], None),
            (&["\x01on a terminal\r\n"], None),
            (&["\x01a full buffer\nends with"], None),
            (&["\x01", "", "\x03an error"], None),
        ] {
            let mut lines = UnfinishedLines::default();
            assert!(messages.iter().all(|message| lines.push(message.as_bytes()).is_none()));
            assert_eq!([lines.take_news(), lines.take_news()], [expected.map(Into::into), None], "{messages:?}");
        }
    }

    #[test]
    fn a_bar_that_never_pauses_is_returned_too_and_kept_short() {
        let mut lines = UnfinishedLines::default();
        let redraw = format!("\x02\r{}", "#".repeat(200));
        let line = (0..UnfinishedLines::WRITES_OF_A_BAR).find_map(|_| lines.push(redraw.as_bytes()));
        assert_eq!(line.map(|line| line.len()), Some(MAX_LINE_BYTES));
    }
}
