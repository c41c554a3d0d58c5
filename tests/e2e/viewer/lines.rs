//! Reading, copying and saving awkward lines, and keeping one's place among them.

use serde_json::json;

use super::{LINES, MARKED, Ui, choose, is_on_screen, line, point};
use crate::harness::browser::{Browser, CLICK, CONTROL, ENTER, ESCAPE, Engine, SHIFT};

use crate::harness::{Scenario, Stream, batch};

/// The first restart prints the awkward lines. Every tenth of the numbered ones is blank, and the twentieth is long.
const SCRIPT: &str = r#"[ -e /shared/restarted ] && { echo again; await finish; exit; }
awk 'BEGIN {
  for (i = 0; i < 350000; i++) printf "训"; print "needle"
  for (i = 0; i <= 9000; i++) printf "\r%d it", i; print ""
  printf "%16381sstraddles\n%480sfar\n", "", ""
  print "\033[1mbold\033(B\033[m \033]8;;file:///a.py\033\\a.py\033]8;;\033\\ \033[30;43myellow\033[30;44mblue\033[0m"
  for (i = 1; i <= 6000; i++) if (i == 20) printf "%3000s\n", "wide"; else print (i % 10 ? "line " i : "")
}'
touch /shared/restarted; await restart; exit 1"#;

fn numbered(range: std::ops::RangeInclusive<u32>) -> String {
    let text = |number| match number {
        20 => format!("{:>3000}", "wide"),
        _ if number % 10 == 0 => String::new(),
        _ => format!("line {number}"),
    };
    Vec::from_iter(range.map(text)).join("\n")
}

#[tokio::test]
async fn awkward_lines_are_shown_found_copied_and_saved_whole() {
    let test = Scenario::new().await;
    let operator = test.start_operator().await;
    let mut job = batch::job("train", test.script(&format!("await collected\n{SCRIPT}")));
    (job["spec"]["backoffLimit"], job["spec"]["template"]["spec"]["restartPolicy"]) = (json!(3), json!("OnFailure"));
    test.collect(&test.create(job).await).await;
    for (lines, gate) in [(0, "collected"), (6005, "restart"), (6006, "finish")] {
        let has_lines = |all: &[Stream]| !all.is_empty() && all.iter().map(|one| one.lines).sum::<u64>() == lines;
        operator.wait_streams("train", gate, has_lines).await;
        test.release(gate);
    }
    test.wait_phase("train", "Complete").await;
    let (ui, raw) = (Ui::on_store(&test, &operator, "-A").await, operator.raw_logs("train", &["--restart", "0"]).await);
    for engine in Engine::ALL {
        let browser = test.browser_of(engine).await;
        browser.open(&ui.url).await;
        browser.click("td .name").await;
        choose(&browser, "restart", "1").await;
        browser.shows(LINES, "again").await;
        choose(&browser, "restart", "0").await;
        browser.mentions(".status", "of 6,005 lines").await;
        read(&browser).await;
        search(&browser).await;
        keep_place(&browser).await;
        copy(&browser).await;

        browser.click(".download").await;
        browser.click("dialog[open] .options button:last-child").await;
        assert!(browser.saved(&raw).await.starts_with("train-"));
        on_a_phone(&browser).await;
        assert_eq!(browser.errors().await, [""; 0], "{engine:?}");
    }
}

async fn find(browser: &Browser, text: &str, status: &str) {
    browser.press(&format!("/{text}{ENTER}")).await;
    browser.shows(".status", status).await;
}

async fn read(browser: &Browser) {
    browser.click(".viewport").await;
    browser.press("g").await;
    browser.shows(".row:nth-child(2) .text, .row:nth-child(5) .text", "9000 it\nbold a.py yellowblue").await;
    browser.shows(".row:first-child .more", "348,006 more characters").await;

    // The least ratio of luminance between a text on a coloured background and that background.
    let contrast = "Math.min(...all('.papered').map((span) => {
        const canvas = new OffscreenCanvas(1, 1).getContext('2d');
        const paint = (colour) => {
            canvas.fillStyle = colour;
            canvas.fillRect(0, 0, 1, 1);
            const [red, green, blue] = [...canvas.getImageData(0, 0, 1, 1).data].map((value) => (value / 255) ** 2.2);
            return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
        };
        paint(getComputedStyle(span.closest('section')).backgroundColor);
        const [paper, ink] = ['backgroundColor', 'color'].map((name) => paint(getComputedStyle(span)[name]));
        return Math.max(paper / ink, ink / paper);
    }))";
    for _theme in 0..2 {
        let ratio = browser.value(contrast).await;
        assert!(ratio.as_f64().is_some_and(|ratio| ratio >= 7.0), "{ratio}");
        browser.click("#theme").await;
    }
}

