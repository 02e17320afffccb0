// SPDX-License-Identifier: GPL-2.0

//! Which members of a type an access touches.

use std::cmp::Reverse;

use super::types::{Member, Shape, Type, Types};
use super::variables::Variable;

/// A copy of a structure, or a union of unions, touches no more that is worth telling.
const MOST_PATHS: usize = 64;
const POINTER_SIZE: u64 = 8;
const NARROWEST_VECTOR: u64 = 16;

/// `width` bytes at `offset`, give or take any multiple of `stride`.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) offset: i64,
    pub(super) stride: u64,
    pub(super) width: u64,
}

/// A record, and the index of one of its members.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Step(pub(super) &'static Type, pub(super) usize);

impl Step {
    pub(super) fn member(self) -> &'static Member {
        &self.0.members()[self.1]
    }
}

/// The way from an object down to a scalar in it.
pub(super) struct Path {
    pub(super) steps: Vec<Step>,
    pub(super) leaf: &'static Type,
    /// Whether the access is of just that scalar.
    is_exact: bool,
}

/// What an access touches, by one account of what lies there.
pub(super) struct Touched {
    /// There is at least one. A union or a wide access has several.
    pub(super) paths: Vec<Path>,
    /// The name of the variable, or of the field that points to the array.
    pub(super) label: Option<&'static str>,
    pub(super) is_variable: bool,
    pub(super) is_element: bool,
}

impl Touched {
    pub(super) fn in_variable(variable: Variable, span: Span) -> Option<Self> {
        let paths = paths(variable.ty, span);
        (!paths.is_empty()).then_some(Self {
            paths,
            label: variable.name,
            is_variable: true,
            is_element: matches!(variable.ty.shape, Shape::Array(_)),
        })
    }

    /// `span` counts from an object of the type `ty`, which may be one of an array.
    pub(super) fn behind_pointer(
        ty: &'static Type,
        label: Option<&'static str>,
        mut span: Span,
    ) -> Option<Self> {
        let size = i64::try_from(ty.size?).ok().filter(|&size| size > 0)?;
        let is_in_step = span.stride.is_multiple_of(size as u64);
        // An unrolled loop steps over several at a time.
        let is_unrolled = ty.is_final && is_in_step && span.stride != 0 && span.width < size as u64;
        match ty.shape {
            Shape::Record(_) if ty.is_open_ended() => {}
            // Unless the code steps from one to the next, what lies beyond a structure may as
            // well be the rest of a derived one.
            Shape::Record(_) if span.stride == size as u64 || is_unrolled => {
                (span.offset, span.stride) = (span.offset.rem_euclid(size), 0);
            }
            Shape::Record(_) | Shape::Array(_) if !(0..size).contains(&span.offset) => return None,
            Shape::Record(_) | Shape::Array(_) if is_in_step => span.stride = 0,
            Shape::Record(_) | Shape::Array(_) => {}
            // Anything may be behind a pointer to bytes.
            _ if span.width != size as u64 && (size == 1 || span.width < NARROWEST_VECTOR) => {
                return None
            }
            _ if is_in_step && span.offset % size == 0 => (span.offset, span.stride) = (0, 0),
            _ => return None,
        }
        let paths = paths(ty, span);
        (span.offset >= 0 && !paths.is_empty()).then_some(Self {
            paths,
            label,
            is_variable: false,
            is_element: true,
        })
    }

    /// Whether it names members, and not just bytes that hold something else.
    pub(super) fn is_telling(&self) -> bool {
        let is_raw = |path: &Path| {
            let last = path.steps.last().map(|step| &step.member().ty.shape);
            let is_bytes = matches!(last, Some(Shape::Array(_))) && path.leaf.size == Some(1);
            last.is_none() || is_bytes && !path.is_exact
        };
        !self.paths.iter().all(is_raw)
    }

    /// The best of several accounts of one access, unless they contradict each other.
    pub(super) fn agreed(mut accounts: Vec<Self>) -> Option<Self> {
        if accounts.iter().any(Self::is_telling) {
            accounts.retain(Self::is_telling);
        }
        accounts.sort_by_key(|account| {
            let depth = account.paths[0].steps.len();
            (
                account.paths.len(),
                Reverse((depth, account.is_variable, account.label.is_some())),
            )
        });
        // Each unit has its own copy of a type.
        let end = |path: &Path| path.steps.last().map(|step| (&step.0.name, step.1));
        let is_same = |a: &Path, b: &Path| match (end(a), end(b)) {
            (Some(a), Some(b)) => a == b,
            _ => a.leaf.size == b.leaf.size,
        };
        let best = &accounts.first()?.paths;
        let agrees =
            |other: &Self| (other.paths.iter()).any(|a| best.iter().any(|b| is_same(a, b)));
        accounts.iter().all(agrees).then(|| accounts.swap_remove(0))
    }

    /// What the loaded value points to.
    pub(super) fn target(&self, types: &Types) -> Option<&'static Type> {
        target(&self.paths, types)
    }
}

/// What the pointer at this offset of a variable points to.
pub(super) fn pointer_in(ty: &'static Type, offset: u64, types: &Types) -> Option<&'static Type> {
    let span = Span {
        offset: offset.try_into().ok()?,
        stride: 0,
        width: POINTER_SIZE,
    };
    target(&paths(ty, span), types)
}

/// Of a union's members, the pointers must agree.
fn target(paths: &[Path], types: &Types) -> Option<&'static Type> {
    let is_pointer = |path: &&Path| path.is_exact && matches!(path.leaf.shape, Shape::Pointer(..));
    let mut targets = paths
        .iter()
        .filter(is_pointer)
        .map(|path| types.target(path.leaf));
    let first = targets.next()?;
    first.filter(|_| targets.all(|other| other == first))
}

fn paths(ty: &'static Type, span: Span) -> Vec<Path> {
    let mut found = Vec::new();
    descend(ty, span, &mut Vec::new(), &mut found);
    found
}

fn descend(ty: &'static Type, mut span: Span, steps: &mut Vec<Step>, found: &mut Vec<Path>) {
    match &ty.shape {
        _ if found.len() == MOST_PATHS => {}
        Shape::Array(element) => {
            if let Some(size @ 1..) = element.size.and_then(|size| i64::try_from(size).ok()) {
                span.offset = span.offset.min(span.offset.rem_euclid(size));
                if span.stride.is_multiple_of(size as u64) {
                    span.stride = 0;
                }
                descend(element, span, steps, found);
            }
        }
        Shape::Record(members) => {
            for (index, member) in members.iter().enumerate() {
                let offset = span.offset.saturating_sub_unsigned(member.offset);
                let reach = if span.stride == 0 { span.width } else { 1 };
                let left = member
                    .size
                    .map(|size| i128::from(size) - i128::from(offset));
                if offset.saturating_add_unsigned(reach) <= 0
                    || left.is_some_and(|left| left <= 0)
                    || member.size == Some(0)
                {
                    continue;
                }
                // The code for `next[i - 1]` looks the same.
                let next_stride = members.get(index + 1).and_then(|next| match next.ty.shape {
                    Shape::Array(element) => element.size,
                    _ => None,
                });
                let is_at_end = left.is_some_and(|left| left <= span.stride.into());
                if is_at_end && next_stride == Some(span.stride) {
                    continue;
                }
                steps.push(Step(ty, index));
                descend(member.ty, Span { offset, ..span }, steps, found);
                steps.pop();
            }
        }
        _ if span.stride != 0 => {}
        _ => found.push(Path {
            steps: steps.clone(),
            leaf: ty,
            is_exact: span.offset == 0 && Some(span.width) == ty.size,
        }),
    }
}
