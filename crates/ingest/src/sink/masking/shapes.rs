//! The credentials that `redactCredentials` knows within one line. `docs/reference/masking.md` lists them.

pub struct Shape {
    /// Every match holds one of these. They should be rare in logs.
    pub anchors: &'static [&'static str],
    /// Over bytes. Each group is a secret, and with no group the whole match is. `<is>` stands for [`IS`].
    pub pattern: &'static str,
    /// It counts only at the start of a word, and so not by chance inside base64. Otherwise it may also begin at a
    /// capital inside one.
    pub starts_word: bool,
    /// A last check, of the secret and of the whole match.
    pub accepts: fn(&[u8], &[u8]) -> bool,
}

/// What stands between a name and its value.
pub const IS: &str = concat!(
    // A printed pair, or a pod's `env` in JSON, escaped JSON or Go.
    r#"(?:\\*['"], ?\\*['"](?:value\\*['"]: ?\\*['"])?|[, ]Value:"#,
    // A table, with dots or with bars.
    r"| +(?:\.{3,}|\||│) +",
    // A shell, YAML, JSON, escaped JSON or a printed map, with or without colours.
    r#"|[\\"'\]]{0,4}(?:\x1b\[[0-9;]*m)*[ \t]*(?:=>?|:)(?:[ \t]|\x1b\[[0-9;]*m)*(?:b['"]|[\\"'\[]{0,4}))"#,
);

/// How a PEM's `BEGIN` starts in base64.
pub const ENCODED_BEGIN: &str = "LS0tLS1CRUdJTiB";

/// A token that its issuer marks with a prefix.
const fn prefixed(anchors: &'static [&'static str], pattern: &'static str) -> Shape {
    Shape { anchors, pattern, starts_word: true, accepts: |_, _| true }
}

/// A value that is known by what stands before it.
const fn named(anchors: &'static [&'static str], pattern: &'static str) -> Shape {
    Shape { anchors, pattern, starts_word: false, accepts: |secret, _| looks_generated(secret) }
}

