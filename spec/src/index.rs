//! Typed indices into dense arrays.

use serde::{Deserialize, Serialize};
use std::ops::Range;

/// Declares an index type that indexes slices and vectors of one element type.
#[macro_export]
macro_rules! index_type {
    ($(#[$doc:meta])* $name:ident($repr:ty) $(=> $element:ty)?) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub $repr);

        impl $name {
            /// The index of array position `index`.
            #[inline]
            pub fn new(index: usize) -> Self {
                debug_assert!(index <= <$repr>::MAX as usize);
                Self(index as $repr)
            }

            /// The array position.
            #[inline]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        $(impl std::ops::Index<$name> for [$element] {
            type Output = $element;
            #[inline]
            fn index(&self, id: $name) -> &$element {
                &self[id.index()]
            }
        }

        impl std::ops::Index<$name> for Vec<$element> {
            type Output = $element;
            #[inline]
            fn index(&self, id: $name) -> &$element {
                &self[id.index()]
            }
        }

        impl std::ops::IndexMut<$name> for Vec<$element> {
            #[inline]
            fn index_mut(&mut self, id: $name) -> &mut $element {
                &mut self[id.index()]
            }
        })?
    };
}

/// A run of consecutive elements of a pooled array.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Span {
    /// The first element.
    pub start: u32,
    /// One past the last element.
    pub end: u32,
}

impl Span {
    /// The elements `start..end`.
    #[inline]
    pub fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    /// Appends `items` to `pool` and returns where they are.
    #[inline]
    pub fn append<T>(pool: &mut Vec<T>, items: impl IntoIterator<Item = T>) -> Self {
        let start = pool.len();
        pool.extend(items);
        Self::new(start, pool.len())
    }

    /// The array positions.
    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// The number of elements.
    #[inline]
    pub fn len(self) -> usize {
        self.range().len()
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.start >= self.end
    }
}
