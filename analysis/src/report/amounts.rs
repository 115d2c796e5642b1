//! Amounts added up by key.

use std::collections::BTreeMap;

use super::{Hot, Spread};

/// `part` as a share of `whole`, from 0 to 1. It is 0 if the whole is.
pub fn share(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { (part / whole).clamp(0.0, 1.0) } else { 0.0 }
}

#[derive(Clone)]
pub struct Amounts<K>(pub BTreeMap<K, f64>);

impl<K> Default for Amounts<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord> Extend<(K, f64)> for Amounts<K> {
    fn extend<I: IntoIterator<Item = (K, f64)>>(&mut self, amounts: I) {
        amounts.into_iter().for_each(|(key, amount)| self.add(key, amount));
    }
}

impl<K: Ord> FromIterator<(K, f64)> for Amounts<K> {
    fn from_iter<I: IntoIterator<Item = (K, f64)>>(amounts: I) -> Self {
        let mut all = Self::default();
        all.extend(amounts);
        all
    }
}

impl<K: Ord> Amounts<K> {
    pub fn add(&mut self, key: K, amount: f64) {
        *self.0.entry(key).or_default() += amount;
    }

    pub fn get(&self, key: &K) -> f64 {
        self.0.get(key).copied().unwrap_or(0.0)
    }

    /// Of the positive amounts.
    pub fn total(&self) -> f64 {
        self.0.values().fold(0.0, |total, amount| total + amount.max(0.0))
    }

    /// The keys of at most so many amounts, largest first.
    pub fn top(&self, most: usize) -> Vec<K>
    where
        K: Copy,
    {
        let mut all = Vec::from_iter(&self.0);
        all.sort_by(|a, b| b.1.total_cmp(a.1));
        all.into_iter().take(most).map(|(key, _)| *key).collect()
    }

    /// The first of them, if there is a tie.
    pub fn largest(&self) -> Option<(&K, f64)> {
        let amounts = self.0.iter().rev().map(|(key, amount)| (key, *amount));
        amounts.max_by(|a, b| a.1.total_cmp(&b.1)).filter(|(_, amount)| *amount > 0.0)
    }
}

impl Amounts<u32> {
    /// The ranks that have at least this share of the largest amount.
    pub fn leaders(&self, least: f64) -> Vec<u32> {
        let least = self.largest().map_or(f64::INFINITY, |(_, largest)| least * largest);
        self.0.iter().filter(|(_, amount)| **amount >= least).map(|(rank, _)| *rank).collect()
    }

    pub fn spread(&self) -> Spread {
        let amounts = || self.0.iter().map(|(rank, amount)| (*rank, *amount));
        let Some((min_rank, min)) = amounts().min_by(|a, b| a.1.total_cmp(&b.1)) else {
            return Spread::default();
        };
        let (&max_rank, max) = self.largest().unwrap_or((&min_rank, min));
        let rank_count = self.0.len() as u32;
        let mean = self.total() / f64::from(rank_count);
        Spread { rank_count, min, min_rank, mean, max, max_rank }
    }
}

impl Amounts<String> {
    /// Largest first, without those below 0.1%.
    pub fn hottest(&self, most: usize) -> Vec<Hot> {
        self.hottest_of(self.total(), most)
    }

    pub fn hottest_of(&self, total: f64, most: usize) -> Vec<Hot> {
        let hot = |(name, &seconds): (&String, &f64)| Hot {
            name: name.clone(),
            seconds,
            share: share(seconds, total),
        };
        let mut all: Vec<_> = self.0.iter().map(hot).filter(|hot| hot.share >= 0.001).collect();
        all.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
        all.truncate(most);
        all
    }
}
