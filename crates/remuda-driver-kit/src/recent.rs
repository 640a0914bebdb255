//! What recent replies have shown. It only saves calls and failures, so a restart may lose it.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

/// A map whose entries expire.
pub struct Recent<K, V>(Mutex<BTreeMap<K, (Instant, V)>>);

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Ord, V: Clone> Recent<K, V> {
    pub fn put(&self, key: K, value: V, lifetime: Duration) {
        let (mut entries, now) = (self.lock(), Instant::now());
        entries.retain(|_, (end, _)| now < *end);
        entries.insert(key, (now + lifetime, value));
    }

    pub fn get(&self, key: &K) -> Option<V> {
        self.lock().get(key).filter(|(end, _)| Instant::now() < *end).map(|(_, it)| it.clone())
    }

    pub fn forget(&self, key: &K) {
        self.lock().remove(key);
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<K, (Instant, V)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_entry_lasts_from_when_it_was_last_put() {
        let (recent, lifetime) = (Recent::default(), Duration::from_secs(10));
        recent.put("old", 1, lifetime);
        recent.put("renewed", 2, lifetime);
        tokio::time::advance(Duration::from_secs(9)).await;
        recent.put("renewed", 3, lifetime);
        assert_eq!(recent.get(&"old"), Some(1));
        tokio::time::advance(Duration::from_secs(1)).await;
        assert_eq!([recent.get(&"old"), recent.get(&"renewed")], [None, Some(3)]);
    }
}
