//! Numbers as people read them.

/// Three significant digits, or all those before the point.
pub fn number(value: f64) -> String {
    let decimals = match value.abs() {
        0.0 | 99.95.. => 0,
        9.995.. => 1,
        0.09995.. => 2,
        0.009995.. => 3,
        _ => 4,
    };
    format!("{value:.decimals$}")
}

/// `value` in the first of `units`, each `step` times the last, in which it is below 1000.
fn scaled(mut value: f64, step: f64, units: &[&'static str]) -> (f64, &'static str) {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
    }
    (value, units[unit])
}

pub fn time(ns: f64) -> String {
    let (value, unit) = scaled(ns, 1e3, &["ns", "µs", "ms", "s"]);
    format!("{} {unit}", number(value))
}

pub fn bytes(bytes: f64) -> String {
    let (value, unit) = scaled(bytes, 1024.0, &["B", "KiB", "MiB", "GiB"]);
    format!("{} {unit}", if value.fract() == 0.0 { value.to_string() } else { number(value) })
}

pub fn energy(joules: f64) -> String {
    let (value, unit) = scaled(joules * 1e9, 1e3, &["nJ", "µJ", "mJ", "J"]);
    format!("{} {unit}", number(value))
}

/// A rate in `things` a second.
pub fn rate(per_sec: f64, things: &str) -> String {
    let (value, prefix) = scaled(per_sec, 1e3, &["", "k", "M", "G", "T"]);
    format!("{} {prefix}{things}/s", number(value))
}

pub fn percent(share: f64) -> String {
    format!("{:.*}%", usize::from(share < 0.0995), share * 100.0)
}

pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_change_where_rounding_would_show_four_digits() {
        let times = [0.5, 12.34, 999.4, 999.6, 45_678.0, 2.5e9, 4e12].map(time);
        assert_eq!(times, ["0.50 ns", "12.3 ns", "999 ns", "1.00 µs", "45.7 µs", "2.50 s", "4000 s"]);
        assert_eq!([0.0, 65536.0, 1536.0].map(bytes), ["0 B", "64 KiB", "1.50 KiB"]);
        assert_eq!([rate(3.2e10, "B"), percent(0.034), percent(0.876)], ["32.0 GB/s", "3.4%", "88%"]);
    }
}
