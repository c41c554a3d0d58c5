//! Containers that print numbered lines, so that a test knows every byte that should be stored.

use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::Context;
use serde_json::{Value, json};

use crate::harness::{Operator, Scenario, batch, eventually_within};

/// Lines such as `train 000000042 xxxx`.
#[derive(Clone)]
pub struct Numbered {
    /// Starts each line, so that one under the wrong stream is noticed. Also the name of its job and collection.
    pub name: String,
    padding: String,
}

const DIGITS: usize = 9;
/// Ends a script that prints much. On a busy node, containerd drops what is still in the pipe when a container exits.
pub const DRAIN: &str = "sleep 1";

impl Numbered {
    /// `width` counts the newline.
    pub fn new(name: &str, width: usize) -> Self {
        Self { name: name.into(), padding: "x".repeat(width - name.len() - DIGITS - "  \n".len()) }
    }

    pub fn line(&self, number: u64) -> String {
        format!("{} {number:0DIGITS$} {}", self.name, self.padding)
    }

    /// The number of a line that is whole and unaltered.
    pub fn number_of(&self, line: &str) -> Option<u64> {
        let (number, padding) = line.strip_prefix(&self.name)?.strip_prefix(' ')?.split_once(' ')?;
        number.parse().ok().filter(|_| number.len() == DIGITS && padding == self.padding)
    }

    /// A script that prints these lines as fast as it can.
    pub fn burst(&self, numbers: RangeInclusive<u64>) -> String {
        self.paced(numbers, u32::MAX.into())
    }

    /// A script that prints from line 1 until [`Self::stop`].
    pub fn steady(&self, per_second: u64) -> String {
        const AN_HOUR: u64 = 3600;
        self.paced(1..=per_second * AN_HOUR, per_second)
    }

    /// A script that prints these lines at this rate, or until [`Self::stop`].
    pub fn paced(&self, numbers: RangeInclusive<u64>, per_second: u64) -> String {
        let (name, padding, (first, last)) = (&self.name, self.padding.len(), numbers.into_inner());
        let batch = per_second.div_ceil(10);
        format!(
            r#"awk 'function clock() {{ getline up < "/proc/uptime"; close("/proc/uptime"); return up + 0 }}
            BEGIN {{
                while (length(padding) < {padding}) padding = padding padding "x"
                padding = substr(padding, 1, {padding}); start = clock()
                for (n = {first}; n <= {last} && (getline stop < "/shared/{name}.stop") < 0;) {{
                    for (end = n + {batch}; n < end && n <= {last}; n++) printf "{name} %0{DIGITS}d %s\n", n, padding
                    fflush()
                    ahead = start + (n - {first}) / {per_second} - clock()
                    if (ahead > 0.01) system("sleep " ahead)
                }}
                printf "%d\n", n - 1 > "/shared/{name}.written"
            }}'"#
        )
    }

    /// Runs `script` as a Job, and collects it. Returns the collection.
    pub async fn run(&self, test: &Scenario, script: &str) -> Value {
        self.run_with(test, script, json!({})).await
    }

    pub async fn run_with(&self, test: &Scenario, script: &str, spec: Value) -> Value {
        let job = batch::job(&self.name, test.script(&format!("{script}; {DRAIN}")));
        let collection = test.collect_with(&job, spec).await;
        test.create(job).await;
        collection
    }

    /// Ends the printing, and returns the last line's number.
    pub async fn stop(&self, test: &Scenario) -> u64 {
        test.release(&format!("{}.stop", self.name));
        self.wait_written(test, 1).await
    }

    /// Waits until a script has ended at line `number` or later, and returns where.
    pub async fn wait_written(&self, test: &Scenario, number: u64) -> u64 {
        let file = test.path("shared").join(format!("{}.written", self.name));
        // A full-size flood takes a minute on an idle machine.
        eventually_within(Duration::from_secs(300), &format!("{} to print line {number}", self.name), async || {
            let written: u64 = std::fs::read_to_string(&file)?.trim().parse()?;
            (written >= number).then_some(written).with_context(|| format!("it is at line {written}"))
        })
        .await
    }
}

/// Waits until this process of the operator has read so many lines in all.
pub async fn wait_read(operator: &Operator, lines: u64) {
    operator.wait_metric("logcollection_lines_total", &[], |read| read >= lines as f64).await;
}

pub async fn wait_read_more(operator: &Operator, lines: u64) {
    wait_read(operator, operator.metric("logcollection_lines_total", &[]).await as u64 + lines).await;
}
