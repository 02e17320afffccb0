// SPDX-License-Identifier: GPL-2.0

//! Makes a name fit, and keeps what tells it from others.

use std::ops::Range;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

const GAP: &str = "...";

/// Leaves out template arguments and parameters, the longest first, then outer scopes, and then
/// the middle.
pub(crate) fn shorten(text: &str, width: usize) -> String {
    let mut text = text.to_owned();
    while text.width() > width {
        if let Some(list) = longest_list(&text) {
            text.replace_range(list, GAP);
        } else if let Some(scope) = outer_scope(&text) {
            text.replace_range(scope, "");
        } else {
            return without_middle(&text, width);
        }
    }
    text
}

/// For source code, whose brackets hold what matters.
pub(super) fn without_end(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    let head = bytes_within(text.chars(), width.saturating_sub(GAP.len()));
    [&text[..head], GAP].concat()
}

/// What lies between brackets that follow a name.
fn longest_list(text: &str) -> Option<Range<usize>> {
    let (mut open, mut longest, mut last) = (Vec::new(), 0..GAP.len(), ' ');
    for (at, c) in text.char_indices() {
        match (c, open.last()) {
            ('<' | '(', _) => open.push((c, at + 1, last != ' ')),
            ('>', Some(&('<', start, follows_name))) | (')', Some(&('(', start, follows_name))) => {
                open.pop();
                if follows_name && at - start > longest.len() {
                    longest = start..at;
                }
            }
            _ => {}
        }
        last = c;
    }
    (longest.start != 0).then_some(longest)
}

fn outer_scope(text: &str) -> Option<Range<usize>> {
    let mut scopes = text.match_indices("::").map(|(end, _)| {
        let before = text[..end].trim_end_matches(|c: char| c.is_alphanumeric() || c == '_');
        before.len()..end + 2
    });
    scopes.find(|scope| scope.len() > 2)
}

fn bytes_within(chars: impl Iterator<Item = char>, mut room: usize) -> usize {
    let fitting = chars.map_while(|c| {
        room = room.checked_sub(c.width().unwrap_or(0))?;
        Some(c.len_utf8())
    });
    fitting.sum()
}

fn without_middle(text: &str, width: usize) -> String {
    let room = width.saturating_sub(GAP.len());
    let head = bytes_within(text.chars(), room - room / 2);
    let tail = bytes_within(text.chars().rev(), room / 2);
    [&text[..head], GAP, &text[text.len() - tail..]].concat()
}
