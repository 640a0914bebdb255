//! Kubernetes quantities, such as `200Gi`, `500m` and `1e3`.

const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// The decimal suffixes, in steps of a thousand from 1e-9.
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

pub fn parse(text: &str) -> Option<f64> {
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let power = |units: &[&str]| units.iter().position(|unit| *unit == &text[number.len()..]);
    let scale = match power(&BINARY) {
        Some(power) => 1024_f64.powi(power as i32 + 1),
        None => 1000_f64.powi(power(&DECIMAL)? as i32 - 3),
    };
    Some(number.parse::<f64>().ok()? * scale)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_form_is_read() {
        let amounts = ["200Gi", "1.5Ki", "500m", "2G", "1e3", "8", "1E"].map(super::parse);
        assert_eq!(amounts, [214_748_364_800.0, 1536.0, 0.5, 2e9, 1e3, 8.0, 1e18].map(Some));
        assert_eq!(["", "Gi", "1GB", "inf", "1 Gi"].map(super::parse), [None; 5]);
    }
}
