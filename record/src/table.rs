//! A hash table for the look-ups that every recorded call needs.
//!
//! Keys are one or two words, and probing is linear. A hit costs half the instructions that the
//! standard map needs, and a removal a quarter.

use std::mem;

const MIN_SLOTS: usize = 16;
/// Below this size, a table is kept sparse: each collision is a mispredicted branch.
const SPARSE_BYTES: usize = 32 << 10;

/// Its last word must not be `u64::MAX`, which marks a free slot.
pub trait Key: Copy + PartialEq {
    /// The key of a free slot.
    const FREE: Self;
    /// Cheaper than a comparison with [`Self::FREE`].
    fn is_free(self) -> bool;
    /// As one word, whose bits need not be mixed.
    fn folded(self) -> u64;
}

impl Key for u64 {
    const FREE: Self = u64::MAX;

    #[inline(always)]
    fn is_free(self) -> bool {
        self == Self::FREE
    }

    #[inline(always)]
    fn folded(self) -> u64 {
        self
    }
}

impl Key for (u64, u64) {
    const FREE: Self = (0, u64::MAX);

    #[inline(always)]
    fn is_free(self) -> bool {
        self.1.is_free()
    }

    #[inline(always)]
    fn folded(self) -> u64 {
        self.0.rotate_left(19) ^ self.1
    }
}

/// A map from small keys, with open addressing.
#[derive(Clone)]
pub struct Table<K, V> {
    /// A power of two.
    slots: Vec<(K, V)>,
    /// Turns a hash into an index.
    shift: u32,
    length: usize,
    max_length: usize,
}

/// Where an entry is, until the table changes.
#[derive(Clone, Copy)]
pub struct Place(usize);

impl<K: Key, V: Clone + Default> Default for Table<K, V> {
    fn default() -> Self {
        Self::with_slots(MIN_SLOTS)
    }
}

impl<K: Key, V: Clone + Default> Table<K, V> {
    fn with_slots(count: usize) -> Self {
        let is_small = count * size_of::<(K, V)>() < SPARSE_BYTES;
        Self {
            slots: vec![(K::FREE, V::default()); count],
            shift: u64::BITS - count.ilog2(),
            length: 0,
            max_length: if is_small { count / 8 } else { count / 2 },
        }
    }

    #[inline(always)]
    fn home(&self, key: K) -> usize {
        (key.folded().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> self.shift) as usize
    }

    #[inline(always)]
    fn next(&self, index: usize) -> usize {
        (index + 1) & (self.slots.len() - 1)
    }

    /// The key's slot, or else the free one in which it belongs.
    #[inline(always)]
    fn search(&self, key: K) -> Result<usize, usize> {
        let mut index = self.home(key);
        loop {
            match self.slots[index].0 {
                other if other == key => return Ok(index),
                other if other.is_free() => return Err(index),
                _ => index = self.next(index),
            }
        }
    }

    /// The key's value, with its place for [`Self::remove_at`].
    #[inline(always)]
    pub fn find(&self, key: K) -> Option<(Place, &V)> {
        let index = self.search(key).ok()?;
        Some((Place(index), &self.slots[index].1))
    }

    /// The key's value.
    #[inline(always)]
    pub fn get(&self, key: K) -> Option<&V> {
        Some(self.find(key)?.1)
    }

    /// The key's value.
    #[inline(always)]
    pub fn get_mut(&mut self, key: K) -> Option<&mut V> {
        let index = self.search(key).ok()?;
        Some(&mut self.slots[index].1)
    }

    /// Adds the key if it is new, and then gives `false` and a value that is yet to be set.
    #[inline(always)]
    pub fn entry(&mut self, key: K) -> (bool, &mut V) {
        let index = match self.search(key) {
            Ok(index) => return (true, &mut self.slots[index].1),
            Err(_) if self.length >= self.max_length => return (false, self.grow_for(key)),
            Err(index) => index,
        };
        self.length += 1;
        let slot = &mut self.slots[index];
        slot.0 = key;
        (false, &mut slot.1)
    }

    /// Sets the key's value.
    #[inline(always)]
    pub fn insert(&mut self, key: K, value: V) {
        *self.entry(key).1 = value;
    }

    #[cold]
    #[inline(never)]
    fn grow_for(&mut self, key: K) -> &mut V {
        let larger = Self::with_slots(2 * self.slots.len());
        let old = mem::replace(self, larger).slots.into_iter();
        old.filter(|(key, _)| !key.is_free()).for_each(|(key, value)| self.insert(key, value));
        self.entry(key).1
    }

    /// Takes the key's value out.
    #[inline(always)]
    pub fn remove(&mut self, key: K) -> Option<V> {
        let (place, value) = self.find(key).map(|(place, value)| (place, value.clone()))?;
        self.remove_at(place);
        Some(value)
    }

    /// Removes what [`Self::find`] has found.
    #[inline(always)]
    pub fn remove_at(&mut self, Place(index): Place) {
        self.slots[index].0 = K::FREE;
        self.length = self.length.saturating_sub(1);
        if !self.slots[self.next(index)].0.is_free() {
            self.close_hole(index);
        }
    }

    /// Moves back the entries that a search could reach only by way of the slot just freed.
    #[inline(never)]
    fn close_hole(&mut self, mut hole: usize) {
        let (mask, mut index) = (self.slots.len() - 1, self.next(hole));
        while let key = self.slots[index].0
            && !key.is_free()
        {
            if index.wrapping_sub(self.home(key)) & mask >= index.wrapping_sub(hole) & mask {
                self.slots.swap(hole, index);
                hole = index;
            }
            index = self.next(index);
        }
    }

    /// How many keys there are.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.length
    }

    /// There are no keys.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// In no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (K, &V)> {
        self.slots.iter().filter(|(key, _)| !key.is_free()).map(|(key, value)| (*key, value))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_agrees_with_a_map() {
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut table, mut map) = (Table::default(), BTreeMap::new());
            let range = 1 << random.u32(2..14);
            for value in 0..20_000u32 {
                let key = (random.u64(..range) << 6, random.u64(..3));
                match random.u8(..3) {
                    0 => assert_eq!(table.remove(key), map.remove(&key)),
                    1 => assert_eq!(table.get(key), map.get(&key)),
                    _ => _ = (table.insert(key, value), map.insert(key, value)),
                }
            }
            assert_eq!(table.len(), map.len());
            assert_eq!(BTreeMap::from_iter(table.iter().map(|(key, value)| (key, *value))), map);
        }
    }
}
