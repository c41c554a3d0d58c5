//! What a receiver sees: the names of attributes, and the records for lines and events.

use jiff::Timestamp;
use logcollection_api::GapReason;
use logcollection_archive::{Gap, Output, Run, Stream};
use prost::Message;

use crate::line::Line;
use crate::proto::{AnyValue, KeyValue, LogRecord, Resource, ResourceLogs, Scope, ScopeLogs, Value};

#[derive(Clone, Default)]
pub struct Attributes(Vec<KeyValue>);

impl Attributes {
    fn with(mut self, key: &str, value: Option<Value>) -> Self {
        // A key may be there only once.
        if value.is_some() && !self.0.iter().any(|known| known.key == key) {
            self.0.push(KeyValue { key: key.into(), value: AnyValue { value } });
        }
        self
    }

    /// Leaves out a text that is missing or empty.
    pub fn text<'a>(self, key: &str, text: impl Into<Option<&'a str>>) -> Self {
        self.with(key, text.into().filter(|text| !text.is_empty()).map(|text| Value::Text(text.into())))
    }

    pub fn number(self, key: &str, number: Option<impl TryInto<i64>>) -> Self {
        self.with(key, number.and_then(|number| number.try_into().ok()).map(Value::Int))
    }

    pub fn time(self, key: &str, time: Option<Timestamp>) -> Self {
        self.with(key, time.map(|time| Value::Text(time.to_string())))
    }

    /// The site's own attributes come first, so that it can choose `service.name`.
    pub fn of_run(site: &Self, run: &Run) -> Self {
        let (info, collection) = (run.info(), &run.id().collection);
        let series = info.series();
        site.clone()
            .text("service.name", series.name().trim_end_matches(['*', '-']))
            .text("k8s.namespace.name", &*collection.namespace)
            .text("k8s.cronjob.name", (series.kind() == "CronJob").then(|| series.name()))
            .text("logcollection.collection", &*collection.name)
            .text("logcollection.run.kind", &*info.kind)
            .text("logcollection.run.name", &*info.name)
            .text("logcollection.run.uid", &*info.uid)
    }

    pub fn of_stream(site: &Self, run: &Run, Stream { facts, placement, node, .. }: &Stream) -> Self {
        let mut owners = run.facts().pods.get(&facts.pod_uid).into_iter().flat_map(|record| &record.pod.owners);
        let job = owners.find(|owner| owner.kind == "Job" && owner.api_version == "batch/v1");
        // For one of Ray's files, `restart` counts files.
        let restart = (facts.file.is_none() && !facts.container.is_empty()).then_some(facts.restart);
        Self::of_run(site, run)
            .text("k8s.node.name", node.as_deref())
            .text("k8s.pod.name", &*facts.pod)
            .text("k8s.pod.uid", &*facts.pod_uid)
            .text("k8s.container.name", &*facts.container)
            .number("k8s.container.restart_count", restart)
            .text("k8s.job.name", job.map(|job| &*job.name))
            .text("k8s.job.uid", job.map(|job| &*job.uid))
            .text("container.id", facts.container_id.as_deref().and_then(|id| id.rsplit("://").next()))
            .text("log.file.path", facts.file.as_ref().map(|file| format!("/tmp/ray/{file}")).as_deref())
            .text("logcollection.workload", &*placement.workload)
            .number("logcollection.attempt", Some(placement.attempt))
            .number("logcollection.child_attempt", placement.child_attempt)
            .text("logcollection.step", placement.step.as_deref())
            .text("logcollection.role", placement.role.as_deref())
            .number("logcollection.index", placement.index)
    }

    /// Makes them the resource of these encoded records.
    pub fn holding(self, log_records: Vec<Vec<u8>>) -> ResourceLogs {
        let scope_logs = ScopeLogs { scope: Scope { name: "logcollection".into() }, log_records };
        ResourceLogs { resource: Resource { attributes: self.0 }, scope_logs }
    }
}

#[derive(Clone, Copy)]
pub enum Severity {
    Info,
    Warn,
    Error,
}

fn record(time: Timestamp, body: String, attributes: Attributes) -> LogRecord {
    let time = u64::try_from(time.as_nanosecond()).unwrap_or_default();
    LogRecord {
        time_unix_nano: time,
        // Not the time of sending, so that a record that is sent twice is the same both times.
        observed_time_unix_nano: time,
        body: AnyValue { value: Some(Value::Text(body)) },
        attributes: attributes.0,
        ..LogRecord::default()
    }
}

pub fn line(line: Line, rank: Option<u32>, is_partial: bool) -> Vec<u8> {
    let attributes = Attributes::default()
        .number("logcollection.record", Some(line.first_record))
        .text("log.iostream", (line.output != Output::Unknown).then(|| line.output.as_str()))
        .number("logcollection.rank", rank)
        .with("logcollection.partial", is_partial.then_some(Value::Bool(true)));
    record(line.time, line.text, attributes).encode_to_vec()
}

/// Its kind is also an attribute, since some receivers drop an event's name.
pub fn event(kind: &str, severity: Severity, time: Timestamp, body: String, attributes: Attributes) -> Vec<u8> {
    let (severity_number, severity_text) = match severity {
        Severity::Info => (9, "INFO".into()),
        Severity::Warn => (13, "WARN".into()),
        Severity::Error => (17, "ERROR".into()),
    };
    let record = record(time, body, attributes.text("logcollection.event", kind));
    LogRecord { severity_number, severity_text, event_name: format!("logcollection.{kind}"), ..record }.encode_to_vec()
}

pub fn gap(gap: &Gap) -> Vec<u8> {
    gap_named(gap.reason.as_str(), gap)
}

/// Stands for stored records that could not be read.
pub fn damage(after: Option<Timestamp>, before: Option<Timestamp>, record: u64) -> Vec<u8> {
    gap_named("Damaged", &Gap { reason: GapReason::Unknown, after, before, record, found: Timestamp::now() })
}

fn gap_named(reason: &str, gap: &Gap) -> Vec<u8> {
    let attributes = Attributes::default()
        .number("logcollection.record", Some(gap.record))
        .text("logcollection.gap.reason", reason)
        .time("logcollection.gap.after", gap.after)
        .time("logcollection.gap.before", gap.before);
    let severity = if gap.reason.is_unconfirmed() { Severity::Info } else { Severity::Warn };
    let time = gap.before.or(gap.after).unwrap_or(gap.found);
    event("gap", severity, time, format!("Output may be missing here: {reason}."), attributes)
}

/// A record that no receiver has a reason to refuse. An empty request would not do, as some refuse those.
pub fn probe(site: &Attributes) -> ResourceLogs {
    let body = "LogCollection is checking whether this receiver takes records.".into();
    let record = event("probe", Severity::Info, Timestamp::now(), body, Attributes::default());
    site.clone().text("service.name", "logcollection-operator").holding(vec![record])
}
