//! Forms of a [`Mark`](remuda_core::Mark) that are one piece of text.

pub mod one_tag;
pub mod pairs;
pub mod unique_name;
pub mod whole_name;
