//! The viewer, in Chromium and Firefox.

mod argo;
mod guards;
mod lines;
mod live;
mod runs;
mod tour;

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use crate::access::front::User;
use crate::harness::browser::Browser;
use crate::harness::{Operator, Scenario};

const LINES: &str = ".line .text";
const MARKED: &str = ".marked .text";

/// A running `kubectl logcollection ui`.
struct Ui {
    process: Child,
    /// As printed, with the key.
    url: String,
}

impl Ui {
    /// It keeps its port and its key in the scenario's folder.
    async fn start(test: &Scenario, mut command: Command) -> Self {
        let mut process = command.env("HOME", test.path("")).stdout(Stdio::piped()).spawn().unwrap();
        let url = BufReader::new(process.stdout.take().unwrap()).lines().next_line().await.unwrap();
        Self { process, url: url.expect("`ui` prints its address") }
    }

    async fn on_store(test: &Scenario, operator: &Operator, args: &str) -> Self {
        Self::start(test, User::admin(test).command(&format!("ui {args} --store {}", operator.store))).await
    }

    fn origin(&self) -> &str {
        self.url.split_once("/ui/").unwrap().0
    }
}

/// An expression for the point at these shares of the width and the height of the element that another gives.
fn point(element: &str, x: f64, y: f64) -> String {
    format!("((box) => [box.left + {x} * box.width, box.top + {y} * box.height])({element}.getBoundingClientRect())")
}

/// An expression for the text of the line that reads so.
fn line(text: &str) -> String {
    format!("all('{LINES}').find((line) => line.textContent === {text:?})")
}

/// Waits until the start of the first such element is what a click there would hit.
async fn is_on_screen(browser: &Browser, selector: &str) {
    let is_hit = "((box) => it.contains(document.elementFromPoint(box.left + 2, box.top + 4)))(it.getClientRects()[0])";
    browser.wait_value(&format!("all({selector:?}).slice(0, 1).some((it) => {is_hit})"), |hit| hit == true).await;
}

async fn choose(browser: &Browser, menu: &str, value: &str) {
    browser.click(&format!("select[name={menu}] option[value='{value}']")).await;
}