pub const SHAPES: &[Shape] = &[
    // AWS, with the secret key if that comes next, as it does in a CSV file or a URL.
    prefixed(
        &["AKIA", "ASIA"],
        r#"(A[KS]IA[A-Z0-9]{16})\b(?:[,:\s"']{1,4}(?:secret<is>)?([A-Za-z0-9+/]{40})(?:[^\w+/=]|$))?"#,
    ),
    // AWS's session tokens.
    prefixed(&["IQoJb3Jp", "FwoGZXIv"], r"(?:IQoJb3JpZ2lu|FwoGZXIvYXdz)[A-Za-z0-9+/]{40,}=*"),
    // Google Cloud.
    prefixed(&["AIza", "ya29.", "GOCSPX-"], r"AIza[\w-]{35}\b|AIza[\w-]{34}-|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{24,}"),
    // Alibaba Cloud, DigitalOcean, Weights & Biases.
    prefixed(&["LTAI", "_v1_"], r"LTAI[A-Za-z0-9]{12,20}\b|do[opr]_v1_[0-9a-f]{64}|wandb_v1_\w{40,}"),
    // GitHub.
    prefixed(
        &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "_pat_"],
        r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{40,}|dckr_pat_[\w-]{24,}",
    ),
    // GitLab and Bitbucket.
    prefixed(
        &["glpat-", "gldt-", "glrt-", "glptt-", "glcbt-", "ATBB", "ATATT3", "ATCTT3"],
        r"gl(?:pat|dt|rt|ptt|cbt)-[\w-]{20,}(?:\.\w{2}\.\w{9})?|ATBB[A-Za-z0-9]{32}\b|AT[AC]TT3[\w=-]{40,}",
    ),
    // Hugging Face and NVIDIA NGC.
    Shape {
        accepts: |secret, _| !is_identifier(secret) && !ends_in_hash(secret),
        ..prefixed(&["hf_", "i_org_", "nvapi-"], r"(?:hf_(?:oauth_)?|api_org_)[A-Za-z0-9]{30,}|nvapi-[\w-]{40,}")
    },
    // OpenAI, Anthropic, and those that copy their form.
    prefixed(&["sk-"], r"sk-(?:(?:proj|svcacct|admin|ant|or)-[\w-]{32,}|[A-Za-z0-9]{32,})"),
    // Kaggle, Groq and Databricks.
    prefixed(&["KGAT_", "gsk_", "dapi"], r"(?:KGAT_|gsk_)[A-Za-z0-9]{32,}|dapi[0-9a-f]{32}\b"),
    // Replicate.
    Shape { accepts: |secret, _| !ends_in_hash(secret), ..prefixed(&["r8_"], r"r8_[A-Za-z0-9]{32,}") },
    // npm and PyPI.
    prefixed(&["npm_", "pypi-AgE"], r"npm_[A-Za-z0-9]{36}\b|pypi-AgE[\w-]{40,}"),
    // A private key's PEM in base64, as in a Secret or a kubeconfig: PKCS #8, RSA, EC and OpenSSH.
    prefixed(
        &[ENCODED_BEGIN],
        r"LS0tLS1CRUdJTiB(?:QUklWQVRF|SU0EgUFJJVkFU|FQyBQUklWQVRF|PUEVOU1NIIFBSSVZB)[A-Za-z0-9+/]{24,}=*",
    ),
    // Slack.
    prefixed(&["xoxb", "xoxp", "xoxa"], r"xox[abp]-[0-9]+-[A-Za-z0-9-]{20,}"),
    // A JWT, signed or encrypted.
    prefixed(&["eyJ"], r"eyJ[\w-]{8,}\.(?:e30|\.?[\w-]{8,})(?:\.[\w-]+){1,3}"),
    named(&["Bearer", "bearer"], r"[Bb]earer(?: {1,4}|%20)([\w.~+/-]{16,}=*)"),
    Shape {
        anchors: &["rization", "RIZATION"],
        pattern: r"(?:[Aa]uthorization|AUTHORIZATION)<is>(?i:bearer|basic|token) {1,4}((?:[\w-]+[|:])?[\w.~+/-]{8,}=*)",
        starts_word: false,
        accepts: |secret, _| !is_word(secret) && !is_variable(secret),
    },
    named(
        &["_KEY", "s_key", "t_key", "t.key", "i_key", "-key", "-Key", "sKey", "tKey", "iKey", "ikey", "IKEY", "tkey"],
        r"(?i:(?:secret[_-]?access|secret|account|sharedaccess|api)[_.-]?key|account\.key\.[\w.]+\.net|(?-i:(?:STORAGE(?:_ACCESS)?|KAGGLE|WANDB|OPENAI)_KEY))(?:<is>|[ \t]+|>)([\w+/%.~-]{16,}=*)",
    ),
    named(
        &[
            "_TOKEN", "n_token", "s_token", "h_token", "f_token", "b_token", "i_token", "e_token", "-TOKEN", "-token",
            "-Token", "nToken", "sToken", "hToken",
        ],
        r"(?:_TOKEN|(?i:(?:session|security|access|refresh|auth|private|api|hf|hub|github|gitlab)[_-]?token))(?:<is>|[ \t]+|>)([\w+/%.~-]{16,}=*)",
    ),
    named(&["_SECRET", "t_secret", "tSecret"], r"(?:_SECRET|client_secret|[Cc]lientSecret)<is>([\w+/%.~-]{16,}=*)"),
    named(&["db login"], r"wandb login(?: --relogin)? ([\w-]{40,})"),
    named(&["?token=", "&token="], r"[?&]token=([\w+/%.~-]{16,}=*)"),
    // A URL's password, or a token in place of its user.
    Shape {
        anchors: &["@"],
        pattern: r#":(?://|\\/\\/)(?:([A-Za-z0-9]{32,})(?::|:x-oauth-basic)?|[^\s/:"'<>\[\\]*:([^\s/"<>\\]+|[0-9]*[A-Za-z+][A-Za-z0-9+/=]{11,}))@(?:sha[0-9]{3}:|[a-z0-9]+\.(?:dfs|blob)\.)?"#,
        starts_word: false,
        accepts: |secret, whole| is_login(whole) && !follows_port(secret) && !is_variable(secret),
    },
    // A password in a URL's query, a connection string or a flag. In the last two it may hold a query's separators.
    Shape {
        anchors: &["word="],
        pattern: concat!(
            r#"(?:(?:[?&;]|\\u0026)[Pp]|P)assword=([^\s&;"'<>\\]+)"#,
            r#"|password=([^\s&;"'<>\\](?:[&;<>]*[^\s&;"'<>\\])*)"#,
        ),
        starts_word: false,
        accepts: |secret, whole| is_password(secret) && !(whole.starts_with(b"p") && is_source_code(secret)),
    },
    // A password in the environment, or in quotes after its name.
    Shape {
        anchors: &["PASSW", "SQL_PWD", "assword", "asswd"],
        pattern: concat!(
            // It goes up to a space, or to the end of a string in JSON.
            r#"(?:PASSW(?:OR)?D|MYSQL_PWD)=([^\s"'\\<](?:[^\s"\\]|\\+[^\s"\\]|["\\]+[^\s"\\,\]}])*)"#,
            r#"|(?:(?i:passw(?:or)?d)|MYSQL_PWD)(?:\\*['"], ?\\*['"]value)?(?:\\*['"]\]?)? *(?:=>?|:) *b?"#,
            r#"(?:'((?:[^\s'\\]|\\.)(?:[^'\\]|\\.)*)|"((?:[^\s"\\]|\\.)(?:[^"\\]|\\.)*)"#,
            // Its quotes are escaped, as in JSON within JSON.
            r#"|\\+'((?:[^\s'\\]|\\+[^'\\])(?:\\*[^'\\])*)|\\+"((?:[^\s"\\]|\\+[^"\\])(?:\\*[^"\\])*))"#,
        ),
        starts_word: false,
        accepts: |secret, _| is_password(secret) && !follows_string(secret),
    },
    // A signed URL of S3, CloudFront, Google Cloud Storage or Azure, and AWS's signed header.
    Shape {
        anchors: &["gnature=", "sig="],
        pattern: r"(?:(?:[?&]|&amp;|\\u0026)(?:[Ss]ignature|sig)|(?i:x-(?:amz|goog|oss)-signature)|, ?Signature)=([\w%+/~-]{16,}=*)",
        starts_word: false,
        accepts: |_, _| true,
    },
];

