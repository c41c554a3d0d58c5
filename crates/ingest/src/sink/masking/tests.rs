use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use logcollection_archive::{Cursor, Output, Position};

use super::*;
use crate::sink::{BatchBuilder, LineBuffer};

const TIME: Timestamp = Timestamp::constant(1, 0);
const ALPHANUMERIC: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";

/// Tokens are made up as the tests run, so that no scanner finds one in this file.
fn random(alphabet: &str, length: usize, seed: u64) -> String {
    let mut rng = fastrand::Rng::with_seed(seed + length as u64);
    (0..length).map(|_| char::from(*rng.choice(alphabet.as_bytes()).unwrap())).collect()
}

fn token(prefix: &str, length: usize) -> String {
    format!("{prefix}{}", random(ALPHANUMERIC, length, 0))
}

fn base64(length: usize, seed: u64) -> String {
    random(&format!("{ALPHANUMERIC}+/"), length, seed)
}

fn hex(length: usize) -> String {
    random("0123456789abcdef", length, 0)
}

fn marker(word: &str, kind: &str) -> String {
    format!("-----{word} {kind} KEY-----")
}

fn key(kind: &str) -> Vec<String> {
    let body = (0..5).map(|line| base64(64, line)).chain([base64(24, 0)]);
    [marker("BEGIN", kind)].into_iter().chain(body).chain([marker("END", kind)]).collect()
}

fn credentials() -> Masker {
    Masker::new(None, true)
}

fn masked(text: &str) -> String {
    credentials().mask_text(text, false)
}

fn prefixed_tokens() -> Vec<String> {
    let mut tokens = Vec::from(
        [
            ("IQoJb3JpZ2lu", 300),
            ("AIza", 35),
            ("ya29.", 120),
            ("GOCSPX-", 28),
            ("LTAI", 20),
            ("wandb_v1_", 77),
            ("ghp_", 36),
            ("gho_", 36),
            ("ghs_", 36),
            ("github_pat_", 82),
            ("dckr_pat_", 27),
            ("glpat-", 20),
            ("glcbt-", 23),
            ("ATBB", 32),
            ("ATCTT3", 180),
            ("hf_", 34),
            ("api_org_", 34),
            ("nvapi-", 64),
            ("KGAT_", 32),
            ("r8_", 37),
            ("gsk_", 52),
            ("npm_", 36),
            ("pypi-AgE", 150),
            ("sk-", 48),
            ("sk-proj-", 156),
            ("sk-ant-api03-", 95),
            ("xoxb-12-", 40),
        ]
        .map(|(prefix, length)| token(prefix, length)),
    );
    tokens.extend(["AKIA", "ASIA"].map(|prefix| format!("{prefix}{}", random(&ALPHANUMERIC[..26], 16, 0))));
    tokens.extend([format!("dop_v1_{}", hex(64)), format!("dapi{}", hex(32))]);
    tokens.push([token("eyJ", 33), token("eyJ", 90), token("", 43)].join("."));
    tokens
}