async fn search(browser: &Browser) {
    for text in ["训needle", "straddles", "far"] {
        find(browser, text, "1 match").await;
        browser.shows("mark", text).await;
        is_on_screen(browser, "mark").await;
        browser.press(&format!("j{ENTER}")).await;
        browser.mentions(LINES, "line 1\n").await;
        is_on_screen(browser, "mark").await;
    }
    // There are more matches than the page holds.
    find(browser, "line", "5,400 matches").await;
    browser.press("G").await;
    browser.shows(".row:last-child .text", "line 5999").await;
    browser.press(&format!("kk{ENTER}")).await;
    browser.shows(".status", "5,399 of 5,400 matches").await;
    browser.press("N").await;
    browser.shows(".status", "5,398 of 5,400 matches").await;
}

async fn keep_place(browser: &Browser) {
    find(browser, "line 3001", "1 match").await;
    browser.press(&format!("j{ENTER}")).await;
    browser.mentions(LINES, "line 3002").await;
    let stays = async |top: &serde_json::Value| {
        browser.has(".pane[aria-busy=false]", 1).await;
        let is_there = format!("Math.abs(all('.marked')[0]?.getBoundingClientRect().top - {top}) < 2");
        browser.wait_value(&is_there, |is_there| is_there == true).await;
        browser.shows(MARKED, "line 3001").await;
    };
    let top = browser.value("all('.marked')[0].getBoundingClientRect().top").await;
    for keys in ["w", "w", ESCAPE, ESCAPE] {
        browser.press(keys).await;
        stays(&top).await;
    }
    browser.mentions(".status", "of 6,006 lines").await;
    for (search, status) in [("absent", "0 matches"), ("line 7", "100 matches")] {
        find(browser, search, status).await;
        browser.press(ESCAPE).await;
        stays(&top).await;
    }
    browser.click(".pod").await;
    browser.has("select.chosen", 2).await;
    stays(&top).await;

    browser.click(".viewport").await;
    browser.press(&format!("@2000-01-01 00:00{ENTER}")).await;
    browser.has(".row.marked:first-child .more", 1).await;
    browser.back().await;
    stays(&top).await;
    browser.mouse(&point("all('.axis .track')[0]", 0.002, 0.5), CLICK).await;
    browser.has(".row.marked:first-child .more", 1).await;
    assert!(browser.address().await.contains("&time="));
}

/// Each selection ends in rows that are far apart, and at first in some that the page no longer holds.
async fn copy(browser: &Browser) {
    let copied = async |lines: &str| {
        browser.holding(CONTROL, browser.press("c")).await;
        browser.shows(".status", &format!("Copied {lines} lines")).await;
    };
    let click = async |text, share| browser.mouse(&point(&line(text), share, 0.5), CLICK).await;
    choose(browser, "restart", "0").await;
    browser.mentions(".status", "of 6,005 lines").await;
    for (last, lines, row) in [(5999, "5,999", "line 5999"), (151, "151", "line 151")] {
        browser.click(".viewport").await;
        browser.press("g").await;
        browser.mentions(LINES, "line 1\n").await;
        click("line 1", 0.0).await;
        if last == 5999 {
            browser.press("G").await;
        }
        let step = "it ? it.scrollIntoView({block: 'center'}) : all('.viewport')[0].scrollBy(0, 400)";
        let scroll = format!("((it) => ({step}, !!it))({})", line(row));
        browser.wait_value(&scroll, |is_drawn| is_drawn == true).await;
        browser.has(".pinned", 1).await;
        browser.holding(SHIFT, click(row, 1.1)).await;
        copied(lines).await;
        if last == 151 {
            browser.click(".download").await;
            browser.click("dialog[open] .options button").await;
            browser.saved((numbered(1..=last) + "\n").as_bytes()).await;
        }
        assert!(browser.pasted().await == numbered(1..=last), "{:?} to {last}", browser.engine);
    }
    browser.click("#theme").await;
    browser.holding(CONTROL, browser.press("a")).await;
    copied("6,005").await;
    let all = browser.pasted().await;
    assert!(
        all.starts_with(&format!("{}needle\n9000 it\n", "训".repeat(350_000))) && all.ends_with(&numbered(1..=6000))
    );
}

async fn on_a_phone(browser: &Browser) {
    browser.narrow().await;
    let fits = "[
        innerWidth <= 500 && all('main')[0].scrollWidth <= innerWidth,
        all('.axis .track span').map((tick) => tick.getBoundingClientRect()).every((box, index, all) => !index || box.left > all[index - 1].right),
        all('.attempt').every((attempt) => attempt.scrollWidth <= attempt.clientWidth && attempt.textContent.endsWith('0')),
        all('.line .text').at(-1).clientWidth > 300,
    ]";
    browser.wait_value(fits, |fits| *fits == json!([true, true, true, true])).await;
    browser.click(".verdict article a").await;
    browser.wait_value("all('.viewport')[0].getBoundingClientRect().bottom <= innerHeight", |fits| fits == true).await;
}