/// Whether a part of it is too mixed to be a name or a word.
fn looks_generated(value: &[u8]) -> bool {
    let is_path = value.starts_with(b"/") && has_few_capitals(value);
    !is_path
        && value.split(|byte| !byte.is_ascii_alphanumeric() && !b"+/".contains(byte)).any(|part| {
            let capitals = part.iter().filter(|byte| byte.is_ascii_uppercase()).count();
            let is_mixed = capitals * 4 >= part.len() && part.iter().any(u8::is_ascii_lowercase);
            part.len() >= 32 || (part.len() >= 12 && (is_mixed || part.iter().any(u8::is_ascii_digit)))
        })
}

/// Fewer than random letters have in all but one case of 50,000.
fn has_few_capitals(text: &[u8]) -> bool {
    text.iter().filter(|byte| byte.is_ascii_uppercase()).count() * 7 < text.len()
}

/// Such as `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`.
fn is_identifier(text: &[u8]) -> bool {
    has_few_capitals(text) && !text.iter().any(u8::is_ascii_digit)
}

/// Such as `lora_r8_` with a digest after it.
fn ends_in_hash(text: &[u8]) -> bool {
    text.iter().rev().take_while(|byte| **byte != b'_').all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// Before an image's digest stands its tag, and before an Azure account stands a container.
fn is_login(matched: &[u8]) -> bool {
    matched.ends_with(b"@") || (matched.ends_with(b".") && matched[1..].contains(&b':'))
}

/// Small letters, after at most one capital.
pub fn is_word(text: &[u8]) -> bool {
    let text = text.strip_suffix(b".").unwrap_or(text);
    text.first().is_some_and(u8::is_ascii_alphabetic) && text[1..].iter().all(u8::is_ascii_lowercase)
}

/// It stands for a secret, as in a script or in what another program has masked.
fn is_variable(text: &[u8]) -> bool {
    let is_name = |name: &[u8]| name.iter().all(|byte| byte.is_ascii_uppercase() || *byte == b'_');
    match text {
        [b'$', b'{' | b'(', .., b'}' | b')'] | [b'{', .., b'}'] | [b'[', .., b']'] | b"%s" => true,
        [b'$', name @ ..] => is_name(name),
        _ => text.iter().all(|byte| *byte == b'*') || (is_name(text) && text.contains(&b'_')),
    }
}

/// Not a setting, as in `ALLOW_EMPTY_PASSWORD=yes`.
fn is_password(text: &[u8]) -> bool {
    let settings = ["true", "false", "yes", "no", "none", "null", "0", "1"];
    !is_variable(text) && !settings.iter().any(|setting| text.eq_ignore_ascii_case(setting.as_bytes()))
}

/// An argument in a traceback, as in `connect(user=user, password=config.password)`, or the `b` before a quote.
fn is_source_code(text: &[u8]) -> bool {
    matches!(text, [.., b',' | b')' | b'(' | b'['] | [.., b')', b':'] | b"b")
        && !text.iter().any(|byte| byte.is_ascii_digit() || b"&;<".contains(byte))
}

/// The quote before it closed a string, as in `input("Password: ")` or `print('password=', p)`.
fn follows_string(text: &[u8]) -> bool {
    matches!(text, [b')' | b','] | [b')' | b',', b' ', ..] | [b')', b')' | b',' | b':'])
}

/// As in `http://host:80?mail=a@b`, where the URL has no password.
fn follows_port(text: &[u8]) -> bool {
    let digits = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    (2..=5).contains(&digits) && text.get(digits).is_some_and(|next| b",;?')|".contains(next))
}
