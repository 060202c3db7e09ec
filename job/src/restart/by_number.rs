//! A table of a value for each row, which takes no room for long stretches without one.

use std::collections::BTreeMap;

const BLOCK: u32 = 4096;

/// Every number has a value, which is the default until it is changed.
#[derive(Default)]
pub(crate) struct ByNumber<T> {
    /// By their first numbers.
    blocks: BTreeMap<u32, Box<[T]>>,
    end: u64,
}

impl<T: Copy + Default> ByNumber<T> {
    pub(super) fn get(&self, number: u32) -> T {
        let index = number % BLOCK;
        let block = self.blocks.get(&(number - index));
        block.map_or_else(T::default, |block| block[index as usize])
    }

    pub(super) fn get_mut(&mut self, number: u32) -> &mut T {
        self.end = self.end.max(u64::from(number) + 1);
        let index = number % BLOCK;
        let new = || vec![T::default(); BLOCK as usize].into();
        &mut self.blocks.entry(number - index).or_insert_with(new)[index as usize]
    }

    /// One past the highest number whose value may have been changed.
    pub(super) fn end(&self) -> u64 {
        self.end
    }

    /// In order, all the values that were changed, and some that were not.
    pub(super) fn iter(&self) -> impl Iterator<Item = (u32, T)> {
        let blocks = self.blocks.iter();
        blocks.flat_map(|(&first, block)| (first..=u32::MAX).zip(block.iter().copied()))
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = (u32, &mut T)> {
        let blocks = self.blocks.iter_mut();
        blocks.flat_map(|(&first, block)| (first..=u32::MAX).zip(block))
    }
}
