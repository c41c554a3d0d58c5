//! Decides where each stream goes. The newest of everything lies directly in its pod's folder.

use std::collections::{BTreeMap, HashMap};

use logcollection_api::StreamState;
use logcollection_query::StreamRow;

use super::index::INDEX;
use super::paths::Paths;

pub const MANIFEST: &str = "manifest.json";

/// A path for each stream that has anything to write. `streams` is in the API's order: containers before files, and
/// older pods first.
pub fn paths(streams: &[StreamRow]) -> Vec<Option<String>> {
    let newest = Newest::of(streams.iter().filter(|stream| has_output(stream)));
    let mut paths = Paths::default();
    paths.claim(&[MANIFEST.into()]);
    paths.claim(&[INDEX.into()]);
    // Main containers claim first, so that nothing else can take the name `stdout.log`.
    let mut order: Vec<_> = streams.iter().enumerate().collect();
    order.sort_by_key(|(_, stream)| (stream.file.is_some(), !stream.main));
    let mut claim = |stream| has_output(stream).then(|| paths.claim(&newest.names_of(stream)));
    let claimed: BTreeMap<_, _> = order.into_iter().map(|(index, stream)| (index, claim(stream))).collect();
    claimed.into_values().collect()
}

/// An empty file must mean that the container printed nothing, not that its log was never read. Many of Ray's files
/// stay empty, and none is ever `Complete`.
fn has_output(stream: &StreamRow) -> bool {
    stream.lines > 0 || stream.file.is_some() || matches!(stream.state, StreamState::Complete | StreamState::Live)
}

#[derive(Default)]
struct Newest<'a> {
    /// By pod name: the UID and the attempt of each pod that has had it, oldest first.
    pods: HashMap<&'a str, Vec<(&'a str, Attempt)>>,
    restarts: HashMap<Origin<'a>, u32>,
    /// By pod UID. The name of a Ray session starts with its time.
    sessions: HashMap<&'a str, &'a str>,
}

type Attempt = (u32, Option<u32>);
/// Pod UID, container and file.
type Origin<'a> = (&'a str, &'a str, Option<&'a str>);

fn origin(stream: &StreamRow) -> Origin<'_> {
    (&stream.pod_uid, &stream.container, stream.file.as_deref())
}

/// The session and the path within its logs folder.
fn split_session(file: &str) -> Option<(&str, &str)> {
    let (session, rest) = file.split_once('/')?;
    Some((session, rest.strip_prefix("logs/")?))
}

impl<'a> Newest<'a> {
    fn of(streams: impl Iterator<Item = &'a StreamRow>) -> Self {
        let mut newest = Self::default();
        for stream in streams {
            let pods = newest.pods.entry(&stream.pod).or_default();
            if pods.iter().all(|(uid, _)| *uid != stream.pod_uid) {
                pods.push((&stream.pod_uid, (stream.attempt, stream.child_attempt)));
                pods.sort_by_key(|(_, attempt)| *attempt);
            }
            let restart = newest.restarts.entry(origin(stream)).or_default();
            *restart = stream.restart.max(*restart);
            if let Some((session, _)) = stream.file.as_deref().and_then(split_session) {
                let latest = newest.sessions.entry(&stream.pod_uid).or_default();
                *latest = session.max(latest);
            }
        }
        newest
    }

    fn names_of(&self, stream: &StreamRow) -> Vec<String> {
        let mut names = vec![stream.pod.clone()];
        names.extend(self.earlier_pod(stream));
        let is_earlier = self.restarts.get(&origin(stream)).is_some_and(|newest| stream.restart < *newest);
        let Some(file) = &stream.file else {
            names.extend(is_earlier.then(|| format!("restart-{}", stream.restart)));
            names.push(format!("{}.log", if stream.main { "stdout" } else { &stream.container }));
            return names;
        };
        let (session, path) = split_session(file).unwrap_or(("ray", file));
        names.extend((self.sessions.get(&*stream.pod_uid) != Some(&session)).then(|| session.to_owned()));
        names.extend(is_earlier.then(|| format!("generation-{}", stream.restart)));
        names.extend(path.split('/').map(String::from));
        names
    }

    /// The subfolder of a pod whose name a later one took.
    fn earlier_pod(&self, stream: &StreamRow) -> Option<String> {
        let ((newest, _), earlier) = self.pods.get(&*stream.pod)?.split_last()?;
        if *newest == stream.pod_uid {
            return None;
        }
        let child = stream.child_attempt.map(|child| format!(".{child}")).unwrap_or_default();
        let alike = earlier.iter().filter(|(_, attempt)| *attempt == (stream.attempt, stream.child_attempt));
        let uid = if alike.count() > 1 { format!("-{:.8}", stream.pod_uid) } else { String::new() };
        Some(format!("attempt-{}{child}{uid}", stream.attempt))
    }
}
