//! One page that holds a run's verdict, its timeline and the lines around its failures, and needs no server.
//!
//! It is the viewer's own modules with the answers that they would have asked for.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use logcollection_diagnosis::Failure;
use logcollection_query::{Problem, Reason, RunRow, Why};
use ring::digest::{SHA256, digest};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::files::{ASSETS, content_type};
use super::{ViewerRequest, ViewerResponse};
use crate::response::escape;

/// Of the tries that failed, the first and so many of the last get their lines.
const LAST_FAILURES: usize = 4;
const LINES_BEFORE: &str = "100";
const LINES_AFTER: &str = "60";
const LINES_AT_END: &str = "300";

#[derive(Serialize)]
struct Answers {
    overview: Value,
    why: Why,
    excerpts: Vec<Excerpt>,
}

#[derive(Serialize)]
struct Excerpt {
    title: String,
    page: Value,
}

#[derive(Deserialize)]
struct Streams {
    streams: Vec<Stream>,
}

#[derive(Deserialize)]
struct Stream {
    id: String,
    #[serde(rename = "podUID")]
    pod_uid: String,
    container: String,
    restart: u32,
}

type Query = Vec<(&'static str, String)>;

pub async fn report(
    run: &RunRow,
    ask: impl AsyncFn(ViewerRequest) -> Result<ViewerResponse, Problem>,
) -> Result<String, Problem> {
    let place = [
        ("namespace", &run.namespace),
        ("namespaceUID", &run.namespace_uid),
        ("collection", &run.collection),
        ("run", &run.uid),
    ];
    let ask = async |topic: &str, mut query: Query| {
        query.extend(place.map(|(name, value)| (name, value.clone())));
        let query = serde_urlencoded::to_string(query).map_err(|error| Reason::BadRequest.because(error))?;
        ask(ViewerRequest::parse(topic, &query)?).await
    };
    let (overview, why) = (ask("overview", Vec::new()).await?, parse::<Why>(&ask("why", Vec::new()).await?)?);
    let mut excerpts = Vec::new();
    for (title, query) in wanted_excerpts(&why, &parse::<Streams>(&overview)?.streams) {
        excerpts.push(Excerpt { title, page: parse(&ask("lines", query).await?)? });
    }
    page(&Answers { overview: parse(&overview)?, why, excerpts }).map_err(|error| Reason::Unavailable.because(error))
}

fn parse<T: DeserializeOwned>(response: &ViewerResponse) -> Result<T, Problem> {
    serde_json::from_slice(&response.0).map_err(|error| Reason::Unavailable.because(error))
}

/// The latest failure first.
fn wanted_excerpts(why: &Why, streams: &[Stream]) -> Vec<(String, Query)> {
    let failed = Vec::from_iter(why.attempts.iter().filter_map(|it| Some((it, it.first_failure.as_ref()?))));
    let (first, later) = failed.split_at(failed.len().min(1));
    let (mut wanted, mut has_all_pods) = (Vec::new(), false);
    for (attempt, failure) in later.iter().rev().take(LAST_FAILURES).chain(first) {
        let around = |more: Query| {
            let sides = vec![("before", LINES_BEFORE.into()), ("after", LINES_AFTER.into())];
            [sides, place_of(failure, streams), more].concat()
        };
        if !failure.pod_uid.is_empty() {
            let title = format!("{}, in {}", failure.subject(), attempt.title());
            wanted.push((title, around(vec![("pod", failure.pod_uid.clone())])));
        }
        if attempt.pods > 1 && !std::mem::replace(&mut has_all_pods, true) {
            wanted.push((format!("all pods, around the failure in {}", attempt.title()), around(Vec::new())));
        }
    }
    if wanted.is_empty() || why.stuck.is_some() {
        wanted.push(("the last lines of all pods".into(), vec![("before", LINES_AT_END.into())]));
    }
    wanted
}

/// Its evidence, or else its time, or else the end.
fn place_of(failure: &Failure, streams: &[Stream]) -> Query {
    let is_its = |stream: &&Stream| {
        (&stream.pod_uid, Some(&stream.container), stream.restart)
            == (&failure.pod_uid, failure.container.as_ref(), failure.restart)
    };
    match (streams.iter().find(is_its).zip(failure.record), failure.time) {
        (Some((stream, record)), _) => ["line", "linked"].map(|name| (name, format!("{}-{record}", stream.id))).into(),
        (None, time) => time.map(|time| ("time", time.to_string())).into_iter().collect(),
    }
}

fn page(answers: &Answers) -> serde_json::Result<String> {
    // A module that has no address of its own can import only by the names of an import map.
    let address = |name: &str, text: &str| {
        let text = BASE64_STANDARD.encode(text.replace(r#"from "./"#, r#"from "viewer/"#));
        format!("data:{};base64,{text}", content_type(name).replace(' ', ""))
    };
    let (mut imports, mut links) = (serde_json::Map::new(), String::new());
    for (name, text) in ASSETS {
        match name.rsplit('.').next() {
            Some("js") => drop(imports.insert(format!("viewer/{name}"), address(name, text).into())),
            Some("css") => links += &format!("<link rel=\"stylesheet\" href=\"{}\">\n", address(name, text)),
            _ => links += &format!("<link rel=\"icon\" href=\"{}\">\n", address(name, text)),
        }
    }
    let entry = address("entry.js", r#"import "viewer/report.js";"#);
    let imports = serde_json::json!({"imports": imports}).to_string();
    let hash = BASE64_STANDARD.encode(digest(&SHA256, imports.as_bytes()));
    // In JSON this can only be within a string, and without it nothing can end the element.
    let data = serde_json::to_string(answers)?.replace('<', "\\u003c");
    let [name, summary] = [&answers.why.run.name, &answers.why.summary].map(|text| escape(text));
    Ok(format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src data: 'sha256-{hash}'; style-src data:; img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{name} · LogCollection</title>
<body>
<header><nav id="trail"><span>LogCollection</span><h1>{name}</h1></nav><div id="facts"></div></header>
<main><p class="empty">{summary} The timeline and the lines need JavaScript.</p></main>
<script type="application/json" id="answers">{data}</script>
{links}<script type="importmap">{imports}</script>
<script type="module" src="{entry}"></script>
</html>
"#
    ))
}
