//! Forms of a [`Mark`](remuda_core::Mark) that hold all of it in one piece of text.

pub mod one_tag;
pub mod pairs;
pub mod whole_name;
