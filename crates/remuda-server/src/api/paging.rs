//! Pagination. Cursors are opaque to clients.

use std::str::FromStr;

use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;

use super::wire::Problem;

const USUAL: u32 = 100;
const MOST: u32 = 1000;

#[derive(Deserialize, JsonSchema)]
pub struct Page {
    /// How many at most. Default: 100.
    #[schemars(range(min = 1, max = MOST))]
    limit: Option<u32>,
    /// The `next` of the page before.
    pub after: Option<String>,
}

impl Page {
    pub fn limit(&self) -> Result<u32, Problem> {
        Some(self.limit.unwrap_or(USUAL)).filter(|limit| (1..=MOST).contains(limit)).ok_or_else(
            || Problem::new(StatusCode::BAD_REQUEST, format!("`limit` goes from 1 to {MOST}")),
        )
    }

    pub fn cursor<T: FromStr>(&self) -> Result<Option<T>, Problem> {
        self.after.as_deref().map(read_cursor).transpose()
    }

    /// Takes a page from the start of `rest`, with the cursor of its last item if more follow.
    pub fn take<T>(
        &self,
        rest: impl IntoIterator<Item = T>,
        cursor_of: impl FnOnce(&T) -> String,
    ) -> Result<(Vec<T>, Option<String>), Problem> {
        let mut rest = rest.into_iter();
        let page: Vec<_> = rest.by_ref().take(self.limit()? as usize).collect();
        let next = rest.next().and(page.last()).map(cursor_of);
        Ok((page, next))
    }

    /// Cuts `list` down to this page, by position, for lists that are computed afresh each time.
    pub fn cut<T>(&self, list: &mut Vec<T>) -> Result<Option<String>, Problem> {
        let skipped = self.cursor::<u32>()?.unwrap_or_default() as usize;
        let end = skipped + self.limit()? as usize;
        let next;
        (*list, next) =
            self.take(std::mem::take(list).into_iter().skip(skipped), |_| end.to_string())?;
        Ok(next)
    }
}

pub fn read_cursor<T: FromStr>(text: &str) -> Result<T, Problem> {
    text.parse().map_err(|_| {
        Problem::new(StatusCode::BAD_REQUEST, "`after` is not a cursor of this list")
            .hint("pass the `next` of the page before")
    })
}
