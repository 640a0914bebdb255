//! The device names under which a pool's volumes are attached.

/// The final letters of the device names that EC2 recommends for data volumes.
const LETTERS: std::ops::RangeInclusive<char> = 'f'..='z';

/// The device names, in the order of a pool's `volumes`.
pub fn names() -> impl DoubleEndedIterator<Item = String> {
    LETTERS.map(|letter| format!("/dev/sd{letter}"))
}

pub fn position(device: &str) -> Option<usize> {
    names().position(|name| name == device)
}

/// Whether two names mean one device, as `/dev/sdf`, `/dev/xvdf` and `xvdf` do to EC2.
pub fn is_same(one: &str, other: &str) -> bool {
    fn letters(device: &str) -> &str {
        let name = device.strip_prefix("/dev/").unwrap_or(device);
        name.strip_prefix("sd").or(name.strip_prefix("xvd")).unwrap_or(name)
    }
    letters(one) == letters(other)
}

/// `preferred` if it is free. Otherwise the last free name, which other volumes want least.
pub fn choose(preferred: &str, taken: &[&str]) -> Option<String> {
    let mut names = [preferred.to_owned()].into_iter().chain(names().rev());
    names.find(|name| !taken.iter().any(|other| is_same(name, other)))
}
