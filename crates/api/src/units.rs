//! Sizes and durations, as the spec and the operator's flags write them. The CRD's rules accept the same grammar.

use std::time::Duration;

use crate::invalid::quoted;

/// Far enough for any use, and near enough that adding it to a date cannot overflow.
const MAX_DURATION: Duration = Duration::from_secs(36_500 * 86_400);

/// Text that [`parse_size`] refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0} is not a size; write one such as 10Gi or 500M, or a number of bytes, below 8192Pi")]
pub struct InvalidSize(String);

/// Text that [`parse_duration`] refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0} is not a duration; write one such as 90s, 1h30m or 30d, of at most 36500d")]
pub struct InvalidDuration(String);

/// Reads a number of bytes: `1048576`, `500M`, `1.5Gi`, `10GiB`. `Ki` to `Pi` are powers of 1024, `k` to `P` of 1000.
pub fn parse_size(text: &str) -> Result<u64, InvalidSize> {
    size(text).ok_or_else(|| InvalidSize(quoted(text)))
}

/// Reads numbers with the units `ms`, `s`, `m`, `h`, `d` (24 hours) and `w`: `3m`, `1h30m`, `1.5d`.
pub fn parse_duration(text: &str) -> Result<Duration, InvalidDuration> {
    duration(text).ok_or_else(|| InvalidDuration(quoted(text)))
}

fn size(text: &str) -> Option<u64> {
    let (number, unit) = split_while(text, is_numeric);
    let unit = unit.strip_prefix(' ').unwrap_or(unit);
    let unit = unit.strip_suffix('B').unwrap_or(unit);
    let (prefix, base) = unit.strip_suffix('i').map_or((unit, 1000_u64), |prefix| (prefix, 1024));
    // A lower-case m is refused: to Kubernetes, 500m is half a byte.
    let power = match prefix {
        "" if unit.is_empty() => 0,
        "k" | "K" => 1,
        "M" => 2,
        "G" => 3,
        "T" => 4,
        "P" => 5,
        _ => return None,
    };
    scaled(number, base.pow(power)).filter(|&bytes| i64::try_from(bytes).is_ok())
}

fn duration(mut text: &str) -> Option<Duration> {
    let mut millis = 0_u64;
    loop {
        let (number, rest) = split_while(text, is_numeric);
        let (unit, rest) = split_while(rest, |c| !is_numeric(c));
        let unit_millis = match unit {
            "ms" => 1,
            "s" => 1000,
            "m" => 60_000,
            "h" => 3_600_000,
            "d" => 86_400_000,
            "w" => 7 * 86_400_000,
            _ => return None,
        };
        millis = millis.checked_add(scaled(number, unit_millis)?)?;
        if rest.is_empty() {
            return Some(Duration::from_millis(millis)).filter(|&total| total <= MAX_DURATION);
        }
        text = rest;
    }
}

fn is_numeric(c: char) -> bool {
    c.is_ascii_digit() || c == '.'
}

fn split_while(text: &str, keep: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !keep(c)).unwrap_or(text.len()))
}

/// A decimal number times `unit`, rounded down, without a float's error.
fn scaled(number: &str, unit: u64) -> Option<u64> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, "0"));
    let times_unit = |digits: &str| digits.parse::<u128>().ok()?.checked_mul(unit.into());
    let divisor = 10_u128.checked_pow(fraction.len().try_into().ok()?)?;
    times_unit(whole)?.checked_add(times_unit(fraction)? / divisor)?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_read_as_in_kubernetes() {
        for (text, bytes) in [
            ("0", 0),
            ("10737418240", 10 << 30),
            ("10Gi", 10 << 30),
            ("10 GiB", 10 << 30),
            ("1.5Ki", 1536),
            ("500M", 500_000_000),
            ("4.35MB", 4_350_000),
            ("2k", 2000),
        ] {
            assert_eq!(parse_size(text), Ok(bytes), "{text}");
        }
    }

    #[test]
    fn bad_sizes_are_refused() {
        for text in ["", "Gi", "500m", "10gi", "1i", "-1", "1.", ".5G", "1.2.3M", "8192Pi", "１Gi", &"9".repeat(60)] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn durations_add_up_their_parts() {
        for (text, seconds) in
            [("0s", 0), ("3m", 180), ("1h30m", 5400), ("1.5d", 129_600), ("2w", 1_209_600), ("2000ms", 2)]
        {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(seconds)), "{text}");
        }
    }

    #[test]
    fn bad_durations_are_refused() {
        for text in ["", "30", "d", "1h30", "-3m", "1y", "3M", "3 m", "36501d", "99999999999999999999w"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