/// Each has `{}` where its secret goes.
fn secrets_in_context() -> Vec<(String, String)> {
    let (secret, body) = (base64(40, 0), &key("PRIVATE")[1..7]);
    let on_one_line = format!("{}{{}}{}", marker("BEGIN", "PRIVATE"), marker("END", "PRIVATE"));
    let named = [
        "AWS_SECRET_ACCESS_KEY={}",
        "aws_secret_access_key = {} # default",
        "+ aws configure set aws_secret_access_key {}",
        r#"{"SecretAccessKey": "{}", "Expiration": "soon"}"#,
        r#"{"msg":"{\"SessionToken\":\"{}\"}"}"#,
        "environ({'AWS_SESSION_TOKEN': '{}'})",
        "<SecretAccessKey>{}</SecretAccessKey>",
        "AccountName=a;AccountKey={};EndpointSuffix=core.windows.net",
        "spark.hadoop.fs.s3a.secret.key={}",
        "awsSecretAccessKey={}",
        r#"{"name":"AWS_SECRET_ACCESS_KEY","value":"{}"}"#,
        "('AWS_SECRET_ACCESS_KEY', '{}')",
        "('Authorization', 'Basic {}')",
        "AZURE_CLIENT_SECRET: {}",
        "curl -H 'x-api-key: {}'",
        "{'Authorization': 'Bearer {}'}",
        "authorization: bearer {}",
        "map[Authorization:[Basic {}]]",
        "sent Bearer {} to it",
        "\x1b[36mapi_key\x1b[0m=\x1b[35m{}\x1b[0m",
        "\x1b[34;1m\"SecretAccessKey\"\x1b[0m\x1b[1;39m: \x1b[0m\x1b[0;32m\"{}\"\x1b[0m",
        "  wandb_api_key .................... {}",
        "| AWS_SECRET_ACCESS_KEY | {} |",
        "│ AWS_SECRET_ACCESS_KEY   │ {} │",
        "EnvVar{Name:AWS_SECRET_ACCESS_KEY,Value:{},ValueFrom:nil,}",
        "{Name:AWS_SECRET_ACCESS_KEY Value:{} ValueFrom:nil}",
        r#"{\"name\":\"AWS_SECRET_ACCESS_KEY\",\"value\":\"{}\"}"#,
        "AZURE_STORAGE_ACCESS_KEY={}",
        "fs.azure.account.key.data.dfs.core.windows.net={}",
        "WANDB_KEY={}",
        "APIKEY={}",
        "secretkey: {}",
        "PRIVATE-TOKEN: {}",
        "/projects?private_token={}&page=2",
        "Namespace(hf_token='{}')",
        "github_token: {}",
        "api_token={}",
    ];
    let mut all = Vec::from(named.map(|line| (line.to_owned(), secret.clone())));
    let others = [
        ("WANDB_API_KEY={}", hex(40)),
        ("+ wandb login {}", hex(40)),
        ("http://127.0.0.1:8888/lab?token={}", hex(48)),
        ("https://me:{}@account.blob.test/x", "hunter2".into()),
        ("AWS_SECRET_ACCESS_KEY={}", format!("/{}", base64(39, 0))),
        ("Authorization: token {}", hex(40)),
        ("Authorization: Bearer {}", token("12|", 40)),
        ("Authorization: Bearer {}", token("", 12) + &token(":", 30)),
        ("postgres://app:{}@db/x", token("", 8) + &token("/", 9)),
        ("git clone https://{}@git.test/a/b", hex(40)),
        ("postgres://app:{}@db:5432/x", "hunter2".into()),
        ("redis://:{}@cache", "p@ss:w0rd!".into()),
        ("https://me@mail.test:{}@host/", "12345678".into()),
        (r#""https:\/\/me:{}@host\/""#, "hunter2".into()),
        ("jdbc:postgresql://db/x?user=a&password={}&ssl=true", "hunter2".into()),
        ("host=db password={} dbname=x", "hunter2".into()),
        ("-Dspring.datasource.password={} -jar", "hunter".into()),
        ("+ mysql --password={} x", "hunter".into()),
        ("+ PGPASSWORD={} psql", "a&b;c'd".into()),
        ("+ mysql --password={} x", "a&b;c<d".into()),
        ("sent password={} and failed", "hunter&user=me,".into()),
        ("Password={};Server=db", "hunter2".into()),
        (r#"{"msg":"set PGPASSWORD={}","level":"info"}"#, "hunter2".into()),
        (r#"[\"PGPASSWORD={}\",\"HOME=/\"]"#, "hunter2".into()),
        ("PGPASSWORD={} psql", r#"a"b\,c"#.into()),
        (r#"{"password" : "{}", "port" : 1}"#, r#"\u0026a\"b"#.into()),
        (r#"{"msg":"{\"password\":\"{}\"}"}"#, r"\\u0026a".into()),
        ("  password: \"{}\"", "hunter".into()),
        ("{ user: 'me', password: '{}' }", "hunter".into()),
        ("password   = \"{}\"", ")hunter".into()),
        (r#"{:password=>"{}", :active=>true}"#, "hunter".into()),
        ("os.environ['PGPASSWORD'] = '{}'", "hunter".into()),
        ("Login(password=b'{}')", "hunter".into()),
        ("{'name': 'DB_PASSWORD', 'value': '{}'}", "hunter".into()),
        ("MYSQL_PWD={}", "hunter".into()),
        ("declare -x DB_PASSWORD=\"{}\"", "correct horse".into()),
        ("Namespace(db_password='{}', port=1)", r"a\\b".into()),
        ("{'user': 'me', 'passwd': '{}'}", "hunter".into()),
        (r#"{"msg":"{\"password\":\"{}\"}"}"#, "hunter2".into()),
        (r#"{"name":"DB_PASSWORD","value":"{}"}"#, "hunter2".into()),
        ("https://b.test/o?X-Amz-Expires=60&X-Amz-Signature={}&x=1", hex(64)),
        (r"https://b.test/o?a=1\u0026X-Goog-Signature={}", hex(512)),
        ("https://b.test/o?Expires=1&Signature={}&Key-Pair-Id=K", token("a~b-", 60)),
        ("https://b.test/o?sv=2022&amp;sig={}", token("%2B", 40) + "%3D"),
        (&format!(r#"{{"private_key": "{on_one_line}\n", "id": 1}}"#), format!(r"\n{}\n", body.join(r"\n"))),
        (&on_one_line, format!(" {} ", body.join(" "))),
    ];
    all.extend(others.map(|(line, secret)| (line.to_owned(), secret)));
    for line in ["{}", "use {}.", r#""a\n{}""#, "t%3D{}&", "\x1b[1;32m{}\x1b[0m", "\x1b[A{}", "\x1b[?25h{}", "MY_{} é"]
    {
        all.extend(prefixed_tokens().into_iter().map(|token| (line.to_owned(), token)));
    }
    all.retain(|(line, secret)| !(line.ends_with('.') && secret.starts_with("ya29")));
    all
}

fn stored(out: &BatchBuilder) -> String {
    let records = out.batch().records.decode();
    let bytes = records.flat_map(|record| [&record.bytes[..], if record.ends_line { b"\n" } else { b"" }].concat());
    String::from_utf8_lossy(&Vec::from_iter(bytes)).into_owned()
}

/// What is stored of a line that comes in these pieces, before its newline and after it.
fn stored_early<'a>(masker: &Masker, pieces: impl IntoIterator<Item = &'a [u8]>) -> (String, String) {
    let (mut out, mut line) = (BatchBuilder::new(&Position::default(), masker.clone()), LineBuffer::default());
    for piece in pieces {
        out.hold(&mut line, 1 << 20, TIME, Output::Unknown, piece);
        out.release_safe(&mut line, usize::MAX, TIME, Output::Unknown);
    }
    let early = stored(&out);
    out.release(line, TIME, Output::Unknown, true);
    (early, stored(&out).trim_end_matches('\n').to_owned())
}

#[test]
fn credentials_are_masked_and_their_surroundings_stay() {
    for (line, secret) in secrets_in_context() {
        assert_eq!(masked(&line.replace("{}", &secret)), line.replace("{}", "[REDACTED]"), "{secret}");
    }
    for kind in ["PRIVATE", "RSA PRIVATE", "EC PRIVATE", "OPENSSH PRIVATE"] {
        assert_eq!(
            masked(&format!("tls.key: {}", BASE64_STANDARD.encode(key(kind).join("\n")))),
            "tls.key: [REDACTED]"
        );
    }
    let pair = format!("AKIA{},{}", "Q".repeat(16), base64(40, 0));
    assert_eq!(masked(&pair), "[REDACTED],[REDACTED]");
    let options = format!("{{'key': 'AKIA{}', 'secret': '{}'}}", "Q".repeat(16), base64(40, 0));
    assert_eq!(masked(&options), "{'key': '[REDACTED]', 'secret': '[REDACTED]'}");
    assert_eq!(Masker::default().mask_text(&pair, true), pair);
}

#[test]
fn what_only_resembles_a_credential_stays() {
    let lines = [
        format!("commit {} sha256:{} id 123e4567-e89b-42d3-a456-426614174000", hex(40), hex(64)),
        format!("docker://ubuntu:22.04@sha256:{0} docker-pullable://r.test:5000/a@sha256:{0}", hex(64)),
        format!("model signature={} cache_key={0} NextToken={0}", hex(40)),
        format!("{} task-{} {}", token("eyJ", 200), hex(32), token("xAIza", 35)),
        format!("{}_{}", token("", 30), token("hf_", 34)),
        "ssh://git@git.test:22/a http://[::1]:80/@me http://host:8080?mail=a@b.test s3://b/a:b@c".into(),
        r#"{"url":"http://host:80","mail":"a@b.test"} abfss://data@account.test/x"#.into(),
        "https://u:${TOKEN}@h https://u:$GIT_TOKEN@h https://u:****@h https://u:{password}@h".into(),
        "Bearer authentication/authorization failed; Authorization: Bearer required".into(),
        "api_key=self.config.openai_api_key secretKey: object-store-credentials-v2 EOS_TOKEN=<|endoftext|>".into(),
        "in get_access_token /usr/lib/python3/site-packages/a.py PATH_TO_TOKEN=/home/me/projects/llama3/tok".into(),
        format!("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 abfss://{}@account.dfs.test/x", hex(32)),
        format!("/runs/lora_r8_{} /cache/hf_{}/x", hex(32), hex(40)),
        "https://git.test:8443/groups/Models/repo@main pad_token=reserved_special_token_250 hf_token ..... None".into(),
        "ALLOW_EMPTY_PASSWORD=yes DB_PASSWORD= PGPASSWORD=$DB_PASSWORD PASSWORD_FILE=/run/x password=''".into(),
        "connect(user=user, password=config.password) DB_PASSWORD = os.environ['DB_PASSWORD']".into(),
        r#"KeyError: 'DB_PASSWORD'; (using password: YES) {"password": null} print("password=" + p + "!")"#.into(),
        "print('password=', p)\np = input(\"Password: \")\nif line.startswith('password='):".into(),
        r#"["ALLOW_EMPTY_PASSWORD=yes","DB_PASSWORD=","HOME=/"] password == "x" ['password', 'email']"#.into(),
        r#"{"password": "", "user": "me"} {\"password\":\"\",\"user\":\"me\"} password=null; next"#.into(),
        "['HF_TOKEN', 'WANDB_PROJECT_NAME_2024']".into(),
        "hf_hub_download hf_transfer sk-learn tokens/s 41000 access_token expired ASIAPACIFIC".into(),
        format!("no {} line in it\n{}", marker("BEGIN", "RSA PRIVATE"), base64(64, 0)),
        format!("pem = '{}' + body + '{}'", marker("BEGIN", "PRIVATE"), marker("END", "PRIVATE")),
        key("PUBLIC").join("\n"),
        BASE64_STANDARD.encode(key("RSA PUBLIC").join("\n")),
        Vec::from_iter((0..2000).map(|seed| base64(76, seed))).join("\n"),
    ];
    for line in lines {
        assert!(masked(&line) == line, "{:.300}", masked(&line));
    }
}

#[test]
fn a_private_key_is_masked_line_by_line_through_restarts() {
    for kind in ["PRIVATE", "RSA PRIVATE", "OPENSSH PRIVATE", "ENCRYPTED PRIVATE"] {
        for form in ["{}", "    {}\r", "[rank0]: 12:00:01 INFO {}", r#"{"msg":"{}","level":"info"}"#] {
            let (mut position, mut all, mut expected) = (Position::default(), String::new(), String::new());
            let mut lines = Vec::from_iter(key(kind).into_iter().map(|line| (!line.starts_with('-'), line)));
            lines.insert(3, (false, format!("step 7 of commit {}", hex(64))));
            lines.push((false, base64(64, 9)));
            for (is_secret, line) in lines {
                let mut out = BatchBuilder::new(&position, credentials());
                out.push_line(TIME, Output::Unknown, form.replace("{}", &line).as_bytes());
                out.set_cursor(Cursor::at(TIME));
                position = position.after(out.batch());
                all += &stored(&out);
                expected += &(form.replace("{}", if is_secret { "[REDACTED]" } else { &line }) + "\n");
            }
            assert_eq!(all, expected);
            assert_eq!(position.cursor, Some(Cursor::at(TIME)));
        }
    }
}

#[test]
fn keys_that_are_mixed_or_cut_are_masked_and_one_that_never_ends_is_given_up() {
    let lines = key("EC PRIVATE");
    let is_clean = |text: String| lines[1..6].iter().all(|line| !text.contains(&line[8..]));
    assert!(is_clean(masked(&[&lines[..2], &lines[..], &lines[2..]].concat().join("\n"))));
    assert!(is_clean(masked(&lines[2..].join("\n"))));
    assert!(is_clean(masked(&lines[..6].join(r"\n"))));
    let later = format!("{}\n{}{}", lines[..3].join("\n"), "a line\n".repeat(40), lines[4]);
    assert!(masked(&later).ends_with(&format!("[REDACTED]\n{}{}", "a line\n".repeat(40), lines[4])));
}

#[test]
fn a_key_in_wrapped_base64_is_masked_to_its_end() {
    for (kind, width) in [("PRIVATE", 76), ("RSA PRIVATE", 64), ("OPENSSH PRIVATE", 64)] {
        let encoded = BASE64_STANDARD.encode(key(kind).join("\n"));
        let lines = Vec::from_iter(encoded.as_bytes().chunks(width).map(|line| str::from_utf8(line).unwrap()));
        assert_eq!(masked(&(lines.join("\n") + "\nall done")), "[REDACTED]\n".repeat(lines.len()) + "all done");
        let other = base64(76, 0);
        assert_eq!(masked(&format!("{encoded}\n{other}")), format!("[REDACTED]\n{other}"));
    }
}

#[test]
fn paths_and_names_stay_after_a_header_that_begins_no_key() {
    let lines = [
        "Traceback",
        "/usr/lib/Python3/dist/packages/Something",
        "ModuleNotFoundError",
        "open /home/user/Projects/TrainingRuns/checkpoints/latest/optimizer/state/shard0 failed",
    ];
    let text = format!("ValueError: key must start with {}\n{}", marker("BEGIN", "PRIVATE"), lines.join("\n"));
    assert_eq!(masked(&text), text);
}

#[test]
fn a_text_without_its_start_loses_only_a_first_word_that_could_end_a_credential() {
    let cut = |text: &str| credentials().mask_text(text, true);
    assert_eq!(cut(&format!("{} is wrong\nnext", token("", 20))), "[REDACTED] is wrong\nnext");
    assert_eq!(cut("ter2@db refused"), "[REDACTED]@db refused");
    assert_eq!(cut("Traceback (most recent call last):"), "Traceback (most recent call last):");
}

#[test]
fn a_pattern_cannot_hide_a_credential_by_masking_its_start() {
    let line = format!("use {} now", token("hf_", 34));
    assert_eq!(Masker::of_pattern("use hf").mask_text(&line, false), "[REDACTED] now");
}

#[test]
fn a_line_that_comes_byte_by_byte_is_masked_as_if_it_came_whole() {
    let masker = credentials();
    let one_for_each_secret =
        |(line, _): &(String, String)| !["{}", "t%", "MY", "\"a", "\x1b"].iter().any(|start| line.starts_with(start));
    for (line, secret) in secrets_in_context().into_iter().filter(one_for_each_secret) {
        let text = line.replace("{}", &secret);
        assert_eq!(stored_early(&masker, text.as_bytes().chunks(1)).1, line.replace("{}", "[REDACTED]"));
    }
    for (pattern, text) in [
        (r"(?i)pässword=\S+", "a PÄSSWORD=héé b"),
        (r"pin \d{4}$", "pin 1234 pin 5678"),
        (r"\Bkey-\d+", "mykey-12 x"),
        ("ab|abcd|(?:x+y)+z", "abcd xxyxyz xy"),
    ] {
        let masker = Masker::of_pattern(pattern);
        assert_eq!(stored_early(&masker, text.as_bytes().chunks(1)).1, masker.mask_text(text, false));
    }
}

#[test]
fn an_unfinished_line_is_stored_up_to_what_may_become_a_secret() {
    let early = |text: &str| stored_early(&Masker::of_pattern(r"pin=\d+"), [text.as_bytes()]).0;
    for bar in ["\r 61%|██████    | 61/100 [00:06<00:04,  9.8it/s]", "[####------", "loading data", "61%", "epoch"]
    {
        assert_eq!(early(bar), bar);
    }
    assert_eq!(early("use hf_abc"), "use ");
    assert_eq!(early("pin=1 pin=2"), "[REDACTED] ");
    assert_eq!(early("at https://me:hun"), "at https");
}

#[test]
fn a_long_line_is_never_cut_between_a_name_and_its_value() {
    let unit = format!("Bearer {} {} ", token("", 30), key("PRIVATE")[..].join(r"\n"));
    let (mut out, mut line) = (BatchBuilder::new(&Position::default(), credentials()), LineBuffer::default());
    let text = unit.repeat(100);
    let cuts = text.as_bytes().chunks(701).filter_map(|piece| out.hold(&mut line, 1, TIME, Output::Unknown, piece));
    assert!(cuts.count() > 30);
    out.release(line, TIME, Output::Unknown, false);
    assert!(stored(&out) == masked(&unit).repeat(100));
}
